// Gathering, scattering, sorting and searching.
import * as m from "../../index.js";
import { product, Small } from "../values.js";
import { NUMBER, oneOf, operator, type Table, UNREAD } from "./define.js";
import { along, axisOf, count, filled, requireRank, span, wrapped } from "./shared.js";

export function gather(x: m.Tensor, axis: number, indices: m.Tensor): m.Tensor {
  const picked = x.indexSelect(axis, wrapped(indices, x.shape[axis]).reshape([-1]));
  return picked.reshape(x.shape.toSpliced(axis, 1, ...indices.shape));
}

/** For index tuples along the last dim, the rows that they name once those leading dims of `sizes` are made one. */
function rowsOf(indices: m.Tensor, sizes: readonly number[]): m.Tensor {
  const tuples = indices.long();
  let [rows, isValid] = [
    m.zeros(indices.shape.slice(0, -1), { dtype: "int64", device: indices.device }),
    m.ones([], { dtype: "bool", device: indices.device }),
  ];
  for (const [at, size] of sizes.entries()) {
    const index = wrapped(tuples.select(-1, at), size);
    rows = rows.mul(size).add(index);
    isValid = isValid.logicalAnd(index.ge(0)).logicalAnd(index.lt(size));
  }
  // An index past its own dim could still name some row. This one names none, so the op that uses it throws.
  return m.where(isValid, rows, 2 ** 31 - 1);
}

function tupleLength(x: m.Tensor, indices: m.Tensor, batchDims: number): number {
  const length = indices.shape.at(-1) ?? Infinity;
  if (batchDims < 0 || batchDims >= indices.ndim || batchDims + length > x.ndim)
    throw new m.ShapeError(`the indices [${indices.shape.join(", ")}] do not fit the data [${x.shape.join(", ")}]`);
  return length;
}

const REDUCTION = oneOf("none", "add", "mul", "max", "min");
const REDUCTIONS = { add: "sum", mul: "prod", max: "amax", min: "amin" } as const;

const scatter = (
  x: m.Tensor,
  axis: number,
  index: m.Tensor,
  updates: m.Tensor,
  reduction: keyof typeof REDUCTIONS | "none",
): m.Tensor =>
  reduction === "none" ? x.scatter(axis, index, updates) : x.scatterReduce(axis, index, updates, REDUCTIONS[reduction]);

const scatterElements = operator(
  "tensor tensor tensor",
  { axis: 0, reduction: REDUCTION },
  ([x, indices, updates], { axis, reduction }) =>
    scatter(x, axis, wrapped(indices, x.shape[axisOf(axis, x.ndim)]), updates, reduction),
);

/** Writes `rows` into a `[batch, ..., length, ...]` cache along an axis, at `[batch, count]` positions. */
export function writeAt(cache: m.Tensor, axis: number, positions: m.Tensor, rows: m.Tensor): m.Tensor {
  const shape = filled(cache.ndim, 1).with(0, positions.shape[0]).with(axis, positions.shape[1]);
  return cache.scatter(axis, positions.reshape(shape).expand(rows.shape), rows);
}

function unique(x: m.Tensor, axis: number | undefined, isSorted: boolean): m.Tensor[] {
  const [input, dim] = axis === undefined ? [x.reshape([-1]), 0] : [x, axisOf(axis, x.ndim)];
  const [values, inverse, counts] =
    input.ndim === 1 ? m.unique(input, true, true, true) : m.unique(input, true, true, true, dim);
  const firsts = m.zerosLike(counts).scatterReduce(0, inverse, count(inverse.numel, x.device), "amin", false);
  if (isSorted) return [values, firsts, inverse, counts];
  const [ordered, order] = firsts.sort();
  return [
    values.indexSelect(dim, order),
    ordered,
    order.argsort().indexSelect(0, inverse),
    counts.indexSelect(0, order),
  ];
}

export const INDEXING: Table = {
  Gather: operator("tensor any", { axis: 0 }, ([x, indices], { axis }, call) =>
    indices instanceof Small && indices.ndim === 0
      ? x.select(axis, Number(indices.elements[0]))
      : gather(x, axisOf(axis, x.ndim), call.tensor(indices)),
  ),
  GatherElements: operator("tensor tensor", { axis: 0 }, ([x, indices], { axis }) =>
    x.gather(axis, wrapped(indices, x.shape[axisOf(axis, x.ndim)])),
  ),
  GatherND: operator("tensor tensor", { batch_dims: 0 }, ([x, indices], { batch_dims }) => {
    const end = batch_dims + tupleLength(x, indices, batch_dims);
    const [batch, sizes, rest] = [x.shape.slice(0, batch_dims), x.shape.slice(batch_dims, end), x.shape.slice(end)];
    let rows = rowsOf(indices, sizes);
    if (batch_dims > 0) {
      const starts = count(product(batch), x.device).mul(product(sizes));
      rows = rows.add(starts.reshape([...batch, ...filled(rows.ndim - batch_dims, 1)]));
    }
    return x
      .reshape([product(x.shape.slice(0, end)), ...rest])
      .indexSelect(0, rows.reshape([-1]))
      .reshape([...rows.shape, ...rest]);
  }),
  Scatter: scatterElements,
  ScatterElements: scatterElements,
  ScatterND: operator("tensor tensor tensor", { reduction: REDUCTION }, ([x, indices, updates], { reduction }) => {
    const sizes = x.shape.slice(0, tupleLength(x, indices, 0));
    const [rows, width] = [rowsOf(indices, sizes).reshape([-1, 1]), product(x.shape.slice(sizes.length))];
    const shape = [rows.shape[0], width];
    return scatter(
      x.reshape([product(sizes), width]),
      0,
      rows.expand(shape),
      updates.reshape(shape),
      reduction,
    ).reshape(x.shape);
  }),
  TensorScatter: operator(
    "tensor tensor tensor?",
    { axis: -2, mode: oneOf("linear", "circular") },
    ([cache, update, starts], attributes) => {
      const axis = axisOf(attributes.axis, cache.ndim);
      const positions = count(update.shape[axis], cache.device)
        .unsqueeze(0)
        .add(starts?.unsqueeze(1) ?? 0);
      return writeAt(
        cache,
        axis,
        attributes.mode === "circular" ? positions.remainder(cache.shape[axis]) : positions,
        update,
      );
    },
  ),
  Compress: operator("tensor list", { axis: NUMBER }, ([x, condition], { axis }, { device }) => {
    const kept = m.tensor(
      span(0, condition.length).filter((at) => condition[at]),
      { dtype: "int64", device },
    );
    return axis === undefined ? x.reshape([-1]).indexSelect(0, kept) : x.indexSelect(axis, kept);
  }),
  NonZero: operator("tensor", {}, ([x]) => x.nonzero().t()),
  OneHot: operator("tensor number tensor", { axis: -1 }, ([indices, size, values], attributes) => {
    const [depth, rank] = [Math.trunc(size), indices.ndim + 1];
    const axis = axisOf(attributes.axis, rank);
    const isOn = wrapped(indices.long(), depth)
      .unsqueeze(axis)
      .eq(along(count(depth, indices.device), axis, rank));
    return m.where(isOn, values.select(0, 1), values.select(0, 0));
  }),
  ReverseSequence: operator(
    "tensor tensor",
    { batch_axis: oneOf(1, 0), time_axis: oneOf(0, 1) },
    ([x, lengths], { batch_axis, time_axis }) => {
      requireRank("sequence_lens", lengths, 1);
      return reverseWithin(x, lengths, time_axis, batch_axis);
    },
  ),
  TopK: operator(
    "tensor number?",
    { axis: -1, k: NUMBER, largest: 1, sorted: UNREAD },
    ([x, given], { axis, k, largest }) => [...x.topk(given ?? k ?? Number.NaN, axis, largest !== 0)],
    { outputs: 2 },
  ),
  Unique: operator("tensor", { axis: NUMBER, sorted: 1 }, ([x], { axis, sorted }) => unique(x, axis, sorted !== 0), {
    outputs: 4,
  }),
};

/** Reverses the first steps of each sequence of a batch, and leaves the padding after them in place. */
export function reverseWithin(x: m.Tensor, lengths: m.Tensor, timeAxis: number, batchAxis: number): m.Tensor {
  const [steps, ends] = [
    along(count(x.shape[timeAxis], x.device), timeAxis, x.ndim),
    along(lengths.long(), batchAxis, x.ndim),
  ];
  return x.gather(timeAxis, m.where(steps.lt(ends), ends.sub(steps).sub(1), steps).expand(x.shape));
}
