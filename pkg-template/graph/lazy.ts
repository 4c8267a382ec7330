// Lazy tensors: placeholders, and whatever is computed from one.

import { withRecording } from "../autograd/mode.js";
import { DTypeError, ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { upload } from "../ops/from-data.js";
import { track } from "../runtime/scope.js";
import { copyTo, uninitialised } from "../tensor/input.js";
import { sameShape } from "../tensor/layout.js";
import { handle, storageOf, Tensor } from "../tensor/tensor.js";
import type { DType, Ints, TensorData } from "../types.js";
import { evaluationOf } from "./evaluate.js";
import { Slot } from "./nodes.js";
import { held } from "./plan.js";
import { isSymbolic, startRecording, symbolicTensor } from "./record.js";

/**
 * A tensor whose data comes later, by `bind`. Ops on it check their shapes at once, and give lazy tensors, which are
 * computed by `eval` or by a read.
 *
 * @op
 * @factory
 */
export function placeholder(shape: Ints, dtype: DType = "float32"): Tensor {
  startRecording();
  const model = uninitialised(shape, dtype);
  const slot = new Slot("input", storageOf(model)).label(model);
  return symbolicTensor(slot, model._layout);
}

/**
 * Gives a placeholder a copy of some data, in place of any that it had. A tensor must have its shape and dtype; nested
 * arrays must have its shape, and a flat list or TypedArray its number of elements.
 *
 * @op method
 */
export function bind(input: Tensor, data: TensorData): Tensor {
  const slot = isSymbolic(input) ? input._storage.slot : undefined;
  const isWhole = input._layout.contiguous && input._layout.bytes === slot?.bytes;
  if (slot?.kind !== "input" || !isWhole)
    throw new ValueError("only a placeholder can be bound; to change another tensor, use copy_");
  if (data instanceof Tensor && data.dtype !== input.dtype)
    throw new DTypeError(`cannot bind ${data.dtype} data to a placeholder of ${input.dtype}; cast it`);
  const copy =
    data instanceof Tensor
      ? withRecording(false, () => P.cast(evaluate(data), data.dtype))
      : upload(data, { dtype: input.dtype });
  const isFlat = !(data instanceof Tensor) && copy.ndim === 1 && copy.numel === input.numel;
  if (!isFlat && !sameShape(copy.shape, input.shape))
    throw new ShapeError(`cannot bind ${showShape(copy.shape)} to a placeholder of shape ${showShape(input.shape)}`);
  slot.storage?.release();
  slot.storage = held(copy.device === slot.device ? copy : copyTo(copy, slot.device));
  return input;
}

/**
 * Computes a lazy tensor from the data that is bound now, and gives an ordinary tensor, outside the autograd graph. Any
 * other tensor gives itself.
 *
 * @op method
 * @name eval
 */
export function evaluate(input: Tensor): Tensor {
  storageOf(input);
  if (!isSymbolic(input)) return input;
  const storage = evaluationOf(input._storage).run();
  const result = track(handle(storage, input._layout, input._offset));
  storage.release();
  return input._storage.slot.kind === "input" ? P.cast(result, result.dtype) : result;
}
