// Pages and workers.

export { loadWebgpu } from "./load-webgpu.js";

/** The browser's WebGPU. Throws the reason if there is none. */
export async function findGpu(): Promise<GPU> {
  if (globalThis.navigator?.gpu !== undefined) return navigator.gpu;
  throw new Error(globalThis.isSecureContext ? "this browser has no WebGPU" : "WebGPU needs https or localhost");
}
