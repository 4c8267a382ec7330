// Node, Bun and Deno. The browser build puts `host.browser.ts` in this file's place.
import { importModule } from "../runtime/node-loader.js";

/**
 * Dawn hides `shader-f16` on NVIDIA's Vulkan driver without the first toggle. Others, such as `allow_unsafe_apis`, are
 * the user's to ask for.
 */
function dawnFlags(): string[] {
  const toggles = ["vulkan_enable_f16_on_nvidia", process.env.MARGAY_DAWN_FEATURES].filter(Boolean);
  return [`enable-dawn-features=${toggles}`];
}

/** The host's own WebGPU, or else Dawn from the optional `webgpu` package. Throws the reason if there is neither. */
export async function findGpu(): Promise<GPU> {
  const own = (globalThis as { navigator?: { gpu?: GPU } }).navigator?.gpu;
  if (own !== undefined) return own;
  try {
    return ((await importModule("webgpu")) as { create(flags: string[]): GPU }).create(dawnFlags());
  } catch (cause) {
    const isMissing = (cause as { code?: string }).code?.endsWith("MODULE_NOT_FOUND");
    throw new Error(
      isMissing ? "this host has no WebGPU: run `npm install webgpu`" : `the webgpu package did not load: ${cause}`,
    );
  }
}

/** Loads the WebGPU backend, which is a CommonJS bundle of its own. jest would refuse an `import()`. */
export const loadWebgpu = async (): Promise<typeof import("../webgpu/index.js")> => require("./webgpu.cjs");
