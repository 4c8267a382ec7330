// Tensors to and from an application's `GPUBuffer`s.
import { named, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import { scoped } from "../runtime/scope.js";
import { type DType, dtypeInfo } from "../tensor/dtypes.js";
import { checkedLayout, checkOptions } from "../tensor/input.js";
import { requireTensor, storageOf, type Tensor } from "../tensor/tensor.js";
import type { HostObject } from "../types.js";
import { requireContext } from "./context.js";
import { gpuTensor } from "./execute.js";
import { BUFFER, roundUp } from "./flags.js";
import { denseStorage } from "./shader.js";
import type { GpuStorage } from "./storage.js";

/** The `GPUDevice` that margay runs on, for an application to share. */
export function gpuDevice(): HostObject<"GPUDevice"> {
  return named("gpuDevice", () => requireContext().device);
}

/** Refuses a buffer that a copy of `bytes` at `offset` cannot use. */
function checkBuffer(
  buffer: GPUBuffer,
  usage: "COPY_SRC" | "COPY_DST",
  offset: number,
  bytes: number,
  shape: readonly number[],
): void {
  if (typeof buffer?.mapAsync !== "function") throw new ValueError(`expected a GPUBuffer, not ${showValue(buffer)}`);
  if ((buffer.usage & BUFFER[usage]) === 0) throw new ValueError(`the buffer needs the usage ${usage}`);
  if (buffer.mapState !== "unmapped") throw new ValueError("the buffer is mapped");
  if (!Number.isInteger(offset / 4) || offset < 0)
    throw new ValueError(`offset must be a multiple of 4, not ${showValue(offset)}`);
  if (offset + bytes > buffer.size)
    throw new ShapeError(
      `shape ${showShape(shape)} needs ${bytes} bytes from ${offset} on, but the buffer has ${buffer.size}`,
    );
}

export interface FromBufferOptions {
  /** All of the buffer as a vector. */
  shape?: readonly number[] | undefined;
  /** `"float32"`. */
  dtype?: DType | undefined;
  /** In bytes; 0. */
  offset?: number | undefined;
}

/** A tensor that is a copy, made on the GPU, of row-major elements in a buffer of `gpuDevice()`. */
export function fromGPUBuffer(buffer: HostObject<"GPUBuffer">, options: FromBufferOptions = {}): Tensor {
  return named("fromGPUBuffer", () => {
    checkOptions(options, ["shape", "dtype", "offset"]);
    const [context, info, offset] = [requireContext(), dtypeInfo(options.dtype ?? "float32"), options.offset ?? 0];
    if (info.name === "float64" || info.name.startsWith("complex"))
      throw new ValueError(`a GPU buffer cannot hold ${info.name}`);
    checkBuffer(buffer, "COPY_SRC", offset, 0, []);
    const layout = checkedLayout(info, options.shape ?? [Math.floor(((buffer.size - offset) * 8) / info.bits)]);
    const bytes = roundUp(layout.bytes, 4);
    checkBuffer(buffer, "COPY_SRC", offset, bytes, layout.shape);
    // The copy has a submission of its own: a bad buffer spoils no other work, and later writes to it come after.
    context.queue.submit();
    const tensor = gpuTensor(context, layout);
    context.encoder().copyBufferToBuffer(buffer, offset, (storageOf(tensor) as GpuStorage).slot().buffer, 0, bytes);
    context.queue.submit();
    return tensor;
  });
}

export interface ToBufferOptions {
  /** A buffer to write into, at `offset` bytes; a new one. */
  out?: HostObject<"GPUBuffer"> | undefined;
  offset?: number | undefined;
  /** A new buffer's usage, to which `COPY_DST` is added; `STORAGE | COPY_SRC`. */
  usage?: number | undefined;
}

/** A buffer of `gpuDevice()` that the caller owns, with a row-major copy of the elements, padded to 4 bytes. */
export function toGPUBuffer(tensor: Tensor, options: ToBufferOptions = {}): HostObject<"GPUBuffer"> {
  let target: GPUBuffer | undefined;
  named("toGPUBuffer", () =>
    scoped(() => {
      checkOptions(options, ["out", "offset", "usage"]);
      requireTensor(tensor);
      const { out, offset = 0, usage = BUFFER.STORAGE | BUFFER.COPY_SRC } = options;
      const storage = denseStorage(tensor);
      const [{ context }, bytes] = [storage, roundUp(storage.bytes, 4)];
      // It does not wait for the GPU, so it can throw only a fault that is known already.
      context.faults.report(storage.doubt());
      target = out ?? context.createBuffer(offset + bytes, usage | BUFFER.COPY_DST);
      checkBuffer(target, "COPY_DST", offset, bytes, tensor.shape);
      context.queue.submit();
      context.encoder().copyBufferToBuffer(storage.slot().buffer, 0, target, offset, bytes);
      context.queue.submit();
    }),
  );
  return target as GPUBuffer;
}
