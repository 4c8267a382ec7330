// What the main entry exports for ops, kernels and derivatives of a user's own.
export type { Kernel, KernelCall } from "./kernel.js";
export { customOp, defineOp, type OpDefinition } from "./ops.js";
export { type Kernels, useKernels } from "./swap.js";
export { customVjp } from "./vjp.js";
