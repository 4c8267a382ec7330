// Runs the shader of a custom op.

import { DeviceError, showValue, ValueError } from "../errors.js";
import { table } from "../generated/primitives.js";
import { eagerly } from "../runtime/deferral.js";
import { execute } from "../runtime/dispatch.js";
import { scoped } from "../runtime/scope.js";
import { copyTo } from "../tensor/input.js";
import type { Layout } from "../tensor/layout.js";
import { fillsStorage, storageOf, type Tensor } from "../tensor/tensor.js";
import type { Context } from "./context.js";
import { contextOf, doubtOf, gpuTensor, setDoubt } from "./execute.js";
import { roundUp } from "./flags.js";
import { GpuStorage } from "./storage.js";

const COMPUTE_STAGE = 4;
const MAX_PIPELINES = 256;
const pipelines = new WeakMap<Context, Map<string, GPUComputePipeline>>();

/** The pipeline of a shader that reads its first bindings and writes the last. */
function pipelineOf(context: Context, code: string, bindings: number): GPUComputePipeline {
  const [known, key] = [pipelines.get(context) ?? new Map<string, GPUComputePipeline>(), `${bindings} ${code}`];
  pipelines.set(context, known);
  if (!known.has(key)) {
    const { device } = context;
    const entries = Array.from({ length: bindings }, (_, binding): GPUBindGroupLayoutEntry => {
      const type = binding === bindings - 1 ? "storage" : "read-only-storage";
      return { binding, visibility: COMPUTE_STAGE, buffer: { type } };
    });
    const layout = device.createPipelineLayout({ bindGroupLayouts: [device.createBindGroupLayout({ entries })] });
    if (known.size === MAX_PIPELINES) known.clear();
    known.set(key, device.createComputePipeline({ layout, compute: { module: device.createShaderModule({ code }) } }));
    // A shader that does not compile then spoils no earlier work.
    context.queue.submit();
  }
  return known.get(key) as GPUComputePipeline;
}

function dispatch(context: Context, code: string, buffers: GPUBufferBinding[], [x, y, z]: readonly number[]): void {
  context.watched("validation", () => {
    const pipeline = pipelineOf(context, code, buffers.length);
    const entries = buffers.map((resource, binding) => ({ binding, resource }));
    const pass = context.encoder().beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, context.device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
    pass.dispatchWorkgroups(x, y, z);
    pass.end();
  });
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
    dispatch(context, code, [...storages, target].map(bindingOf), counts);
    for (const storage of [...storages, target]) storage.touch(context.queue.submission(), storage === target);
    setDoubt(result, doubtOf(context, inputs));
    return result;
  });
}
