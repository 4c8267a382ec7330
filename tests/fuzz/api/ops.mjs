// Cases that call one function or method, of any entry point.
import * as m from "margay";
import * as catniff from "margay/catniff";
import * as core from "margay/core";
import * as distributed from "margay/distributed";
import { junk } from "./junk.mjs";
import { anyTensor, argumentsFor, byPosition, mutated, spelled } from "./mutate.mjs";
import { nonsenseIn } from "./nonsense.mjs";
import { REFUSED } from "./oracle.mjs";
import { CORE_SEEDS, findSeeds } from "./seeds.mjs";
import { asFunction, functionsIn, isClass, membersOf, parametersOf } from "./surface.mjs";
import { isRecord, mapLeaves, TensorSpec } from "./values.mjs";

/** These start workers, processes, downloads or a GPU, or collect garbage, which is slow. */
const LEFT_OUT = /\.(launch|init|setNumThreads|loadFrom|emptyCache|memory|BaseScheduler)$|Error$/;
/** These take a text for a file's path, so they are given none. */
const TAKES_PATHS = /\.(save|load|inspectFile)$/;
/** These change their arguments, beside what ends in `_` or has `out` or `inplace`. */
const WRITES =
  /^(set|replace|bind|dispose|free|assign|batchNorm|instanceNorm|embedding|embeddingBag|addGrad|backward)$|_$/;
/** These give arbitrary elements, or what differs from call to call. */
const LOOSE = /^(empty|emptyLike|newEmpty|id|seed)$/;
/** These show the strides or the storage. */
const SHOWS_LAYOUT =
  /^(asStrided|set_|resize(As)?_|strides?|offset|storageOffset|isContiguous|value|toHandle|toString)$/;
/** These keep memory on purpose, or give it to an array. */
const KEEPS = /^(set_|resize(As)?_|replace|bind|allocate|value|untypedStorage)$/;

/** Ways to run an op but the eager one. Each takes a function of no arguments, or of one tensor. */
const SETTINGS = {
  jit: (run, first) => [m.jit(run)].map((jitted) => [jitted(first), jitted.clear()][0])[0],
  vmap: (run, first) => m.vmap(run, { randomness: "same" })(m.stack([first, first])),
  jvp: (run, first) => m.jvp(run, [first], [first]),
  checkpoint: (run, first) => m.autograd.checkpoint(run, first),
  detectAnomaly: (run, first) => m.autograd.detectAnomaly(() => run(first)),
  traceGraph: (run, first) => String(m.traceGraph(run, first)).length > 0,
};

function subjectsOf(flavour, namespace, path, seen) {
  const functions = functionsIn(namespace, path, seen)
    .filter(([label]) => !LEFT_OUT.test(label))
    .map(([label, value]) => [
      label,
      isClass(value) || value === core.Tensor ? (...values) => new value(...values) : value,
    ]);
  const { Tensor } = namespace;
  const statics = membersOf(Tensor ?? {}).filter(({ kind }) => kind === "method");
  const methods = membersOf(Tensor?.prototype ?? {});
  return [
    ...functions.map(([label, callee]) => ({ label, callee, name: label.split(".").at(-1) })),
    ...statics.map(({ name }) => ({
      label: `${path}.Tensor.${name}`,
      name,
      callee: (...values) => Tensor[name](...values),
    })),
    ...methods.map((member) => ({
      ...member,
      label: `${path}.Tensor#${member.name}${member.kind === "set" ? "=" : ""}`,
      callee: asFunction(member),
    })),
  ].map((subject) => ({ ...subject, flavour }));
}

let subjects;
let seeds;

export async function prepareOps() {
  const seen = new Set();
  const main = [...subjectsOf("main", m, "m", seen), ...subjectsOf("main", distributed, "distributed", seen)];
  // Most calls go to the main entry, which the others are thin layers over or under.
  subjects = [main, main, main, main, main, main, subjectsOf("catniff", catniff, "catniff", seen)];
  subjects.push(subjectsOf("core", { Tensor: core.Tensor }, "core", seen));
  if (!subjects.at(-1).some(({ name }) => name === "Tensor"))
    subjects.at(-1).push({
      label: "core.Tensor",
      name: "Tensor",
      flavour: "core",
      callee: (...values) => new core.Tensor(...values),
    });
  seeds = await findSeeds();
  return new Set(subjects.flat()).size;
}

/** A catniff or core method is taken to have the parameters of the main entry's. */
function declaredFor({ kind, name, callee, label }) {
  if (TAKES_PATHS.test(label) || name === "setDetectAnomaly") return undefined;
  if (kind === undefined)
    return parametersOf(label.startsWith("catniff.Tensor.") ? (m.Tensor[name] ?? callee) : callee);
  const method = kind === "method" && m.Tensor.prototype[name];
  return method && !/^(dispose|to[SJ])/.test(name) ? parametersOf((...values) => method.call(...values)) : undefined;
}

function startOf(random, subject) {
  const { name, kind, flavour, parameters } = subject;
  const plain = name.replace(/_$/, "");
  const known =
    (flavour === "core" && CORE_SEEDS[name]) || seeds.get(name === "Tensor" ? "tensor" : name) || seeds.get(plain);
  if (known && (parameters.length === 0 || random.chance(0.8))) return byPosition(random.pick(known), parameters);
  if (parameters.length > 0) return argumentsFor(random, parameters);
  const count = kind === "get" ? 0 : kind === "set" ? 1 : random.below(3);
  const rest = Array.from({ length: count }, () => (random.chance(0.3) ? anyTensor(random) : junk(random)));
  return kind === undefined ? rest : [anyTensor(random), ...rest];
}

/** A transform drops a promise, so nothing else would take its rejection. */
function handled(result) {
  if (result instanceof Promise) result.catch(() => {});
  return result;
}

/** Differentiates what a call gave, once or twice. */
function differentiate(world, result) {
  const output = [result].flat().find((part) => part instanceof m.Tensor && part.hasData && part.gradFn);
  if (output === undefined || output.numel > 1e4 || world.leaves.length === 0) return;
  const gradients = (of, createGraph) =>
    m.autograd.grad(of, world.leaves, { gradOutputs: m.onesLike(of), allowUnused: true, createGraph });
  const twice = world.random.chance(0.3);
  const first = world.call("its gradient", () => gradients(output, twice), []);
  const next = first === REFUSED ? undefined : first.find((grad) => grad?.requiresGrad);
  if (twice && next) world.call("its second gradient", () => gradients(next, false), []);
}

export function opCase(world) {
  const { random } = world;
  const subject = random.pick(random.pick(subjects));
  if (subject.parameters === undefined) {
    subject.parameters = declaredFor(subject) ?? [];
    // Asking may have run the function.
    m.manualSeed(1);
    m.setPrintoptions({ profile: "default" });
  }
  const { label, name, kind, callee, flavour, parameters } = subject;
  let values = mutated(random, startOf(random, subject), parameters);
  if (kind !== undefined && !(values[0] instanceof TensorSpec)) values = [anyTensor(random), ...values.slice(1)];
  if (TAKES_PATHS.test(label)) values = mapLeaves(values, (leaf) => (typeof leaf === "string" ? 0 : leaf));
  if (flavour === "catniff" && kind === "method")
    values = values.slice(0, values.findLastIndex((value) => value !== undefined) + 1);
  // As in PyTorch, a layer may leave its settings to be checked by its function.
  const isOp = flavour === "main" && parameters.length > 0 && /^[a-z]/.test(name);
  const mustFail = isOp ? nonsenseIn(label, parameters, values) : undefined;
  const hasFlag = parameters.some((parameter, at) => parameter.name === "inplace" && values[at]);
  if (flavour === "main") values = spelled(random, values, parameters);
  const hasOut = isRecord(values.at(-1)) && ("out" in values.at(-1) || "inplace" in values.at(-1));
  const writes =
    WRITES.test(name) || kind === "set" || hasFlag || hasOut || (flavour === "core" && /scatter|indexAdd/.test(name));
  const loose = LOOSE.test(name) || (world.relaid && SHOWS_LAYOUT.test(name));
  world.flavour = flavour;
  world.isRelayable = !SHOWS_LAYOUT.test(name) && flavour === "main";
  const canWrap = isOp && values[0] instanceof TensorSpec && !writes;
  if (canWrap && random.chance(0.1)) {
    const setting = random.pick(Object.keys(SETTINGS));
    const run = (first, ...rest) => SETTINGS[setting]((given) => handled(callee(given, ...rest)), first);
    return differentiate(world, world.call(`${setting} of ${label}`, run, values, { loose }));
  }
  const frugal = isOp && !KEEPS.test(name);
  const restoring = (...given) => {
    try {
      return callee(...given);
    } finally {
      if (name === "setDetectAnomaly") m.autograd.setDetectAnomaly(false);
      if (name === "setDefaultDtype") m.setDefaultDtype("float32");
      if (name === "setPrintoptions") m.setPrintoptions({ profile: "default" });
    }
  };
  const result = world.call(label, restoring, values, {
    writes,
    // An op that writes an argument does so before it writes `out`.
    atomic: !(hasOut && (hasFlag || WRITES.test(name))),
    frugal,
    loose,
    mustFail,
  });

  if (flavour === "main") return differentiate(world, result);
  if (result instanceof catniff.Tensor && result.requiresGrad && result.hasData && result.numel < 1e4)
    world.call("its backward", () => result.backward(), []);
}
