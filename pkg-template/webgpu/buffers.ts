// Tensors to and from an application's `GPUBuffer`s.
import { ShapeError, showShape, showValue, ValueError } from "../errors.js";
import { scoped } from "../runtime/scope.js";
import { type DType, dtypeInfo } from "../tensor/dtypes.js";
import { checkedLayout } from "../tensor/input.js";
import { storageOf, type Tensor } from "../tensor/tensor.js";
import { requireContext } from "./context.js";
import { BUFFER, roundUp } from "./flags.js";
import type { GpuStorage } from "./storage.js";
import { denseStorage, gpuTensor } from "./tensors.js";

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

export function fromBuffer(
  buffer: GPUBuffer,
  dtype: DType,
  shape: readonly number[] | undefined,
  offset: number,
): Tensor {
  const [context, info] = [requireContext(), dtypeInfo(dtype)];
  if (info.name === "float64" || info.name.startsWith("complex"))
    throw new ValueError(`a GPU buffer cannot hold ${info.name}`);
  checkBuffer(buffer, "COPY_SRC", offset, 0, []);
  const layout = checkedLayout(info, shape ?? [Math.floor(((buffer.size - offset) * 8) / info.bits)]);
  const bytes = roundUp(layout.bytes, 4);
  checkBuffer(buffer, "COPY_SRC", offset, bytes, layout.shape);
  // The copy has a submission of its own: a bad buffer spoils no other work, and later writes to it come after.
  context.queue.submit();
  const tensor = gpuTensor(context, layout);
  context.encoder().copyBufferToBuffer(buffer, offset, (storageOf(tensor) as GpuStorage).pooled().buffer, 0, bytes);
  context.queue.submit();
  return tensor;
}

export function toBuffer(
  tensor: Tensor,
  out: GPUBuffer | undefined,
  offset: number,
  usage: number = BUFFER.STORAGE | BUFFER.COPY_SRC,
): GPUBuffer {
  let target: GPUBuffer | undefined;
  scoped(() => {
    const storage = denseStorage(tensor);
    const [{ context }, bytes] = [storage, roundUp(storage.bytes, 4)];
    // It does not wait for the GPU, so it can throw only a fault that is known already.
    context.faults.report(storage.doubt());
    target = out ?? context.createBuffer(offset + bytes, usage | BUFFER.COPY_DST);
    checkBuffer(target, "COPY_DST", offset, bytes, tensor.shape);
    context.queue.submit();
    context.encoder().copyBufferToBuffer(storage.pooled().buffer, 0, target, offset, bytes);
    context.queue.submit();
  });
  return target as GPUBuffer;
}
