// Pages and workers.
import { unpack } from "../runtime/unpack.js";

/** The browser's WebGPU. Throws the reason if there is none. */
export async function findGpu(): Promise<GPU> {
  if (globalThis.navigator?.gpu !== undefined) return navigator.gpu;
  throw new Error(globalThis.isSecureContext ? "this browser has no WebGPU" : "WebGPU needs https or localhost");
}

/** The compiled `webgpu` crate. */
export const readWebgpu = async (): Promise<Uint8Array<ArrayBuffer>> =>
  unpack((await import("../generated/webgpu_bg.wasm")).default);
