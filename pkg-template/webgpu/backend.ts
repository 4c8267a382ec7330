// The `Backend` interface, on the device that is in use.
import type { Backend } from "../runtime/backend.js";
import { placement } from "../runtime/placement.js";
import type { GpuInfo } from "../types.js";
import { fromBuffer, toBuffer } from "./buffers.js";
import { checkLater } from "./check.js";
import { type Context, current, requireContext } from "./context.js";
import { belongsToGpu } from "./executor.js";
import { WANTED_FEATURES } from "./flags.js";
import { dependOn, openGuards } from "./guards.js";
import { runKernel } from "./numerical.js";
import { GpuProgram } from "./program.js";
import { readLater } from "./read.js";
import { runShader } from "./shader.js";
import { draw, fromImage } from "./textures.js";
import { readTimers, startTimer } from "./timestamps.js";
import { activeTuner } from "./tuner.js";

/** The context in use, even if its device is lost. There is one from before the backend is installed. */
const latest = (): Context => current.context as Context;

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

export const webgpu: Backend = {
  deviceOf: (op, inputs, writes) => (belongsToGpu(op, inputs, writes) ? "webgpu" : "cpu"),
  compile: (plan) => GpuProgram.of(plan),
  runShader,
  runKernel,
  async synchronize() {
    const context = latest();
    // A program that has gone back to the CPU need not hear of a lost device.
    if (context.lost === null || placement.device === "webgpu") await readLater(context, context.status, 0, 0);
  },
  checkLater,
  dependOn,
  openGuards,
  memory() {
    const { pool, queue } = latest();
    return { live: pool.live, cached: pool.cached + queue.scratchBytes() };
  },
  collect: () => latest().pool.collect(),
  emptyCache() {
    latest().pool.trim();
    latest().queue.release(true);
  },
  tuner: activeTuner,
  info: () => gpuInfo(latest()),
  startTimer,
  readTimers,
  gpuDevice: () => requireContext().device,
  fromBuffer,
  toBuffer,
  fromImage,
  draw,
};
