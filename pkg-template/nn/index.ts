// `margay.nn`
export * as functional from "../generated/namespaces/nn.functional.js";
