/**
 * Downloads the WebGPU backend. The build replaces this file with one that also hands the backend its imports:
 * `scripts/lib/build-on-demand.mjs` says why.
 */
// biome-ignore lint/style/noRestrictedImports: this is where `init` loads it.
export const loadWebgpu = () => import("../webgpu/index.js");
