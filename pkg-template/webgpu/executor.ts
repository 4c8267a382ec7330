// Decides where each op on GPU tensors runs: in the GPU's queue, or on the CPU if WGSL cannot do it.
import { DeviceError, showShape } from "../errors.js";
import { table } from "../generated/table.js";
import type { Executor } from "../runtime/dispatch.js";
import type { Inputs } from "../runtime/frame.js";
import { placement } from "../runtime/placement.js";
import type { Primitive } from "../runtime/primitive.js";
import { scoped } from "../runtime/scope.js";
import type { Layout } from "../tensor/layout.js";
import { storageOf, Tensor } from "../tensor/tensor.js";
import { requireContext } from "./context.js";
import { runOnGpu } from "./enqueue.js";
import { runInPlaceOnCpu, runOnCpu } from "./fallback.js";
import { GpuStorage } from "./storage.js";
import { FLOAT64, gpuTensor, isOnGpu } from "./tensors.js";
import { adopt, uploadInPlace } from "./upload.js";

/** Whether a call is the GPU's. As in PyTorch, only single values and indices may come from the CPU, but for a copy. */
export function belongsToGpu(op: Primitive, inputs: Inputs, writes: number): boolean {
  let [onGpu, stray, hasTensor] = [false, undefined as Tensor | undefined, false];
  for (let at = 0; at < inputs.length; at++) {
    const input = inputs[at];
    if (!(input instanceof Tensor)) continue;
    hasTensor = true;
    if (isOnGpu(input)) onGpu = true;
    else if (at < writes || ((input as Tensor).ndim > 0 && (input as Tensor)._layout.info.isFloat)) stray = input;
  }
  if (onGpu && stray !== undefined && op !== table.assign) {
    const tensor = `the ${stray.dtype} tensor of shape ${showShape(stray.shape)}`;
    throw new DeviceError(`${tensor} is on the CPU, but another is on the GPU; move one with to("webgpu") or cpu()`);
  }
  return hasTensor ? onGpu : placement.device === "webgpu";
}

const isFloat64IntoBuffer = ([target, source]: Inputs): boolean =>
  (target as Tensor)._storage instanceof GpuStorage && source instanceof Tensor && source._layout.info === FLOAT64;

class GpuExecutor implements Executor {
  private readonly cpu: Executor;

  constructor(cpu: Executor) {
    this.cpu = cpu;
  }

  create(layout: Layout, bytes?: Uint8Array): Tensor {
    if (placement.device !== "webgpu") return this.cpu.create(layout, bytes);
    if (layout.info !== FLOAT64) return gpuTensor(requireContext(), layout, bytes);
    return adopt(this.cpu, this.cpu.create(layout, bytes));
  }

  execute(op: Primitive, inputs: Inputs, attributes: readonly unknown[], rest?: Tensor[]): Tensor {
    if (!belongsToGpu(op, inputs, 0)) return this.cpu.execute(op, inputs, attributes, rest);
    const results = runOnGpu(this.cpu, op, inputs, attributes, 0) ?? runOnCpu(this.cpu, op, inputs, attributes);
    for (let at = 1; at < results.length; at++) (rest as Tensor[]).push(results[at]);
    return results[0];
  }

  executeInPlace(op: Primitive, inputs: Inputs, attributes: readonly unknown[]): void {
    const writes = op.written || 1;
    if (!belongsToGpu(op, inputs, writes)) {
      this.cpu.executeInPlace(op, inputs, attributes);
    } else if ((op === table.assign && uploadInPlace(inputs)) || runOnGpu(this.cpu, op, inputs, attributes, writes)) {
      for (let at = 0; at < writes; at++) storageOf(inputs[at] as Tensor).version++;
    } else if (op === table.assign && isFloat64IntoBuffer(inputs)) {
      // The source is cast where it lies, so that the target need not be read back.
      const [target, source] = inputs as Tensor[];
      scoped(() =>
        this.executeInPlace(op, [target, runOnCpu(this.cpu, table.cast, [source], [target.dtype])[0]], attributes),
      );
    } else {
      runInPlaceOnCpu(this.cpu, op, inputs, attributes, writes);
    }
  }
}

export const gpuInterceptor = (next: Executor): Executor => new GpuExecutor(next);
