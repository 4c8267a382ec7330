import { getDefaultDtype } from "../tensor/default-dtype.js";
import { uninitialised } from "../tensor/input.js";
import { storageOf, type Tensor } from "../tensor/tensor.js";
import type { DType, Ints } from "../types.js";
import { Slot } from "./nodes.js";
import { startRecording, symbolicTensor } from "./record.js";

/**
 * A tensor whose data comes later, by `bind`. Ops on it check their shapes at once, and give lazy tensors, which are
 * computed by `eval` or by a read.
 *
 * @op
 * @factory
 */
export function placeholder(shape: Ints, dtype: DType = getDefaultDtype()): Tensor {
  startRecording();
  const model = uninitialised(shape, dtype);
  const slot = new Slot("input", storageOf(model)).label(model);
  return symbolicTensor(slot, model._layout);
}
