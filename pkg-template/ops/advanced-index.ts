// Reads and writes by index tensors and masks, as `x[rows, :, mask]` does in NumPy and PyTorch.

import { assign, callInPlace } from "../autograd/call.js";
import { IndexError, ShapeError, showShape } from "../errors.js";
import * as P from "../generated/primitives.js";
import { deferral } from "../runtime/deferral.js";
import { updating } from "../runtime/updating.js";
import { sameShape } from "../tensor/layout.js";
import { Tensor } from "../tensor/tensor.js";
import type { Operand } from "../types.js";
import { cast, clone } from "./convert.js";
import { commonShape, product, requireSameDType, spliced } from "./dims.js";
import { operandAs } from "./promotion.js";
import { pickSlices } from "./quantize.js";
import { item } from "./read.js";
import { requireAll } from "./require.js";

/**
 * Entries for the leading dims. An integer tensor indexes one dim, and may count from the end; a bool mask covers as many
 * dims as it has; `null` or `undefined` takes a whole dim.
 */
export type IndexList = readonly (Tensor | null | undefined)[];

/** The index of each element that is set, one row each. The result's shape depends on the values, so this reads them. */
export function nonzeroRows(mask: Tensor): Tensor {
  return P.nonzero(mask, item(P.sum(mask, [...mask.shape.keys()], false, "int32")));
}

/** What a list picks, as one index into the indexed dims once they are joined into one. */
interface Selection {
  /** A view of the input in which the indexed dims are neighbours. */
  readonly view: Tensor;
  /** Its shape with those dims joined, as dim `dim`. */
  readonly joined: readonly number[];
  readonly dim: number;
  readonly index: Tensor;
  /** The shape of what is picked. */
  readonly shape: readonly number[];
}

/** One entry's positions in the dims that it covers, from `dim` on, taken as one flat dim. */
function positionsOf(entry: Tensor, shape: readonly number[], dim: number): Tensor {
  if (entry.dtype !== "bool") return P.wrapIndex(entry, shape, dim);
  if (entry.shape.some((size, at) => size !== shape[dim + at]))
    throw new IndexError(`a mask of shape ${showShape(entry.shape)} does not fit ${showShape(shape)} at dim ${dim}`);
  return P.squeeze(nonzeroRows(P.reshape(entry, [entry.numel])), [1]);
}

const dimsCovered = (entry: IndexList[number]): number => (entry?.dtype === "bool" ? entry.ndim : 1);

function select(input: Tensor, list: IndexList): Selection {
  const { shape } = input;
  const covered = list.reduce((count, entry) => count + dimsCovered(entry), 0);
  if (covered > shape.length) throw new IndexError(`${covered} indices are too many for ${showShape(shape)}`);
  const dims: number[] = [];
  const parts: { at: number; start: number; size: number; positions: Tensor }[] = [];
  let start = 0;
  for (const [at, entry] of list.entries()) {
    const sizes = shape.slice(start, start + dimsCovered(entry));
    if (entry != null) {
      parts.push({ at, start, size: product(sizes), positions: positionsOf(entry, shape, start) });
      dims.push(...sizes.map((_, offset) => start + offset));
    }
    start += sizes.length;
  }
  const picked = commonShape(parts.map(({ positions }) => positions.shape));
  const index = parts
    .slice(1)
    .reduce(
      (outer, { size, positions }) => P.addScaled(positions, outer, size),
      parts[0]?.positions ?? P.cast(0, "int64"),
    );
  // The picked dims stand where the indexed ones stood, unless a whole dim lies between those: then they come first.
  const together = parts.every(({ at }, order) => at === parts[0].at + order);
  const view = together
    ? input
    : P.permute(input, [...dims, ...[...shape.keys()].filter((dim) => !dims.includes(dim))]);
  const dim = together ? (parts[0]?.start ?? 0) : 0;
  const replaced = (sizes: readonly number[]): number[] => spliced(view.shape, dim, dim + dims.length, sizes);
  return {
    view,
    joined: replaced([product(parts.map(({ size }) => size))]),
    dim,
    index: P.view(index, [index.numel]),
    shape: replaced(picked),
  };
}

/** A view would have a whole gradient of its own, so a loop that picks a few rows at a time would be quadratic. */
const joinedIn = (view: Tensor, joined: readonly number[]): Tensor =>
  sameShape(view.shape, joined) ? view : P.reshape(view, joined);

/** A copy of the elements that a list picks. */
export function readAt(input: Tensor, list: IndexList): Tensor {
  const { view, joined, dim, index, shape } = select(input, list);
  return P.view(pickSlices(joinedIn(view, joined), index, dim), shape);
}

/** `writeAt` for one mask over leading dims, with no shape that depends on how many elements it picks. */
function writeMasked(target: Tensor, mask: Tensor, values: Tensor, accumulate: boolean): Tensor {
  const rest = target.shape.slice(mask.ndim);
  let source = values;
  while (source.ndim > rest.length && source.shape[0] === 1) source = P.select(source, 0, 0);
  if (source.ndim > rest.length) {
    const [count, flat] = [source.shape[0], P.reshape(mask, [mask.numel])];
    requireAll(
      P.eq(P.sum(flat, [0], false, undefined), count),
      `the mask must pick ${count} elements, as the values have`,
    );
    if (count === 0) return target;
    const places = P.relu(P.sub(P.cumsum(flat, 0, "int64"), 1));
    source = P.indexSelect(P.expand(source, [count, ...rest]), P.minimum(places, count - 1), 0);
    source = P.view(source, target.shape);
  } else {
    source = P.expand(source, rest);
  }
  const picked = P.reshape(mask, [...mask.shape, ...rest.map(() => 1)]);
  return updating(target, () => assign(target, P.where(picked, accumulate ? P.add(target, source) : source, target)));
}

/** Writes or adds `values`, broadcast and cast, in place at the elements that a list picks. Of equal indices, the last wins. */
export function writeAt(target: Tensor, list: IndexList, values: Operand, accumulate = false): Tensor {
  const mask = deferral.current !== null && list.length === 1 ? list[0] : undefined;
  if (mask?.dtype === "bool" && sameShape(mask.shape, target.shape.slice(0, mask.ndim)))
    return writeMasked(target, mask, operandAs(values, target.dtype), accumulate);
  const { view, joined, dim, index, shape } = select(target, list);
  let source = operandAs(values, target.dtype);
  while (source.ndim > shape.length && source.shape[0] === 1) source = P.select(source, 0, 0);
  const added = shape.length - source.ndim;
  if (added < 0 || source.shape.some((size, at) => size !== 1 && size !== shape[added + at]))
    throw new ShapeError(`cannot broadcast values of shape ${showShape(source.shape)} to ${showShape(shape)}`);
  const slices = P.reshape(P.expand(source, shape), spliced(joined, dim, dim + 1, [index.numel]));
  updating(view, () => {
    const flat = joinedIn(view, joined);
    callInPlace(accumulate ? P.table.indexAdd : P.table.indexCopy, [flat, index, slices], [dim]);
    if (flat._storage !== target._storage) assign(view, P.view(flat, view.shape));
  });
  return target;
}

function toIndexList(indices: unknown): IndexList {
  const list: unknown[] = Array.isArray(indices) ? indices : [indices];
  if (list.every((entry) => entry == null || entry instanceof Tensor)) return list;
  throw new IndexError("indices must be an array with a tensor, or null for a whole dim, for each leading dim");
}

/**
 * Writes or adds `values` in place at the elements that index tensors and masks pick, one for each leading dim.
 *
 * @op method
 */
export function indexPut_(
  input: Tensor,
  indices: readonly (Tensor | null)[],
  values: Operand,
  accumulate = false,
): Tensor {
  if (values instanceof Tensor) requireSameDType(input, values);
  return writeAt(input, toIndexList(indices), values, accumulate);
}

/**
 * A copy with `values` written or added at the elements that index tensors and masks pick, one for each leading dim.
 *
 * @op
 */
export function indexPut(
  input: Tensor,
  indices: readonly (Tensor | null)[],
  values: Operand,
  accumulate = false,
): Tensor {
  return indexPut_(clone(input), indices, values, accumulate);
}

/**
 * The index of each non-zero element, one row each.
 *
 * @op
 */
export function argwhere(input: Tensor): Tensor {
  return nonzeroRows(cast(input, "bool"));
}

/**
 * The index of each non-zero element: one row each, or with `asTuple` one vector for each dim.
 *
 * @op
 */
export function nonzero(input: Tensor, asTuple?: false): Tensor;
export function nonzero(input: Tensor, asTuple: true): Tensor[];
export function nonzero(input: Tensor, asTuple = false): Tensor | Tensor[] {
  if (!asTuple) return argwhere(input);
  const source = input.ndim === 0 ? P.unsqueeze(input, 0) : input;
  const rows = argwhere(source);
  return source.shape.map((_, dim) => P.select(rows, 1, dim));
}
