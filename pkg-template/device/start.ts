// Looks for an adapter, and loads the WebGPU backend only once there is one to use it on.
import { DeviceError } from "../errors.js";
import { findGpu, loadWebgpu } from "./host.js";
import { isSoftware } from "./support.js";

let webgpu: Awaited<ReturnType<typeof loadWebgpu>> | undefined;

async function load(): Promise<NonNullable<typeof webgpu>> {
  webgpu ??= await loadWebgpu().catch((cause) => {
    throw new Error(`margay's WebGPU code did not load (${cause?.message})`, { cause });
  });
  return webgpu;
}

async function requestDevice(takesSoftware: boolean): Promise<GPUDevice> {
  const gpu = await findGpu();
  const powerPreference = "high-performance";
  // A GPU with only OpenGL ES or Direct3D 11 is offered in compatibility mode alone.
  const adapter =
    (await gpu.requestAdapter({ powerPreference })) ??
    (await gpu.requestAdapter({ powerPreference, featureLevel: "compatibility" }));
  if (adapter === null) throw new Error("WebGPU offers no adapter");
  if (!takesSoftware && isSoftware(adapter.info))
    throw new Error("WebGPU offers only a software adapter, which is slower than the CPU");
  return (await load()).requestDevice(gpu, adapter);
}

let starting: Promise<unknown> = Promise.resolve();

/** Sets WebGPU up, on the application's device if there is one, or rejects with the reason. A working set-up stays. */
export function startGpu(takesSoftware: boolean, given?: GPUDevice): Promise<void> {
  const start = async (): Promise<void> => {
    if (await webgpu?.canKeepDevice(takesSoftware, given)) return;
    try {
      const device = given ?? (await requestDevice(takesSoftware));
      await (await load()).start(device);
    } catch (cause) {
      throw new DeviceError((cause as Error).message, undefined, { cause });
    }
  };
  // One at a time, so that calls which overlap share one device.
  const started = starting.then(start);
  starting = started.catch(() => {});
  return started;
}
