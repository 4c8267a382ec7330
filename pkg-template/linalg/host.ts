// Node, Bun and Deno. The browser build puts `host.browser.ts` in this file's place.
import { readBeside } from "../runtime/host.js";

/** The compiled `linalg` crate. */
export const readLinalg = (): Uint8Array<ArrayBuffer> =>
  readBeside("linalg.wasm", () => require("../generated/linalg.wasm"));
