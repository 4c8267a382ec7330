// Runs the shader of a custom op.

import { DeviceError, showValue, typedError, ValueError } from "../errors.js";
import { scoped } from "../runtime/scope.js";
import type { Layout } from "../tensor/layout.js";
import { storageOf, type Tensor } from "../tensor/tensor.js";
import { doubtOf, setDoubt } from "./doubts.js";
import { roundUp } from "./flags.js";
import type { GpuStorage } from "./storage.js";
import { contextOf, denseStorage, gpuTensor } from "./tensors.js";

const bindingOf = (storage: GpuStorage): GPUBufferBinding => ({
  buffer: storage.pooled().buffer,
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
    context.encoder().clearBuffer(target.pooled().buffer);
    const [x, y = 1, z = 1] = counts;
    try {
      context.queue.runShader(code, [...storages, target].map(bindingOf), x, y, z);
    } catch (error) {
      throw typedError(error);
    }
    for (const storage of [...storages, target]) storage.touch(context.queue.submission(), storage === target);
    setDoubt(result, doubtOf(context, inputs));
    return result;
  });
}
