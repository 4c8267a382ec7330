// `MatMulNBits`. Its weight is rewritten at load as one of margay's quantised tensors, which products read as blocks.
import * as m from "../../index.js";
import { withBytes } from "../file/tensors.js";
import { type Attributes, NUMBER, oneOf, operator, required, type Table, UNREAD } from "./define.js";
import { F, padded } from "./shared.js";

export const N_BITS = {
  K: required(NUMBER),
  N: required(NUMBER),
  accuracy_level: UNREAD,
  bits: oneOf(4, 2, 8),
  block_size: required(oneOf(16, 32, 64, 128, 256, 512, 1024, 2048, 4096)),
  weight_prepacked: oneOf(0),
};

type Layout = Attributes<typeof N_BITS>;

/** margay's blocks have this many elements. A shorter one of the file's is filled up, and a longer one is cut into several. */
const BLOCK = 32;

const blocksOf = ({ K, block_size }: Layout): number => Math.ceil(K / block_size);

/**
 * The dtype and the shape that a weight gets. `q4_1` has an offset for each block. No 8-bit dtype has one, so with zero
 * points such a weight has two rows for each of the file's: the steps, and the offsets as blocks of ones.
 */
export function packedAs(layout: Layout, hasZeros: boolean): { dtype: m.DType; shape: number[] } {
  const [{ N, bits, block_size }, dtype] = [layout, layout.bits === 8 ? "q8_0" : hasZeros ? "q4_1" : "q4_0"];
  return {
    dtype: dtype as m.DType,
    shape: [bits === 8 && hasZeros ? 2 * N : N, blocksOf(layout) * Math.max(block_size, BLOCK)],
  };
}

/** Each block's zero point, from packed bytes or from floats. */
function zerosOf(zeros: m.Tensor, layout: Layout): m.Tensor {
  const [{ N, bits }, blocks] = [layout, blocksOf(layout)];
  if (zeros.dtype !== "uint8") return zeros.float().reshape([N * blocks]);
  const fields = m.frombuffer(zeros.toBytes(), `uint${bits}` as m.DType, { device: "cpu" });
  return fields.view([N, -1]).narrow(1, 0, blocks).float().reshape([-1]);
}

const halvesOf = (x: m.Tensor): Uint16Array => new Uint16Array(x.half().toBytes().buffer);

/**
 * Rewrites the file's bytes, scales and zero points as blocks. A block's scale is a float16, so the scales are first
 * divided by a power of two that brings them into its range. That factor comes back too.
 */
export function pack(
  bytes: m.Tensor,
  scales: m.Tensor,
  zeros: m.Tensor | undefined,
  layout: Layout,
): [m.Tensor, number] {
  const [{ N, bits, block_size }, total] = [layout, layout.N * blocksOf(layout)];
  const { dtype, shape } = packedAs(layout, zeros !== undefined);
  const largest = scales.numel > 0 ? scales.abs().amax().item() : 1;
  const factor =
    largest > 0 && largest < Infinity && Math.abs(Math.log2(largest)) > 8 ? 2 ** Math.round(Math.log2(largest)) : 1;
  const steps = scales.float().reshape([total]).div(factor).half().float();
  const offsets = zeros && halvesOf(m.sub(bits === 8 ? 128 : 0, zerosOf(zeros, layout)).mul(steps));
  const halves = halvesOf(steps);
  // Without zero points, two bits are centred on 2, and `q4_0` on 8.
  const lift = bits === 2 && !zeros ? 6 : 0;
  const [parts, length] = [Math.ceil(block_size / BLOCK), Math.min(block_size, BLOCK)];
  const result = m.frombuffer(
    new Uint8Array(((shape[0] * shape[1]) / BLOCK) * { q4_0: 18, q4_1: 20, q8_0: 34 }[dtype as "q4_0"]),
    dtype,
    { device: "cpu" },
  );
  const [source, elements] = [bytes.toBytes(), new Uint8Array(BLOCK)];
  withBytes(result, (target) => {
    let end = 0;
    const putHalf = (half: number): void => {
      target[end++] = half;
      target[end++] = half >> 8;
    };
    for (let part = 0; part < total * parts; part++) {
      const [block, start] = [Math.floor(part / parts), (part * length * bits) / 8];
      for (let at = 0; at < length; at++)
        elements[at] = ((source[start + ((at * bits) >> 3)] >> ((at * bits) & 7)) & (2 ** bits - 1)) + lift;
      putHalf(halves[block]);
      if (offsets && bits < 8) putHalf(offsets[block]);
      if (bits === 8) for (let at = 0; at < BLOCK; at++) target[end++] = elements[at] - 128;
      else for (let at = 0; at < BLOCK / 2; at++) target[end++] = elements[at] | (elements[at + BLOCK / 2] << 4);
    }
    for (let part = 0; offsets && shape[0] > N && part < total * parts; part++) {
      putHalf(offsets[Math.floor(part / parts)]);
      target.fill(1, end, end + BLOCK);
      end += BLOCK;
    }
  });
  return [result.view(shape), factor];
}

/** Runs once `pack` has replaced the weight, and `factor` the scales. */
export const BlockProduct = operator("tensor tensor number tensor?", N_BITS, ([x, weight, factor, bias], layout) => {
  const [{ K, N, block_size }, last] = [layout, x.ndim - 1];
  if (x.shape[last] !== K) throw new m.ShapeError(`the input [${x.shape.join(", ")}] must end in K, which is ${K}`);
  let input = padded(x, last, [0], [blocksOf(layout) * block_size - K]);
  if (block_size < BLOCK)
    input = padded(input.unflatten(last, [-1, block_size]), last + 1, [0], [BLOCK - block_size]).flatten(last);
  const isPlain = factor === 1 && weight.shape[0] === N;
  let result = F.linear(input, weight, isPlain ? bias?.float() : undefined);
  if (isPlain) return result.to(x.dtype);
  result = result.unflatten(last, [-1, N]).sum(last).mul(factor);
  return (bias ? result.add(bias) : result).to(x.dtype);
});

export const BLOCKS: Table = {
  "com.microsoft.MatMulNBits": operator("tensor tensor tensor tensor? refused? tensor?", N_BITS, () => {
    throw new m.ValueError("a weight that is not an initialiser is not supported");
  }),
};
