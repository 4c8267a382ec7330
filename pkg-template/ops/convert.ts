// Copies, casts and plain writes.

import { assign } from "../autograd/call.js";
import { joint, record } from "../autograd/derivative.js";
import { detachedAlias } from "../autograd/graph.js";
import { blame, ShapeError, showShape } from "../errors.js";
import * as P from "../generated/primitives.js";
import { undeferred } from "../runtime/deferral.js";
import { onDevice } from "../runtime/placement.js";
import { keep, track } from "../runtime/scope.js";
import { pendingReads } from "../runtime/synchronous.js";
import { copyTo, uninitialised } from "../tensor/input.js";
import { copyElementsLater } from "../tensor/output.js";
import { storageOf, Tensor } from "../tensor/tensor.js";
import type { Destination, Device, DType, Operand } from "../types.js";

/**
 * A contiguous copy, which stays in the graph.
 *
 * @op
 */
export function clone(input: Tensor): Tensor {
  return P.cast(input, input.dtype);
}

/**
 * The tensor itself if its elements are in row-major order, else a copy in which they are.
 *
 * @op method
 */
export function contiguous(input: Tensor): Tensor {
  return input._layout.contiguous ? input : clone(input);
}

/**
 * The tensor in another dtype, or itself if it has that one. Floats are cut toward zero to make integers.
 *
 * @op
 */
export function cast(input: Tensor, dtype: DType): Tensor {
  return input.dtype === dtype ? input : P.cast(input, dtype);
}

/**
 * The tensor on a device, in a dtype, or like another tensor; itself if it is so already, unless `copy` is set.
 * `nonBlocking` changes nothing.
 *
 * @op method
 */
export function to<Name extends Device | DType = Device>(
  input: Tensor,
  device?: Destination<Name> | Tensor,
  dtype?: DType,
  nonBlocking?: boolean,
  copy?: boolean,
): Tensor;
export function to(
  input: Tensor,
  device?: Device | DType | Tensor,
  dtype?: DType,
  nonBlocking = false,
  copy = false,
): Tensor {
  void nonBlocking;
  const isDevice = device === "cpu" || device === "webgpu";
  const wanted =
    dtype ?? (device instanceof Tensor ? device.dtype : isDevice ? undefined : (device as DType)) ?? input.dtype;
  const there = device instanceof Tensor ? storageOf(device).device : isDevice ? device : undefined;
  if (there === undefined || there === storageOf(input).device) return (copy ? P.cast : cast)(input, wanted);
  // The CPU does the cast, as it can do them all.
  return there === "cpu" ? cast(move(input, there), wanted) : move(cast(input, wanted), there);
}

const MOVE = joint<Device>("", (g, { attributes: back }) => [move(g, back)]);

/** A copy on another device, which stays in the graph. */
export function move(input: Tensor, device: Device): Tensor {
  return record("to", MOVE, [input], storageOf(input).device, copyTo(input, device));
}

/**
 * The tensor on the CPU; itself if it is there already.
 *
 * @op method
 */
export function cpu(input: Tensor): Tensor {
  return to(input, "cpu");
}

/**
 * As `cpu`, without blocking until the GPU is done, so it works in Node too. Later writes do not reach the copy.
 *
 * @op method
 */
export function cpuAsync(input: Tensor): Promise<Tensor> {
  const read = copyToCpu(input, "cpuAsync");
  pendingReads.add(read);
  return read;
}

/** `op` is the name that its errors get. */
export async function copyToCpu(input: Tensor, op: string): Promise<Tensor> {
  if (storageOf(input).device === "cpu") return keep(input);
  const elements = copyElementsLater(input);
  // The copy joins the graph now, under the modes of the call, and gets its elements later.
  const copy = keep(undeferred(() => onDevice("cpu", () => uninitialised(input.shape, input.dtype))));
  record("to", MOVE, [input], "webgpu", copy);
  const { buffer, byteOffset, byteLength } = await elements.catch((error) => Promise.reject(blame(error, op)));
  storageOf(copy)
    .view()
    .set(new Uint8Array(buffer, byteOffset, byteLength));
  return copy;
}

/**
 * Writes `src`, broadcast and cast, into this tensor's storage. `nonBlocking` changes nothing.
 *
 * @op method
 */
export function copy_(input: Tensor, src: Operand, nonBlocking = false): Tensor {
  void nonBlocking;
  return assign(input, src);
}

/**
 * Sets every element to one value.
 *
 * @op method
 */
export function fill_(input: Tensor, value: Operand): Tensor {
  if (value instanceof Tensor && value.ndim > 0)
    throw new ShapeError(`the value must be a number or 0-d, not ${showShape(value.shape)}`);
  return assign(input, value);
}

/**
 * Sets every element to zero.
 *
 * @op method
 */
export function zero_(input: Tensor): Tensor {
  return assign(input, 0);
}

/**
 * The same elements outside the graph. They share storage.
 *
 * @op
 */
export function detach(input: Tensor): Tensor {
  return track(detachedAlias(input));
}
