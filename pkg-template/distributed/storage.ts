// A sharded tensor has the whole tensor's layout, so views, composites and autograd work on it unchanged. Its storage
// stands for all the elements, and holds this rank's.
import { ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { untracked } from "../nn/gradients.js";
import { copyOut } from "../runtime/block.js";
import { onDevice } from "../runtime/placement.js";
import { track } from "../runtime/scope.js";
import { Storage } from "../runtime/storage.js";
import type { DTypeInfo } from "../tensor/dtypes.js";
import { checkedLayout } from "../tensor/input.js";
import { internLayout, type Layout } from "../tensor/layout.js";
import { handle, storageOf, Tensor } from "../tensor/tensor.js";
import { catAcross, described } from "./collectives.js";
import type { Axes, Mesh } from "./mesh.js";

/** Runs the ops that stand for one on sharded tensors. */
export const locally = <T>(body: () => T): T => onDevice("cpu", () => untracked(body));

export class ShardedStorage extends Storage {
  readonly mesh: Mesh;
  /** The row-major layout of all the elements, and the axis that splits each of its dims. */
  readonly whole: Layout;
  readonly axes: Axes;
  /** This rank's block of them, row-major. */
  readonly part: Tensor;

  constructor(mesh: Mesh, whole: Layout, axes: Axes, part: Tensor) {
    super(whole.numel, whole.bytes);
    this.mesh = mesh;
    this.whole = whole;
    this.axes = axes;
    this.part = handle(storageOf(part), part._layout, 0);
  }

  protected override allocate(): void {}

  protected override free(): void {
    this.part.dispose();
  }

  override get remark(): string {
    return `sharded over ${this.mesh}`;
  }

  /** All the elements, in an ordinary tensor. */
  gather(): Tensor {
    const whole = moved(this.mesh, { part: this.part, axes: this.axes }, unsplit(this.axes));
    return whole._layout.contiguous ? whole : P.cast(whole, whole.dtype);
  }

  override read(start: number, length: number): Uint8Array {
    const whole = locally(() => this.gather());
    try {
      return copyOut(storageOf(whole).read(start, length));
    } finally {
      whole.dispose();
    }
  }

  override view(): never {
    throw new ValueError("no rank holds all of a sharded tensor's elements; take its localPart, or unshard it");
  }

  override address(): never {
    return this.view();
  }

  override expose(): never {
    return this.view();
  }
}

// A write to the part has to be seen by all that saved the whole.
Object.defineProperty(ShardedStorage.prototype, "version", {
  get(this: ShardedStorage) {
    return this.part._storage?.version ?? 0;
  },
  set(this: ShardedStorage, version: number) {
    if (this.part !== undefined) storageOf(this.part).version = version;
  },
});

export const shardsOf = (value: unknown): ShardedStorage | undefined =>
  value instanceof Tensor && value._storage instanceof ShardedStorage ? value._storage : undefined;

export const isSharded = (value: unknown): boolean => shardsOf(value) !== undefined;

export const unsplit = (dims: readonly unknown[]): Axes => dims.map(() => -1);

export const ranksAlong = (mesh: Mesh, axis: number): number => (axis < 0 ? 1 : mesh._teams[axis].members.length);

/** Whether a dtype's elements can be split anywhere. */
export const isDivisible = ({ bits, blockSize, part }: DTypeInfo): boolean =>
  bits % 8 === 0 && blockSize === 1 && part === null;

/** This rank's part of a tensor, and the axis that splits each dim. */
export interface Placed {
  readonly part: Tensor;
  readonly axes: Axes;
}

/** The tensor of which this is a part: the part itself if nothing is split. It is new, row-major, and nobody else's. */
export function assemble(mesh: Mesh, { part, axes }: Placed): Tensor {
  const shape = part.shape.map((size, dim) => size * ranksAlong(mesh, axes[dim]));
  const whole = checkedLayout(part._layout.info, shape);
  if (whole.numel === part.numel) return track(handle(storageOf(part), whole, 0));
  const splitting = axes.map((axis) => (ranksAlong(mesh, axis) > 1 ? axis : -1));
  return track(handle(new ShardedStorage(mesh, whole, splitting, part), whole, 0));
}

const words = new Int32Array(128);

/**
 * This rank's part of a view of sharded storage, without a copy. There is one if, for each axis, one dim of the view
 * runs exactly once through that axis's blocks, while each other dim steps over all of them or stays inside one row.
 */
export function localView(tensor: Tensor, { mesh, whole, axes: split, part }: ShardedStorage): Placed | undefined {
  if (tensor._layout === whole && tensor._offset === 0) return { part, axes: split };
  if (tensor.numel === 0 || tensor._layout.info.part !== null) return undefined;
  const [shape, strides, axes] = [[...tensor.shape], [...tensor.strides], [...unsplit(tensor.shape)]];
  let offset = tensor._offset;
  for (const [wholeDim, axis] of split.entries()) {
    if (axis < 0) continue;
    // Only the dims before it have been divided so far, so this is still the span of all its blocks.
    const [span, count] = [whole.shape[wholeDim] * whole.strides[wholeDim], ranksAlong(mesh, axis)];
    const dim = shape.findIndex((size, at) => size % count === 0 && size * strides[at] === span && axes[at] < 0);
    if (dim < 0) return undefined;
    const inside = offset % span;
    let [least, most] = [inside, inside];
    for (const [at, size] of shape.entries()) {
      if (at === dim) continue;
      if (strides[at] % span === 0) strides[at] /= count;
      else if (strides[at] < 0) least += (size - 1) * strides[at];
      else most += (size - 1) * strides[at];
    }
    if (least < 0 || most >= strides[dim]) return undefined;
    offset = (offset - inside) / count + inside;
    shape[dim] /= count;
    axes[dim] = axis;
  }
  words.set(shape);
  words.set(strides, 64);
  const layout = internLayout(tensor._layout.info, shape.length, words, 0, 64);
  return { part: track(handle(storageOf(part), layout, offset)), axes };
}

/** The same view of an ordinary tensor that holds all the elements. */
export const viewOver = (whole: Tensor, { _layout, _offset }: Tensor): Tensor =>
  track(handle(storageOf(whole), _layout, _offset));

/** Any tensor as a part. An ordinary one is whole, and so is a view that cuts across the blocks, which is gathered. */
export function placed(tensor: Tensor): Placed {
  const shards = shardsOf(tensor);
  const local = shards && localView(tensor, shards);
  return local ?? { part: shards ? viewOver(shards.gather(), tensor) : tensor, axes: unsplit(tensor.shape) };
}

/** This rank's part under other axes, which divide their dims. It may be a view of the old one. */
export function moved(mesh: Mesh, { part, axes }: Placed, wanted: Axes): Tensor {
  let result = part;
  for (const [dim, axis] of axes.entries()) {
    if (axis < 0 || axis === wanted[dim]) continue;
    const text = described(`a gather (axis ${mesh.axisNames[axis]}, dim ${dim}) of parts`, result);
    result = catAcross(result, mesh._teams[axis], text, dim);
  }
  for (const [dim, axis] of wanted.entries()) {
    if (axis < 0 || axis === axes[dim]) continue;
    const [size, { index }] = [result.shape[dim] / ranksAlong(mesh, axis), mesh._teams[axis]];
    result = P.slice(result, dim, index * size, (index + 1) * size, 1);
  }
  return result;
}

/** A copy of any tensor, split by these axes, outside the graph. */
export function arranged(tensor: Tensor, mesh: Mesh, axes: Axes): Tensor {
  return locally(() => {
    const shards = shardsOf(tensor);
    const source = shards === undefined || shards.mesh._key === mesh._key ? tensor : viewOver(shards.gather(), tensor);
    const part = P.cast(moved(mesh, placed(source), axes), tensor.dtype);
    return assemble(mesh, { part, axes });
  });
}

/** The axes that split a tensor's dims; none for a view that cuts across the blocks. */
export function axesIn(tensor: Tensor): Axes {
  const shards = shardsOf(tensor);
  return (shards && untracked(() => localView(tensor, shards)?.axes)) ?? unsplit(tensor.shape);
}
