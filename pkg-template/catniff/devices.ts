// Devices that a script registers. Their tensors keep their elements where all others do.
import { showValue, ValueError } from "../errors.js";
import { unscoped } from "../runtime/scope.js";
import type { Tensor as MargayTensor } from "../tensor/tensor.js";
import { Tensor } from "./tensor.js";
import type { Backend } from "./types.js";

export function backendFor(device: string): Backend {
  const backend = Tensor.backends.get(device);
  if (backend !== undefined) return backend;
  const known = ["cpu", ...Tensor.backends.keys()].map(showValue).join(", ");
  throw new ValueError(`there is no device ${showValue(device)}; there is ${known}`);
}

/** Whether a back end's `create` is running. The ops that it calls must not call it again. */
let creating = false;

/** Moves a tensor in place. */
export function moveTo(tensor: Tensor, device: string): void {
  const backend = device === "cpu" ? undefined : backendFor(device);
  const [from, outer] = [tensor._device, creating];
  tensor._device = device;
  creating = true;
  try {
    unscoped(() => backend?.create(tensor));
  } catch (error) {
    tensor._device = from;
    throw error;
  } finally {
    creating = outer;
  }
}

/** Puts an op's result on the device of its inputs. */
export function inheritDevice(result: Tensor, device: string): void {
  if (creating || !Tensor.backends.has(device)) result._device = device;
  else moveTo(result, device);
}

export function requireSameDevice(a: MargayTensor, b: MargayTensor): void {
  if (a.device !== b.device)
    throw new ValueError(`the operands are on two devices, ${showValue(a.device)} and ${showValue(b.device)}`);
}
