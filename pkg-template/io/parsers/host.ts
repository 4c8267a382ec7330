// Node, Bun and Deno. The browser build puts `host.browser.ts` in this file's place.
import { readBeside } from "../../runtime/host.js";

/** The compiled `formats` crate. */
export const readFormats = (): Uint8Array<ArrayBuffer> =>
  readBeside("formats.wasm", () => require("../../generated/formats_bg.wasm"));
