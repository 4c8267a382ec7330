// Sends the ops on GPU tensors to the GPU's queue, and what WGSL cannot do to the CPU.
import { DeviceError, showShape, typedError } from "../errors.js";
import { table } from "../generated/primitives.js";
import { clock } from "../runtime/block.js";
import type { Executor } from "../runtime/dispatch.js";
import { type Inputs, planLayouts } from "../runtime/frame.js";
import { onDevice, placement } from "../runtime/placement.js";
import type { Primitive } from "../runtime/primitive.js";
import { scoped, track } from "../runtime/scope.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { contiguousLayout, type Layout } from "../tensor/layout.js";
import { fillsStorage, handle, storageOf, Tensor } from "../tensor/tensor.js";
import { queueCall } from "./call.js";
import { type Context, current, requireContext } from "./context.js";
import type { Doubt, Origin } from "./faults.js";
import { openGuards } from "./guards.js";
import { canReadNow, readNow } from "./read.js";
import { GpuStorage } from "./storage.js";

/** WGSL has no float64. Such a tensor may belong to the GPU, but its elements stay in the CPU's memory. */
const FLOAT64 = dtypeInfo("float64");

const isOnGpu = (input: unknown): input is Tensor => input instanceof Tensor && storageOf(input).device === "webgpu";

export function gpuTensor(context: Context, layout: Layout, contents?: Uint8Array): Tensor {
  return track(handle(new GpuStorage(context, layout.numel, layout.bytes, contents), layout, 0));
}

/** `doubt` joined with that of an operand, if it is in a buffer of the context's. */
function withDoubtOf(context: Context, doubt: Doubt | null, operand: unknown): Doubt | null {
  if (!(operand instanceof Tensor)) return doubt;
  const storage = operand._storage;
  if (!(storage instanceof GpuStorage) || storage.lineage.isSound() || storage.context !== context) return doubt;
  return context.faults.join(doubt, storage.lineage.of(operand._layout, operand._offset));
}

/** The doubt of what is computed from the inputs from `first` on, under the guards that are open. */
export function doubtOf(context: Context, inputs: Inputs, first = 0): Doubt | null {
  let doubt: Doubt | null = null;
  for (let at = first; at < inputs.length; at++) doubt = withDoubtOf(context, doubt, inputs[at]);
  const guards = openGuards();
  for (let at = 0; at < guards.length; at++) doubt = withDoubtOf(context, doubt, guards[at]);
  return doubt;
}

/** Notes that a tensor's elements have been replaced by values with a doubt. */
export function setDoubt({ _storage: storage, _layout: layout, _offset: offset }: Tensor, doubt: Doubt | null): void {
  if (storage instanceof GpuStorage) storage.lineage.write(layout, offset, doubt);
}

/** An assignment is the one op whose result does not depend on what it overwrites. */
const firstRead = (op: Primitive): number => (op === table.assign ? 1 : 0);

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

class GpuExecutor implements Executor {
  private readonly cpu: Executor;

  constructor(cpu: Executor) {
    this.cpu = cpu;
  }

  create(layout: Layout, bytes?: Uint8Array): Tensor {
    if (placement.device !== "webgpu") return this.cpu.create(layout, bytes);
    if (layout.info !== FLOAT64) return gpuTensor(requireContext(), layout, bytes);
    return this.adopt(this.cpu.create(layout, bytes));
  }

  execute(op: Primitive, inputs: Inputs, attributes: readonly unknown[], rest?: Tensor[]): Tensor {
    if (!belongsToGpu(op, inputs, 0)) return this.cpu.execute(op, inputs, attributes, rest);
    const results = this.onGpu(op, inputs, attributes, 0) ?? this.onCpu(op, inputs, attributes);
    for (let at = 1; at < results.length; at++) (rest as Tensor[]).push(results[at]);
    return results[0];
  }

  executeInPlace(op: Primitive, inputs: Inputs, attributes: readonly unknown[]): void {
    const writes = op.written || 1;
    if (!belongsToGpu(op, inputs, writes)) {
      this.cpu.executeInPlace(op, inputs, attributes);
    } else if ((op === table.assign && this.upload(inputs)) || this.onGpu(op, inputs, attributes, writes)) {
      for (let at = 0; at < writes; at++) storageOf(inputs[at] as Tensor).version++;
    } else {
      this.inPlaceOnCpu(op, inputs, attributes, writes);
    }
  }

  /** Does a copy from the CPU that needs no kernel. */
  private upload([target, source]: Inputs): boolean {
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
  private uploaded(tensor: Tensor): Tensor {
    const dense = fillsStorage(tensor) ? tensor : this.cpu.execute(table.cast, [tensor], [tensor.dtype]);
    try {
      return gpuTensor(requireContext(), contiguousLayout(tensor._layout.info, tensor.shape), storageOf(dense).view());
    } finally {
      if (dense !== tensor) dense.dispose();
    }
  }

  /** Gives a new tensor in the CPU's memory to the GPU. */
  private adopt(tensor: Tensor): Tensor {
    if (tensor._layout.info === FLOAT64) {
      storageOf(tensor).home = "webgpu";
      return tensor;
    }
    try {
      return this.uploaded(tensor);
    } finally {
      tensor.dispose();
    }
  }

  /** The results of a call that has been queued, or `undefined` if WGSL cannot do it. */
  private onGpu(op: Primitive, inputs: Inputs, attributes: readonly unknown[], writes: number): Tensor[] | undefined {
    if (op.script !== null) return op.script.gpu?.(inputs, attributes);
    for (let at = 0; at < inputs.length; at++) {
      const input = inputs[at];
      if (!(input instanceof Tensor) || input._storage instanceof GpuStorage) continue;
      const isSingle = at >= writes && input.numel === 1;
      if (isSingle && input._layout.info.blockSize === 1) continue;
      if (at < writes || input._layout.info === FLOAT64) return undefined;
      // One element of a quantised block has no bits of its own, so it is expanded first.
      const copy = isSingle ? this.cpu.execute(table.cast, [input], ["float32"]) : this.uploaded(input);
      try {
        return this.onGpu(op, inputs.with(at, copy), attributes, writes);
      } finally {
        copy.dispose();
      }
    }
    const layouts = planLayouts(op, inputs, attributes, writes > 0);
    if (layouts.some(({ info }) => info === FLOAT64)) return undefined;
    const results: Tensor[] = [];
    let isQueued = false;
    try {
      const context = contextOf(inputs);
      for (const layout of layouts) results.push(gpuTensor(context, layout));
      isQueued = enqueue(context, op, inputs, results, writes);
      return isQueued ? results : undefined;
    } finally {
      if (!isQueued) for (const result of results) result.dispose();
    }
  }

  /** The inputs, with those on the GPU as views of copies on the CPU. Views of one storage share one copy. */
  private downloaded(op: Primitive, inputs: Inputs, writes: number): Inputs {
    requireSoundGuards();
    const copies = new Map<GpuStorage, Tensor>();
    const written = inputs.slice(0, writes).map((input) => storageOf(input as Tensor));
    return inputs.map((input) => {
      if (!(input instanceof Tensor && input._storage instanceof GpuStorage)) return input;
      const { _storage: storage, _layout: layout } = input;
      if (!written.includes(storage) && input.numel < storage.length / 2 && layout.info.blockSize === 1) {
        const [part] = this.onGpu(table.cast, [input], [input.dtype], 0) as Tensor[];
        return this.cpu.create(part._layout, storageOf(part).view());
      }
      // A fault in the storage matters only if it is in one of the views that the op reads.
      const bytes = () => storage.read(0, storage.bytes, doubtOf(storage.context, inputs, firstRead(op)));
      const copy = copies.get(storage) ?? this.cpu.create(contiguousLayout(layout.info, [storage.length]), bytes());
      copies.set(storage, copy);
      return track(handle(storageOf(copy), layout, input._offset));
    });
  }

  private onCpu(op: Primitive, inputs: Inputs, attributes: readonly unknown[]): Tensor[] {
    return scoped(() => {
      const [rest, local] = [[] as Tensor[], this.downloaded(op, inputs, 0)];
      const first = onDevice("cpu", () => this.cpu.execute(op, local, attributes, rest));
      countFallback(op);
      return [first, ...rest].map((result) => this.adopt(result));
    });
  }

  private inPlaceOnCpu(op: Primitive, inputs: Inputs, attributes: readonly unknown[], writes: number): void {
    scoped(() => {
      const [target, source] = inputs as Tensor[];
      if (op === table.assign && target._storage instanceof GpuStorage && source._layout?.info === FLOAT64) {
        this.executeInPlace(op, [target, this.onCpu(table.cast, [source], [target.dtype])[0]], attributes);
        return;
      }
      const local = this.downloaded(op, inputs, writes);
      this.cpu.executeInPlace(op, local, attributes);
      // A copy between the devices computes nothing.
      if (op !== table.assign || inputs.every((input) => !(input instanceof Tensor) || isOnGpu(input)))
        countFallback(op);
      for (let at = 0; at < writes; at++) {
        const storage = storageOf(inputs[at] as Tensor);
        if (!(storage instanceof GpuStorage)) continue;
        storage.upload(storageOf(local[at] as Tensor).view());
        setDoubt(inputs[at] as Tensor, null);
        storage.version++;
      }
    });
  }
}

/** A result in the CPU's memory has no doubt, so the checks that it depends on are waited for, where the host can. */
function requireSoundGuards(): void {
  const { context } = current;
  const doubt = context && doubtOf(context, []);
  if (context && doubt && canReadNow()) readNow(context, context.status, 0, 4, doubt);
}

function countFallback({ name }: Primitive): void {
  const fallbacks = current.context?.fallbacks;
  fallbacks?.set(name, (fallbacks.get(name) ?? 0) + 1);
}

/** The context of the tensors in GPU buffers, or the current one if there are none. */
export function contextOf(inputs: Inputs): Context {
  let found: Context | undefined;
  for (const input of inputs) {
    if (!(input instanceof Tensor && input._storage instanceof GpuStorage)) continue;
    input._storage.slot();
    if (found !== undefined && found !== input._storage.context)
      throw new DeviceError("the tensors are on different GPUDevices; move one through the CPU");
    found = input._storage.context;
  }
  return found ?? requireContext();
}

/** Queues the call that has just been planned, and tells whether WGSL can do it. A fault in it is blamed on `origin`. */
export function enqueue(
  context: Context,
  op: Primitive,
  inputs: Inputs,
  results: Tensor[],
  writes: number,
  origin: Origin = op,
): boolean {
  const operands = [...inputs, ...results];
  const firstTicket = context.ticket;
  clock.now++;
  let submission: number;
  try {
    submission = queueCall(context.queue, op, operands, inputs.length);
  } catch (error) {
    throw typedError(error);
  } finally {
    context.ticket = context.queue.ticket();
    context.schedule();
  }
  if (submission === 0) return false;
  for (let at = 0; at < operands.length; at++) {
    const storage = (operands[at] as Tensor | undefined)?._storage;
    if (storage instanceof GpuStorage) storage.touch(submission, at < writes || at >= inputs.length);
  }
  const { faults, ticket: endTicket } = context;
  let doubt = doubtOf(context, inputs, firstRead(op));
  if (endTicket !== firstTicket) doubt = faults.join(doubt, faults.raise(firstTicket, endTicket, origin));
  for (let at = 0; at < writes; at++) setDoubt(inputs[at] as Tensor, doubt);
  if (doubt !== null) for (const result of results) setDoubt(result, doubt);
  return true;
}

export const gpuInterceptor = (next: Executor): Executor => new GpuExecutor(next);
