// Node, Bun and Deno. The browser build puts `host.browser.ts` in this file's place.
import { readBeside } from "../runtime/host.js";
import { importModule } from "../runtime/node-loader.js";

/** The host's own WebGPU, or else Dawn from the optional `webgpu` package. Throws the reason if there is neither. */
export async function findGpu(): Promise<GPU> {
  const own = (globalThis as { navigator?: { gpu?: GPU } }).navigator?.gpu;
  if (own !== undefined) return own;
  try {
    return ((await importModule("webgpu")) as { create(flags: string[]): GPU }).create([]);
  } catch (cause) {
    const isMissing = (cause as { code?: string }).code?.endsWith("MODULE_NOT_FOUND");
    throw new Error(
      isMissing ? "this host has no WebGPU: run `npm install webgpu`" : `the webgpu package did not load: ${cause}`,
    );
  }
}

/** The compiled `webgpu` crate. */
export const readWebgpu = async (): Promise<Uint8Array<ArrayBuffer>> =>
  readBeside("webgpu.wasm", () => require("../generated/webgpu_bg.wasm"));
