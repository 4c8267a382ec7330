// The checks that every differentiable op gets, from its record in `records/`.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import * as m from "margay";
import { findDeclarations } from "../../../scripts/generate/declarations.mjs";
import { assertClose } from "../../support/assert.mjs";
import { valuesOf } from "../../support/records.mjs";

const folder = new URL("records/", import.meta.url);
const families = await Promise.all(readdirSync(folder).map((file) => import(new URL(file, folder))));
const records = families.flatMap((family) => Object.entries(family.default));

const makeInputs = ({ inputs }, dtype) =>
  inputs.map((spec, at) => m.tensor(valuesOf(spec, at), { shape: spec.shape, dtype, requiresGrad: true }));

/** The same values with the dims reversed in memory, a gap after each element, and an offset. */
function scattered(tensor) {
  const reversed = [...tensor.shape.keys()].reverse();
  const view = m
    .zeros([...tensor.shape.toReversed(), 2], tensor.dtype)
    .select(-1, 1)
    .permute(reversed);
  return view.copy_(tensor.detach()).requiresGrad_();
}

/** A sample's floating-point results, then its gradients under a fixed weighting. */
function resultsAndGrads({ call }, inputs, createGraph = false) {
  const results = [call(...inputs)].flat().filter((result) => result.requiresGrad);
  assert.ok(results.length > 0, "no result requires a gradient");
  const gradOutputs = results.map(({ shape, dtype }) =>
    m.tensor(valuesOf({ shape, low: -1, high: 2 }, 9), { shape, dtype }),
  );
  const grads = m.autograd.grad(results, inputs, { gradOutputs, createGraph, allowUnused: true });
  return [...results, ...grads.map((grad, at) => grad ?? m.zerosLike(inputs[at]))];
}

function assertAgree(actual, expected, tolerance, label) {
  assert.equal(actual.length, expected.length);
  for (const [at, value] of expected.entries())
    assertClose(actual[at], value, { rtol: tolerance, atol: tolerance, label });
}

test("every op that gives tensors has a record", () => {
  const recorded = new Set(records.map(([name]) => name));
  const needsOne = ({ name, isFactory, overloads }) =>
    !isFactory && !name.endsWith("_") && overloads.some(({ result }) => /Tensor|ValuesAndIndices/.test(result));
  const missing = findDeclarations().filter((op) => needsOne(op) && !recorded.has(op.name));
  assert.deepEqual(
    missing.map(({ name }) => name),
    [],
  );
});

for (const [name, samples] of records.filter(([, samples]) => samples.length > 0)) {
  test(`${name}: gradients at two orders, any layout, float32, and no leak`, () => {
    m.manualSeed(0);
    for (const sample of samples) {
      const inputs = makeInputs(sample, "float64");
      assert.ok(m.autograd.gradcheck(sample.call, inputs));
      const expected = resultsAndGrads(sample, inputs);
      if (sample.firstOrderOnly === undefined) {
        assert.ok(m.autograd.gradgradcheck(sample.call, inputs));
        assertAgree(resultsAndGrads(sample, inputs, true), expected, 1e-10, "recorded gradient");
      }
      if (name !== "view" && name !== "asStrided") {
        assertAgree(resultsAndGrads(sample, inputs.map(scattered)), expected, 1e-10, "strided");
      }
      assertAgree(resultsAndGrads(sample, makeInputs(sample, "float32")), expected, 2e-4, "float32");

      const before = m.memory({ collect: false }).live;
      m.tidy(() => void resultsAndGrads(sample, inputs));
      assert.ok(m.memory({ collect: false }).live <= before, "a temporary outlived tidy");
    }
  });
}
