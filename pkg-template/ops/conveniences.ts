// Methods for joining and picking that PyTorch has only as functions, or not at all.

import { IndexError, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { Tensor } from "../tensor/tensor.js";
import type { Indices, Int, Ints, TensorData } from "../types.js";
import { readAt } from "./advanced-index.js";
import { checkFor, refuseArgument } from "./checks.js";
import { cat, stack } from "./join.js";
import { item } from "./read.js";
import { narrow } from "./views.js";

function operandBeside(input: Tensor, value: unknown): Tensor {
  const check = checkFor("Tensor");
  return (check.convert(value, [input]) as Tensor | undefined) ?? refuseArgument("an operand", check, value);
}

/**
 * This tensor, then `other`, along a dim that they have. An array of tensors is several operands; one of numbers is one.
 *
 * @op method
 * @name cat
 */
export function catMethod(input: Tensor, other: TensorData, dim: Int = 0): Tensor {
  const others = Array.isArray(other) && other.some((item) => item instanceof Tensor) ? other : [other];
  return cat([input, ...Array.from(others, (item) => operandBeside(input, item))], dim);
}

/**
 * This tensor, then each of `others`, along a new dim.
 *
 * @op method
 * @name stack
 */
export function stackMethod(input: Tensor, others: readonly TensorData[], dim: Int = 0): Tensor {
  if (!Array.isArray(others)) throw new ValueError(`others must be an array of operands, not ${showValue(others)}`);
  return stack([input, ...Array.from(others, (item) => operandBeside(input, item))], dim);
}

/** Indices of any dtype as integers. */
function wholeNumbers(indices: Tensor): Tensor {
  if (indices._layout.info.category === 1) return indices;
  const whole = P.cast(indices, "int32");
  const inexact = P.ne(whole, indices);
  if (item(P.sum(inexact, [...indices.shape.keys()], false, "int32")) > 0) {
    const wrong = item(
      P.select(P.reshape(indices, [-1]), 0, item(P.argmax(P.view(P.cast(inexact, "int32"), [-1]), 0, false))),
    );
    throw new IndexError(`${wrong} is not an index`);
  }
  return whole;
}

/**
 * A copy of the rows of dim 0 that `indices` names, in the shape `[...indices.shape, ...shape.slice(1)]`. They are whole
 * numbers in any dtype, and negative ones count from the end. `at` is indexing as PyTorch has it.
 *
 * @op method
 * @alias indexWithArray
 */
export function index(input: Tensor, indices: Indices): Tensor {
  if (input.ndim === 0) throw new ShapeError("a 0-d tensor has no rows");
  return readAt(input, [wholeNumbers(indices)]);
}

/**
 * A view of `sizes[dim]` elements from `starts[dim]` along each leading dim.
 *
 * @op method
 */
export function sliceWithBounds(input: Tensor, starts: Ints, sizes: Ints): Tensor {
  if (starts.length !== sizes.length || starts.length > input.ndim) {
    throw new ShapeError(
      `starts ${showShape(starts)} and sizes ${showShape(sizes)} need one entry each for leading dims of ${showShape(input.shape)}`,
    );
  }
  return starts.reduce((view, start, dim) => narrow(view, dim, start, sizes[dim]), input);
}
