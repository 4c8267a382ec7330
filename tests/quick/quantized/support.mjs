// Seeded quantised tensors. `make-blocks.py` makes the same ones.
import * as m from "margay";

/** Each dtype's elements and bytes in a block, and where its float16 scales lie. */
export const FORMATS = {
  q4_0: [32, 18, [0]],
  q4_1: [32, 20, [0, 2]],
  q5_0: [32, 22, [0]],
  q5_1: [32, 24, [0, 2]],
  q8_0: [32, 34, [0]],
  q4_k: [256, 144, [0, 2]],
  q5_k: [256, 176, [0, 2]],
  q6_k: [256, 210, [208]],
  q2_k: [256, 84, [80, 82]],
  q3_k: [256, 110, [108]],
  iq4_nl: [32, 18, [0]],
  iq4_xs: [256, 136, [0]],
  mxfp4: [32, 17, []],
};

export function randomBytes(length, seed) {
  let state = seed;
  return Uint8Array.from({ length }, () => {
    state = Math.imul(state, 1664525) + 1013904223;
    return state >>> 24;
  });
}

/** Blocks of any bits, but for scales that are small: some are subnormal, and none is infinite. */
export function randomBlocks(dtype, shape, seed = 1) {
  const [size, length, scales] = FORMATS[dtype];
  const bytes = randomBytes((shape.reduce((a, b) => a * b) / size) * length, seed);
  for (let start = 0; start < bytes.length; start += length) for (const at of scales) bytes[start + at + 1] &= 0xa7;
  if (dtype === "mxfp4")
    for (let start = 0; start < bytes.length; start += length) bytes[start] = 112 + (bytes[start] % 8);
  return m.frombuffer(bytes, dtype).view(shape);
}
