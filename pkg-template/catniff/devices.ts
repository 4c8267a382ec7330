// Devices that a script registers. Their tensors keep their elements where all others do.
import { showValue, ValueError } from "../errors.js";
import { unscoped } from "../runtime/scope.js";
import type { Tensor as MargayTensor } from "../tensor/tensor.js";
import type { Tensor } from "./tensor.js";
import type { Backend } from "./types.js";

const backendsOf = (tensor: Tensor): Map<string, Backend> => (tensor.constructor as typeof Tensor).backends;

export function backendFor(tensor: Tensor, device: string): Backend {
  const backend = backendsOf(tensor).get(device);
  if (backend !== undefined) return backend;
  const known = ["cpu", ...backendsOf(tensor).keys()].map(showValue).join(", ");
  throw new ValueError(`there is no device ${showValue(device)}; there is ${known}`);
}

/** Whether a back end's `create` is running. The ops that it calls must not call it again. */
let creating = false;

/** Moves a tensor in place. */
export function moveTo(tensor: Tensor, device: string): void {
  const backend = device === "cpu" ? undefined : backendFor(tensor, device);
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
  if (creating || !backendsOf(result).has(device)) result._device = device;
  else moveTo(result, device);
}

export function requireSameDevice(a: MargayTensor, b: MargayTensor): void {
  if (a.device !== b.device)
    throw new ValueError(`the operands are on two devices, ${showValue(a.device)} and ${showValue(b.device)}`);
}
