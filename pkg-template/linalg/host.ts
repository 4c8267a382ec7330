// Node, Bun and Deno. The browser build puts `host.browser.ts` in this file's place.
import { readFileSync } from "node:fs";
import { join } from "node:path";

/** The compiled `linalg` crate. */
export const readLinalg = (): Uint8Array<ArrayBuffer> => readFileSync(join(__dirname, "linalg.wasm"));
