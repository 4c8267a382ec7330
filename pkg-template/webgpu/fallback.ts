// Runs an op that WGSL cannot do on the CPU: downloads its inputs, and uploads its results.
import { canWaitForGpu } from "../device/support.js";
import { table } from "../generated/table.js";
import type { Executor } from "../runtime/dispatch.js";
import type { Inputs } from "../runtime/frame.js";
import { onDevice } from "../runtime/placement.js";
import type { Primitive } from "../runtime/primitive.js";
import { scoped, track } from "../runtime/scope.js";
import { contiguousLayout } from "../tensor/layout.js";
import { handle, storageOf, Tensor } from "../tensor/tensor.js";
import { current } from "./context.js";
import { doubtOf, firstRead, setDoubt } from "./doubts.js";
import { runOnGpu } from "./enqueue.js";
import { readNow } from "./read.js";
import { GpuStorage } from "./storage.js";
import { isOnGpu } from "./tensors.js";
import { adopt } from "./upload.js";

/** The inputs, with those on the GPU as views of copies on the CPU. Views of one storage share one copy. */
function downloaded(cpu: Executor, op: Primitive, inputs: Inputs, writes: number): Inputs {
  requireSoundGuards();
  const copies = new Map<GpuStorage, Tensor>();
  const written = inputs.slice(0, writes).map((input) => storageOf(input as Tensor));
  return inputs.map((input) => {
    if (!(input instanceof Tensor && input._storage instanceof GpuStorage)) return input;
    const { _storage: storage, _layout: layout } = input;
    if (!written.includes(storage) && input.numel < storage.length / 2 && layout.info.blockSize === 1) {
      const [part] = runOnGpu(cpu, table.cast, [input], [input.dtype], 0) as Tensor[];
      return cpu.create(part._layout, storageOf(part).view());
    }
    // A fault in the storage matters only if it is in one of the views that the op reads.
    const bytes = () => storage.read(0, storage.bytes, doubtOf(storage.context, inputs, firstRead(op)));
    const copy = copies.get(storage) ?? cpu.create(contiguousLayout(layout.info, [storage.length]), bytes());
    copies.set(storage, copy);
    return track(handle(storageOf(copy), layout, input._offset));
  });
}

export function runOnCpu(cpu: Executor, op: Primitive, inputs: Inputs, attributes: readonly unknown[]): Tensor[] {
  return scoped(() => {
    const [rest, local] = [[] as Tensor[], downloaded(cpu, op, inputs, 0)];
    const first = onDevice("cpu", () => cpu.execute(op, local, attributes, rest));
    countFallback(op);
    return [first, ...rest].map((result) => adopt(cpu, result));
  });
}

export function runInPlaceOnCpu(
  cpu: Executor,
  op: Primitive,
  inputs: Inputs,
  attributes: readonly unknown[],
  writes: number,
): void {
  scoped(() => {
    const local = downloaded(cpu, op, inputs, writes);
    cpu.executeInPlace(op, local, attributes);
    // A copy between the devices computes nothing.
    if (op !== table.assign || inputs.every((input) => !(input instanceof Tensor) || isOnGpu(input))) countFallback(op);
    for (let at = 0; at < writes; at++) {
      const storage = storageOf(inputs[at] as Tensor);
      if (!(storage instanceof GpuStorage)) continue;
      storage.upload(storageOf(local[at] as Tensor).view());
      setDoubt(inputs[at] as Tensor, null);
      storage.version++;
    }
  });
}

/** A result in the CPU's memory has no doubt, so the checks that it depends on are waited for, where the host can. */
function requireSoundGuards(): void {
  const { context } = current;
  const doubt = context && doubtOf(context, []);
  if (context && doubt && canWaitForGpu()) readNow(context, context.status, 0, 4, doubt);
}

function countFallback({ name }: Primitive): void {
  const fallbacks = current.context?.fallbacks;
  fallbacks?.set(name, (fallbacks.get(name) ?? 0) + 1);
}
