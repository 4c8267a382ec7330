// `margay.Optim`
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
