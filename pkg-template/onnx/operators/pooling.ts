// Pooling over windows, and over whole channels.
import * as m from "../../index.js";
import { product } from "../values.js";
import { type Attributes, NUMBERS, operator, required, type Table } from "./define.js";
import { count, F, lowest, padded, sameShape, span } from "./shared.js";
import { forRank, WINDOW, type Window, windowOf, windowsOver } from "./windows.js";

const POOL = { ...WINDOW, kernel_shape: required(NUMBERS), ceil_mode: 0 };

interface Pooling extends Window {
  /** The padding at the end, with the room that `ceil_mode` needs for a last window. */
  readonly end: readonly number[];
  /** Whether PyTorch's pooling takes this padding. */
  readonly isPlain: boolean;
}

function poolingOf(x: m.Tensor, attributes: Attributes<typeof POOL>): Pooling {
  const window = windowOf(x.shape.slice(2), attributes.kernel_shape, attributes);
  const { before, after, spans, strides, kernel } = window;
  const end = after.map((amount, dim) => {
    const [start, stride] = [x.shape[dim + 2] + before[dim], strides[dim]];
    const last = Math.ceil((start + amount - spans[dim]) / stride) * stride;
    // A window that would start in the padding at the end is left out.
    return attributes.ceil_mode && last < start ? last + spans[dim] - start : amount;
  });
  return {
    ...window,
    end,
    isPlain: sameShape(before, after) && before.every((amount, dim) => 2 * amount <= kernel[dim]),
  };
}

const spatialDims = (x: m.Tensor): number[] => span(2, x.ndim);

/** The sum of each window, of which the padding counts as zeros. */
const sums = (x: m.Tensor, pooling: Pooling): m.Tensor =>
  windowsOver(padded(x, 2, pooling.before, pooling.end), pooling).sum(span(-pooling.kernel.length, 0));

export function averagePool(x: m.Tensor, attributes: Attributes<typeof AVERAGE_POOL>): m.Tensor {
  const pooling = poolingOf(x, attributes);
  const { kernel, strides, dilations, before, after, end } = pooling;
  const countsPadding = attributes.count_include_pad !== 0;
  if (pooling.isPlain && dilations.every((gap) => gap === 1)) {
    return forRank(x, F.avgPool1d, F.avgPool2d, F.avgPool3d)(
      x,
      kernel,
      strides,
      before,
      attributes.ceil_mode !== 0,
      countsPadding,
    );
  }
  const counted = padded(
    m.ones([1, 1, ...x.shape.slice(2)], { dtype: x.dtype, device: x.device }),
    2,
    before,
    after,
    Number(countsPadding),
  );
  const beyond = { ...pooling, before: [], end: end.map((amount, dim) => amount - after[dim]) };
  return sums(x, pooling).div(sums(counted, beyond));
}

const MAX_POOL = { ...POOL, storage_order: 0 };
export const AVERAGE_POOL = { ...POOL, count_include_pad: 0 };

function maxPool(x: m.Tensor, attributes: Attributes<typeof MAX_POOL>, outputs: number): m.Tensor[] {
  const { kernel, strides, dilations, before, end, isPlain } = poolingOf(x, attributes);
  const pool = forRank(x, F.maxPool1d, F.maxPool2d, F.maxPool3d);
  if (isPlain && outputs < 2) return [pool(x, kernel, strides, before, dilations, attributes.ceil_mode !== 0)];
  const [values, indices] = pool(
    padded(x, 2, before, end, lowest(x.dtype)),
    kernel,
    strides,
    0,
    dilations,
    false,
    true,
  );
  if (outputs < 2) return [values];
  // ONNX's indices are into the whole unpadded tensor, whose spatial dims may be counted in column-major order.
  const order = [0, 1, ...(attributes.storage_order ? spatialDims(x).reverse() : spatialDims(x))];
  const places = count(x.numel, x.device)
    .reshape(order.map((dim) => x.shape[dim]))
    .permute(order);
  return [values, padded(places, 2, before, end).flatten(2).gather(2, indices.flatten(2)).reshape(indices.shape)];
}

export const POOLING: Table = {
  AveragePool: operator("tensor", AVERAGE_POOL, ([x], attributes) => averagePool(x, attributes)),
  MaxPool: operator("tensor", MAX_POOL, ([x], attributes, { outputs }) => maxPool(x, attributes, outputs), {
    outputs: 2,
  }),
  LpPool: operator("tensor", { ...POOL, p: 2 }, ([x], attributes) =>
    sums(x.abs().pow(attributes.p), poolingOf(x, attributes)).pow(1 / attributes.p),
  ),
  GlobalAveragePool: operator("tensor", {}, ([x]) => (x.ndim > 2 ? x.mean(spatialDims(x), true) : x)),
  GlobalMaxPool: operator("tensor", {}, ([x]) => (x.ndim > 2 ? x.amax(spatialDims(x), true) : x)),
  GlobalLpPool: operator("tensor", { p: 2 }, ([x], { p }) => (x.ndim > 2 ? x.norm(p, spatialDims(x), true) : x.abs())),
  MaxUnpool: operator(
    "tensor tensor list?",
    { kernel_shape: required(NUMBERS), pads: NUMBERS, strides: NUMBERS },
    ([x, indices, wanted], attributes, call) => {
      const { kernel, strides, before, after } = windowOf(x.shape.slice(2), attributes.kernel_shape, attributes);
      const sizes = kernel.map((size, dim) => (x.shape[dim + 2] - 1) * strides[dim] + size - before[dim] - after[dim]);
      const inferred = [...x.shape.slice(0, 2), ...sizes];
      // The standard counts the indices in the inferred shape, and then pads. PyTorch counts them in the shape that it gives.
      const shape = call.producer === "pytorch" ? (wanted ?? inferred) : inferred;
      const zeros = m.zeros([product(shape)], { dtype: x.dtype, device: x.device });
      const result = zeros.scatter(0, indices.reshape([-1]), x.reshape([-1])).reshape(shape);
      return padded(result, 0, [], wanted?.map((size, dim) => size - shape[dim]) ?? []);
    },
  ),
};
