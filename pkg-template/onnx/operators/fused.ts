// The operators that rewriting puts in place of several nodes. No file can name them. A pattern is matched without
// knowing any shape, so each of these also does what its nodes did when the shapes do not suit margay's fused op.
import * as m from "../../index.js";
import { type Datum, Small } from "../values.js";
import { NUMBER, NUMBERS, operator, required } from "./define.js";
import { layerNorm } from "./norms.js";
import { affine } from "./products.js";
import { productOfBytes, quantizeDynamically, signed, signedZero } from "./quantized.js";
import { normalised } from "./reductions.js";
import { along, axisOf, F, fitsInto, sameShape, span } from "./shared.js";

export const Affine = operator("tensor tensor tensor", {}, (inputs) => affine(...inputs));

export const Norm = operator(
  "tensor tensor? tensor?",
  { axes: required(NUMBERS), epsilon: 0, isCentred: 1 },
  ([x, scale, bias], { axes, epsilon, isCentred }) => {
    const dims = axes.map((axis) => axisOf(axis, x.ndim)).sort((a, b) => a - b);
    const first = x.ndim - dims.length;
    if (dims[0] === first) return layerNorm(x, first, [scale, bias], epsilon, isCentred !== 0);
    const last = span(first, x.ndim);
    const plain = layerNorm(x.movedim(dims, last), first, [], epsilon, isCentred !== 0).movedim(last, dims);
    return (scale ? plain.mul(scale) : plain).add(bias ?? 0);
  },
);

/** The weight and the bias of a convolution that also does the batch norm after it. */
export const FoldedNorm = operator(
  "tensor tensor? tensor tensor tensor tensor",
  { epsilon: 0 },
  ([weight, bias, scale, shift, mean, variance], { epsilon }) => {
    const factor = scale.div(variance.add(epsilon).sqrt());
    return [
      weight.mul(along(factor, 0, weight.ndim)),
      m
        .sub(bias ?? 0, mean)
        .mul(factor)
        .add(shift),
    ].map((x) => x.to(weight.dtype));
  },
  { outputs: 2 },
);

/** The number in a factor that the host has, if it is a scalar or a vector of one. */
const plainFactor = (factor: Datum | undefined): number | undefined =>
  factor === undefined
    ? 1
    : factor instanceof Small && factor.elements.length === 1
      ? Number(factor.elements[0])
      : undefined;

/** `softmax(factor * (a * query) (b * keys) + mask) value`, where `keys` is transposed and `factor` may be a divisor. */
export const SpeltAttention = operator(
  "tensor any? tensor any? tensor any? tensor?",
  { axis: NUMBER, divides: 0, zeroesNaN: 0 },
  ([q, a, k, b, value, factor, mask], { axis, divides, zeroesNaN }, call) => {
    const scaled = (x: m.Tensor, by: Datum | undefined, apply = m.mul): m.Tensor =>
      plainFactor(by) === undefined ? apply(x, call.tensor(by)) : x;
    const byFactor = (x: m.Tensor): m.Tensor => scaled(x, factor, divides ? m.div : m.mul);
    // A factor of one element, such as a learnt temperature, can scale the query in place of the scores.
    const isUniform = plainFactor(factor) !== undefined || (factor instanceof m.Tensor && factor.numel === 1);
    const [query, keys] = [isUniform ? byFactor(scaled(q, a)) : scaled(q, a), scaled(k, b)];
    const last = query.ndim - 1;
    const scale = (plainFactor(a) ?? 1) * (plainFactor(b) ?? 1) * (plainFactor(factor) ?? 1) ** (divides ? -1 : 1);
    const batch = query.shape.slice(0, -2);
    const isFusable =
      isUniform &&
      [query, keys, value].every(({ ndim, shape }) => ndim >= 2 && sameShape(shape.slice(0, -2), batch)) &&
      [-1, last].includes(axis ?? (call.opset < 13 ? 1 : -1)) &&
      (mask === undefined || fitsInto(mask.shape, query.shape.with(last, keys.shape[last])));
    if (isFusable) return F.scaledDotProductAttention(query, keys.mT, value, mask, { scale });
    let scores = query.matmul(keys).mul(scale);
    if (!isUniform) scores = byFactor(scores);
    const weights = normalised(m.softmax, mask ? scores.add(mask) : scores, axis, call.opset);
    return (zeroesNaN ? m.where(weights.isnan(), 0, weights) : weights).matmul(value);
  },
);

// A dynamically quantised layer is three operators, so that the first is shared by the layers with one input, and the
// second is folded.

export const QuantizedInput = operator("tensor", {}, ([x]) => quantizeDynamically(x, "int8"), { outputs: 3 });

/** A matrix of bytes as int8; the sum of each column less its zero point; and that zero point, if there is one. */
export const QuantizedWeight = operator(
  "tensor tensor?",
  {},
  ([weight, given]) => {
    const [bytes, zero] = [signed(weight), signedZero(weight, given)];
    const sums = bytes.sum(0).sub(zero?.mul(weight.shape[0]) ?? 0);
    return [bytes, sums.float(), zero?.float() ?? null];
  },
  { outputs: 3 },
);

export const QuantizedAffine = operator(
  "tensor tensor tensor tensor tensor any tensor tensor?",
  {},
  ([x, xScale, xZero, weight, sums, weightZero, weightScale, bias], _, call) => {
    let products = productOfBytes(x, weight);
    if (weightZero) products = products.sub(x.sum(-1, true).float().mul(call.tensor(weightZero)));
    // What the input's zero point adds is the same in every row, so it joins the bias.
    const scale = xScale.mul(weightScale);
    return products.mul(scale).add_(m.sub(bias ?? 0, sums.mul(xZero).mul(scale)));
  },
);
