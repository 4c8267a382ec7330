// What margay is running on.
import { showValue, ValueError } from "./errors.js";
import { canCollect } from "./runtime/heap.js";
import { isRelaxed, simdReason } from "./runtime/simd.js";
import { threadState } from "./threads/pool.js";
import type { Device } from "./types.js";

declare const MARGAY_VERSION: string;

/** The package's version. */
export const version: string = MARGAY_VERSION;

export interface Info {
  version: string;
  device: Device;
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
    device: "cpu",
    simd: isRelaxed ? "relaxed" : "simd128",
    threads: threads.count,
    reclaim: collects ? "collect" : "spill",
    reasons: {
      device: "the CPU is the only back end in this version",
      simd: simdReason,
      threads: threads.reason,
      reclaim: collects ? "the host collects garbage on request" : "the host cannot be asked to collect garbage",
    },
  };
}

/** Picks the best device and makes it the default. Nothing needs it: margay is ready once it is imported. */
export async function init({ device = "cpu" }: { device?: Device } = {}): Promise<Info> {
  if (device !== "cpu") throw new ValueError(`there is no device ${showValue(device)}; there is "cpu"`, "init");
  return info();
}

export { setNumThreads } from "./threads/pool.js";

/** Waits for all queued work. On the CPU an op has finished when it returns, so none is ever queued. */
export async function synchronize(): Promise<void> {}
