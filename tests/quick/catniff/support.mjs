import assert from "node:assert/strict";
import { Tensor } from "margay/catniff";
import { assertClose } from "../../support/assert.mjs";

export const make = (value, dtype) => new Tensor(value, { dtype });
export const leaf = (value, dtype) => new Tensor(value, { dtype, requiresGrad: true });

/** Asserts that a result is one of catniff's tensors, with exactly these nested values and this dtype. */
export function assertIs(tensor, values, dtype = "float32") {
  assert.ok(tensor instanceof Tensor, "not one of catniff's tensors");
  assert.deepEqual([tensor.val(), tensor.dtype], [values, dtype]);
}

/** As `assertIs`, within a tolerance. */
export function assertNear(tensor, values, options) {
  assert.ok(tensor instanceof Tensor, "not one of catniff's tensors");
  assert.deepEqual(tensor.shape, Tensor.getShape(values));
  assertClose(tensor, values, options);
}

/** The gradient of `f` at some values. */
export function gradOf(f, values, dtype) {
  const x = leaf(values, dtype);
  f(x).backward();
  return x.grad;
}

/** Runs `body` with one of `Tensor`'s flags on. */
export function withFlag(flag, body) {
  Tensor[flag] = true;
  try {
    return body();
  } finally {
    Tensor[flag] = false;
  }
}
