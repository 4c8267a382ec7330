// Views, copies, gathers and scatters.

import { call, callInPlace } from "../autograd/call.js";
import { type Context, type Derivative, each, joint, wrt } from "../autograd/derivative.js";
import { isExclusive } from "../autograd/graph.js";
import * as P from "../generated/primitives.js";
import { table } from "../generated/table.js";
import { contiguous } from "../ops/convert.js";
import { zeros } from "../ops/create.js";
import { wrapDim } from "../ops/dims.js";
import { executeView } from "../runtime/frame.js";
import type { Primitive } from "../runtime/primitive.js";
import { uninitialised } from "../tensor/input.js";
import type { Tensor } from "../tensor/tensor.js";

const reshapeBack = <A>(): Derivative<A> => each(wrt("", (g, context) => P.reshape(g, context.shape(0))));

/** Puts the gradient of a view that picks or repeats elements where the same view of a dense input would have it. */
function spreadBack<A extends readonly unknown[]>(op: Primitive<A>): void {
  op.derivative = each(
    wrt("", (g, context) => {
      const dense = uninitialised(context.shape(0), "uint8");
      const { strides, offset } = executeView(op, dense, context.attributes) as Tensor;
      return P.view(P.stridedSum(g, dense.numel, strides, offset), dense.shape);
    }),
  );
}

/** The same for a view that repeats no element, whose gradient can be added where it belongs. */
function spreadPartBack<A extends readonly unknown[]>(op: Primitive<A>): void {
  spreadBack(op);
  (op.derivative as Derivative<A>).addInto = (total, g, { attributes }) =>
    void callInPlace(table.add, [executeView(op, total, attributes), g]);
}

table.view.derivative = reshapeBack();
table.reshape.derivative = reshapeBack();
table.squeeze.derivative = reshapeBack();
table.unsqueeze.derivative = reshapeBack();
table.transpose.derivative = each(wrt("", (g, { attributes: [dim0, dim1] }) => P.transpose(g, dim0, dim1)));
table.permute.derivative = each(
  wrt("", (g, { attributes: [dims] }) =>
    P.permute(
      g,
      dims.map((_, dim) => dims.findIndex((from) => wrapDim(from, dims.length) === dim)),
    ),
  ),
);
// The engine sums a gradient over broadcast dims, and casts it.
table.expand.derivative = each(wrt("", (g) => g));
table.cast.derivative = each(wrt("", (g) => g));
table.quantize.derivative = null;
table.pixels.derivative = null;
table.pickBlocks.derivative = null;
spreadPartBack(table.slice);
spreadPartBack(table.select);
spreadBack(table.unfold);
spreadBack(table.diagonal);
// It needs the offsets of its input and its result, so `callView` gives it a `StridedViewNode`.
table.asStrided.derivative = null;
table.stridedSum.derivative = each(
  wrt("", (g, context) => {
    const [dense, [, stride, offset]] = [contiguous(g), context.attributes];
    return P.asStrided(dense, context.shape(0), stride, dense.offset + offset);
  }),
);

/** Scatters a gradient into zeros of a shape. */
export function addIntoZeros<A extends readonly unknown[]>(
  op: Primitive<A>,
  shape: readonly number[],
  index: Tensor,
  g: Tensor,
  attributes: A,
): Tensor {
  return callInPlace(op, [zeros(shape, g.dtype), index, g], attributes);
}

/** A scatter's source may be larger than its index, and the rest of it is unused. */
function sourceGrad(g: Tensor, index: Tensor, dim: number, shape: readonly number[]): Tensor {
  if (index.numel === 0) return zeros(shape, g.dtype);
  const [used, dense] = [P.gather(g, index, dim), uninitialised(shape, "uint8")];
  if (used.numel === dense.numel) return P.reshape(used, shape);
  return P.view(
    P.stridedSum(P.reshape(used, index.ndim === 0 ? [1] : index.shape), dense.numel, dense.strides, 0),
    shape,
  );
}

/** The derivative of an op that picks elements at the indices in its second input. `addInto` adds their gradients back. */
export function picking<A>(addInto: (total: Tensor, g: Tensor, context: Context<A>) => Tensor): Derivative<A> {
  return { ...each<A>(wrt("b", (g, context) => addInto(zeros(context.shape(0), g.dtype), g, context))), addInto };
}

table.gather.derivative = picking((total, g, { b, attributes: [dim] }) =>
  callInPlace(table.scatter, [total, b, g], [dim, "sum"]),
);

/**
 * A gradient with zeros where an op overwrote its target. A loop that fills a tensor passes one gradient back through
 * all its writes, so that is changed in place where nothing else can see it.
 */
function cleared<A extends readonly unknown[]>(
  op: Primitive<A>,
  g: Tensor,
  context: Context<A>,
  shape: readonly number[],
): Tensor {
  const run = isExclusive(g) ? callInPlace : call;
  return run(op, [g, context.b, P.expand(zeros([], g.dtype), shape)], context.attributes);
}

// For "replace" and "sum". The ops that scatter a product or an extremum record themselves.
table.scatter.derivative = joint("b", (g, context, needs) => {
  const [dim, combine] = context.attributes;
  const ofSource = needs[2] ? sourceGrad(g, context.b, dim, context.shape(2)) : undefined;
  if (!needs[0]) return [undefined, undefined, ofSource];
  return [combine === "sum" ? g : cleared(table.scatter, g, context, context.b.shape), undefined, ofSource];
});
table.indexSelect.derivative = picking((total, g, { b, attributes }) =>
  callInPlace(table.indexAdd, [total, b, g], attributes),
);
table.indexAdd.derivative = each(
  wrt("", (g) => g),
  null,
  wrt("b", (g, { b, attributes: [dim] }) => P.indexSelect(g, b, dim)),
);
table.indexCopy.derivative = joint("b", (g, context, needs) => {
  const ofSource = needs[2] ? P.indexSelect(g, context.b, context.attributes[0]) : undefined;
  return [needs[0] ? cleared(table.indexCopy, g, context, context.shape(2)) : undefined, undefined, ofSource];
});
