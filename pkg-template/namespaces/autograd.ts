// `margay.autograd`

export { detectAnomaly, isAnomalyEnabled, setDetectAnomaly } from "../backward/anomaly.js";
export { checkpoint } from "../backward/checkpoint.js";
export { CustomFunction as Function, type FunctionContext } from "../backward/function.js";
export { type GradcheckOptions, gradcheck, gradgradcheck } from "../backward/gradcheck.js";
export * from "../generated/namespaces/autograd.js";
export { autogradGraphOf as graphOf } from "../graph/inspect.js";
