// Node, Bun and Deno. The browser build puts `host.browser.ts` in this file's place.
import { readBeside } from "../runtime/host.js";

/** The compiled `webgpu` crate. */
export const readWebgpu = (): Uint8Array<ArrayBuffer> =>
  readBeside("webgpu.wasm", () => require("../generated/webgpu_bg.wasm"));
