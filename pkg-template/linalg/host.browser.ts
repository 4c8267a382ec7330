// Pages and workers. The wasm is inline, as the core's is.

import wasm from "../generated/linalg.wasm";
import { unpack } from "../runtime/unpack.js";

/** The compiled `linalg` crate. */
export const readLinalg = (): Uint8Array<ArrayBuffer> => unpack(wasm);
