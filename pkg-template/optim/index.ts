// `margay.Optim`
export { Adafactor, type AdafactorOptions } from "./adafactor.js";
export { Adadelta, type AdadeltaOptions, Adagrad, type AdagradOptions } from "./adagrad.js";
export { Adamax, type AdamaxOptions, NAdam, type NAdamOptions, RAdam, type RAdamOptions } from "./adam-variants.js";
export * as swaUtils from "./averaging.js";
export { LBFGS, type LBFGSOptions } from "./lbfgs.js";
export { Muon, type MuonOptions } from "./muon.js";
export { BaseOptimizer, type BaseParamGroup, type ParamGroup } from "./optimizer.js";
export {
  Adam,
  type AdamOptions,
  type AdamParamGroup,
  AdamW,
  type AdamWOptions,
  type AdamWParamGroup,
  RMSprop,
  type RMSpropOptions,
  type RMSpropParamGroup,
  SGD,
  type SGDOptions,
  type SGDParamGroup,
} from "./rules.js";
export type { OptimizerState, PyTorchOptimizerState } from "./saved.js";
export { SparseAdam, type SparseAdamOptions } from "./sparse-adam.js";
