// Linear quantisation, and products of quantised integers.
import * as m from "../../index.js";
import { isFloat, product } from "../values.js";
import { cast } from "./casts.js";
import { CONV, conv } from "./convolution.js";
import { type Attributes, type Declared, DTYPE, NUMBER, oneOf, operator, required, type Table } from "./define.js";
import { gather } from "./indexing.js";
import { AVERAGE_POOL, averagePool } from "./pooling.js";
import { normalised } from "./reductions.js";
import { along, axisOf, count, F, padded, span, widened, wrapped } from "./shared.js";
import { windowOf, windowsOver } from "./windows.js";

const GRANULARITY = { axis: 1, block_size: 0 };
type Granularity = Attributes<typeof GRANULARITY>;
const PER_TENSOR = GRANULARITY;

/** A scale or a zero point, which is for a whole tensor, for each slice along an axis or for each block, beside `x`. */
function spread(parameter: m.Tensor, x: m.Tensor, { axis, block_size }: Granularity): m.Tensor {
  if (parameter.numel === 1) return parameter.reshape([]);
  const dim = axisOf(axis, x.ndim);
  if (block_size === 0) return along(parameter, dim, x.ndim);
  return parameter.indexSelect(dim, count(x.shape[dim], x.device).floorDivide(block_size));
}

function quantize(
  x: m.Tensor,
  scale: m.Tensor,
  zero: m.Tensor | undefined,
  dtype: m.DType,
  granularity: Granularity,
  saturate = 1,
): m.Tensor {
  const steps = x.div(spread(scale, x, granularity)).float();
  const shifted = (y: m.Tensor): m.Tensor => (zero ? y.add(spread(zero.float(), x, granularity)) : y);
  if (isFloat(dtype)) return cast(shifted(steps), dtype, { saturate, round_mode: "up" });
  const { min, max } = m.iinfo(dtype);
  return shifted(steps.round()).clamp(Number(min), Number(max)).to(dtype);
}

function dequantize(x: m.Tensor, scale: m.Tensor, zero: m.Tensor | undefined, granularity: Granularity): m.Tensor {
  const centred = zero ? x.float().sub(spread(zero.float(), x, granularity)) : x.float();
  return centred.mul(spread(scale.float(), x, granularity));
}

/** Quantises to the dtype's 256 steps, so that they just cover the elements and 0. Gives the scale and the zero point too, as floats. */
export function quantizeDynamically(input: m.Tensor, dtype: "int8" | "uint8"): m.Tensor[] {
  const [x, least] = [input.detach(), dtype === "int8" ? -128 : 0];
  const [low, high] = x.numel > 0 ? [x.amin().minimum(0), x.amax().maximum(0)] : [x.sum(), x.sum()];
  const scale = m.where(high.eq(low), 1, high.sub(low).div(255));
  const zero = m.sub(least, low.div(scale).round());
  // Rounding can pass the highest step, but not the lowest, which is where the zero point puts the least element.
  return [
    x
      .div(scale)
      .round()
      .add_(zero)
      .minimum(least + 255)
      .to(dtype),
    scale,
    zero,
  ];
}

/** Bytes as int8, from which the unsigned ones have had 128 taken. */
export const signed = (x: m.Tensor): m.Tensor => (x.dtype === "uint8" ? x.bitwiseXor(128).view("int8") : x);

/** The zero point that goes with `signed(x)`, as int32. */
export function signedZero(x: m.Tensor, zero: m.Tensor | undefined): m.Tensor | undefined {
  if (x.dtype !== "uint8") return zero?.int();
  return (zero?.int() ?? m.zeros([], { dtype: "int32", device: x.device })).sub(128);
}

/** The exact product of int8 tensors, as int32. */
export function productOfBytes(a: m.Tensor, b: m.Tensor): m.Tensor {
  if (b.ndim > 2) return a.int().matmul(b.int());
  return m
    .intMm(a.reshape([product(a.shape.slice(0, -1)), ...a.shape.slice(-1)]), b)
    .reshape([...a.shape.slice(0, -1), b.shape[1]]);
}

/** A parameter of `a` in `a` times `b`: a vector has an element for each row. */
const perRow = (parameter: m.Tensor): m.Tensor =>
  parameter.numel === 1 ? parameter.reshape([]) : parameter.ndim === 1 ? parameter.unsqueeze(1) : parameter;
const perColumn = (parameter: m.Tensor): m.Tensor => (parameter.numel === 1 ? parameter.reshape([]) : parameter);

/** `(a - aZero) (b - bZero)`. The bytes are multiplied as they are, and the zero points' terms come from their sums. */
function integerProduct(a: m.Tensor, b: m.Tensor, aZero: m.Tensor | undefined, bZero: m.Tensor | undefined): m.Tensor {
  if (a.ndim === 1) return integerProduct(a.unsqueeze(0), b, aZero, bZero).squeeze(b.ndim === 1 ? -1 : -2);
  if (b.ndim === 1) return integerProduct(a, b.unsqueeze(1), aZero, bZero).squeeze(-1);
  const [left, right, leftZero, rightZero] = [signed(a), signed(b), signedZero(a, aZero), signedZero(b, bZero)];
  let result = productOfBytes(left, right);
  if (rightZero) result = result.sub(left.sum(-1, true).int().mul(perColumn(rightZero)));
  if (!leftZero) return result;
  const columns = right.sum(-2, true).int();
  return result.sub(
    perRow(leftZero).mul(rightZero ? columns.sub(perColumn(rightZero).mul(b.shape[b.ndim - 2])) : columns),
  );
}

const scaledProduct = (
  a: m.Tensor,
  b: m.Tensor,
  aScale: m.Tensor,
  bScale: m.Tensor,
  aZero?: m.Tensor,
  bZero?: m.Tensor,
): m.Tensor =>
  integerProduct(a, b, aZero, bZero)
    .float()
    .mul(perRow(aScale.float()).mul(perColumn(bScale.float())));

/** A convolution of one group as a product of bytes: the filters, times a patch of the input for each position. */
function patchProduct(
  x: m.Tensor,
  weight: m.Tensor,
  xZero: m.Tensor | undefined,
  weightZero: m.Tensor | undefined,
  attributes: Attributes<typeof CONV>,
): m.Tensor {
  const window = windowOf(x.shape.slice(2), weight.shape.slice(2), attributes);
  const zero = xZero?.reshape([]) ?? 0;
  // The padding is the zero point. Bytes wrap round, so adding it back restores the rest.
  const whole = padded(x.sub(zero), 2, window.before, window.after).add(zero);
  // With the channels last in memory, a patch is made of a few long runs.
  const image = signed(whole).movedim(1, -1).contiguous().movedim(-1, 1);
  const patches = windowsOver(image, window).movedim(1, -1);
  const [positions, depth] = [patches.shape.slice(0, x.ndim - 1), product(weight.shape.slice(1))];
  const filters = weight.movedim(1, -1).reshape([weight.shape[0], depth]);
  const columns = patches.reshape([product(positions), depth]).t();
  return integerProduct(filters, columns, weightZero, signedZero(x, xZero?.reshape([])))
    .unflatten(1, positions)
    .transpose(0, 1);
}

/** A float32 holds every whole number up to 2²⁴, so a sum of this many products of centred bytes is exact in it. */
const EXACT_TERMS = Math.floor(2 ** 24 / 255 ** 2);

/** An exact convolution of bytes. One with groups goes to the float kernel, with few enough channels at a time. */
function integerConv(
  x: m.Tensor,
  weight: m.Tensor,
  xZero: m.Tensor | undefined,
  weightZero: m.Tensor | undefined,
  attributes: Attributes<typeof CONV>,
): m.Tensor {
  if (attributes.group === 1) return patchProduct(x, weight, xZero, weightZero, attributes);
  const [channels, taps] = [weight.shape[1], weight.numel / weight.shape[0] / weight.shape[1]];
  const dtype = taps > EXACT_TERMS ? "float64" : "float32";
  const input = (xZero ? x.to(dtype).sub(xZero.reshape([])) : x.to(dtype)).unflatten(1, [attributes.group, channels]);
  const filters = weightZero ? weight.to(dtype).sub(along(weightZero.to(dtype), 0, weight.ndim)) : weight.to(dtype);
  const step = Math.floor(EXACT_TERMS / taps) || channels;
  return span(0, Math.ceil(channels / step)).reduce<m.Tensor | undefined>((total, part) => {
    const [start, length] = [part * step, Math.min(step, channels - part * step)];
    const term = m.tidy(() =>
      conv(input.narrow(2, start, length).flatten(1, 2), filters.narrow(1, start, length), undefined, attributes).int(),
    );
    if (total === undefined) return term;
    total.add_(term);
    term.dispose();
    return total;
  }, undefined) as m.Tensor;
}

/** The small unsigned integers that are packed into bytes from the low bits up, along the last dim. */
function unpacked(bytes: m.Tensor, bits: number): m.Tensor {
  if (bits === 8) return bytes;
  const shifts = count(8 / bits, bytes.device)
    .mul(bits)
    .byte();
  return bytes
    .unsqueeze(-1)
    .bitwiseRightShift(shifts)
    .bitwiseAnd(2 ** bits - 1)
    .flatten(-2);
}

/** An operator of ONNX Runtime that dequantises its two operands, and quantises its result. */
const requantized = (apply: (a: m.Tensor, b: m.Tensor) => m.Tensor) =>
  operator(
    "tensor tensor tensor? tensor tensor tensor? tensor tensor?",
    {},
    ([a, aScale, aZero, b, bScale, bZero, scale, zero]) =>
      quantize(
        apply(dequantize(a, aScale, aZero, PER_TENSOR), dequantize(b, bScale, bZero, PER_TENSOR)),
        scale,
        zero,
        a.dtype,
        PER_TENSOR,
      ),
  );

/** The same for an operator of one operand. */
const requantizedUnary = <D extends Declared>(
  declared: D,
  apply: (x: m.Tensor, attributes: Attributes<D>) => m.Tensor,
) =>
  operator("tensor tensor tensor? tensor tensor?", declared, ([x, xScale, xZero, scale, zero], attributes) =>
    quantize(apply(dequantize(x, xScale, xZero, PER_TENSOR), attributes), scale, zero, x.dtype, PER_TENSOR),
  );

const CHANNELS_FIRST = { channels_last: oneOf(0) };

const QuantizeLinear = operator(
  "tensor tensor tensor?",
  { ...GRANULARITY, output_dtype: DTYPE, precision: DTYPE, saturate: 1 },
  ([x, scale, zero], attributes) => {
    const precision =
      attributes.precision ?? (scale.dtype.startsWith("float8") || !isFloat(scale.dtype) ? "float32" : scale.dtype);
    return quantize(
      x.to(precision),
      scale.to(precision),
      zero,
      zero?.dtype ?? attributes.output_dtype ?? "uint8",
      attributes,
      attributes.saturate,
    );
  },
);

const DequantizeLinear = operator(
  "tensor tensor tensor?",
  { ...GRANULARITY, output_dtype: DTYPE },
  ([x, scale, zero], attributes) =>
    dequantize(x, scale, zero, attributes).to(
      attributes.output_dtype ?? (scale.dtype.startsWith("float8") ? "float32" : scale.dtype),
    ),
);

export const QUANTIZED: Table = {
  QuantizeLinear,
  DequantizeLinear,
  DynamicQuantizeLinear: operator(
    "tensor",
    {},
    ([x]) => {
      const [steps, scale, zero] = quantizeDynamically(x, "uint8");
      return [steps, scale, zero.byte()];
    },
    { outputs: 3 },
  ),
  MatMulInteger: operator("tensor tensor tensor? tensor?", {}, (inputs) => integerProduct(...inputs)),
  ConvInteger: operator("tensor tensor tensor? tensor?", CONV, (inputs, attributes) =>
    integerConv(...inputs, attributes),
  ),
  QLinearMatMul: operator(
    "tensor tensor tensor tensor tensor tensor tensor tensor",
    {},
    ([a, aScale, aZero, b, bScale, bZero, scale, zero]) =>
      quantize(scaledProduct(a, b, aScale, bScale, aZero, bZero), scale.float(), zero, zero.dtype, PER_TENSOR),
  ),
  QLinearConv: operator(
    "tensor tensor tensor tensor tensor tensor tensor tensor tensor?",
    CONV,
    ([x, xScale, xZero, w, wScale, wZero, scale, zero, bias], attributes) => {
      const sums = integerConv(x, w, xZero, wZero, attributes);
      const real = (bias ? sums.add(along(bias, 1, x.ndim)) : sums).float().mul(along(wScale.mul(xScale), 1, x.ndim));
      return quantize(real, scale, zero, zero.dtype, PER_TENSOR);
    },
  ),

  "com.microsoft.QuantizeLinear": QuantizeLinear,
  "com.microsoft.DequantizeLinear": DequantizeLinear,
  "com.microsoft.QLinearAdd": requantized(m.add),
  "com.microsoft.QLinearMul": requantized(m.mul),
  "com.microsoft.QLinearSigmoid": requantizedUnary({}, (x) => x.sigmoid()),
  "com.microsoft.QLinearLeakyRelu": requantizedUnary({ alpha: 0.01 }, (x, { alpha }) => F.leakyRelu(x, alpha)),
  "com.microsoft.QLinearSoftmax": requantizedUnary({ axis: -1, opset: required(NUMBER) }, (x, { axis, opset }) =>
    normalised(m.softmax, x, axis, opset),
  ),
  "com.microsoft.QLinearAveragePool": requantizedUnary({ ...AVERAGE_POOL, ...CHANNELS_FIRST }, averagePool),
  "com.microsoft.QLinearGlobalAveragePool": requantizedUnary(CHANNELS_FIRST, (x) => x.mean(span(2, x.ndim), true)),
  "com.microsoft.QLinearConcat": operator(
    "tensor tensor tensor...",
    { axis: required(NUMBER) },
    ([scale, zero, ...triples], { axis }) => {
      const parts = span(0, triples.length / 3).map((at) =>
        dequantize(triples[3 * at], triples[3 * at + 1], triples[3 * at + 2], PER_TENSOR),
      );
      return quantize(m.cat(parts, axis), scale, zero, zero.dtype, PER_TENSOR);
    },
  ),
  "com.microsoft.QGemm": operator(
    "tensor tensor tensor tensor tensor tensor tensor? tensor? tensor?",
    { alpha: 1, transA: 0, transB: 0 },
    ([a, aScale, aZero, b, bScale, bZero, bias, scale, zero], { alpha, transA, transB }) => {
      const sums = integerProduct(transA ? a.t() : a, transB ? b.t() : b, aZero, bZero);
      const real = sums
        .add(bias ?? 0)
        .float()
        .mul(aScale.mul(bScale).mul(alpha));
      return scale ? quantize(real, scale, zero, zero?.dtype ?? a.dtype, PER_TENSOR) : real;
    },
  ),
  "com.microsoft.MatMulIntegerToFloat": operator(
    "tensor tensor tensor tensor tensor? tensor? tensor?",
    {},
    ([a, b, aScale, bScale, aZero, bZero, bias]) =>
      scaledProduct(a, b, aScale, bScale, aZero, bZero)
        .add(bias ?? 0)
        .to(aScale.dtype),
  ),
  "com.microsoft.DynamicQuantizeMatMul": operator(
    "tensor tensor tensor tensor? tensor?",
    {},
    ([x, b, bScale, bZero, bias]) => {
      const [a, aScale, aZero] = quantizeDynamically(x, "int8");
      return scaledProduct(a, b, aScale, bScale, aZero, bZero).add(bias ?? 0);
    },
  ),
  "com.microsoft.GatherBlockQuantized": operator(
    "tensor tensor tensor tensor?",
    { bits: oneOf(4, 2, 8), block_size: 128, gather_axis: oneOf(0), quantize_axis: NUMBER },
    ([data, indices, scales, zeros], { bits, block_size, quantize_axis = 1 }) => {
      const axis = axisOf(quantize_axis, data.ndim);
      if (axis === 0) throw new m.ValueError("a quantize_axis that is the gather_axis is not supported");
      // Only the rows that are picked are expanded.
      const rows = wrapped(indices, data.shape[0]).reshape([-1]);
      const isPacked = data.dtype === "uint8";
      const [steps, zero] = [data, zeros].map(
        (x) => x && (isPacked ? unpacked(gather(x, 0, rows), bits) : gather(x, 0, rows)),
      ) as [m.Tensor, m.Tensor?];
      const centred = zero === undefined && isPacked ? widened(steps).sub(2 ** (bits - 1)) : steps;
      const real = dequantize(centred, gather(scales, 0, rows), zero, { axis, block_size });
      return real.to(scales.dtype).reshape([...indices.shape, ...real.shape.slice(1)]);
    },
  ),
};
