// Pages and workers.

/** The browser's WebGPU. Throws the reason if there is none. */
export async function findGpu(): Promise<GPU> {
  if (globalThis.navigator?.gpu !== undefined) return navigator.gpu;
  throw new Error(globalThis.isSecureContext ? "this browser has no WebGPU" : "WebGPU needs https or localhost");
}

/** Downloads the WebGPU backend. Bundlers give a dynamic import a file of its own. */
// biome-ignore lint/style/noRestrictedImports: this is where `init` loads it.
export const loadWebgpu = () => import("../webgpu/index.js");
