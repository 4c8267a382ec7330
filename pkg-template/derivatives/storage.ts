// The gradients of views and in-place writes, worked out through the storage that the tensors share.

import { assign, callInPlace } from "../autograd/call.js";
import { isExclusive } from "../autograd/graph.js";
import type { Grads } from "../autograd/node.js";
import { type Geometry, storageFormulas } from "../autograd/views.js";
import { viewAsComplex, viewAsReal } from "../complex/ops.js";
import * as P from "../generated/primitives.js";
import { full, zeros } from "../ops/create.js";
import { isComplexTensor, pairsLayout } from "../tensor/complex.js";
import { reachOf } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";

/** A geometry in the units of its storage, which for a complex tensor are its parts. */
const inStorage = (geometry: Geometry): Geometry =>
  geometry.layout.info.part === null ? geometry : { layout: pairsLayout(geometry.layout), offset: 2 * geometry.offset };

/** The part of a storage that two tensors with elements cover, as a flat tensor of gradients. */
class Span {
  private readonly first: number;
  private readonly length: number;

  constructor(...geometries: Geometry[]) {
    const ends = (side: (a: number, b: number) => number): number[] =>
      geometries
        .map(inStorage)
        .map(({ layout, offset }) =>
          layout.shape.reduce((end, size, dim) => end + side((size - 1) * layout.strides[dim], 0), offset),
        );
    this.first = Math.min(...ends(Math.min));
    this.length = Math.max(...ends(Math.max)) - this.first + 1;
  }

  /** Adds up `values` where a geometry puts them. */
  spread(values: Tensor, geometry: Geometry): Tensor {
    const { layout, offset } = inStorage(geometry);
    return P.stridedSum(
      isComplexTensor(values) ? viewAsReal(values) : values,
      this.length,
      layout.strides,
      offset - this.first,
    );
  }

  pick(flat: Tensor, geometry: Geometry): Tensor {
    const { layout, offset } = inStorage(geometry);
    const picked = P.asStrided(flat, layout.shape, layout.strides, offset - this.first);
    return layout === geometry.layout ? picked : viewAsComplex(picked);
  }

  /** As `pick`, but elements that share memory share its gradient evenly. */
  share(flat: Tensor, geometry: Geometry): Tensor {
    if (geometry.layout.contiguous) return this.pick(flat, geometry);
    const real = inStorage(geometry);
    const counts = this.spread(full(real.layout.shape, 1, flat.dtype), real);
    const shares = P.div(this.pick(flat, real), this.pick(counts, real));
    return real === geometry ? shares : viewAsComplex(shares);
  }
}

/** Takes the gradient of a view with any layout back to another tensor on the same storage. */
function gradThroughStorage(grad: Tensor, view: Geometry, input: Geometry): Tensor {
  if (view.layout.numel === 0 || input.layout.numel === 0) return zeros(input.layout.shape, grad.dtype);
  const span = new Span(view, input);
  return span.share(span.spread(grad, view), input);
}

/** Whether no two of a layout's elements can share a place: each stride steps past all that the shorter ones reach. */
function repeatsNothing({ layout: { shape, strides } }: Geometry): boolean {
  const dims = [...shape.keys()].filter((dim) => shape[dim] > 1);
  let reach = 0;
  for (const dim of dims.sort((a, b) => Math.abs(strides[a]) - Math.abs(strides[b]))) {
    if (Math.abs(strides[dim]) <= reach) return false;
    reach += (shape[dim] - 1) * Math.abs(strides[dim]);
  }
  return true;
}

/** The part of `whole`, which is the contiguous gradient of `base`, that belongs to a view, if that is a plain view too. */
function partOf(whole: Tensor, base: Geometry, view: Geometry): Tensor | undefined {
  const { layout, offset } = view;
  if (!base.layout.contiguous || layout.info !== whole._layout.info || layout.info.part !== null) return undefined;
  const [first, last] = reachOf(layout, offset - base.offset);
  if (layout.numel === 0 || first < 0 || last >= whole.numel || !repeatsNothing(view)) return undefined;
  return P.asStrided(whole, layout.shape, layout.strides, offset - base.offset);
}

function addGradOfView(total: Tensor, grad: Tensor, view: Geometry, input: Geometry): boolean {
  const part = partOf(total, input, view);
  if (part !== undefined) callInPlace(P.table.add, [part, grad]);
  return part !== undefined;
}

/** The gradients of a tensor's old value, and of what was written into it or into its `view`. */
function gradsOfWrite(grad: Tensor, base: Geometry, view: Geometry | undefined, needs: readonly boolean[]): Grads {
  if (view === undefined) return [needs[0] ? P.expand(zeros([], grad.dtype), grad.shape) : undefined, grad];
  if (view.layout.numel === 0) return [grad, zeros(view.layout.shape, grad.dtype)];
  // A loop that fills a tensor row by row passes one gradient back through all its writes.
  const part = isExclusive(grad) ? partOf(grad, base, view) : undefined;
  if (part !== undefined) {
    const written = needs[1] ? P.cast(part, part.dtype) : undefined;
    assign(part, 0);
    return [grad, written];
  }
  const span = new Span(base, view);
  const flat = span.spread(grad, base);
  const sourceGrad = needs[1] ? P.cast(span.share(flat, view), view.layout.info.name) : undefined;
  if (!needs[0]) return [undefined, sourceGrad];
  assign(span.pick(flat, view), 0);
  return [span.share(flat, base), sourceGrad];
}

storageFormulas.view = gradThroughStorage;
storageFormulas.addView = addGradOfView;
storageFormulas.write = gradsOfWrite;
