// Sets a `GPUDevice` up as the one that "webgpu" names.
import { initSync } from "../generated/webgpu.js";
import { backend } from "../runtime/backend.js";
import { compile } from "../runtime/compile.js";
import { intercept } from "../runtime/dispatch.js";
import { placement } from "../runtime/placement.js";
import { webgpu } from "./backend.js";
import { Context, current } from "./context.js";
import { gpuInterceptor } from "./executor.js";
import { WANTED_FEATURES } from "./flags.js";
import { closeGuards } from "./guards.js";
import { readWebgpu } from "./host.js";
import { findMatrices, keepsSubnormalHalves } from "./probe.js";
import { settleIfCrowded } from "./read.js";
import { activeTuner, startTuner } from "./tuner.js";

/** A device has WebGPU's low defaults unless it asks for its adapter's limits. */
const WANTED_LIMITS = [
  "maxBufferSize",
  "maxStorageBufferBindingSize",
  "maxStorageBuffersPerShaderStage",
  "maxComputeWorkgroupStorageSize",
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
  "maxComputeWorkgroupSizeY",
  "maxTextureDimension2D",
] as const;

/** Dawn crashes if its instance is collected while a device of it is in use. */
const instances = new WeakMap<GPUDevice, GPU>();

/** A device with the features and the limits that margay can use. `gpu` is where the adapter came from. */
export async function requestDevice(gpu: GPU, adapter: GPUAdapter): Promise<GPUDevice> {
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
  activeTuner().poll();
}

/** Whether the device in use still works, and is one that `init` may take. */
export async function canKeepDevice(takesSoftware: boolean, given?: GPUDevice): Promise<boolean> {
  const { context } = current;
  if (context === null || (given ?? context.device) !== context.device) return false;
  return (takesSoftware || !context.software) && isAlive(context);
}

let hasModule = false;

/** Makes a device the one that new GPU tensors go to. Tensors on an earlier device stay where they are. */
export async function start(device: GPUDevice): Promise<void> {
  if (!hasModule) initSync({ module: compile(readWebgpu()) });
  hasModule = true;
  // A device that cannot answer is lost, which the next step reports.
  const flushesHalves = !(await keepsSubnormalHalves(device).catch(() => false));
  const context = new Context(device, flushesHalves, await findMatrices(device, flushesHalves), afterJob);
  if (!(await isAlive(context))) throw new Error(`the device is lost (${context.lost})`);
  current.context = context;
  startTuner(context);
  placement.varies = true;
  intercept("device", gpuInterceptor);
  backend.current = webgpu;
}
