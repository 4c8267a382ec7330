// Pages and workers. The wasm is inline, as the core's is.
import wasm from "../generated/linalg.wasm";

/** The compiled `linalg` crate. */
export const readLinalg = (): Uint8Array<ArrayBuffer> => wasm;
