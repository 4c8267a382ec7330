// The sizes of margay's dtypes, from the docs, and what a reader makes of their bytes.
import { demand, OPEN, product, tensorText } from "./checks.mjs";

const sized = (names, bits, block = 1) => names.split(" ").map((name) => [name, { bits, block }]);
const FLOAT8 = "e3m4 e4m3 e4m3fn e4m3fnuz e4m3b11fnuz e5m2 e5m2fnuz e8m0fnu".replace(/\w+/g, "float8_$&");

/** By name: the bits that a block takes, and its elements. */
export const DTYPES = new Map([
  ...[1, 2, 4, 8, 16, 32, 64].flatMap((bits) => sized(`int${bits} uint${bits}`, bits)),
  ...sized(`bool float6_e2m3fn float6_e3m2fn ${FLOAT8}`, 8),
  ...sized("float4_e2m1fn", 4),
  ...sized("float16 bfloat16", 16),
  ...sized("float32", 32),
  ...sized("float64 complex64", 64),
  ...sized("complex128", 128),
  ...Object.entries({ q4_0: 18, q4_1: 20, q5_0: 22, q5_1: 24, q8_0: 34, iq4_nl: 18, mxfp4: 17 }).flatMap(([name, n]) =>
    sized(name, 8 * n, 32),
  ),
  ...Object.entries({ q2_k: 84, q3_k: 110, q4_k: 144, q5_k: 176, q6_k: 210, iq4_xs: 136 }).flatMap(([name, n]) =>
    sized(name, 8 * n, 256),
  ),
]);

/** The bytes of a tensor. It refuses one that margay cannot have. */
export function bytesFor(dtype, shape) {
  demand(DTYPES.has(dtype) && Array.isArray(shape) && shape.length <= 64);
  demand(shape.every((size) => Number.isInteger(size) && size >= 0));
  const { bits, block } = DTYPES.get(dtype);
  const span = product(shape.map((size) => size || 1));
  demand(span < 2 ** 31 && (shape.at(-1) ?? 1) % block === 0);
  // Where a complex tensor is read as pairs of reals, those are past the limit.
  if (dtype.startsWith("complex") && span >= 2 ** 30) throw OPEN;
  return Math.ceil(((product(shape) / block) * bits) / 8);
}

/** A shape that suits a dtype's blocks. */
export function inBlocks(dtype, shape) {
  const { block } = DTYPES.get(dtype);
  return block === 1 ? shape : [...shape.slice(0, -1).slice(0, 2), block * Math.min(shape.at(-1) ?? 1, 2)];
}

/** The text of the tensor that some bytes stand for. Any bool but 0 is 1, and spare bits are 0. */
export function expectedTensor(dtype, shape, bytes) {
  demand(bytesFor(dtype, shape) === bytes.length);
  const clean = Uint8Array.from(bytes, (byte) => (dtype === "bool" ? Math.min(byte, 1) : byte));
  const used = (product(shape) * DTYPES.get(dtype).bits) % 8;
  if (used > 0) clean[clean.length - 1] &= 2 ** used - 1;
  return tensorText(dtype, shape, clean);
}
