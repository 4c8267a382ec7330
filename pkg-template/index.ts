// `margay`
import "./setup.js";

export { autocast, isAutocastEnabled } from "./amp/autocast.js";
export { getDefaultDevice, setDefaultDevice, setDefaultDtype } from "./api/defaults.js";
export { Generator, getRngState, setRngState } from "./api/generator.js";
export { asTensor, broadcastShapes, isTensor } from "./api/queries.js";
export { fromHandle } from "./api/share.js";
export { enableGrad, isGradEnabled, noGrad, noGrad as inferenceMode } from "./autograd/mode.js";
export * from "./custom/index.js";
export * from "./device/index.js";
export {
  AutogradError,
  DeviceError,
  DisposedError,
  DTypeError,
  FileError,
  IndexError,
  MargayError,
  OutOfMemoryError,
  ShapeError,
  ValueError,
} from "./errors.js";
export * as fft from "./generated/namespaces/fft.js";
export * from "./generated/namespaces/root.js";
export * as sparse from "./generated/namespaces/sparse.js";
export * from "./graph/index.js";
export { type Info, info, setNumThreads, version } from "./info.js";
export * from "./io/index.js";
export * as amp from "./namespaces/amp.js";
export * as autograd from "./namespaces/autograd.js";
export * as linalg from "./namespaces/linalg.js";
export * as special from "./namespaces/special.js";
export { functionalCall } from "./nn/functional-call.js";
export * as nn from "./nn/index.js";
export { tensor } from "./ops/create.js";
export { fromJSON } from "./ops/json.js";
export { FloatTensor, LongTensor } from "./ops/shorthands.js";
export { type OpProfile, type Profile, profile } from "./profile/index.js";
export {
  emptyCache,
  keep,
  type MemoryFigures,
  type MemoryOptions,
  memory,
  type NamedTensor,
  tidy,
} from "./runtime/lifetimes.js";
export { getDefaultDtype } from "./tensor/default-dtype.js";
export { Tensor } from "./tensor/tensor.js";
export * from "./training.js";
export * from "./transforms/index.js";
export type {
  Bytes,
  Callable,
  CreationOptions,
  Device,
  Dims,
  DType,
  FftNorm,
  FloatLimits,
  GpuInfo,
  GradFn,
  GradHook,
  HookHandle,
  IntegerLimits,
  NestedNumbers,
  NumberArray,
  Operand,
  PlainData,
  Scalar,
  SliceRange,
  TensorData,
  TensorHandle,
  TensorIndex,
  TensorJSON,
  TensorLike,
  TensorOptions,
  TensorTuple,
  TypedArray,
  UntypedStorage,
  ValuesAndIndices,
} from "./types.js";
