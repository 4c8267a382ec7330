// Joining tensors.
import { joint, record } from "../autograd/derivative.js";
import { ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { executeInPlace } from "../runtime/dispatch.js";
import { executeView } from "../runtime/frame.js";
import { uninitialised } from "../tensor/input.js";
import { sameShape } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Int } from "../types.js";
import { promoteAll, wrapDim } from "./dims.js";
import { quantizedAlike } from "./quantize.js";

/** As in PyTorch, a tensor of shape `[0]` joins any others, and adds nothing. */
const isFiller = (shape: readonly number[]): boolean => shape.length === 1 && shape[0] === 0;

const CAT = joint<{ dim: number; starts: number[] }>("", (g, context, needs) => {
  const { dim, starts } = context.attributes;
  return needs.map((needed, at) => {
    if (!needed) return undefined;
    const part = P.slice(g, dim, starts[at], starts[at + 1], 1);
    return isFiller(context.shape(at)) ? P.reshape(part, [0]) : part;
  });
});

function requireSome(tensors: readonly Tensor[]): void {
  if (tensors.length === 0) throw new ValueError("expected at least one tensor");
}

/**
 * Joins tensors along a dim that they have. Their other sizes must agree, and their dtypes promote. Float rows
 * that are joined to `q4_0` or `q8_0` ones are quantised, unless they require a gradient.
 *
 * @op
 * @alias concat concatenate
 */
export function cat(tensors: readonly Tensor[], dim: Int = 0): Tensor {
  requireSome(tensors);
  const model = tensors.find(({ shape }) => !isFiller(shape))?.shape;
  const along = model === undefined ? 0 : wrapDim(dim, model.length);
  const starts = [0];
  for (const [at, { shape }] of tensors.entries()) {
    if (shape.length === 0) throw new ShapeError(`tensor ${at} is 0-d, and has no dim to join along; use stack`);
    const fits =
      isFiller(shape) ||
      (shape.length === model?.length && shape.every((size, axis) => axis === along || size === model[axis]));
    if (!fits)
      throw new ShapeError(
        `cannot join tensor ${at}, ${showShape(shape)}, to ${showShape(model ?? [])} along dim ${dim}`,
      );
    starts.push(starts[at] + (isFiller(shape) ? 0 : shape[along]));
  }
  const shape = (model ?? [0]).map((size, axis) => (axis === along ? starts[tensors.length] : size));
  const parts = along < shape.length - 1 ? quantizedAlike(tensors) : tensors;
  const result = uninitialised(shape, promoteAll(parts.map(({ dtype }) => dtype)));
  for (const [at, tensor] of parts.entries()) {
    if (tensor.numel === 0) continue;
    executeInPlace(
      P.table.assign,
      [executeView(P.table.slice, result, [along, starts[at], starts[at + 1], 1]), tensor],
      [],
    );
  }
  return record("cat", CAT, tensors, { dim: along, starts }, result);
}

/**
 * Joins tensors of one shape along a new dim.
 *
 * @op
 */
export function stack(tensors: readonly Tensor[], dim: Int = 0): Tensor {
  requireSome(tensors);
  const other = tensors.findIndex(({ shape }) => !sameShape(shape, tensors[0].shape));
  if (other >= 0)
    throw new ShapeError(
      `tensor ${other} is ${showShape(tensors[other].shape)}, but tensor 0 is ${showShape(tensors[0].shape)}`,
    );
  const along = wrapDim(dim, tensors[0].ndim + 1);
  return cat(
    tensors.map((tensor) => P.unsqueeze(tensor, along)),
    along,
  );
}

/**
 * Joins tensors side by side: along dim 1, or end to end if they are vectors or 0-d.
 *
 * @op
 */
export function hstack(tensors: readonly Tensor[]): Tensor {
  const parts = tensors.map((tensor) => (tensor.ndim === 0 ? P.unsqueeze(tensor, 0) : tensor));
  return cat(parts, parts[0]?.ndim === 1 ? 0 : 1);
}

/**
 * Joins tensors along dim 0. A vector or a 0-d tensor counts as one row.
 *
 * @op
 */
export function vstack(tensors: readonly Tensor[]): Tensor {
  return cat(tensors.map((tensor) => (tensor.ndim < 2 ? P.view(tensor, [1, tensor.numel]) : tensor)));
}
