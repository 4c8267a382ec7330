// An immediate is a single value that reaches a kernel in its uniforms: a plain number, or a one-element CPU tensor.
// `webgpu/src/immediate.rs` reads each as three words: the low and the high bits of the value, and its dtype.
import type { Storage } from "../runtime/storage.js";
import type { DTypeInfo } from "../tensor/dtypes.js";

export const IMMEDIATE_WORDS = 3;

/** Writes the element at `offset` of a storage in the CPU's memory as an immediate, from `target[start]` on. */
export function writeElement(
  target: Int32Array,
  start: number,
  storage: Storage,
  { bits, id }: DTypeInfo,
  offset: number,
): void {
  const [bytes, first] = [storage.view(), Math.floor((offset * bits) / 8)];
  target[start] = bits < 8 ? (bytes[first] >> ((offset * bits) % 8)) & ((1 << bits) - 1) : 0;
  target[start + 1] = 0;
  target[start + 2] = id;
  for (let at = 0; at < bits >> 3; at++) target[start + (at >> 2)] |= bytes[first + at] << (8 * (at & 3));
}
