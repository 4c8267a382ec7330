// Finds an adapter, and makes its device the one that "webgpu" names.
import { DeviceError } from "../errors.js";
import { initSync } from "../generated/webgpu.js";
import { compile } from "../runtime/compile.js";
import { intercept } from "../runtime/dispatch.js";
import { placement } from "../runtime/placement.js";
import { Context, current, isSoftware } from "./context.js";
import { gpuInterceptor } from "./execute.js";
import { closeGuards } from "./guards.js";
import { findGpu, readWebgpu } from "./host.js";
import { keepsSubnormalHalves } from "./probe.js";
import { settleIfCrowded } from "./read.js";

export const WANTED_FEATURES = ["shader-f16", "subgroups", "timestamp-query"] as const;
/** A device has WebGPU's low defaults unless it asks for its adapter's limits. */
const WANTED_LIMITS = [
  "maxBufferSize",
  "maxStorageBufferBindingSize",
  "maxStorageBuffersPerShaderStage",
  "maxComputeWorkgroupStorageSize",
] as const;

/** Dawn crashes if its instance is collected while a device of it is in use. */
const instances = new WeakMap<GPUDevice, GPU>();

async function requestDevice(takesSoftware: boolean): Promise<GPUDevice> {
  const gpu = await findGpu();
  const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
  if (adapter === null) throw new Error("WebGPU offers no adapter");
  if (!takesSoftware && isSoftware(adapter.info))
    throw new Error("WebGPU offers only a software adapter, which is slower than the CPU");
  const device = await adapter.requestDevice({
    requiredFeatures: WANTED_FEATURES.filter((feature) => adapter.features.has(feature)),
    requiredLimits: Object.fromEntries(WANTED_LIMITS.map((limit) => [limit, adapter.limits[limit]])),
  });
  instances.set(device, gpu);
  return device;
}

/** Whether a context's device still answers. A loss that a read has met may not have been announced yet. */
async function isAlive(context: Context): Promise<boolean> {
  await context.device.queue.onSubmittedWorkDone().catch(() => {});
  return context.lost === null;
}

function afterJob(context: Context): void {
  closeGuards();
  settleIfCrowded(context);
}

let starting: Promise<unknown> = Promise.resolve();

/** Sets WebGPU up, on the application's device if there is one, or rejects with the reason. A working set-up stays. */
export function startGpu(takesSoftware: boolean, given?: GPUDevice): Promise<Context> {
  const start = async (): Promise<Context> => {
    const old = current.context;
    const suits = old !== null && (given ?? old.device) === old.device && (takesSoftware || !old.software);
    if (suits && (await isAlive(old))) return old;
    try {
      const device = given ?? (await requestDevice(takesSoftware));
      if (old === null) initSync({ module: compile(await readWebgpu()) });
      // A device that cannot answer is lost, which the next step reports.
      const flushesHalves = !(await keepsSubnormalHalves(device).catch(() => false));
      const context = new Context(device, flushesHalves, afterJob);
      if (!(await isAlive(context))) throw new Error(`the device is lost (${context.lost})`);
      current.context = context;
    } catch (cause) {
      throw new DeviceError((cause as Error).message, undefined, { cause });
    }
    placement.varies = true;
    intercept("device", gpuInterceptor);
    return current.context;
  };
  // One at a time, so that calls which overlap share one device.
  const started = starting.then(start);
  starting = started.catch(() => {});
  return started;
}
