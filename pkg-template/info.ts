// What margay is running on.

import { backend } from "./runtime/backend.js";
import { canCollect } from "./runtime/heap.js";
import { placement } from "./runtime/placement.js";
import { isRelaxed, simdReason } from "./runtime/simd.js";
import { isWide } from "./runtime/wide/index.js";
import { threadState } from "./threads/pool.js";
import type { Device, GpuInfo } from "./types.js";

declare const MARGAY_VERSION: string;

/** The package's version. */
export const version: string = MARGAY_VERSION;

export interface Info {
  version: string;
  /** Where new tensors go. */
  device: Device;
  /** `null` until `init` has set WebGPU up. */
  gpu: GpuInfo | null;
  /** The wasm SIMD instruction set that the kernels use. `relaxed` adds fused multiply-add and integer dot products. */
  simd: "simd128" | "relaxed";
  /** The threads that a large op runs on, the calling one included. */
  threads: number;
  /** How the memory of dropped tensors is taken back: found by a collection, or moved out to JavaScript's heap. */
  reclaim: "collect" | "spill";
  /** Why each of those is as it is. */
  reasons: { device: string; simd: string; threads: string; reclaim: string };
}

/** Which device, SIMD level and threads are in use, and why. */
export function info(): Info {
  const collects = canCollect();
  const threads = threadState();
  return {
    version,
    device: placement.device,
    gpu: backend.current?.info() ?? null,
    simd: isRelaxed ? "relaxed" : "simd128",
    threads: threads.count,
    reclaim: collects ? "collect" : "spill",
    reasons: {
      device: placement.reason,
      simd: isWide() ? `${simdReason}, and products use 256-bit tiles` : simdReason,
      threads: threads.reason,
      reclaim: collects ? "the host collects garbage on request" : "the host cannot be asked to collect garbage",
    },
  };
}

export { setNumThreads } from "./threads/pool.js";
