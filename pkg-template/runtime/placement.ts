// Where new tensors go.
import { DeviceError, showValue, ValueError } from "../errors.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Device } from "../types.js";

export const NO_GPU_YET = 'WebGPU has not been set up: await init({ device: "webgpu" }) first';

export const placement = {
  /** The default device, or inside an op the device of its arguments. */
  device: "cpu" as Device,
  /** Why the default device is the one that it is. */
  reason: "the CPU is the default until init() is called",
  /** Whether a GPU has ever been set up. Until then ops need not look at their arguments' devices. */
  varies: false,
  /** `tensor`, or a copy of it that is split among ranks as `model` is. `margay/distributed` sets it. */
  alike: (tensor: Tensor, _model: Tensor): Tensor => tensor,
  /** This process's place among the ranks. `margay/distributed` sets it. */
  world: undefined as (() => { readonly rank: number; readonly size: number }) | undefined,
};

/** Runs `body` with new tensors going to a device. */
export function onDevice<T>(device: Device, body: () => T): T {
  const outer = placement.device;
  placement.device = device;
  try {
    return body();
  } finally {
    placement.device = outer;
  }
}

/** Refuses an unknown device, and WebGPU before it has been set up. */
export function checkDevice(device: unknown): Device {
  if (device === "cpu") return device;
  if (device !== "webgpu")
    throw new ValueError(`there is no device ${showValue(device)}; there are "cpu" and "webgpu"`);
  if (!placement.varies) throw new DeviceError(NO_GPU_YET);
  return device;
}
