// Matrix products and convolutions.

import { type Context, each, wrt } from "../autograd/derivative.js";
import * as P from "../generated/primitives.js";
import { table } from "../generated/table.js";
import { product } from "../ops/dims.js";
import { matmul } from "../ops/products.js";
import type { Tensor } from "../tensor/tensor.js";

type Product = Context<readonly []>;

const transposed = (x: Tensor): Tensor => P.transpose(x, -1, -2);
/** All the rows of a batch as one matrix. */
const stacked = (x: Tensor): Tensor => P.reshape(x, [product(x.shape.slice(0, -1)), x.shape.at(-1) as number]);

/** The gradient with the dims that a vector operand dropped. */
function asMatrix(g: Tensor, context: Product): Tensor {
  const columns = context.shape(1).length === 1 ? P.unsqueeze(g, -1) : g;
  return context.shape(0).length === 1 ? P.unsqueeze(columns, -2) : columns;
}

function leftGrad(g: Tensor, context: Product): Tensor {
  const { b } = context;
  return matmul(asMatrix(g, context), b.ndim === 1 ? P.unsqueeze(b, 0) : transposed(b));
}

function rightGrad(g: Tensor, context: Product): Tensor {
  const rank = context.shape(1).length;
  let [a, grad] = [context.a.ndim === 1 ? P.unsqueeze(context.a, 0) : context.a, asMatrix(g, context)];
  // One matrix served the whole batch, so its gradient is one product and not a sum of many.
  if (rank <= 2 && a.ndim > 2) [a, grad] = [stacked(a), stacked(grad)];
  // A transposed weight gets a transposed gradient, which reaches the weight itself contiguous.
  const result =
    context.strides(1).at(-2) === 1 ? transposed(matmul(transposed(grad), a)) : matmul(transposed(a), grad);
  return rank === 1 ? P.squeeze(result, [-1]) : result;
}

table.matmul.derivative = each(
  wrt("b", leftGrad),
  wrt("a", rightGrad),
  wrt("", (g) => g),
);

const allButChannels = (g: Tensor): number[] => [...g.shape.keys()].filter((dim) => dim !== 1);

table.conv.derivative = each(
  wrt("b", (g, context) => P.convInputGrad(g, context.b, ...context.attributes, context.shape(0))),
  wrt("a", (g, context) => P.convWeightGrad(g, context.a, ...context.attributes, context.shape(1))),
  wrt("", (g) => P.sum(g, allButChannels(g), false, undefined)),
);
table.convInputGrad.derivative = each(
  wrt("b", (g, { b, attributes: [stride, padding, dilation, groups] }) =>
    P.conv(g, b, undefined, stride, padding, dilation, groups),
  ),
  wrt("a", (g, context) => {
    const [stride, padding, dilation, groups] = context.attributes;
    return P.convWeightGrad(context.a, g, stride, padding, dilation, groups, context.shape(1));
  }),
);
table.convWeightGrad.derivative = each(
  wrt("b", (g, { b, attributes: [stride, padding, dilation, groups] }) =>
    P.conv(b, g, undefined, stride, padding, dilation, groups),
  ),
  wrt("a", (g, context) => {
    const [stride, padding, dilation, groups] = context.attributes;
    return P.convInputGrad(context.a, g, stride, padding, dilation, groups, context.shape(1));
  }),
);
