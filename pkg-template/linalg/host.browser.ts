// Pages and workers. The wasm is inline, as the core's is.

import wasm from "../generated/linalg.wasm";
import { unpack } from "../runtime/unpack.js";

/** The compiled `linalg` crate. */
export const readLinalg = (): Uint8Array<ArrayBuffer> => unpack(wasm);

/** A Cloudflare Worker may compile wasm while its modules load, and not in a request. Others wait for the first use. */
export const compilesOnlyAtStart = globalThis.navigator?.userAgent === "Cloudflare-Workers";
