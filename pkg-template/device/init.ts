// Chooses the default device.
import { blame, showValue, ValueError } from "../errors.js";
import { type Info, info } from "../info.js";
import { checkOptions } from "../runtime/options.js";
import { placement } from "../runtime/placement.js";
import { workersSettled } from "../threads/pool.js";
import type { Device, HostObject } from "../types.js";
import { startGpu } from "./start.js";
import { canWaitForGpu } from "./support.js";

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
    [placement.device, placement.reason] = await choose(options.device ?? undefined);
    await workersSettled();
    return info();
  } catch (error) {
    throw blame(error, "init");
  }
}

async function choose(device: unknown): Promise<[Device, reason: string]> {
  if (device === "cpu") return ["cpu", "init asked for the CPU"];
  if (device === undefined) {
    if (!canWaitForGpu())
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
