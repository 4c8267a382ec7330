// A tensor's dtype, shape and strides, shared by all tensors that have them, so that an op allocates no arrays.
import type { DTypeInfo } from "./dtypes.js";

export class Layout {
  readonly info: DTypeInfo;
  readonly rank: number;
  /** The sizes, then the strides. */
  readonly dims: number[];
  /** Frozen, as users see them. */
  readonly shape: readonly number[];
  readonly strides: readonly number[];
  readonly numel: number;
  /** What `numel` elements take in storage. */
  readonly bytes: number;
  readonly contiguous: boolean;
  /** Whether the strides are the row-major ones even along dims of size 1. */
  readonly canonical: boolean;

  constructor(info: DTypeInfo, shape: number[], strides?: number[]) {
    const rowMajor = shape.slice();
    let step = 1;
    for (let dim = shape.length - 1; dim >= 0; dim--) {
      rowMajor[dim] = step;
      step *= Math.max(shape[dim], 1);
    }
    const actual = strides ?? rowMajor;
    this.info = info;
    this.rank = shape.length;
    this.dims = shape.concat(actual);
    this.numel = shape.includes(0) ? 0 : step;
    this.bytes = Math.ceil((this.numel * info.bits) / 8);
    this.canonical = actual.every((stride, dim) => stride === rowMajor[dim]);
    this.contiguous = this.numel === 0 || actual.every((stride, dim) => stride === rowMajor[dim] || shape[dim] === 1);
    this.shape = Object.freeze(shape);
    this.strides = Object.freeze(actual);
  }
}

const CACHE_BITS = 12;
/** Direct-mapped, so it is bounded; two equal layouts are therefore not always the same object. */
const cache: (Layout | null)[] = new Array(2 ** CACHE_BITS).fill(null);

function matches(layout: Layout, rank: number, words: Int32Array, shapeAt: number, stridesAt: number): boolean {
  const { dims } = layout;
  for (let dim = 0; dim < rank; dim++) {
    if (dims[dim] !== words[shapeAt + dim] || (stridesAt >= 0 && dims[rank + dim] !== words[stridesAt + dim]))
      return false;
  }
  return stridesAt >= 0 || layout.canonical;
}

/** The layout whose sizes and strides are in `words`. With a negative `stridesAt` it is row-major. */
export function internLayout(
  info: DTypeInfo,
  rank: number,
  words: Int32Array,
  shapeAt: number,
  stridesAt: number,
): Layout {
  let hash = Math.imul(info.id + 1, 0x9e3779b1);
  for (let dim = 0; dim < rank; dim++) {
    hash = Math.imul(hash + words[shapeAt + dim], 0x85ebca6b);
    if (stridesAt >= 0) hash = Math.imul(hash ^ words[stridesAt + dim], 0xc2b2ae35);
  }
  const place = hash >>> (32 - CACHE_BITS);
  const cached = cache[place];
  if (
    cached !== null &&
    cached.info === info &&
    cached.rank === rank &&
    matches(cached, rank, words, shapeAt, stridesAt)
  ) {
    return cached;
  }
  const read = (at: number): number[] => Array.from(words.subarray(at, at + rank));
  const layout = new Layout(info, read(shapeAt), stridesAt < 0 ? undefined : read(stridesAt));
  // A row-major view shares the layout of computed results, so that ops can tell at a glance that they match.
  cache[place] = stridesAt >= 0 && layout.canonical ? internLayout(info, rank, words, shapeAt, -1) : layout;
  return cache[place];
}

const scratch = new Int32Array(64);

/** The row-major layout of a shape that is within the limits. */
export function contiguousLayout(info: DTypeInfo, shape: readonly number[]): Layout {
  for (let dim = 0; dim < shape.length; dim++) scratch[dim] = shape[dim];
  return internLayout(info, shape.length, scratch, 0, -1);
}

export function sameShape(a: readonly number[], b: readonly number[]): boolean {
  if (a === b) return true;
  if (a.length !== b.length) return false;
  // A loop, since the methods of a frozen array take the engine's slow path.
  for (let dim = 0; dim < a.length; dim++) if (a[dim] !== b[dim]) return false;
  return true;
}

/** The first and the last place in a storage that a layout with elements reaches. */
export function reachOf({ shape, strides }: Layout, offset: number): [first: number, last: number] {
  let [first, last] = [offset, offset];
  for (let dim = 0; dim < shape.length; dim++) {
    const span = (shape[dim] - 1) * strides[dim];
    if (span < 0) first += span;
    else last += span;
  }
  return [first, last];
}
