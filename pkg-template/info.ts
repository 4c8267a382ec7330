// What margay is running on.
import { showValue, ValueError } from "./errors.js";
import { canCollect } from "./runtime/heap.js";
import type { Device } from "./types.js";

declare const MARGAY_VERSION: string;

/** The package's version. */
export const version: string = MARGAY_VERSION;

export interface Info {
  version: string;
  device: Device;
  /** The wasm SIMD instruction set that the kernels use. */
  simd: "simd128";
  threads: number;
  /** How the memory of dropped tensors is taken back: found by a collection, or moved out to JavaScript's heap. */
  reclaim: "collect" | "spill";
  /** Why each of those is as it is. */
  reasons: { device: string; threads: string; reclaim: string };
}

/** Which device, SIMD level and threads are in use, and why. */
export function info(): Info {
  const collects = canCollect();
  return {
    version,
    device: "cpu",
    simd: "simd128",
    threads: 1,
    reclaim: collects ? "collect" : "spill",
    reasons: {
      device: "the CPU is the only back end in this version",
      threads: "kernels run on the calling thread in this version",
      reclaim: collects ? "the host collects garbage on request" : "the host cannot be asked to collect garbage",
    },
  };
}

/** Picks the best device and makes it the default. Nothing needs it: margay is ready once it is imported. */
export async function init({ device = "cpu" }: { device?: Device } = {}): Promise<Info> {
  if (device !== "cpu") throw new ValueError(`there is no device ${showValue(device)}; there is "cpu"`, "init");
  return info();
}

/** Sets the most threads that kernels may use. `info()` tells how many they do. */
export function setNumThreads(count: number): void {
  if (!Number.isInteger(count) || count < 1) {
    throw new ValueError(`the count must be a whole number from 1 up, not ${showValue(count)}`, "setNumThreads");
  }
}

/** Waits for all queued work. On the CPU an op has finished when it returns, so none is ever queued. */
export async function synchronize(): Promise<void> {}
