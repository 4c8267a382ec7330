// Pages and workers. The wasm is inline, as the core's is.
import wasm from "../generated/webgpu_bg.wasm";
import { unpack } from "../runtime/unpack.js";

/** The compiled `webgpu` crate. */
export const readWebgpu = (): Uint8Array<ArrayBuffer> => unpack(wasm);
