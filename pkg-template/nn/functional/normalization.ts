// Layer, RMS, group, instance and batch normalisation.
import { assign, callInPlace } from "../../autograd/call.js";
import { joint, record } from "../../autograd/derivative.js";
import { mode, withRecording } from "../../autograd/mode.js";
import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast, clone } from "../../ops/convert.js";
import { product, workingDType } from "../../ops/dims.js";
import { stack } from "../../ops/join.js";
import { plan } from "../../runtime/frame.js";
import { sameShape } from "../../tensor/layout.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Int, Ints } from "../../types.js";
import { alongDim, requireShape, widened } from "./shared.js";

type Optional = Tensor | undefined;

function normalizeTrailing(
  input: Tensor,
  shape: Ints,
  weight: Optional,
  bias: Optional,
  eps: number,
  center: boolean,
): Tensor {
  if (shape.length === 0 || !sameShape(input.shape.slice(-shape.length), shape)) {
    throw new ShapeError(`normalizedShape ${showShape(shape)} must be the last dims of ${showShape(input.shape)}`);
  }
  requireShape("the weight", weight, shape);
  requireShape("the bias", bias, shape);
  if (shape.length === 1) return P.layerNorm(input, weight, bias, eps, center);
  const length = product(shape);
  const rows = P.reshape(input, [...input.shape.slice(0, -shape.length), length]);
  const [scale, shift] = [weight, bias].map((values) => values && P.reshape(values, [length]));
  return P.view(P.layerNorm(rows, scale, shift, eps, center), input.shape);
}

/**
 * Brings the last dims, whose sizes are `normalizedShape`, to mean 0 and variance 1; then scales and shifts.
 *
 * @op root nn.functional
 */
export function layerNorm(input: Tensor, normalizedShape: Ints, weight?: Tensor, bias?: Tensor, eps = 1e-5): Tensor {
  return normalizeTrailing(input, normalizedShape, weight, bias, eps, true);
}

/**
 * Divides the last dims, whose sizes are `normalizedShape`, by their root mean square; then scales.
 * Without `eps`, it is the machine epsilon of float32, or of float64 for that dtype.
 *
 * @op root nn.functional
 */
export function rmsNorm(input: Tensor, normalizedShape: Ints, weight?: Tensor, eps?: number): Tensor {
  const epsilon = eps ?? (input.dtype === "float64" ? Number.EPSILON : 2 ** -23);
  return normalizeTrailing(input, normalizedShape, weight, undefined, epsilon, false);
}

/** The input as `[batch, channels, rest]` in its working dtype. Each of `vectors` must have one element for each channel. */
function byChannel(input: Tensor, vectors: Record<string, Optional>): Tensor {
  if (input.ndim < 2) throw new ShapeError(`expected [batch, channels, ...], not ${showShape(input.shape)}`);
  const [batch, channels, ...rest] = input.shape;
  for (const name in vectors) requireShape(name, vectors[name], [channels]);
  return P.reshape(widened(input), [batch, channels, product(rest)]);
}

const shapedLike = (result: Tensor, input: Tensor): Tensor => cast(P.reshape(result, input.shape), input.dtype);
/** A vector as `[channels, 1]`, in the dtype of `x`. */
const column = (values: Tensor, x: Tensor): Tensor => alongDim(cast(values, workingDType(x)), 1, 3);

function affine(x: Tensor, scale: Optional, shift: Optional): Tensor {
  if (scale === undefined) return shift === undefined ? x : P.add(x, column(shift, x));
  return shift === undefined ? P.mul(x, column(scale, x)) : P.addScaled(column(shift, x), x, column(scale, x));
}

/**
 * Normalises each sample of `[batch, channels, ...]` within `numGroups` groups of channels; then scales and shifts
 * each channel.
 *
 * @op root nn.functional
 */
export function groupNorm(input: Tensor, numGroups: Int, weight?: Tensor, bias?: Tensor, eps = 1e-5): Tensor {
  const x = byChannel(input, { weight, bias });
  const [batch, channels, rest] = x.shape;
  if (numGroups < 1 || channels % numGroups !== 0) {
    throw new ShapeError(`the channels of ${showShape(input.shape)} do not split into ${numGroups} groups`);
  }
  const rows = P.reshape(x, [batch, numGroups, (channels / numGroups) * rest]);
  return shapedLike(affine(P.view(P.layerNorm(rows, undefined, undefined, eps, true), x.shape), weight, bias), input);
}

/** One pass over the input: the statistics and the parameters fold into a scale and a shift. */
function normalizeWith(
  x: Tensor,
  mean: Optional,
  variance: Optional,
  weight: Optional,
  bias: Optional,
  eps: number,
): Tensor {
  if (mean === undefined || variance === undefined) {
    throw new ValueError("runningMean and runningVar are needed when the input's own statistics are not used");
  }
  const factor = P.rsqrt(P.add(cast(variance, x.dtype), eps));
  const scale = weight === undefined ? factor : P.mul(factor, weight);
  return affine(x, scale, P.sub(bias ?? 0, P.mul(mean, scale)));
}

/** The mean, the deviations from it and the biased variance, over dims that are kept. */
function moments(x: Tensor, dims: Ints): [mean: Tensor, deviation: Tensor, variance: Tensor] {
  const mean = P.mean(x, dims, true, undefined);
  const deviation = P.sub(x, mean);
  return [mean, deviation, P.mean(P.mul(deviation, deviation), dims, true, undefined)];
}

/** Moves each running statistic toward the batch's mean of the current one. It comes last, and writes both or neither. */
function track(running: readonly Optional[], current: readonly Tensor[], momentum: number): void {
  const writes = running.flatMap((old, at) => {
    if (old === undefined) return [];
    const next = P.addScaled(
      P.mul(widened(old), 1 - momentum),
      P.mean(current[at], [0, 2], false, undefined),
      momentum,
    );
    plan(P.table.assign, [old, next], [], true);
    return [[old, next]];
  });
  for (const [old, next] of writes) assign(old, next);
}

function requireSeveral(samples: number, input: Tensor): void {
  if (samples === 1) {
    throw new ShapeError(
      `a variance needs more than one value for each channel, but the input is ${showShape(input.shape)}`,
    );
  }
}

/**
 * Normalises each channel of each sample of `[batch, channels, ...]`; then scales and shifts each channel.
 * With `useInputStats` it updates the running statistics that are given, and without it normalises with them.
 *
 * @op nn.functional
 */
export function instanceNorm(
  input: Tensor,
  runningMean?: Tensor,
  runningVar?: Tensor,
  weight?: Tensor,
  bias?: Tensor,
  useInputStats = true,
  momentum = 0.1,
  eps = 1e-5,
): Tensor {
  const x = byChannel(input, { runningMean, runningVar, weight, bias });
  if (!useInputStats) return shapedLike(normalizeWith(x, runningMean, runningVar, weight, bias, eps), input);
  const samples = x.shape[2];
  requireSeveral(samples, input);
  const result = shapedLike(affine(P.layerNorm(x, undefined, undefined, eps, true), weight, bias), input);
  if ((runningMean ?? runningVar) !== undefined && x.numel > 0) {
    withRecording(false, () => {
      const [mean, , variance] = moments(x, [2]);
      track([runningMean, runningVar], [mean, P.mul(variance, samples / (samples - 1))], momentum);
    });
  }
  return result;
}

const OVER_BATCH = [0, 2];

/** The deviations from the mean and one over the standard deviation: saved ones, unless they need a graph. */
function batchStatistics(x: Tensor, saved: Tensor, eps: number): [deviation: Tensor, factor: Tensor] {
  if (!mode.recording) return [P.sub(x, P.select(saved, 0, 0)), P.select(saved, 0, 1)];
  const [, deviation, variance] = moments(x, OVER_BATCH);
  return [deviation, P.rsqrt(P.add(variance, eps))];
}

const BATCH_NORM = joint<number>("a b out2", (g, context, needs) => {
  const [deviation, factor] = batchStatistics(context.a, context.out2, context.attributes);
  const biasGrad = P.sum(g, OVER_BATCH, true, undefined);
  const weightGrad = P.mul(P.sum(P.mul(g, deviation), OVER_BATCH, true, undefined), factor);
  const parameterGrads = [weightGrad, biasGrad].map((grad) => P.reshape(grad, [g.shape[1]]));
  if (!needs[0]) return [undefined, ...parameterGrads];
  const scale = context.has(1) ? P.mul(factor, column(context.b, g)) : factor;
  const share = P.div(scale, -g.shape[0] * g.shape[2]);
  const correction = P.addScaled(P.mul(biasGrad, share), deviation, P.mul(P.mul(weightGrad, factor), share));
  return [callInPlace(P.table.addScaled, [correction, g, scale]), ...parameterGrads];
});

/**
 * Normalises each channel of `[batch, channels, ...]`; then scales and shifts it.
 * With `training` it uses the batch's statistics, and updates the running ones that are given; else it uses those.
 *
 * @op nn.functional
 */
export function batchNorm(
  input: Tensor,
  runningMean?: Tensor,
  runningVar?: Tensor,
  weight?: Tensor,
  bias?: Tensor,
  training = false,
  momentum = 0.1,
  eps = 1e-5,
): Tensor {
  if (input.ndim === 1 && input.numel === 0) return clone(input);
  const x = byChannel(input, { runningMean, runningVar, weight, bias });
  if (eps < 0) throw new ValueError(`eps must not be negative, but is ${eps}`);
  if (!training) return shapedLike(normalizeWith(x, runningMean, runningVar, weight, bias, eps), input);
  const samples = x.shape[0] * x.shape[2];
  requireSeveral(samples, input);
  if (samples === 0) return shapedLike(affine(clone(x), weight, bias), input);
  const [result, saved, current] = withRecording(false, () => {
    const [mean, deviation, variance] = moments(x, OVER_BATCH);
    const factor = P.rsqrt(P.add(variance, eps));
    const scale = weight === undefined ? factor : P.mul(factor, column(weight, x));
    const unbiased = P.mul(variance, samples / (samples - 1));
    return [affine(deviation, scale, bias), stack([mean, factor]), [mean, unbiased]] as const;
  });
  const output = shapedLike(record("batchNorm", BATCH_NORM, [x, weight, bias], eps, result, saved), input);
  withRecording(false, () => track([runningMean, runningVar], current, momentum));
  return output;
}
