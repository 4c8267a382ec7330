// The stored forms of a tensor. `docs/serialization.md` defines them; every version that was ever written stays readable.

import { blame, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import { checkOptions } from "../runtime/options.js";
import { withPairs } from "../tensor/complex.js";
import { type DTypeInfo, dtypeInfo } from "../tensor/dtypes.js";
import { checkedLayout, convert, fromBytes } from "../tensor/input.js";
import { copyElements, flatValues } from "../tensor/output.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Bytes, CreationOptions, DType, Int, TensorJSON } from "../types.js";
import { applyOptions, upload } from "./from-data.js";

const VERSION = 1;
/** "MGYT", read as a little-endian number. */
const MAGIC = 0x5459474d;
/** The magic, the version and the header's length. */
const PREFIX_BYTES = 12;
const MAX_HEADER_BYTES = 4096;
const JSON_FORMAT = "margay.tensor";

/** @internal */
export function bytesOf(source: Bytes): Uint8Array {
  try {
    if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
    if (/^\[object (Shared)?ArrayBuffer\]$/.test(Object.prototype.toString.call(source))) return new Uint8Array(source);
  } catch (cause) {
    throw new ValueError("the buffer is detached", undefined, { cause });
  }
  throw new ValueError(`expected an ArrayBuffer or a view of one, not ${showValue(source)}`);
}

/** A tensor from the raw bytes of all its elements. */
function fromRaw(bytes: Uint8Array, shape: readonly number[], { name }: DTypeInfo): Tensor {
  // Kernels count on a bool being 0 or 1.
  return convert(fromBytes(bytes, shape, name === "bool" ? "uint8" : name), name);
}

/**
 * This view's elements as row-major, little-endian bytes that the caller owns. `frombuffer` is the inverse.
 *
 * @op method
 */
export function toBytes(input: Tensor): Uint8Array<ArrayBuffer> {
  return new Uint8Array(copyElements(input).buffer as ArrayBuffer);
}

/**
 * A vector that is a copy of little-endian bytes: `count` elements, or all that there are, from `offset` bytes in.
 *
 * @op
 * @factory
 */
export function frombuffer(buffer: Bytes, dtype: DType, count: Int = -1, offset: Int = 0): Tensor {
  const [bytes, info] = [bytesOf(buffer), dtypeInfo(dtype)];
  if (offset < 0 || offset > bytes.length) throw new ValueError(`offset ${offset} is outside ${bytes.length} bytes`);
  const left = bytes.length - offset;
  const length = count < 0 ? (8 * left) / info.bits : count;
  if (!Number.isInteger(length)) throw new ValueError(`${left} bytes are not a whole number of ${dtype} elements`);
  const needed = Math.ceil((length * info.bits) / 8);
  if (needed > left) throw new ValueError(`${count} ${dtype} elements need ${needed} bytes, but there are ${left}`);
  return fromRaw(bytes.subarray(offset, offset + needed), [length], info);
}

/**
 * The dtype, the shape and the exact elements as bytes that `deserialize` reads in this release and every later one.
 *
 * @op method
 */
export function serialize(input: Tensor): Uint8Array<ArrayBuffer> {
  const header = JSON.stringify({ dtype: input.dtype, shape: input.shape });
  const start = 8 * Math.ceil((PREFIX_BYTES + header.length) / 8);
  const elements = toBytes(input);
  const bytes = new Uint8Array(start + elements.length);
  const prefix = new DataView(bytes.buffer);
  for (const [at, word] of [MAGIC, VERSION, start - PREFIX_BYTES].entries()) prefix.setUint32(4 * at, word, true);
  bytes.set(new TextEncoder().encode(header.padEnd(start - PREFIX_BYTES)), PREFIX_BYTES);
  bytes.set(elements, start);
  return bytes;
}

/** @internal The message for a version of one of our formats that this release does not know. */
export const unknownVersion = (version: unknown, newest: number): string =>
  `the format's version is ${showValue(version)}, but this release reads up to ${newest}; a newer margay may read it`;

function requireVersion(version: unknown): void {
  if (version !== VERSION) throw new ValueError(unknownVersion(version, VERSION));
}

function parseHeader(bytes: Uint8Array): { dtype: unknown; shape: number[] } {
  if (bytes.length > MAX_HEADER_BYTES)
    throw new ValueError(`the header is past the limit of ${MAX_HEADER_BYTES} bytes`);
  try {
    // A copy, since browsers do not decode shared memory.
    const { dtype, shape } = JSON.parse(new TextDecoder().decode(new Uint8Array(bytes)));
    return { dtype, shape };
  } catch (cause) {
    throw new ValueError("the header is not a JSON object", undefined, { cause });
  }
}

/**
 * The tensor that `serialize` wrote.
 *
 * @op
 * @factory
 */
export function deserialize(bytes: Bytes): Tensor {
  const all = bytesOf(bytes);
  const prefix = new DataView(all.buffer, all.byteOffset, all.length);
  if (all.length < PREFIX_BYTES || prefix.getUint32(0, true) !== MAGIC)
    throw new ValueError(`these ${all.length} bytes do not start as a serialised tensor does`);
  requireVersion(prefix.getUint32(4, true));
  const start = PREFIX_BYTES + prefix.getUint32(8, true);
  if (start > all.length) throw new ValueError(`the header ends at byte ${start}, but there are ${all.length}`);
  const header = parseHeader(all.subarray(PREFIX_BYTES, start));
  const { shape, info, bytes: needed } = checkedLayout(dtypeInfo(header.dtype), header.shape);
  if (needed !== all.length - start) {
    throw new ShapeError(
      `${info.name} of shape ${showShape(shape)} needs ${needed} bytes, but ${all.length - start} follow the header`,
    );
  }
  return fromRaw(all.subarray(start), shape, info);
}

/** JSON has no NaN, infinity or −0, and its readers lose digits past 2⁵³. */
function spell(value: number | bigint): number | string {
  if (Object.is(value, -0)) return "-0";
  return typeof value === "number" && Number.isFinite(value) ? value : String(value);
}

function unspell(value: unknown, at: number, { isFloat, kind, bits, name }: DTypeInfo): number | bigint {
  const isText = typeof value === "string";
  if (isFloat) {
    if (typeof value === "number" || (isText && /^(NaN|-?Infinity|-0)$/.test(value))) return Number(value);
  } else if (isText ? /^-?\d{1,20}$/.test(value) : Number.isInteger(value)) {
    const whole = isText ? BigInt(value) : (value as number);
    const end = kind === "bool" ? 2 : 2 ** (kind === "int" ? bits - 1 : bits);
    if (whole < end && whole >= (kind === "int" ? -end : 0)) return whole;
  }
  throw new ValueError(`element ${at} is ${showValue(value)}, which is not of ${name}`);
}

export function jsonOf(tensor: Tensor): TensorJSON {
  const { dtype, shape } = tensor;
  // Quantising the listed values again would not reproduce the stored blocks.
  const data =
    tensor._layout.info.blockSize > 1 ? Array.from(toBytes(tensor)) : withPairs(tensor, flatValues).map(spell);
  return { format: JSON_FORMAT, version: VERSION, dtype, shape: [...shape], data };
}

/** The tensor that `toJSON` described, in this release or any earlier one. */
export function fromJSON(object: TensorJSON, options: CreationOptions = {}): Tensor {
  try {
    if (object?.format !== JSON_FORMAT)
      throw new ValueError(`expected an object whose format is "${JSON_FORMAT}", not ${showValue(object)}`);
    requireVersion(object.version);
    checkOptions(options, ["requiresGrad", "device", "name"]);
    const { shape, info, bytes, numel } = checkedLayout(dtypeInfo(object.dtype), object.shape);
    if (!Array.isArray(object.data)) throw new ValueError(`data must be an array, not ${showValue(object.data)}`);
    const isBlocks = info.blockSize > 1;
    const [count, { length }] = [isBlocks ? bytes : info.part === null ? numel : 2 * numel, object.data];
    if (length !== count)
      throw new ShapeError(`${info.name} of shape ${showShape(shape)} needs ${count} numbers, but data has ${length}`);
    const element = isBlocks ? dtypeInfo("uint8") : (info.part ?? info);
    const values = Array.from(object.data, (value, at) => unspell(value, at, element));
    if (isBlocks) return applyOptions(fromBytes(Uint8Array.from(values, Number), shape, info.name), options);
    if (info.part !== null)
      return applyOptions(upload(Float64Array.from(values, Number), { shape, dtype: info.name }), options);
    return applyOptions(upload(values, { shape, dtype: info.name }), options);
  } catch (error) {
    throw blame(error, "fromJSON");
  }
}
