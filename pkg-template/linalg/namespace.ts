// `margay.linalg`
export * from "../generated/namespaces/linalg.js";
export { matmul } from "../generated/namespaces/root.js";
export { LinAlgError } from "./deferred.js";
