// Gradients through shared storage: writes into a tensor or a view of it, and views whose base has been written.
import { viewAsComplex, viewAsReal } from "../complex/ops.js";
import { isComplexTensor, pairsLayout } from "../complex/parts.js";
import * as P from "../generated/primitives.js";
import { full, zeros } from "../ops/create.js";
import type { Layout } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Operand } from "../types.js";
import { assign } from "./call.js";
import { attach, edgesOf } from "./graph.js";
import { type Grads, Node } from "./node.js";

/** Where a tensor lies in its storage. */
interface Geometry {
  readonly layout: Layout;
  readonly offset: number;
}

const geometryOf = (tensor: Tensor): Geometry => ({ layout: tensor._layout, offset: tensor._offset });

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

/** A view taken from its base in one step. */
export class StridedViewNode extends Node {
  readonly name = "AsStridedBackward";
  private readonly view: Geometry;
  private readonly input: Geometry;

  constructor(view: Tensor, input: Tensor) {
    super(...edgesOf([input]));
    this.view = geometryOf(view);
    this.input = geometryOf(input);
  }

  backward([grad]: Grads): Grads {
    return [gradThroughStorage(grad as Tensor, this.view, this.input)];
  }
}

/** Gives a view a history that starts from its base as that is now. */
export function rebuildViewNode(view: Tensor, base: Tensor): void {
  attach(view, new StridedViewNode(view, base));
  view._baseNode = base._node;
}

/** A tensor after `source` was written into all of it, or into one of its views. */
class WriteNode extends Node {
  readonly name: string;
  private readonly base: Geometry;
  private readonly view: Geometry | undefined;

  constructor(target: Tensor, source: Operand) {
    super(...edgesOf([target._base ?? target, source]));
    this.name = target._base === null ? "CopyBackward" : "CopySlices";
    this.base = geometryOf(target._base ?? target);
    this.view = target._base === null ? undefined : geometryOf(target);
  }

  backward(grads: Grads, needs: readonly boolean[]): Grads {
    const [grad, base, view] = [grads[0] as Tensor, this.base, this.view];
    if (view === undefined) return [needs[0] ? P.expand(zeros([], grad.dtype), grad.shape) : undefined, grad];
    if (view.layout.numel === 0) return [grad, zeros(view.layout.shape, grad.dtype)];
    const span = new Span(base, view);
    const flat = span.spread(grad, base);
    const sourceGrad = needs[1] ? P.cast(span.share(flat, view), view.layout.info.name) : undefined;
    if (!needs[0]) return [undefined, sourceGrad];
    assign(span.pick(flat, view), 0);
    return [span.share(flat, base), sourceGrad];
  }
}

/** Does a write, and moves the history of the target's base past it. Its views follow when they are next used. */
export function recordWrite(target: Tensor, source: Operand, write: () => void): void {
  const node = new WriteNode(target, source);
  write();
  attach(target._base ?? target, node);
}
