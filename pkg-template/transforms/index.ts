// What the main entry exports of the function transforms.
export { type Argnums, type GradOptions, grad, jvp, valueAndGrad, vjp } from "./derivatives.js";
export { hessian, type JacobianOptions, jacobian } from "./jacobian.js";
export { type BatchDims, type VmapOptions, vmap } from "./vmap.js";
