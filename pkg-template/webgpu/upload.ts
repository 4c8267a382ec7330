// Copies from the CPU's memory to the GPU.
import { table } from "../generated/table.js";
import type { Executor } from "../runtime/dispatch.js";
import type { Inputs } from "../runtime/frame.js";
import { contiguousLayout } from "../tensor/layout.js";
import { fillsStorage, storageOf, Tensor } from "../tensor/tensor.js";
import { requireContext } from "./context.js";
import { doubtOf, setDoubt } from "./doubts.js";
import { GpuStorage } from "./storage.js";
import { FLOAT64, gpuTensor, isOnGpu } from "./tensors.js";

/** Does a copy from the CPU that needs no kernel. */
export function uploadInPlace([target, source]: Inputs): boolean {
  const storage = storageOf(target as Tensor);
  if (!(storage instanceof GpuStorage && source instanceof Tensor) || isOnGpu(source)) return false;
  const from: Tensor = source;
  if (from._layout !== (target as Tensor)._layout || !fillsStorage(from) || !fillsStorage(target as Tensor))
    return false;
  storage.upload(storageOf(from).view());
  setDoubt(target as Tensor, doubtOf(storage.context, []));
  return true;
}

/** A row-major copy on the GPU of a tensor in the CPU's memory. */
export function uploaded(cpu: Executor, tensor: Tensor): Tensor {
  const dense = fillsStorage(tensor) ? tensor : cpu.execute(table.cast, [tensor], [tensor.dtype]);
  try {
    return gpuTensor(requireContext(), contiguousLayout(tensor._layout.info, tensor.shape), storageOf(dense).view());
  } finally {
    if (dense !== tensor) dense.dispose();
  }
}

/** Gives a new tensor in the CPU's memory to the GPU. */
export function adopt(cpu: Executor, tensor: Tensor): Tensor {
  if (tensor._layout.info === FLOAT64) {
    storageOf(tensor).home = "webgpu";
    return tensor;
  }
  try {
    return uploaded(cpu, tensor);
  } finally {
    tensor.dispose();
  }
}
