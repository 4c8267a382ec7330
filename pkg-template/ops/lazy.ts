// The methods that lazy tensors need. Their storage does the work, so a program with no placeholder carries none of it.
import { ValueError } from "../errors.js";
import { storageOf, type Tensor } from "../tensor/tensor.js";
import type { TensorData } from "../types.js";

/**
 * Gives a placeholder a copy of some data, in place of any that it had. A tensor must have its shape and dtype; nested
 * arrays must have its shape, and a flat list or TypedArray its number of elements.
 *
 * @op method
 */
export function bind(input: Tensor, data: TensorData): Tensor {
  if (input._storage?.bind?.(input, data)) return input;
  throw new ValueError("only a placeholder can be bound; to change another tensor, use copy_");
}

/**
 * Computes a lazy tensor from the data that is bound now, and gives an ordinary tensor, outside the autograd graph. Any
 * other tensor gives itself.
 *
 * @op method
 * @name eval
 */
export function evaluate(input: Tensor): Tensor {
  return storageOf(input).evaluate?.(input) ?? input;
}
