// What margay is running on.

import { blame, showValue, ValueError } from "./errors.js";
import { type Context, current } from "./gpu/context.js";
import { canReadNow, readLater } from "./gpu/read.js";
import { startGpu, WANTED_FEATURES } from "./gpu/start.js";
import { deferral } from "./runtime/deferral.js";
import { canCollect } from "./runtime/heap.js";
import { placement } from "./runtime/placement.js";
import { isRelaxed, simdReason } from "./runtime/simd.js";
import { checkOptions } from "./tensor/input.js";
import { threadState, workersSettled } from "./threads/pool.js";
import type { Device, HostObject } from "./types.js";

declare const MARGAY_VERSION: string;

/** The package's version. */
export const version: string = MARGAY_VERSION;

/** The GPU, and what has run on it since it was set up. */
export interface GpuInfo {
  adapter: string;
  /** Whether a CPU stands in for the GPU. */
  software: boolean;
  /** The optional WebGPU features in use. */
  features: string[];
  maxTensorBytes: number;
  dispatches: number;
  submissions: number;
  /** The ops on GPU tensors that ran on the CPU, because WGSL cannot do them. */
  cpuFallbacks: number;
  cpuFallbacksByOp: Record<string, number>;
  /** Why the device was lost, if it was. */
  lost: string | null;
}

let deviceReason = "the CPU is the default until init() is called";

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
    gpu: current.context && gpuInfo(current.context),
    simd: isRelaxed ? "relaxed" : "simd128",
    threads: threads.count,
    reclaim: collects ? "collect" : "spill",
    reasons: {
      device: deviceReason,
      simd: simdReason,
      threads: threads.reason,
      reclaim: collects ? "the host collects garbage on request" : "the host cannot be asked to collect garbage",
    },
  };
}

export interface InitOptions {
  /**
   * The default device from now on. `"webgpu"` takes any adapter, and a `GPUDevice` is the application's own. Without
   * it, a browser's hardware adapter is taken, and else the CPU.
   */
  device?: Device | HostObject<"GPUDevice"> | undefined;
}

/**
 * Picks the best device and makes it the default, and waits up to two seconds for workers that are starting. The CPU
 * needs no such call: margay is ready once it is imported.
 */
export async function init(options: InitOptions = {}): Promise<Info> {
  try {
    checkOptions(options, ["device"]);
    [placement.device, deviceReason] = await choose(options.device ?? undefined);
    await workersSettled();
    return info();
  } catch (error) {
    throw blame(error, "init");
  }
}

async function choose(device: unknown): Promise<[Device, reason: string]> {
  if (device === "cpu") return ["cpu", "init asked for the CPU"];
  if (device === undefined) {
    if (!canReadNow())
      return ["cpu", 'this host cannot wait for a GPU; init({ device: "webgpu" }) takes one all the same'];
    const chosen: [Device, string] = ["webgpu", "init found a GPU"];
    return startGpu(false).then(
      () => chosen,
      (error: Error) => ["cpu", error.message],
    );
  }
  const isOwn = typeof (device as GPUDevice).createComputePipeline === "function";
  if (device !== "webgpu" && !isOwn)
    throw new ValueError(`there is no device ${showValue(device)}; there are "cpu", "webgpu" and a GPUDevice`);
  await startGpu(true, isOwn ? (device as GPUDevice) : undefined);
  return ["webgpu", isOwn ? "init was given a GPUDevice" : "init asked for WebGPU"];
}

function gpuInfo({ device, software, maxBytes, queue, fallbacks, lost }: Context): GpuInfo {
  const { vendor, architecture, description } = device.adapterInfo ?? {};
  return {
    adapter: description || `${vendor ?? ""} ${architecture ?? ""}`.trim() || "unnamed",
    software,
    features: WANTED_FEATURES.filter((feature) => device.features.has(feature)),
    maxTensorBytes: maxBytes,
    dispatches: queue.dispatches(),
    submissions: queue.submission() - 1,
    cpuFallbacks: [...fallbacks.values()].reduce((sum, count) => sum + count, 0),
    cpuFallbacksByOp: Object.fromEntries(fallbacks),
    lost,
  };
}

export { setNumThreads } from "./threads/pool.js";

/** Waits for all queued work, and rejects if any of it failed. On the CPU an op has finished when it returns. */
export async function synchronize(): Promise<void> {
  const { context } = current;
  try {
    deferral.current?.flush();
    if (context !== null && (context.lost === null || placement.device === "webgpu"))
      await readLater(context, context.status, 0, 0);
  } catch (error) {
    throw blame(error, "synchronize");
  }
}
