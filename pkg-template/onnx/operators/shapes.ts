// Operators that make tensors, or rearrange their elements.
import * as m from "../../index.js";
import { isFloat, numberOf, product, Small } from "../values.js";
import { DTYPE, NUMBER, NUMBERS, oneOf, operator, required, type Table, TENSOR, UNREAD } from "./define.js";
import { axisOf, count, F, filled, padded, requireLength, requireRank, sliced, span } from "./shared.js";

/** Before some opset, a list that is an input today was an attribute. */
function either(name: string, input: number[] | undefined, attribute: number[] | undefined): number[] {
  const list = input ?? attribute;
  if (list === undefined) throw new m.ValueError(`${name} is missing`);
  return list;
}

/** ONNX writes "to the end" as the largest or the least int64, which JavaScript cannot hold exactly. */
export const bounded = (index: number): number => Math.max(-(2 ** 31), Math.min(index, 2 ** 31));

function slice(
  x: m.Tensor,
  starts: number[],
  ends: number[],
  axes = span(0, starts.length),
  steps?: number[],
): m.Tensor {
  for (const list of [ends, axes, steps ?? starts]) requireLength("each list of Slice", list, starts.length);
  const ranges = filled<m.SliceRange>(x.ndim, []);
  for (const [at, axis] of axes.entries()) {
    const dim = axisOf(axis, x.ndim);
    // Unlike Python, ONNX takes a start before the first element as that element, even when it walks backwards.
    ranges[dim] = [bounded(Math.max(starts[at], -x.shape[dim])), bounded(ends[at]), bounded(steps?.[at] ?? 1)];
  }
  return x.ndim === 0 ? x : x.slice(ranges);
}

function pad(x: m.Tensor, pads: number[], axes: number[], mode: string, value: m.Scalar | m.Tensor): m.Tensor {
  requireLength("pads", pads, 2 * axes.length);
  const [before, after] = [filled(x.ndim, 0), filled(x.ndim, 0)];
  for (const [at, axis] of axes.entries()) {
    [before[axisOf(axis, x.ndim)], after[axisOf(axis, x.ndim)]] = [pads[at], pads[at + axes.length]];
  }
  if (mode === "constant") {
    if (!(value instanceof m.Tensor)) return padded(x, 0, before, after, value);
    return m.where(
      padded(m.onesLike(x, "bool"), 0, before, after, false),
      padded(x, 0, before, after),
      value.reshape([]),
    );
  }
  // Unlike PyTorch, ONNX lets a margin be wider than the tensor, so the indices are worked out here.
  return span(0, x.ndim).reduce((y, axis) => {
    if (before[axis] === 0 && after[axis] === 0) return y;
    const size = y.shape[axis];
    const at = count(size + before[axis] + after[axis], x.device).sub(before[axis]);
    if (mode === "edge" || size === 1) return y.indexSelect(axis, at.clamp(0, size - 1));
    if (mode === "wrap") return y.indexSelect(axis, at.remainder(size));
    return y.indexSelect(
      axis,
      m.sub(
        size - 1,
        at
          .remainder(2 * size - 2)
          .sub(size - 1)
          .abs(),
      ),
    );
  }, x);
}

function split(x: m.Tensor, axis: number, sizes: number[] | undefined, parts: number): m.Tensor[] {
  const size = x.shape[axisOf(axis, x.ndim)];
  const each = Math.ceil(size / parts);
  return x.split(
    sizes?.length ? sizes : span(0, parts).map((at) => Math.max(Math.min(each, size - at * each), 0)),
    axis,
  );
}

const BLOCK_SIZE = { blocksize: required(NUMBER) };

export const SHAPES: Table = {
  // The loader turns each of these nodes into a constant.
  Constant: operator("", {}, () => null),
  Identity: operator("any", {}, ([x]) => x),
  Shape: operator(
    "like",
    { start: 0, end: NUMBER },
    ([{ shape }], { start, end }) => new Small("int64", shape.slice(start, end)),
  ),
  Size: operator("like", {}, ([{ shape }]) => Small.scalar("int64", product(shape))),
  ConstantOfShape: operator("list", { value: TENSOR }, ([shape], { value }, call) => {
    const known = value?.known ?? Small.scalar("float32", 0);
    if (known instanceof Small && known.elements.length === 1) {
      const [element] = known.elements;
      if (Small.fits(known.dtype, shape) && !(shape[0] < 0))
        return new Small(known.dtype, filled(shape[0] ?? 1, element), shape.length === 0);
    }
    if (shape.some((size) => size < 0)) throw new m.ShapeError(`the shape [${shape.join(", ")}] has a negative size`);
    return call.tensor(known).reshape([]).expand(shape);
  }),
  EyeLike: operator("like", { dtype: DTYPE, k: 0 }, ([x], { dtype, k }, { device }) => {
    requireRank("the input", x, 2);
    return count(x.shape[0], device)
      .add(k)
      .unsqueeze(1)
      .eq(count(x.shape[1], device))
      .to(dtype ?? x.dtype);
  }),
  Range: operator("typed number number", { stash_type: UNREAD }, ([first, limit, delta], _, { device }) => {
    const [start, { dtype }] = [numberOf(first), first];
    if (delta === 0) throw new m.ValueError("delta is 0");
    const steps = count(Math.max(Math.ceil((limit - start) / delta), 0), device);
    return (isFloat(dtype) ? steps.to(dtype === "float64" ? dtype : "float32") : steps).mul(delta).add(start).to(dtype);
  }),

  Reshape: operator("tensor list", { allowzero: 0 }, ([x, shape], { allowzero }) =>
    x.reshape(allowzero ? shape : shape.map((size, at) => (size === 0 ? x.shape[axisOf(at, x.ndim)] : size))),
  ),
  Flatten: operator("tensor", { axis: 1 }, ([x], { axis }) => {
    const at = axisOf(axis, x.ndim, 1);
    return x.reshape([product(x.shape.slice(0, at)), product(x.shape.slice(at))]);
  }),
  Squeeze: operator("tensor list?", { axes: NUMBERS }, ([x, input], attributes) => {
    const axes = input ?? attributes.axes ?? [];
    if (axes.some((axis) => x.shape[axisOf(axis, x.ndim)] !== 1))
      throw new m.ShapeError(`cannot squeeze the axes [${axes.join(", ")}] of [${x.shape.join(", ")}]`);
    return axes.length === 0 ? x.squeeze() : x.squeeze(axes);
  }),
  Unsqueeze: operator("tensor list?", { axes: NUMBERS }, ([x, input], attributes) => {
    const axes = either("axes", input, attributes.axes);
    const sorted = axes.map((axis) => axisOf(axis, x.ndim + axes.length)).sort((a, b) => a - b);
    return sorted.reduce((y, axis) => y.unsqueeze(axis), x);
  }),
  Transpose: operator("tensor", { perm: NUMBERS }, ([x], { perm }) => x.permute(perm ?? span(0, x.ndim).reverse())),
  Expand: operator("tensor list", {}, ([x, shape]) => {
    const extra = x.ndim - shape.length;
    const sizes = shape.map((size, at) => (size === 1 ? (x.shape[at + extra] ?? 1) : size));
    return x.expand([...x.shape.slice(0, Math.max(extra, 0)), ...sizes]);
  }),
  Tile: operator("tensor list", {}, ([x, repeats]) => {
    requireLength("repeats", repeats, x.ndim);
    return x.tile(repeats);
  }),
  Concat: operator("tensor tensor...", { axis: required(NUMBER) }, (parts, { axis }) =>
    parts.length === 1 ? parts[0] : m.cat(parts, axis),
  ),
  Split: operator(
    "tensor list?",
    { axis: 0, split: NUMBERS, num_outputs: NUMBER },
    ([x, sizes], { axis, split: listed, num_outputs }, { outputs }) =>
      split(x, axis, sizes ?? listed, Math.min(num_outputs ?? outputs, 2 ** 16)),
    { outputs: Infinity },
  ),
  Slice: operator(
    "tensor list? list? list? list?",
    { starts: NUMBERS, ends: NUMBERS, axes: NUMBERS },
    ([x, starts, ends, axes, steps], old) =>
      slice(x, either("starts", starts, old.starts), either("ends", ends, old.ends), axes ?? old.axes, steps),
  ),
  Pad: operator(
    "tensor list? any? list?",
    { mode: oneOf("constant", "reflect", "edge", "wrap"), pads: NUMBERS, value: 0 },
    ([x, pads, given, axes], { mode, pads: listed, value }, call) => {
      const fill = given instanceof Small ? (given.elements[0] ?? 0) : given ? call.tensor(given) : value;
      return pad(x, either("pads", pads, listed), axes ?? span(0, x.ndim), mode, fill);
    },
  ),
  CenterCropPad: operator("tensor list", { axes: NUMBERS }, ([x, shape], { axes = span(0, x.ndim) }) => {
    requireLength("shape", shape, axes.length);
    return axes.reduce((y, given, at) => {
      const axis = axisOf(given, x.ndim);
      const more = shape[at] - x.shape[axis];
      if (more < 0) return sliced(y, axis, Math.floor(-more / 2), Math.floor(-more / 2) + shape[at]);
      return padded(y, axis, [Math.floor(more / 2)], [Math.ceil(more / 2)]);
    }, x);
  }),
  Trilu: operator("tensor number?", { upper: 1 }, ([x, k = 0], { upper }) =>
    upper ? x.triu(bounded(k)) : x.tril(bounded(k)),
  ),
  DepthToSpace: operator("tensor", { ...BLOCK_SIZE, mode: oneOf("DCR", "CRD") }, ([x], { blocksize, mode }) => {
    requireRank("the input", x, 4);
    return F.pixelShuffle(
      mode === "CRD"
        ? x
        : x
            .unflatten(1, [blocksize ** 2, -1])
            .transpose(1, 2)
            .flatten(1, 2),
      blocksize,
    );
  }),
  SpaceToDepth: operator("tensor", BLOCK_SIZE, ([x], { blocksize }) => {
    requireRank("the input", x, 4);
    return F.pixelUnshuffle(x, blocksize)
      .unflatten(1, [-1, blocksize ** 2])
      .transpose(1, 2)
      .flatten(1, 2);
  }),
};
