// The types of the public API. The generator checks an op's arguments by these names: see `ops/checks.ts`.
import type { DType, NumberArray, TypedArray } from "./tensor/dtypes.js";
import type { Tensor } from "./tensor/tensor.js";

export type { Generator } from "./api/generator.js";
export type { UntypedStorage } from "./tensor/untyped-storage.js";
export type { DType, NumberArray, TypedArray };

/** Any other name is refused at run time, but by `margay/catniff`, where users register devices. */
export type Device = "cpu" | "webgpu" | (string & {});

/** The name of a device or a dtype. PyTorch's names for a GPU do not compile, and the error gives `"webgpu"`. */
export type Destination<Name = Device> = Name extends `${"cuda" | "mps"}${string}` ? "webgpu" : Name;

/** A type argument that the caller has to write out: it is not inferred from where the result goes. */
export type Stated<T> = [T][T extends unknown ? 0 : never];

/** A plain value. A whole number acts as a Python `int`, and any other as a `float`. */
export type Scalar = number | bigint | boolean;
/** A tensor, or a plain value that broadcasts like a 0-d one. */
export type Operand = Tensor | Scalar;
/** A tensor of any integer dtype, or of bools where the op takes a mask. Nested arrays of numbers make `int64`. */
export type Indices = Tensor;
/** A whole number. */
export type Int = number;
/** Whole numbers. One number stands for a list of one. */
export type Ints = readonly number[];
/** A shape or a list of dims. As an op's last list, its numbers may also be passed one by one. */
export type Sizes = readonly number[];
/** One whole number or several. */
export type Dims = number | readonly number[];

/** What a tensor can be made from. */
export type TensorData = Scalar | TypedArray | Uint8ClampedArray | Tensor | readonly TensorData[];
/** Numbers, alone or in nested lists, with no tensor among them. */
export type PlainData = Scalar | TypedArray | Uint8ClampedArray | readonly PlainData[];
/** What an op takes for a tensor. A list of tensors, such as both results of `max`, has to be joined or picked from. */
export type TensorLike = Tensor | PlainData;
/** Elements as nested arrays. A 64-bit integer past 2⁵³ is a BigInt, although it is typed as a number. */
export type NestedNumbers = number | NestedNumbers[];

/** The options of every op that makes a tensor. */
export interface CreationOptions {
  requiresGrad?: boolean | undefined;
  device?: Device | undefined;
  /** A label for printing and errors. */
  name?: string | undefined;
}

export interface TensorOptions extends CreationOptions {
  /** Gives flat data a shape. */
  shape?: readonly number[] | undefined;
  dtype?: DType | undefined;
}

/** An op's two results, by position and by name. */
export type ValuesAndIndices = [values: Tensor, indices: Tensor] & { values: Tensor; indices: Tensor };

/** An op's results, by position and by these names. */
export type TensorTuple<Names extends readonly string[]> = { -readonly [At in keyof Names]: Tensor } & Record<
  Names[number],
  Tensor
>;

/** Which direction of a Fourier transform divides by the length. With `"ortho"`, each divides by its square root. */
export type FftNorm = "backward" | "forward" | "ortho";

/** A recorded op. */
export interface GradFn {
  readonly name: string;
  /** For each input, the op that computed it and which of its results it is; `null` where no gradient flows. */
  readonly nextFunctions: readonly (readonly [GradFn | null, number])[];
}

/** Sees a tensor's gradient on its way back, and may return another to take its place. */
// biome-ignore lint/suspicious/noConfusingVoidType: a hook with no return statement has to fit.
export type GradHook = (grad: Tensor) => Tensor | undefined | void;

export interface HookHandle {
  remove(): void;
}

/** Python's `start:end:step`. */
export type SliceRange = readonly [
  start?: number | null | undefined,
  end?: number | null | undefined,
  step?: number | null | undefined,
];

/** Several tensors. As an op's last list, they may also be passed one by one. */
export type Tensors = readonly Tensor[];

/** A shared tensor as plain data, for `postMessage`. */
export interface TensorHandle {
  readonly buffer: SharedArrayBuffer;
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly strides: readonly number[];
  readonly offset: number;
}

/** Raw bytes. */
export type Bytes = ArrayBufferLike | ArrayBufferView;

/** A tensor as JSON can hold it. */
export interface TensorJSON {
  format: string;
  version: number;
  dtype: DType;
  shape: number[];
  /** Row-major. NaN, the infinities, −0 and integers past 2⁵³ are strings. */
  data: (number | string)[];
}

/** A function from a tensor to a tensor, or an object with one as its `forward`. */
export type Callable = ((input: Tensor) => Tensor) | { forward(input: Tensor): Tensor };

/**
 * What stands between two commas in Python's brackets: a position; a string such as `"1:-1:2"` or `"..."`, or several
 * joined by commas; `null` for a new dim; or a mask or indices, as a tensor or as arrays.
 */
export type TensorIndex = TensorLike | string | null;

/** What `finfo` gives. */
export interface FloatLimits {
  readonly dtype: DType;
  readonly bits: number;
  /** The step from 1 to the next number. */
  readonly eps: number;
  readonly min: number;
  readonly max: number;
  readonly smallestNormal: number;
  readonly tiny: number;
}

/** What `iinfo` gives. */
export interface IntegerLimits {
  readonly dtype: DType;
  readonly bits: number;
  readonly min: number | bigint;
  readonly max: number | bigint;
}

/** An instance of one of the host's classes, where the project's types know that class, and else any object. */
export type HostObject<Name extends string> =
  typeof globalThis extends Record<Name, { prototype: infer T }> ? T : object;

/** The GPU, and what has run on it since it was set up. */
export interface GpuInfo {
  adapter: string;
  /** Whether a CPU stands in for the GPU. */
  software: boolean;
  /** The optional WebGPU features in use. */
  features: string[];
  maxTensorBytes: number;
  dispatches: number;
  submissions: number;
  /** The ops on GPU tensors that ran on the CPU, because WGSL cannot do them. */
  cpuFallbacks: number;
  cpuFallbacksByOp: Record<string, number>;
  /** Why the device was lost, if it was. */
  lost: string | null;
}

/** Chooses among the variants of the GPU's hot kernels, such as tiles of different sizes. */
export interface GpuTuner {
  /** The names of the variants that this GPU can run. */
  readonly variants: readonly string[];
  /** Times the variants for all the large calls so far, at once and without a budget, and puts the winners in force. */
  finish(): Promise<void>;
  /** The fastest variant for each class of calls that has been timed, in this run or in an earlier one. */
  winners(): Record<string, string>;
  /** Makes one variant do every call that it can, to measure it or to find a driver's bug. `null` ends that. */
  force(variant: string | null): void;
  /** The variants that have been chosen for new shapes since this was last called. */
  takeUsed(): string[];
}
