// Every op's record under the transforms: `vmap` against a loop, and `jvp` against `vjp`.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose } from "../../support/assert.mjs";
import { inputsOf, records, weightsLike } from "../../support/op-records.mjs";

const SIZE = 3;
const TIGHT = { rtol: 1e-9, atol: 1e-9 };

const total = (tensors, weights) => tensors.reduce((sum, x, at) => sum + x.mul(weights[at]).sum().item(), 0);
const floatsOf = (results) => [results].flat().filter((result) => result?.dtype === "float64");
const lossOf = (results) =>
  floatsOf(results).reduce((sum, x, at) => sum.add(x.mul(weightsLike(x, at)).sum()), m.zeros([], "float64"));

function assertAll(actual, expected, label) {
  assert.equal(actual.length, expected.length, label);
  for (const [at, value] of expected.entries()) {
    assert.equal(actual[at].dtype, value.dtype, label);
    assertClose(actual[at], value, { ...TIGHT, label });
  }
}

function loop(fn, inputs, dims) {
  const runs = Array.from({ length: SIZE }, (_, at) =>
    fn(...inputs.map((x, place) => (dims[place] === null ? x : x.select(dims[place], at).clone()))),
  );
  return runs[0].map((_, at) => m.stack(runs.map((results) => results[at])));
}

/** All the inputs mapped, along the first dim and along the last; then each by itself. */
function mappings(name, count) {
  const all = (dim) => new Array(count).fill(dim);
  const alone = count === 1 ? [] : all(null).map((_, at) => all(null).with(at, 0));
  return [all(0), ...(name === "view" || name === "asStrided" ? [] : [all(-1)]), ...alone];
}

for (const [name, samples] of records.filter(([, samples]) => samples.length > 0)) {
  test(`${name}: vmap agrees with a loop, and so do gradients inside and outside it`, () => {
    // The number of entries depends on the values, so it would differ from sample to sample.
    if (name === "toSparse") return assert.throws(() => m.vmap((x) => x.toSparse())(m.eye(2)), /inside vmap/);
    for (const sample of samples) {
      const fn = (...inputs) => [sample.call(...inputs)].flat();
      const argnums = [...sample.inputs.keys()];
      const draws = Array.from({ length: SIZE }, (_, seed) => inputsOf(sample, seed));
      for (const dims of mappings(name, argnums.length)) {
        const inputs = dims.map((dim, at) => {
          const parts = draws.map((draw) => draw[at]);
          return dim === null ? parts[0] : m.stack(parts, dim);
        });
        const mapped = (body) => m.vmap(body, dims, { randomness: "same" });
        const label = `inDims ${JSON.stringify(dims)}`;
        assertAll(mapped(fn)(...inputs), loop(fn, inputs, dims), label);

        const gradient = m.grad((...args) => lossOf(fn(...args)), argnums);
        assertAll(mapped(gradient)(...inputs), loop(gradient, inputs, dims), `vmap of grad, ${label}`);

        const outer = (batched) => m.grad((...args) => lossOf(batched(...args)), argnums)(...inputs);
        assertAll(
          outer(mapped(fn)),
          outer((...args) => loop(fn, args, dims)),
          `grad of vmap, ${label}`,
        );
      }
    }
  });

  test(`${name}: jvp agrees with vjp, and jacobian with both`, () => {
    for (const sample of samples.filter(({ firstOrderOnly }) => firstOrderOnly === undefined)) {
      const fn = (...inputs) => floatsOf(sample.call(...inputs));
      const inputs = inputsOf(sample);
      const tangents = inputs.map((x, at) => weightsLike(x, at + 5));
      const [outputs, pushed] = m.jvp(fn, inputs, tangents);
      const cotangents = outputs.map((x, at) => weightsLike(x, at + 9));
      const pulled = m.vjp(fn, ...inputs)[1](cotangents);
      assertClose(total(pushed, cotangents), total(pulled, tangents), TIGHT);

      const blocks = m.jacobian(fn, [...inputs.keys()])(...inputs);
      const applied = blocks.map((row, at) =>
        row
          .map((block, place) => block.reshape([outputs[at].numel, inputs[place].numel]).mv(tangents[place].flatten()))
          .reduce((a, b) => a.add(b))
          .reshape(outputs[at].shape),
      );
      assertAll(pushed, applied, "jacobian times tangent");
    }
  });
}
