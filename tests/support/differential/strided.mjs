// The reference's tensor, a strided view of an array of cells, and the ops that only rearrange cells.
import { cast, exact, FORMATS } from "./cells.mjs";

export const product = (sizes) => sizes.reduce((a, b) => a * b, 1);
export const rowMajor = (shape) => shape.map((_, dim) => product(shape.slice(dim + 1)));

export class Strided {
  constructor(storage, dtype, shape, strides = rowMajor(shape), offset = 0) {
    Object.assign(this, { storage, dtype, shape, strides, offset, ndim: shape.length, numel: product(shape) });
    this.format = FORMATS[dtype];
  }

  view(shape, strides, shift = 0) {
    return new Strided(this.storage, this.dtype, shape, strides, this.offset + shift);
  }

  /** Where each element is in the storage, in row-major order. */
  places() {
    let places = [this.offset];
    for (const [dim, size] of this.shape.entries()) {
      const [outer, stride] = [places, this.strides[dim]];
      places = [];
      for (const start of outer) for (let at = 0; at < size; at++) places.push(start + at * stride);
    }
    return places;
  }

  cells() {
    return this.places().map((place) => this.storage[place]);
  }

  at(...index) {
    return this.storage[index.reduce((place, at, dim) => place + at * this.strides[dim], this.offset)];
  }
}

/** A new tensor whose cell at each index is `make(index, flatIndex)`. */
export function tabulate(dtype, shape, make) {
  const strides = rowMajor(shape);
  const indexOf = (flat) => shape.map((size, dim) => Math.floor(flat / strides[dim]) % size);
  return new Strided(
    Array.from({ length: product(shape) }, (_, flat) => make(indexOf(flat), flat)),
    dtype,
    shape,
  );
}

/** The shape that some shapes broadcast to, if there is one. */
export function broadcast(...shapes) {
  const ndim = Math.max(...shapes.map((shape) => shape.length));
  const sizes = Array.from({ length: ndim }, (_, dim) => new Set(shapes.map((shape) => shape.at(dim - ndim) ?? 1)));
  for (const set of sizes) set.delete(1);
  return sizes.every((set) => set.size <= 1) ? sizes.map(([size = 1]) => size) : undefined;
}

const without = (list, ...dims) => list.filter((_, dim) => !dims.includes(dim));

export const VIEWS = {
  detach: (a) => a.view(a.shape, a.strides),
  permute: (a, order) =>
    a.view(
      order.map((dim) => a.shape[dim]),
      order.map((dim) => a.strides[dim]),
    ),
  transpose: (a, i, j) => VIEWS.permute(a, [...a.shape.keys()].with(i, j).with(j, i)),
  unsqueeze: (a, dim) => a.view(a.shape.toSpliced(dim, 0, 1), a.strides.toSpliced(dim, 0, 1)),
  select: (a, dim, at) => a.view(without(a.shape, dim), without(a.strides, dim), at * a.strides[dim]),
  narrow: (a, dim, start, length) => a.view(a.shape.with(dim, length), a.strides, start * a.strides[dim]),
  /** Each range is the whole dim, by a step. */
  slice: (a, ranges) =>
    ranges.reduce((b, [, , step = 1], dim) => {
      const [size, stride] = [b.shape[dim], b.strides[dim]];
      const shift = step < 0 ? (size - 1) * stride : 0;
      return b.view(b.shape.with(dim, Math.ceil(size / Math.abs(step))), b.strides.with(dim, step * stride), shift);
    }, a),
  expand: (a, shape) =>
    a.view(
      shape,
      shape.map((size, dim) => (a.shape.at(dim - shape.length) === size ? a.strides.at(dim - shape.length) : 0)),
    ),
  diagonal: (a, _offset, i, j) =>
    a.view(
      [...without(a.shape, i, j), Math.min(a.shape[i], a.shape[j])],
      [...without(a.strides, i, j), a.strides[i] + a.strides[j]],
    ),
  unfold: (a, dim, size, step) =>
    a.view(
      [...a.shape.with(dim, Math.floor((a.shape[dim] - size) / step) + 1), size],
      [...a.strides.with(dim, step * a.strides[dim]), a.strides[dim]],
    ),
  /** Of a contiguous tensor. */
  view: (a, shape) => a.view(shape, rowMajor(shape)),
};

/** The same elements from other places. */
const moved = (a, shape, from) => tabulate(a.dtype, shape, (index) => a.at(...from(index)));

export const COPIES = {
  clone: (a) => new Strided(a.cells(), a.dtype, a.shape),
  reshape: (a, shape) => new Strided(a.cells(), a.dtype, shape),
  cast: (a, dtype) =>
    dtype === a.dtype
      ? a
      : new Strided(
          a.cells().map((cell) => cast(cell, FORMATS[dtype])),
          dtype,
          a.shape,
        ),
  full: (shape, value, dtype) => tabulate(dtype, shape, () => exact(value, FORMATS[dtype])),
  flip: (a, dims) =>
    moved(a, a.shape, (index) => index.map((at, dim) => (dims.includes(dim) ? a.shape[dim] - 1 - at : at))),
  roll: (a, [shift], [dim]) =>
    moved(a, a.shape, (index) => index.with(dim, (index[dim] + shift * (a.shape[dim] - 1)) % a.shape[dim])),
  repeat: (a, times) =>
    moved(
      a,
      a.shape.map((size, dim) => size * times[dim]),
      (index) => index.map((at, dim) => at % a.shape[dim]),
    ),
  tril: (a, above) =>
    tabulate(a.dtype, a.shape, (index) => (index.at(-1) - index.at(-2) <= above ? a.at(...index) : exact(0, a.format))),
  /** The last dim, with a constant. */
  pad: (a, [before, after], _mode, value) =>
    tabulate(a.dtype, a.shape.with(-1, before + a.shape.at(-1) + after), (index) => {
      const at = index.at(-1) - before;
      return at >= 0 && at < a.shape.at(-1) ? a.at(...index.with(-1, at)) : exact(value, a.format);
    }),
  /** Two tensors of one dtype. */
  cat: ([a, b], dim) =>
    tabulate(a.dtype, a.shape.with(dim, a.shape[dim] + b.shape[dim]), (index) =>
      index[dim] < a.shape[dim] ? a.at(...index) : b.at(...index.with(dim, index[dim] - a.shape[dim])),
    ),
  gather: (a, dim, picks) => moved(a, picks.shape, (index) => index.with(dim, picks.at(...index).value)),
  indexSelect: (a, dim, picks) =>
    moved(a, a.shape.with(dim, picks.numel), (index) => index.with(dim, picks.at(index[dim]).value)),
};
