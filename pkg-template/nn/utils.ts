// `margay.nn.utils`
export { clipGradNorm_, clipGradValue_ } from "./gradients.js";
export { skipInit, withoutWeights } from "./skip-init.js";
