// A backend computes on a device other than the CPU. `webgpu` is the one that exists. It is loaded by `init()`, and the
// rest of margay reaches it only through this interface, the methods of `Storage`, and its interceptor in `dispatch.ts`.
import { DeviceError, type MargayError } from "../errors.js";
// biome-ignore lint/style/noRestrictedImports: only a type, which loads no code.
import type { Compiled } from "../graph/compiled.js";
// biome-ignore lint/style/noRestrictedImports: only a type, which loads no code.
import type { Plan } from "../graph/plan.js";
import type { Layout } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Device, DType, GpuInfo, GpuTuner } from "../types.js";
import type { Inputs } from "./frame.js";
import { NO_GPU_YET } from "./placement.js";
import type { Primitive } from "./primitive.js";

/** Is given the start and the end of some work, in milliseconds on the device's clock. */
export type TimeReceiver = (start: number, end: number) => void;

/** One call of a kernel of `linalg`, `fft` or `special`, with the name and the numbers that the `linalg` crate takes. */
export interface KernelCall {
  readonly name: string;
  readonly values: readonly (number | boolean)[];
  readonly inputs: readonly Tensor[];
  /** Whether the first input holds complex numbers, as a last dim of two parts. */
  readonly isComplex: boolean;
  /** The results'. */
  readonly layouts: readonly Layout[];
  /** Whether an `info` other than 0 is a failure, and the error for a failure in one entry of the batch. */
  readonly refuses: boolean;
  readonly explain: (info: number, entry: number) => MargayError;
}

export interface Backend {
  /** The device that a call runs on. `writes` counts the inputs that it writes. It throws if the devices are mixed. */
  deviceOf(op: Primitive, inputs: Inputs, writes: number): Device;
  /** Compiles recorded ops, of which some use this device. */
  compile(plan: Plan): Compiled;
  /** Runs a user's shader from the inputs into a new tensor. */
  runShader(code: unknown, workgroups: unknown, inputs: readonly Tensor[], layout: Layout): Tensor;
  /** The results of a kernel outside the core, or `undefined` if the CPU has to compute them. */
  runKernel(call: KernelCall): Tensor[] | undefined;
  /** Waits for all queued work, and rejects if any of it failed. */
  synchronize(): Promise<void>;

  // A kernel cannot throw. Its failure is thrown later instead, by each read of a value that depends on it.

  /** A tensor of no meaning, whose readers get a `ValueError` unless every element of `holds` is set. */
  checkLater(holds: Tensor, complaint: string): Tensor;
  /** Makes a tensor a guard: all that is computed until the innermost scope closes depends on it. */
  dependOn(tensor: Tensor): void;
  /** The guards that are in force. */
  openGuards(): readonly Tensor[];

  /** The bytes of tensors that are not known to be dead, and those ready for reuse. */
  memory(): { live: number; cached: number };
  /** Takes back the memory of dropped tensors, where the host can find them at once. */
  collect(): void;
  /** Gives the memory that is ready for reuse back to the device. */
  emptyCache(): void;

  /** `override` is called when `backend.isDeterministic` has changed. */
  tuner(): GpuTuner & { override(): void };

  info(): GpuInfo;
  /** Marks the start of some work, and returns the function that marks its end; `undefined` if there is no clock. */
  startTimer(): ((receive: TimeReceiver) => void) | undefined;
  /** Hands every time that has been measured so far to its receiver. */
  readTimers(): Promise<void>;

  // Sharing with an application's graphics. The public functions in `device` say what each does.

  gpuDevice(): GPUDevice;
  fromBuffer(buffer: GPUBuffer, dtype: DType, shape: readonly number[] | undefined, offset: number): Tensor;
  toBuffer(tensor: Tensor, out: GPUBuffer | undefined, offset: number, usage: number | undefined): GPUBuffer;
  /** An image's pixels as `[height, width, 4]` bytes, or `undefined` if it is too large for a texture. */
  fromImage(source: ImageBitmap, width: number, height: number): Tensor | undefined;
  /** Draws `[height, width, 4]` levels from 0 to 255 at once. The promise rejects if they depend on a failure. */
  draw(levels: Tensor, surface: GPUCanvasContext): Promise<void>;
}

/** `current` is `null` until `init()` has set a device up. `useDeterministicAlgorithms` sets `isDeterministic`. */
export const backend = { current: null as Backend | null, isDeterministic: false };

export function requireBackend(): Backend {
  if (backend.current === null) throw new DeviceError(NO_GPU_YET);
  return backend.current;
}
