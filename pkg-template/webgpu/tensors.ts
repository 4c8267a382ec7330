// Making GPU tensors, and finding their buffers and their device.
import { DeviceError } from "../errors.js";
import { table } from "../generated/table.js";
import { eagerly } from "../runtime/deferral.js";
import { execute } from "../runtime/dispatch.js";
import type { Inputs } from "../runtime/frame.js";
import { track } from "../runtime/scope.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { copyTo } from "../tensor/input.js";
import type { Layout } from "../tensor/layout.js";
import { fillsStorage, handle, storageOf, Tensor } from "../tensor/tensor.js";
import { type Context, requireContext } from "./context.js";
import { GpuStorage } from "./storage.js";

/** WGSL has no float64. Such a tensor may belong to the GPU, but its elements stay in the CPU's memory. */
export const FLOAT64 = dtypeInfo("float64");

export const isOnGpu = (input: unknown): input is Tensor =>
  input instanceof Tensor && storageOf(input).device === "webgpu";

export function gpuTensor(context: Context, layout: Layout, contents?: Uint8Array): Tensor {
  return track(handle(new GpuStorage(context, layout.numel, layout.bytes, contents), layout, 0));
}

/** The context of the tensors in GPU buffers, or the current one if there are none. */
export function contextOf(inputs: Inputs): Context {
  let found: Context | undefined;
  for (const input of inputs) {
    if (!(input instanceof Tensor && input._storage instanceof GpuStorage)) continue;
    input._storage.pooled();
    if (found !== undefined && found !== input._storage.context)
      throw new DeviceError("the tensors are on different GPUDevices; move one through the CPU");
    found = input._storage.context;
  }
  return found ?? requireContext();
}

/** A GPU buffer that holds a tensor's elements from its start, in row-major order. It may be a copy in the open scope. */
export function denseStorage(tensor: Tensor): GpuStorage {
  if (tensor.dtype === "float64") throw new DeviceError("a GPU buffer cannot hold float64; cast the tensor first");
  return eagerly(() => denseStorageNow(tensor));
}

function denseStorageNow(tensor: Tensor): GpuStorage {
  const isThere = storageOf(tensor) instanceof GpuStorage;
  const dense = !isThere
    ? copyTo(tensor, "webgpu")
    : fillsStorage(tensor)
      ? tensor
      : execute(table.cast, [tensor], [tensor.dtype]);
  const storage = storageOf(dense) as GpuStorage;
  storage.restore();
  return storage;
}
