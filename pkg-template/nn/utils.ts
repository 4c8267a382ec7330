// `margay.nn.utils`

export { deepCopy } from "./copy.js";
export { clipGradNorm_, clipGradValue_ } from "./gradients.js";
export { parametersToVector, vectorToParameters } from "./parameter-vector.js";
export * as parametrizations from "./reparametrize/parametrizations.js";
export * as parametrize from "./reparametrize/parametrize.js";
export { removeSpectralNorm, removeWeightNorm, spectralNorm, weightNorm } from "./reparametrize/suffixed.js";
export * as rnn from "./sequences.js";
export { skipInit, withoutWeights } from "./skip-init.js";
