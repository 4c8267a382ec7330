// `margay/catniff`: catniff 0.9.3's API and conventions, over margay's kernels and autograd engine.
import "../setup.js";
import "./methods/index.js";
import { GRUCell, LSTMCell, RNNCell } from "./nn/cells.js";
import { Conv2d, Embedding, Linear, Sequential } from "./nn/layers.js";
import { MultiheadAttention } from "./nn/multihead.js";
import { BatchNorm, GroupNorm, InstanceNorm, LayerNorm, RMSNorm } from "./nn/norms.js";
import { state } from "./nn/state.js";
import { Adam, AdamW, BaseOptimizer, SGD } from "./optim.js";
import { CosineAnnealingLR, LinearLR, SequentialLR, StepLR } from "./schedulers.js";
import { Tensor } from "./tensor.js";

export { type dtype, dtypeHiearchy, type MemoryBuffer, TypedArray, type TypedArrayConstructor } from "./dtypes.js";
export type { StateDict } from "./nn/state.js";
export type {
  AdamOptions,
  AdamParamGroup,
  AdamWOptions,
  AdamWParamGroup,
  BaseParamGroup,
  OptimizerWithLR,
  SGDOptions,
  SGDParamGroup,
} from "./optim.js";
export type { Scheduler } from "./schedulers.js";
export type { Callable, TensorOptions, TensorValue } from "./types.js";
export {
  Adam,
  AdamW,
  BaseOptimizer,
  BatchNorm,
  Conv2d,
  CosineAnnealingLR,
  Embedding,
  GRUCell,
  GroupNorm,
  InstanceNorm,
  LayerNorm,
  Linear,
  LinearLR,
  LSTMCell,
  MultiheadAttention,
  RMSNorm,
  RNNCell,
  Sequential,
  SequentialLR,
  SGD,
  StepLR,
  Tensor,
};

export const nn = {
  Linear,
  Sequential,
  RNNCell,
  GRUCell,
  LSTMCell,
  Conv2d,
  BatchNorm,
  InstanceNorm,
  GroupNorm,
  LayerNorm,
  RMSNorm,
  Embedding,
  MultiheadAttention,
  state,
};
export const Optim = { BaseOptimizer, SGD, Adam, AdamW };
export const LRScheduler = { StepLR, LinearLR, CosineAnnealingLR, SequentialLR };

// A bundler renames classes that have the same names as margay's.
for (const [name, member] of Object.entries({ Tensor, ...nn, ...Optim, ...LRScheduler })) {
  if (typeof member === "function") Object.defineProperty(member, "name", { value: name });
}
