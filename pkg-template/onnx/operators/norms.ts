// Normalisations.
import * as m from "../../index.js";
import { NUMBER, NUMBERS, oneOf, operator, required, type Table, UNREAD } from "./define.js";
import { along, axisOf, count, F, padded, requireRank, sameShape, span, widened } from "./shared.js";

type Affine = readonly [scale?: m.Tensor | undefined, bias?: m.Tensor | undefined];

const scaledAndShifted = (x: m.Tensor, [scale, bias]: Affine): m.Tensor => {
  const scaled = scale ? x.mul(scale) : x;
  return bias ? scaled.add(bias) : scaled;
};

/** A layer norm, or without `isCentred` an RMS norm, over the dims from `first` on. The scale and the bias broadcast. */
export function layerNorm(
  x: m.Tensor,
  first: number,
  [scale, bias]: Affine,
  epsilon: number,
  isCentred: boolean,
): m.Tensor {
  const shape = x.shape.slice(first);
  const fits = (term: m.Tensor | undefined): boolean =>
    !term || (term.dtype === x.dtype && sameShape(term.shape, shape));
  if (!fits(scale) || !fits(bias)) return scaledAndShifted(layerNorm(x, first, [], epsilon, isCentred), [scale, bias]);
  return isCentred
    ? F.layerNorm(x, shape, scale, bias, epsilon)
    : scaledAndShifted(F.rmsNorm(x, shape, scale, epsilon), [undefined, bias]);
}

/** The mean and the reciprocal of the deviation, which some norms give as further results. */
function statistics(x: m.Tensor, first: number, epsilon: number, isCentred: boolean): m.Tensor[] {
  const [wide, dims] = [x.float(), span(first, x.ndim)];
  const mean = isCentred ? wide.mean(dims, true) : m.zerosLike(wide.mean(dims, true));
  return [mean, wide.sub(mean).square().mean(dims, true).add(epsilon).rsqrt()];
}

/** The kernels take their statistics in float32 or wider, whatever `stash_type` says. */
const LAYER_NORM = { axis: -1, epsilon: 1e-5, stash_type: oneOf(1, 11, 10, 16) };

const rmsNorm = (outputs: number) =>
  operator(
    "tensor tensor",
    LAYER_NORM,
    ([x, scale], { axis, epsilon }, call) => {
      const first = axisOf(axis, x.ndim);
      const more = call.outputs > 1 ? statistics(x, first, epsilon, false).slice(1) : [];
      return [layerNorm(x, first, [scale], epsilon, false).to(scale.dtype), ...more];
    },
    { outputs },
  );

function skipNorm(
  x: m.Tensor,
  skip: m.Tensor,
  bias: m.Tensor | undefined,
  affine: Affine,
  epsilon: number,
  isCentred: boolean,
  wanted: readonly unknown[],
) {
  const sum = bias ? x.add(skip).add(bias) : x.add(skip);
  const [mean, scale] = wanted[1] || wanted[2] ? statistics(sum, sum.ndim - 1, epsilon, isCentred) : [];
  return [layerNorm(sum, sum.ndim - 1, affine, epsilon, isCentred), mean, scale, sum];
}

export const NORMS: Table = {
  BatchNormalization: operator(
    "tensor tensor tensor tensor tensor",
    { epsilon: 1e-5, momentum: 0.9, spatial: oneOf(1), training_mode: 0 },
    ([x, ...given], { epsilon, momentum, training_mode }, { outputs, opset }) => {
      const [scale, bias, mean, variance] = given.map((tensor) => tensor.to(x.dtype));
      const input = x.ndim === 1 ? x.unsqueeze(1) : x;
      // Before opset 14, a node is in training if it has more results than one.
      if (!training_mode && (opset >= 14 || outputs < 2))
        return F.batchNorm(input, mean, variance, scale, bias, { eps: epsilon }).reshape(x.shape);
      const [spread, centre] = m.varMean(input, span(0, input.ndim).toSpliced(1, 1), { correction: 0 });
      const [factor, shift] = [scale.div(spread.add(epsilon).sqrt()), bias].map((vector) =>
        along(vector, 1, input.ndim),
      );
      const result = input
        .sub(along(centre, 1, input.ndim))
        .mul(factor)
        .add(shift)
        .reshape(x.shape);
      return [
        result,
        centre.lerp(mean, momentum).to(given[2].dtype),
        spread.lerp(variance, momentum).to(given[3].dtype),
      ];
    },
    { outputs: 3, since: 7 },
  ),
  InstanceNormalization: operator("tensor tensor tensor", { epsilon: 1e-5 }, ([x, scale, bias], { epsilon }) =>
    F.groupNorm(x, x.shape[1], scale, bias, epsilon),
  ),
  GroupNormalization: operator(
    "tensor tensor tensor",
    { epsilon: 1e-5, num_groups: required(NUMBER), stash_type: LAYER_NORM.stash_type },
    ([x, ...affine], { epsilon, num_groups }) => {
      // In opset 18 the scale and the bias had an element for each group.
      const [scale, bias] = affine.map((vector) =>
        vector.numel === x.shape[1] ? vector : vector.repeatInterleave(x.shape[1] / num_groups),
      );
      return F.groupNorm(x, num_groups, scale, bias, epsilon);
    },
  ),
  LayerNormalization: operator(
    "tensor tensor tensor?",
    LAYER_NORM,
    ([x, ...affine], { axis, epsilon }, { outputs }) => {
      const first = axisOf(axis, x.ndim);
      return [layerNorm(x, first, affine, epsilon, true), ...(outputs > 1 ? statistics(x, first, epsilon, true) : [])];
    },
    { outputs: 3 },
  ),
  RMSNormalization: rmsNorm(1),
  // ONNX Runtime has this one in the standard domain.
  SimplifiedLayerNormalization: rmsNorm(2),
  LpNormalization: operator("tensor", { axis: -1, p: oneOf(2, 1) }, ([x], { axis, p }) => {
    const length = x.norm(p, axis, true);
    return x.div(m.where(length.eq(0), 1, length));
  }),
  MeanVarianceNormalization: operator("tensor", { axes: NUMBERS }, ([x], { axes = [0, 2, 3] }) => {
    const [deviation, mean] = m.stdMean(widened(x), axes, { correction: 0, keepdim: true });
    return x.sub(mean).div(deviation.add(1e-9)).to(x.dtype);
  }),
  LRN: operator(
    "tensor",
    { alpha: 1e-4, beta: 0.75, bias: 1, size: required(NUMBER) },
    ([x], { alpha, beta, bias, size }) => {
      const squares = padded(x.square(), 1, [Math.floor((size - 1) / 2)], [Math.ceil((size - 1) / 2)]);
      return x.div(
        squares
          .unfold(1, size, 1)
          .sum(-1)
          .mul(alpha / size)
          .add(bias)
          .pow(beta),
      );
    },
  ),

  "com.microsoft.SkipLayerNormalization": operator(
    "tensor tensor tensor tensor? tensor?",
    { epsilon: 1e-12 },
    ([x, skip, gamma, beta, bias], { epsilon }, { wanted }) =>
      skipNorm(x, skip, bias, [gamma, beta], epsilon, true, wanted),
    { outputs: 4 },
  ),
  "com.microsoft.SkipSimplifiedLayerNormalization": operator(
    "tensor tensor tensor tensor?",
    { epsilon: 1e-12 },
    ([x, skip, gamma, bias], { epsilon }, { wanted }) => skipNorm(x, skip, bias, [gamma], epsilon, false, wanted),
    { outputs: 4 },
  ),
  "com.microsoft.EmbedLayerNormalization": operator(
    "tensor tensor? tensor tensor tensor? tensor tensor tensor? tensor?",
    { epsilon: 1e-12, mask_index_type: UNREAD },
    ([ids, segments, words, places, kinds, gamma, beta, mask, positions], { epsilon }) => {
      requireRank("input_ids", ids, 2);
      let sum = F.embedding(ids, words).add(F.embedding(positions ?? count(ids.shape[1], ids.device), places));
      if (segments && kinds) sum = sum.add(F.embedding(segments, kinds));
      return [layerNorm(sum, 2, [gamma, beta], epsilon, true), (mask?.eq(1) ?? m.zerosLike(ids)).sum(1).int(), sum];
    },
    { outputs: 3 },
  ),
};
