import type { Layout } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import { type Edges, type Grads, Node } from "./node.js";

/** Where a tensor lies in its storage. */
export interface Geometry {
  readonly layout: Layout;
  readonly offset: number;
}

/** What these nodes compute. That takes ops, so `derivatives/storage.ts` supplies it. */
export const storageFormulas = {} as {
  view(grad: Tensor, view: Geometry, input: Geometry): Tensor;
  addView(total: Tensor, grad: Tensor, view: Geometry, input: Geometry): boolean;
  write(grad: Tensor, base: Geometry, view: Geometry | undefined, needs: readonly boolean[]): Grads;
};

const geometryOf = (tensor: Tensor): Geometry => ({ layout: tensor._layout, offset: tensor._offset });

/** A view taken from its base in one step. */
export class StridedViewNode extends Node {
  readonly name = "AsStridedBackward";
  private readonly view: Geometry;
  private readonly input: Geometry;

  constructor(edges: Edges, view: Tensor, input: Tensor) {
    super(...edges);
    this.view = geometryOf(view);
    this.input = geometryOf(input);
  }

  backward([grad]: Grads): Grads {
    return [storageFormulas.view(grad as Tensor, this.view, this.input)];
  }

  override addInto(total: Tensor, [grad]: Grads): boolean {
    return storageFormulas.addView(total, grad as Tensor, this.view, this.input);
  }
}

/** A tensor after a value was written into all of it, or into one of its views. */
export class WriteNode extends Node {
  readonly name: string;
  private readonly base: Geometry;
  private readonly view: Geometry | undefined;

  constructor(edges: Edges, target: Tensor) {
    super(...edges);
    this.name = target._base === null ? "CopyBackward" : "CopySlices";
    this.base = geometryOf(target._base ?? target);
    this.view = target._base === null ? undefined : geometryOf(target);
  }

  backward(grads: Grads, needs: readonly boolean[]): Grads {
    return storageFormulas.write(grads[0] as Tensor, this.base, this.view, needs);
  }
}
