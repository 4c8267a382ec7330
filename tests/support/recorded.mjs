// Compares margay with the answers that `recorder.py` took from PyTorch: values, dtypes, shapes and gradients.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import * as m from "margay";
import * as D from "margay/distributions";
import { assertClose } from "./assert.mjs";

/** The cases of a file, each with its `source` and the inputs that it names. */
export function readCases(url) {
  const [inputs, ...cases] = readFileSync(url, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  return cases.map(([source, results, grads]) => {
    const used = Object.entries(inputs).filter(([name]) => new RegExp(`(?<![."])\\b${name}\\b`).test(source));
    return { source, results, grads, inputs: Object.fromEntries(used) };
  });
}

/** The results, then the gradients of their weighted sum. */
function evaluate({ source, inputs, grads }, tensors) {
  const names = Object.keys(inputs);
  const results = [new Function("m", "F", "D", ...names, `return ${source}`)(m, m.nn.functional, D, ...tensors)].flat();
  const wanted = Object.keys(grads).map((name) => tensors[names.indexOf(name)]);
  if (wanted.length === 0) return results;
  const outputs = results.filter(({ requiresGrad }) => requiresGrad);
  const gradOutputs = outputs.map((x) =>
    m
      .arange(1, x.numel + 1, 1, x.dtype)
      .cos()
      .reshape(x.shape)
      .mul(x.isfinite()),
  );
  const found = outputs.length === 0 ? [] : m.autograd.grad(outputs, wanted, { gradOutputs, allowUnused: true });
  return [...results, ...wanted.map((input, at) => found[at] ?? m.zerosLike(input))];
}

/** Runs a case on the default device, with `dtype` in place of float64. */
export async function checkCase(recorded, { dtype = "float64", compiled = false, tolerance = 1e-9 } = {}) {
  const { source, inputs, results, grads } = recorded;
  const inUse = (name) => (name === "float64" ? dtype : name);
  const tensors = Object.values(inputs).map(([own, shape, data]) =>
    m.tensor(data.map(Number), { shape, dtype: inUse(own), requiresGrad: own === "float64" }),
  );
  const run = (...given) => evaluate({ ...recorded, source: source.replaceAll('"float64"', `"${dtype}"`) }, given);
  const found = (compiled ? m.jit(run) : run)(...tensors);
  const expected = [...results.map(([, , data]) => data), ...Object.values(grads)];
  assert.equal(found.length, expected.length, source);
  for (const [at, [own, shape]] of results.entries())
    assert.deepEqual([source, found[at].dtype, found[at].shape], [source, inUse(own), shape]);
  for (const [at, data] of expected.entries()) {
    const got = Array.from(await found[at].detach().contiguous().data(), Number);
    const isGrad = at >= results.length;
    // A gradient of PyTorch's that is not finite comes from a masked value, and margay need not repeat it.
    const wanted = data.map((value, index) => (isGrad && typeof value === "string" ? got[index] : Number(value)));
    const label = `${source} ${isGrad ? `gradient of ${Object.keys(grads)[at - results.length]}` : `result ${at}`}`;
    assertClose(got, wanted, { rtol: tolerance, atol: tolerance, label });
  }
}

/** Checks several cases, and reports all that fail. */
export async function checkCases(cases, settings) {
  assert.ok(cases.length > 0);
  const failures = [];
  // A probability of 0 or 1 is clamped by the dtype's own rounding step, so float32 has other answers there.
  for (const recorded of cases.filter(({ inputs }) => settings?.dtype !== "float32" || !("sure" in inputs)))
    await checkCase(recorded, settings).catch((error) => failures.push(`${recorded.source}\n  ${error.message}`));
  assert.ok(failures.length === 0, `${failures.length} failed:\n${failures.join("\n")}`);
}
