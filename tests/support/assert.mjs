import assert from "node:assert/strict";
import * as m from "margay";

const flatten = (value) =>
  [value instanceof m.Tensor ? value.val() : value]
    .flat(Infinity)
    .flatMap((item) => (ArrayBuffer.isView(item) ? [...item] : item));

/** Compares tensors, nested arrays or numbers. NaN and infinities must match, and two tensors' shapes. */
export function assertClose(actual, expected, { rtol = 1e-5, atol = 1e-6, label = "" } = {}) {
  if (actual instanceof m.Tensor && expected instanceof m.Tensor) assert.deepEqual(actual.shape, expected.shape, label);
  const [got, wanted] = [flatten(actual), flatten(expected)];
  assert.equal(got.length, wanted.length, `${label} length`);
  for (const [at, value] of wanted.entries()) {
    const close =
      Object.is(got[at], value) ||
      (Number.isFinite(value) && Math.abs(got[at] - value) <= atol + rtol * Math.abs(value));
    assert.ok(close, `${label} element ${at}: ${got[at]}, expected ${value}`);
  }
}

/** Asserts that `action` throws an error of a class whose message matches, and that the library works afterwards. */
export function assertRefuses(action, Class, pattern) {
  assert.throws(action, (error) => {
    assert.ok(error instanceof Class && error instanceof m.MargayError, `expected a ${Class.name}, got ${error.stack}`);
    assert.match(error.message, pattern);
    return true;
  });
  assert.equal(m.tensor([1, 2]).mul(2).sum().item(), 6);
}
