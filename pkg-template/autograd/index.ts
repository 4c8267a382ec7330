// `margay.autograd`
export * from "../generated/namespaces/autograd.js";
export { autogradGraphOf as graphOf } from "../graph/inspect.js";
export { detectAnomaly, isAnomalyEnabled, setDetectAnomaly } from "./anomaly.js";
export { checkpoint } from "./checkpoint.js";
export { CustomFunction as Function, type FunctionContext } from "./function.js";
export { type GradcheckOptions, gradcheck, gradgradcheck } from "./gradcheck.js";
