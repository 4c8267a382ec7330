import { notDifferentiable } from "../../../support/records.mjs";

// `tests/quick/graph/lazy.test.mjs` has these, with the gradients of lazy tensors.
export default { bind: notDifferentiable, eval: notDifferentiable };
