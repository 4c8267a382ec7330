// Runs the shader of a custom op.

import { DeviceError, showValue, ValueError } from "../errors.js";
import { table } from "../generated/primitives.js";
import { eagerly } from "../runtime/deferral.js";
import { execute } from "../runtime/dispatch.js";
import { scoped } from "../runtime/scope.js";
import { copyTo } from "../tensor/input.js";
import type { Layout } from "../tensor/layout.js";
import { fillsStorage, storageOf, type Tensor } from "../tensor/tensor.js";
import { contextOf, doubtOf, gpuTensor, setDoubt } from "./execute.js";
import { roundUp } from "./flags.js";
import { GpuStorage } from "./storage.js";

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
  return storageOf(dense) as GpuStorage;
}

const bindingOf = (storage: GpuStorage): GPUBufferBinding => ({
  buffer: storage.slot().buffer,
  size: roundUp(storage.bytes || 1, 4),
});

/** Runs a user's shader from the inputs into a result that starts as zeros. */
export function runShader(code: unknown, workgroups: unknown, inputs: readonly Tensor[], layout: Layout): Tensor {
  const context = contextOf(inputs);
  const { maxComputeWorkgroupsPerDimension: most, maxStorageBuffersPerShaderStage: buffers } = context.device.limits;
  const counts = [workgroups].flat() as number[];
  if (typeof code !== "string") throw new ValueError(`the shader's code must be text, not ${showValue(code)}`);
  if (
    counts.length < 1 ||
    counts.length > 3 ||
    !counts.every((count) => Number.isInteger(count) && count >= 0 && count <= most)
  )
    throw new ValueError(`workgroups must be 1 to 3 whole numbers up to ${most}, not ${showValue(workgroups)}`);
  if (inputs.length >= buffers) throw new DeviceError(`this GPU's shaders take ${buffers - 1} inputs at most`);
  return scoped(() => {
    const storages = inputs.map(denseStorage);
    const result = gpuTensor(context, layout);
    const target = storageOf(result) as GpuStorage;
    context.encoder().clearBuffer(target.slot().buffer);
    const [x, y = 1, z = 1] = counts;
    context.queue.runShader(code, [...storages, target].map(bindingOf), x, y, z);
    for (const storage of [...storages, target]) storage.touch(context.queue.submission(), storage === target);
    setDoubt(result, doubtOf(context, inputs));
    return result;
  });
}
