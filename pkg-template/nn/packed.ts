// A batch of sequences of different lengths, with no padding.

import { named, ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { requireInteger } from "../ops/dims.js";
import { val } from "../ops/read.js";
import { requireTensor, type Tensor } from "../tensor/tensor.js";
import type { Device, DType } from "../types.js";

/** `data` holds the first step of every sequence, then the second of those that have one, and so on, longest sequence first. */
export class PackedSequence {
  readonly data: Tensor;
  /** How many sequences have each step. It is on the CPU. */
  readonly batchSizes: Tensor;
  /** For each place in the order by length, the sequence's place in the batch; `undefined` if those are the same. */
  readonly sortedIndices: Tensor | undefined;
  readonly unsortedIndices: Tensor | undefined;

  constructor(data: Tensor, batchSizes: Tensor, sortedIndices?: Tensor, unsortedIndices?: Tensor) {
    for (const tensor of [data, batchSizes, sortedIndices ?? data, unsortedIndices ?? data])
      requireTensor(tensor, "PackedSequence");
    this.data = data;
    this.batchSizes = batchSizes;
    this.sortedIndices = sortedIndices;
    this.unsortedIndices =
      unsortedIndices ??
      (sortedIndices && named("PackedSequence", () => P.argsort(sortedIndices, 0, false, sortedIndices.numel)));
  }

  /** The same sequences with other data, such as what a layer made of `data`. */
  withData(data: Tensor): PackedSequence {
    return new (this.constructor as typeof PackedSequence)(
      data,
      this.batchSizes,
      this.sortedIndices,
      this.unsortedIndices,
    );
  }

  /** The sequences with their data on a device or in a dtype. */
  to(device: Device | DType, dtype?: DType): PackedSequence {
    return this.withData(this.data.to(device, dtype));
  }
}

/** @internal The number of sequences at each step, checked against the data. */
export function sizesOf({ data, batchSizes, sortedIndices }: PackedSequence): number[] {
  requireInteger("batchSizes", batchSizes);
  const sizes = batchSizes.ndim === 1 ? (val(batchSizes) as number[]) : [];
  if (sizes.length === 0 || sizes.some((size, at) => size < 1 || size > sizes[at - 1]))
    throw new ValueError("batchSizes must be a vector of positive sizes that do not grow");
  const total = sizes.reduce((sum, size) => sum + size);
  if (data.shape[0] !== total)
    throw new ShapeError(`batchSizes count ${total} rows, but the data has shape ${showShape(data.shape)}`);
  if ((sortedIndices?.numel ?? sizes[0]) !== sizes[0])
    throw new ShapeError(`sortedIndices must have ${sizes[0]} entries`);
  return sizes;
}
