// Softmax, norms, losses and pooling. Each has a fused kernel, and a formula for when the gradient is being recorded.

import { each, joint, wrt } from "../autograd/derivative.js";
import { mode } from "../autograd/mode.js";
import type { Grads } from "../autograd/node.js";
import * as P from "../generated/primitives.js";
import { table } from "../generated/table.js";
import { product } from "../ops/dims.js";
import type { Tensor } from "../tensor/tensor.js";
import { addIntoZeros } from "./movement.js";

const rowSum = (x: Tensor, dim: number): Tensor => P.sum(x, [dim], true, undefined);
const rowMean = (x: Tensor): Tensor => P.mean(x, [-1], true, undefined);

table.softmax.derivative = each(
  wrt("out", (g, { out, attributes: [dim, log] }) => {
    if (!mode.recording) return P.softmaxGrad(g, out, dim, log);
    return log ? P.sub(g, P.mul(P.exp(out), rowSum(g, dim))) : P.mul(out, P.sub(g, rowSum(P.mul(g, out), dim)));
  }),
);

function recordedLayerNormGrad(
  g: Tensor,
  input: Tensor,
  weight: Tensor | undefined,
  eps: number,
  center: boolean,
): Grads {
  const centered = (x: Tensor): Tensor => (center ? P.sub(x, rowMean(x)) : x);
  const deviation = centered(input);
  const scale = P.rsqrt(P.add(rowMean(P.mul(deviation, deviation)), eps));
  const [normal, weighted] = [P.mul(deviation, scale), weight === undefined ? g : P.mul(g, weight)];
  return [
    P.mul(P.sub(centered(weighted), P.mul(normal, rowMean(P.mul(weighted, normal)))), scale),
    P.mul(g, normal),
    g,
  ];
}

table.layerNorm.derivative = joint("a b", (g, context) => {
  const backward = mode.recording ? recordedLayerNormGrad : P.layerNormGrad;
  return backward(g, context.a, context.has(1) ? context.b : undefined, ...context.attributes);
});

table.crossEntropy.derivative = each(
  wrt("a b", (g, { a: logits, b: target, attributes: [ignoreIndex] }) => {
    if (!mode.recording) return P.crossEntropyGrad(g, logits, target, ignoreIndex);
    const chosen = P.eq(P.unsqueeze(target, 1), P.arange(0, 1, logits.shape[1], "int64"));
    const counted = P.unsqueeze(P.where(P.eq(target, ignoreIndex), 0, g), 1);
    return P.mul(P.sub(P.softmax(logits, 1, false), chosen), counted);
  }),
);

table.maxPool.derivative = each(
  wrt("out2", (g, context) => {
    const shape = context.shape(0);
    const planes = (sizes: readonly number[]): number[] => [sizes[0] * sizes[1], product(sizes.slice(2))];
    const [indices, grads] = [P.view(context.out2, planes(g.shape)), P.reshape(g, planes(g.shape))];
    return P.view(addIntoZeros(table.scatter, planes(shape), indices, grads, [1, "sum"]), shape);
  }),
);
table.avgPool.derivative = each(wrt("", (g, context) => P.avgPoolGrad(g, ...context.attributes, context.shape(0))));
table.avgPoolGrad.derivative = each(
  wrt("", (g, { attributes: [kernel, stride, padding, ceilMode, countIncludePad, divisor] }) =>
    P.avgPool(g, kernel, stride, padding, ceilMode, countIncludePad, divisor),
  ),
);
