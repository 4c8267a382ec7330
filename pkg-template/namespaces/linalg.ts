// `margay.linalg`
export * from "../generated/namespaces/linalg.js";
export { matmul } from "../generated/namespaces/root.js";
export { LinAlgError } from "../ops/deferred.js";
