// Tensors to and from an application's `GPUBuffer`s.
import { named } from "../errors.js";
import { requireBackend } from "../runtime/backend.js";
import { checkOptions } from "../runtime/options.js";
import { requireTensor, type Tensor } from "../tensor/tensor.js";
import type { DType, HostObject } from "../types.js";

/** The `GPUDevice` that margay runs on, for an application to share. */
export function gpuDevice(): HostObject<"GPUDevice"> {
  return named("gpuDevice", () => requireBackend().gpuDevice());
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
    return requireBackend().fromBuffer(buffer, options.dtype ?? "float32", options.shape, options.offset ?? 0);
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
  return named("toGPUBuffer", () => {
    checkOptions(options, ["out", "offset", "usage"]);
    requireTensor(tensor);
    const { out, offset = 0, usage } = options;
    return requireBackend().toBuffer(tensor, out, offset, usage);
  });
}
