// What the families of `nn.functional` have in common.
import { applyInPlace } from "../../autograd/call.js";
import { ShapeError, showShape } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { commonShape, product, requireFloat, workingDType } from "../../ops/dims.js";
import { sameShape } from "../../tensor/layout.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { DType } from "../../types.js";

/** A floating-point tensor in the dtype that its intermediates have. */
export function widened(input: Tensor): Tensor {
  requireFloat(input);
  return cast(input, workingDType(input));
}

/** `0, 1, …, length - 1`. */
export const count = (length: number, dtype: DType = "int64"): Tensor => P.arange(0, 1, length, dtype);

/** A vector as a view that broadcasts along one dim of a tensor of `rank` dims. */
export const alongDim = (values: Tensor, dim: number, rank: number): Tensor =>
  P.reshape(values, [values.numel, ...new Array(rank - dim - 1).fill(1)]);

/** Refuses an argument that is given with none of the shapes. */
export function requireShape(name: string, value: Tensor | undefined, ...shapes: (readonly number[])[]): void {
  if (value !== undefined && !shapes.some((shape) => sameShape(value.shape, shape))) {
    throw new ShapeError(`${name} must be ${shapes.map(showShape).join(" or ")}, not ${showShape(value.shape)}`);
  }
}

/** Refuses a broadcast that enlarges every operand of a loss, as `[n, 1]` against `[n]` does: it compares all pairs. */
export function requirePaired(...operands: Tensor[]): void {
  const shapes = operands.map(({ shape }) => shape);
  if (shapes.every((shape) => sameShape(shape, shapes[0]))) return;
  const common = commonShape(shapes);
  if (operands.some(({ numel }) => numel >= product(common))) return;
  throw new ShapeError(
    `${shapes.map(showShape).join(" and ")} broadcast to ${showShape(common)}, which compares every sample with every ` +
      "other; give them one shape with squeeze or reshape, or with expand if you want all pairs",
  );
}

/** The input as `[batch, channels, ...spatial]`, and the function that takes a batch dim off again if one was added. */
export function withBatch(input: Tensor, rank: number): [Tensor, (result: Tensor) => Tensor] {
  if (input.ndim === rank + 2) return [input, (result) => result];
  if (input.ndim === rank + 1) return [P.unsqueeze(input, 0), (result) => P.squeeze(result, [0])];
  throw new ShapeError(`expected ${rank + 2} dims, or ${rank + 1} without a batch, not ${showShape(input.shape)}`);
}

/** Serves an op's `inplace` option. */
export function inPlaceIf(inplace: boolean, input: Tensor, op: (input: Tensor) => Tensor): Tensor {
  return inplace ? applyInPlace((value) => op(value as Tensor), [input]) : op(input);
}
