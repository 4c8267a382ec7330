// Node, Bun and Deno. The browser build puts `host.browser.ts` in this file's place.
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

/** Loads the WebGPU backend, which is a CommonJS bundle of its own. jest would refuse an `import()`. */
export const loadWebgpu = async (): Promise<typeof import("../webgpu/index.js")> => require("./webgpu.cjs");
