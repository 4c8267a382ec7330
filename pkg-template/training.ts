// What the main entry exports for training. The classes that catniff has at its top level are there here too.
export { type BackwardEvent, events } from "./backward/events.js";
export { defaultCollate } from "./nn/data/collate.js";
export { ConcatDataset, type Dataset, randomSplit, Subset, TensorDataset } from "./nn/data/datasets.js";
export { DataLoader, type DataLoaderOptions, type DataLoaderState } from "./nn/data/loader.js";
export {
  BatchSampler,
  DistributedSampler,
  RandomSampler,
  type Sampler,
  SequentialSampler,
  SubsetRandomSampler,
  WeightedRandomSampler,
} from "./nn/data/samplers.js";
export {
  BatchNorm,
  Conv2d,
  Embedding,
  GRUCell,
  GroupNorm,
  InstanceNorm,
  LayerNorm,
  Linear,
  LSTMCell,
  MultiheadAttention,
  RMSNorm,
  RNNCell,
  Sequential,
} from "./nn/index.js";
export type { StateDict } from "./nn/state.js";
export type {
  AdamOptions,
  AdamParamGroup,
  AdamWOptions,
  AdamWParamGroup,
  BaseParamGroup,
  SGDOptions,
  SGDParamGroup,
} from "./optim/index.js";
export * as Optim from "./optim/index.js";
export { Adam, AdamW, BaseOptimizer, SGD } from "./optim/index.js";
export * as LRScheduler from "./optim/schedulers.js";
export { CosineAnnealingLR, LinearLR, type OptimizerWithLR, SequentialLR, StepLR } from "./optim/schedulers.js";
