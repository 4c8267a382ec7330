import { type Context, each, wrt } from "../autograd/derivative.js";
import * as P from "../generated/primitives.js";
import { table } from "../generated/table.js";
import { workingDType, wrapDim } from "../ops/dims.js";
import { cat } from "../ops/join.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Ints } from "../types.js";

type Reduced = Context<readonly [dims: Ints, keepdim: boolean, ...unknown[]]>;

/** A result or its gradient with the reduced dims back in, at size 1. */
function withDims(result: Tensor, context: Reduced): Tensor {
  const [[dims, keepdim], shape] = [context.attributes, context.shape(0)];
  if (keepdim || result.ndim === 0) return result;
  const reduced = dims.map((dim) => wrapDim(dim, shape.length));
  return P.reshape(
    result,
    shape.map((size, dim) => (reduced.includes(dim) ? 1 : size)),
  );
}

const spread = (grad: Tensor, context: Reduced): Tensor => P.expand(withDims(grad, context), context.shape(0));

/** Ties share the gradient evenly. */
function extremumGrad(grad: Tensor, context: Reduced): Tensor {
  const { a } = context;
  const wins = P.eq(a, withDims(context.out, context));
  return P.mul(P.div(withDims(grad, context), P.sum(wins, context.attributes[0], true, grad.dtype)), wins);
}

/** For each element of the last dim, the product of the others. Pairing them up needs no division, so zeros are exact. */
function productOfOthers(rows: Tensor): Tensor {
  const [batch, length] = [rows.shape.slice(0, -1), rows.shape.at(-1) as number];
  const one = P.expand(P.cast(1, rows.dtype), [...batch, 1]);
  if (length <= 1) return P.expand(one, rows.shape);
  const half = Math.ceil(length / 2);
  const padded = length % 2 === 0 ? rows : cat([rows, one], -1);
  const [low, high] = [P.slice(padded, -1, 0, half, 1), P.slice(padded, -1, half, undefined, 1)];
  const rest = productOfOthers(P.mul(low, high));
  return P.slice(cat([P.mul(rest, high), P.mul(rest, low)], -1), -1, 0, length, 1);
}

/** In the working dtype, since a partial product may overflow a narrow one where the gradient does not. */
function prodGrad(grad: Tensor, context: Reduced): Tensor {
  const input = P.cast(context.a, workingDType(grad));
  if (input.ndim === 0 || input.numel === 0) return spread(grad, context);
  const reduced = context.attributes[0].map((dim) => wrapDim(dim, input.ndim));
  const order = [...[...input.shape.keys()].filter((dim) => !reduced.includes(dim)), ...reduced];
  const moved = P.permute(input, order);
  const others = productOfOthers(P.reshape(moved, [...moved.shape.slice(0, input.ndim - reduced.length), -1]));
  return P.mul(
    withDims(grad, context),
    P.permute(
      P.reshape(others, moved.shape),
      order.map((_, dim) => order.indexOf(dim)),
    ),
  );
}

table.sum.derivative = each(wrt("", spread));
table.mean.derivative = each(
  wrt("", (g, context) => {
    const count = context.attributes[0].reduce((product, dim) => product * (context.shape(0).at(dim) ?? 1), 1);
    return spread(P.div(g, count), context);
  }),
);
table.prod.derivative = each(wrt("a", prodGrad));
table.amax.derivative = table.amin.derivative = each(wrt("a out", extremumGrad));
