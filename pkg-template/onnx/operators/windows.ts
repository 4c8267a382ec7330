// The geometry of a window that slides over the spatial dims of `[batch, channels, ...]`.
import * as m from "../../index.js";
import { type Attributes, NUMBERS, oneOf } from "./define.js";
import { filled, requireLength, sliced } from "./shared.js";

export const WINDOW = {
  // Some exporters write an empty string for the default.
  auto_pad: oneOf("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""),
  dilations: NUMBERS,
  kernel_shape: NUMBERS,
  pads: NUMBERS,
  strides: NUMBERS,
};

export interface Window {
  readonly kernel: readonly number[];
  readonly strides: readonly number[];
  readonly dilations: readonly number[];
  /** How many elements the window reaches across. */
  readonly spans: readonly number[];
  readonly before: readonly number[];
  readonly after: readonly number[];
}

export function windowOf(
  sizes: readonly number[],
  kernel: readonly number[],
  attributes: Partial<Attributes<typeof WINDOW>>,
): Window {
  const rank = sizes.length;
  const listed = (name: "strides" | "dilations" | "pads", length: number, least: number): number[] => {
    const list = attributes[name]?.length ? attributes[name] : filled(length, least);
    requireLength(name, list, length);
    if (list.some((item) => item < least))
      throw new m.ValueError(`${name} [${list.join(", ")}] must be ${least} or more`);
    return list;
  };
  requireLength("the kernel's shape", kernel, rank);
  const [strides, dilations] = [listed("strides", rank, 1), listed("dilations", rank, 1)];
  const spans = kernel.map((size, dim) => (size - 1) * dilations[dim] + 1);
  const { auto_pad = "NOTSET" } = attributes;
  if (!auto_pad.startsWith("SAME")) {
    const pads = auto_pad === "VALID" ? filled(2 * rank, 0) : listed("pads", 2 * rank, 0);
    return { kernel, strides, dilations, spans, before: pads.slice(0, rank), after: pads.slice(rank) };
  }
  const totals = sizes.map((size, dim) =>
    Math.max((Math.ceil(size / strides[dim]) - 1) * strides[dim] + spans[dim] - size, 0),
  );
  const before = totals.map((total) => (auto_pad === "SAME_UPPER" ? Math.floor : Math.ceil)(total / 2));
  return { kernel, strides, dilations, spans, before, after: totals.map((total, dim) => total - before[dim]) };
}

/** The view `[..., ...positions, ...kernel]` of every window over the last dims of a tensor that is padded already. */
export function windowsOver(x: m.Tensor, { spans, strides, dilations }: Window): m.Tensor {
  const first = x.ndim - spans.length;
  return spans.reduce(
    (y, span, dim) => sliced(y.unfold(first + dim, span, strides[dim]), y.ndim, 0, span, dilations[dim]),
    x,
  );
}

/** The one of three functions that is for a tensor's number of spatial dims. */
export function forRank<T>({ shape }: m.Tensor, ...functions: [T, T, T]): T {
  const found = functions[shape.length - 3];
  if (found === undefined)
    throw new m.ShapeError(`expected one to three spatial dims, not the shape [${shape.join(", ")}]`);
  return found;
}
