// Rejection sampling with no loop that depends on the draws, so that it reads nothing back from the GPU and `jit` can
// compile it.

import * as P from "../generated/primitives.js";
import { scoped } from "../runtime/scope.js";
import type { Tensor } from "../tensor/tensor.js";

/**
 * For each element, the last of `rounds` proposals that was accepted, or `fallback` if none was. Callers choose `rounds`
 * so that this happens to about one element in 10⁸, which is rarer than any one value of a float32 uniform draw.
 */
export function accepted(rounds: number, fallback: Tensor, propose: () => [value: Tensor, isGood: Tensor]): Tensor {
  let result = fallback;
  for (let round = 0; round < rounds; round++) {
    const previous = result;
    result = scoped(() => {
      const [value, isGood] = propose();
      return P.where(isGood, value, previous);
    });
    if (previous !== fallback) previous.dispose();
  }
  return result;
}
