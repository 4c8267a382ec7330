// `margay.Optim`
export { BaseOptimizer, type BaseParamGroup, type OptimizerState, type ParamGroup } from "./optimizer.js";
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
