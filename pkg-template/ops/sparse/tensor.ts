// A sparse tensor in coordinate form. It has a shape and a dtype but no storage, so an op that does not know it refuses it.
import { assign, callInPlace } from "../../autograd/call.js";
import { alias, detachedAlias } from "../../autograd/graph.js";
import { mode } from "../../autograd/mode.js";
import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { onDevice } from "../../runtime/placement.js";
import { scoped, track } from "../../runtime/scope.js";
import { Storage } from "../../runtime/storage.js";
import { Layout, sameShape } from "../../tensor/layout.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Device, GradFn, Scalar } from "../../types.js";
import { nonzeroRows } from "../advanced-index.js";
import { cast } from "../convert.js";
import { ones, zeros } from "../create.js";
import { product, promoteAll } from "../dims.js";
import { cat } from "../join.js";

/** @internal */
export class SparseTensor extends Tensor {
  /** `[sparse dims, entries]` in int64. Entries with equal indices add up. */
  readonly _indices: Tensor;
  /** `[entries, ...the other dims]`. The autograd graph knows only this tensor. */
  readonly _values: Tensor;
  /** Whether the entries are known to be in row-major order, with no index repeated. */
  readonly _isCoalesced: boolean;

  /** It shares the two tensors' elements, and is outside every scope. */
  constructor(indices: Tensor, values: Tensor, shape: readonly number[], isCoalesced = false) {
    super(new Storage(0, 0, null, true), new Layout(values._layout.info, [...shape]));
    this._storage = null;
    this._indices = alias(indices);
    this._values = mode.recording ? alias(values) : detachedAlias(values);
    this._isCoalesced = isCoalesced;
  }

  override get isSparse(): boolean {
    return true;
  }

  override get device(): Device {
    return this._values.device;
  }

  override get hasData(): boolean {
    return this._values.hasData;
  }

  override get requiresGrad(): boolean {
    return this._values.requiresGrad;
  }

  override set requiresGrad(wanted: boolean) {
    this._values.requiresGrad = wanted;
  }

  override get isLeaf(): boolean {
    return this._values.isLeaf;
  }

  override get gradFn(): GradFn | undefined {
    return this._values.gradFn;
  }

  /** It has an entry for each of this tensor's places. Entries that share a place each get its gradient, so one is kept. */
  override get grad(): Tensor | undefined {
    const { grad } = this._values;
    if (grad === undefined) return undefined;
    return scoped(() => {
      const places = this.firstOfEach();
      const isFirst = P.eq(places, P.arange(0, 1, places.numel, "int64"));
      return this.with(
        P.where(
          P.view(
            isFirst,
            grad.shape.map((size, dim) => (dim === 0 ? size : 1)),
          ),
          grad,
          0,
        ),
      );
    });
  }

  override set grad(grad: Tensor | null | undefined) {
    if (grad != null) throw new ValueError("a sparse tensor's gradient can only be cleared", "grad");
    this._values.grad = undefined;
  }

  override dispose(): void {
    this._indices.dispose();
    this._values.dispose();
  }

  override toString(): string {
    const shape = showShape(this.shape);
    return `sparse tensor of shape ${shape} with ${this.entries} entries\nindices: ${this._indices}\nvalues: ${this._values}`;
  }

  get entries(): number {
    return this._values.shape[0];
  }

  get sparseDims(): number {
    return this._indices.shape[0];
  }

  /** Another holder of the same entries, outside every scope. */
  shared(): SparseTensor {
    return new SparseTensor(this._indices, this._values, this.shape, this._isCoalesced);
  }

  /** The same places with other values. */
  with(values: Tensor): SparseTensor {
    return sparseOf(this._indices, values, this.shape, this._isCoalesced);
  }

  /** A view of a contiguous tensor of this shape with the sparse dims as one, which `places` indexes. */
  flattened(dense: Tensor): Tensor {
    const dims = this.sparseDims;
    return dims === 1 ? dense : P.view(dense, [product(this.shape.slice(0, dims)), ...this.shape.slice(dims)]);
  }

  /** Each entry's row-major position in the sparse dims. */
  places(): Tensor {
    let places = P.select(this._indices, 0, 0);
    for (let dim = 1; dim < this.sparseDims; dim++)
      places = P.addScaled(P.select(this._indices, 0, dim), places, this.shape[dim]);
    return places;
  }

  /** For each entry, the first one with the same place. Unlike `coalesced`, it reads nothing, so a GPU need not wait. */
  private firstOfEach(): Tensor {
    const places = this.places();
    const order = P.argsort(places, 0, false, this.entries);
    return P.indexSelect(order, P.searchSorted(P.indexSelect(places, order, 0), places, false), 0);
  }

  /** The values with each place's total in its first entry and zeros in the others, and which entry is each one's first. */
  private merged(): [sums: Tensor, firsts: Tensor] {
    const [{ shape, dtype }, firsts] = [this._values, this.firstOfEach()];
    return [callInPlace(P.table.indexAdd, [zeros(shape, dtype), firsts, this._values], [0]), firsts];
  }

  /** For each entry, the total of all that have its place. */
  totals(): Tensor {
    return this._isCoalesced ? this._values : P.indexSelect(...this.merged(), 0);
  }

  /** Moves each place's total into its first entry, so that the values have the dense tensor's norm, and gives them. */
  mergeInPlace(): Tensor {
    if (!this._isCoalesced) onDevice(this.device, () => scoped(() => void assign(this._values, this.merged()[0])));
    return this._values;
  }

  coalesced(): SparseTensor {
    if (this._isCoalesced || this.entries === 0) return sparseOf(this._indices, this._values, this.shape, true);
    const places = this.places();
    const order = P.argsort(places, 0, false, this.entries);
    const sorted = P.indexSelect(places, order, 0);
    const isNew = cat([ones([1], "bool"), P.ne(P.slice(sorted, 0, 1, undefined, 1), P.slice(sorted, 0, 0, -1, 1))]);
    const starts = P.indexSelect(order, P.squeeze(nonzeroRows(isNew), [1]), 0);
    const empty = zeros(this._values.shape.with(0, starts.numel), this.dtype);
    const values = P.indexAdd(empty, P.sub(P.cumsum(isNew, 0, "int64"), 1), P.indexSelect(this._values, order, 0), 0);
    return sparseOf(P.indexSelect(this._indices, starts, 1), values, this.shape, true);
  }

  /** Adds `alpha` times this tensor to a dense one of its shape, in place. */
  addTo(target: Tensor, alpha: Scalar = 1): Tensor {
    if (this.sparseDims > 1 && !target._layout.contiguous)
      return callInPlace(P.table.addScaled, [target, this.dense(), alpha]);
    const values = cast(alpha === 1 ? this._values : P.mul(this._values, alpha), target.dtype);
    callInPlace(P.table.indexAdd, [this.flattened(target), this.places(), values], [0]);
    return target;
  }

  dense(): Tensor {
    return onDevice(this.device, () => this.addTo(zeros(this.shape, this.dtype)));
  }

  /** The sum with a tensor of the same shape, which is sparse if that one is. */
  plus(other: Tensor): Tensor {
    if (!sameShape(this.shape, other.shape))
      throw new ShapeError(`cannot add a sparse ${showShape(this.shape)} and ${showShape(other.shape)}`);
    if (!(other instanceof SparseTensor)) return this.addTo(P.cast(other, promoteAll([other.dtype, this.dtype])));
    if (other.sparseDims !== this.sparseDims) throw new ShapeError("the two tensors differ in their sparse dims");
    return sparseOf(cat([this._indices, other._indices], 1), cat([this._values, other._values]), this.shape);
  }
}

/** @internal A sparse tensor in the present scope. */
export function sparseOf(indices: Tensor, values: Tensor, shape: readonly number[], isCoalesced = false): SparseTensor {
  return track(new SparseTensor(indices, values, shape, isCoalesced)) as SparseTensor;
}
