// ONNX files. Random graphs, in any order, must give what their ops give. Damaged exports must load or be refused, and then
// run or throw one of margay's errors.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import * as m from "margay";
import { loadOnnx } from "margay/onnx";
import { node, onnxModel } from "../support/onnx-writer.mjs";
import * as checks from "./parsers/checks.mjs";
import { damagedBytes } from "./parsers/damage.mjs";

const { drained, FILE_ERRORS, judge, OPEN, outcomeOf, REFUSED, shuffled, times } = checks;

const FOLDER = new URL("../quick/onnx/exports/", import.meta.url);
const EXPORTS = readdirSync(FOLDER)
  .filter((name) => name.endsWith(".gz"))
  .sort();
const bytesOf = (name) => readFileSync(new URL(name, FOLDER));

/** On whole numbers, so that folding on the host and a kernel must agree exactly. */
const OPS = {
  Add: (a, b) => a.add(b),
  Sub: (a, b) => a.sub(b),
  Mul: (a, b) => a.mul(b),
  Max: (a, b) => a.maximum(b),
  Neg: (a) => a.neg(),
  Abs: (a) => a.abs(),
  Identity: (a) => a,
};

async function randomGraph(random, context) {
  const dtype = random.pick(["int64", "int32", "float64"]);
  const tensor = () =>
    random.chance(0.3)
      ? m.tensor(random.below(7) - 3, { dtype })
      : m.tensor(
          times(3, () => random.below(7) - 3),
          { dtype },
        );
  const values = { x: tensor(), w: tensor(), c: tensor() };
  const lines = times(1 + random.below(5), (at) => {
    const type = random.pick(Object.keys(OPS));
    const inputs = times(OPS[type].length, () => random.pick(Object.keys(values)));
    values[`v${at}`] = OPS[type](...inputs.map((name) => values[name]));
    return `v${at} = ${type}(${inputs})`;
  });
  const outputs = [...new Set(times(2, () => random.pick(Object.keys(values))))];
  const fault =
    random.chance(0.2) && random.pick(["a = Neg(a)", "x = Neg(w)", "a = Neg(lost)", "a = Add(x)", "a = Unheard(x)"]);
  context.log(`${dtype}: ${lines.join("; ")}; ${fault} -> ${outputs}`);
  const nodes = shuffled(random, [...lines, node("c = Constant()", { value: values.c }), ...(fault ? [fault] : [])]);
  const bytes = onnxModel({ nodes, inputs: ["x"], outputs, initializers: { w: values.w } });
  // Adding 0 makes -0 and 0 one number.
  const texts = (results) => drained(Object.fromEntries(outputs.map((name) => [name, results[name].add(0)])));
  const outcome = await outcomeOf(async () => {
    const model = await loadOnnx(bytes);
    model.forward({ x: values.x });
    return texts(model.forward({ x: values.x }));
  }, [m.FileError]);
  judge(outcome, fault ? REFUSED : texts(values), context);
}

async function damagedExport(random, context) {
  const name = random.pick(EXPORTS);
  const bytes = damagedBytes(random, gunzipSync(bytesOf(name)));
  context.log(`${name}, as ${bytes.length} bytes`);
  const model = await outcomeOf(() => loadOnnx(random.chance(0.2) ? new Blob([bytes]) : bytes), FILE_ERRORS);
  if (model === REFUSED) return judge(model, OPEN, context);
  const answers = m.load(bytesOf(`${name.split(".")[0]}.safetensors`));
  const inputs = Object.fromEntries(model.inputs.map(({ name }) => [name, answers[`0.${name}`]]));
  judge(await outcomeOf(() => m.tidy(() => Object.keys(model.forward(inputs))), [m.MargayError]), OPEN, context);
  model.dispose();
}

export const budgets = checks.budgetsOf(300);
export const hangSeconds = 10;
export const run = (random, context) => random.pick([randomGraph, damagedExport])(random, context);

/** A damaged size may rightly make a large result, so the parsers' bound on wasm memory does not apply. */
export function finish({ tally, cases }) {
  assert.ok(m.memory().live < 2 ** 24, "models that were dropped hold memory");
  if (cases >= 100) assert.ok(tally.compared > cases / 10 && tally.refused > cases / 20, JSON.stringify(tally));
}
