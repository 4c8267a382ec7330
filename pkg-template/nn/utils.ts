// `margay.nn.utils`
export { clipGradNorm_, clipGradValue_ } from "./gradients.js";
