// Shares a tensor with a user's workers, by moving its elements to a SharedArrayBuffer of their own.

import { blame, ShapeError, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { isListOf } from "../ops/checks.js";
import { isSharedBuffer } from "../runtime/block.js";
import { deferral } from "../runtime/deferral.js";
import { scoped, track } from "../runtime/scope.js";
import { Storage } from "../runtime/storage.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { checkedLayout } from "../tensor/input.js";
import { handle, storageOf, type Tensor } from "../tensor/tensor.js";
import type { TensorHandle } from "../types.js";

/**
 * Moves the storage, which views share, to a `SharedArrayBuffer` of its own. Every op then copies in what it reads, and one
 * in place stores the elements that it changed, and no others.
 *
 * @op method
 */
export function shareMemory_(input: Tensor): Tensor {
  const storage = storageOf(input);
  if (isSharedBuffer(storage.external?.buffer)) return input;
  deferral.current?.flush();
  if (storage.device !== "cpu" || storage.constructor !== Storage)
    throw new ValueError("only a tensor whose elements are on the CPU can be shared");
  if (storage.isExposed())
    throw new ValueError("an array from value or allocate is bound to this storage; share a clone, or share first");
  if (typeof SharedArrayBuffer !== "function")
    throw new ValueError("there is no SharedArrayBuffer here; a page needs cross-origin isolation");
  const shared = new Uint8Array(new SharedArrayBuffer(storage.bytes));
  shared.set(storage.view());
  storage.moveTo(shared);
  return input;
}

/**
 * Plain data that `postMessage` carries without copying the elements, for `fromHandle`. It shares the memory first.
 *
 * @op method
 */
export function toHandle(input: Tensor): TensorHandle {
  const { buffer } = storageOf(shareMemory_(input)).view();
  const { dtype, shape, strides, offset } = input;
  return { buffer: buffer as SharedArrayBuffer, dtype, shape: [...shape], strides: [...strides], offset };
}

/** A tensor over the memory that `toHandle` shared, outside any graph. Each side sees the other's writes. */
export function fromHandle(handle: TensorHandle): Tensor {
  try {
    return scoped(() => open(handle));
  } catch (error) {
    throw blame(error, "fromHandle");
  }
}

function open(given: TensorHandle): Tensor {
  if (!isSharedBuffer(given?.buffer)) throw new ValueError(`expected what toHandle gives, not ${showValue(given)}`);
  const { buffer, dtype, shape, strides, offset } = given;
  if (![shape, strides, [offset]].every((list) => isListOf(list, Number.isInteger)))
    throw new ValueError("the handle's shape, strides and offset must be whole numbers");
  const info = dtypeInfo(dtype);
  const flat = checkedLayout(info, [Math.round((8 * buffer.byteLength) / info.bits)]);
  if (flat.bytes !== buffer.byteLength)
    throw new ShapeError(`${buffer.byteLength} bytes are not a whole number of ${dtype} elements`);
  const storage = new Storage(
    flat.numel * (info.part === null ? 1 : 2),
    flat.bytes,
    new Uint8Array(buffer, 0, flat.bytes),
  );
  return P.asStrided(track(handle(storage, flat, 0)), shape, strides, offset);
}
