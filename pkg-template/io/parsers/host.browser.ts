// Pages and workers. The wasm is inline, as the core's is.
import wasm from "../../generated/formats_bg.wasm";
import { unpack } from "../../runtime/unpack.js";

/** The compiled `formats` crate. */
export const readFormats = (): Uint8Array<ArrayBuffer> => unpack(wasm);
