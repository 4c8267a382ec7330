// Resizing. It is done one axis at a time: the host works out which elements each result blends, and with what weights.
import * as m from "../../index.js";
import { isFloat } from "../values.js";
import { type Attributes, type Call, NUMBERS, oneOf, operator, type Table } from "./define.js";
import { along, axisOf, requireLength, span, widened } from "./shared.js";

const RESIZE = {
  antialias: 0,
  axes: NUMBERS,
  coordinate_transformation_mode: oneOf(
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
  ),
  cubic_coeff_a: -0.75,
  exclude_outside: 0,
  extrapolation_value: 0,
  keep_aspect_ratio_policy: oneOf("stretch", "not_larger", "not_smaller"),
  mode: oneOf("nearest", "linear", "cubic"),
  nearest_mode: oneOf("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
};

type Settings = Attributes<typeof RESIZE>;

/** One axis of a resize. */
interface Stretch {
  readonly axis: number;
  readonly from: number;
  readonly to: number;
  /** The result's size before it was made whole. Its ratio to `from` is the scale. */
  readonly exact: number;
  /** The part of the input that is cropped, from 0 to 1. */
  readonly region: readonly [number, number];
}

/** The most weights that the host works out for one axis. */
const MAX_WEIGHTS = 2 ** 26;

/** Where an element of the result lies among those of the input. */
function sourceOf(
  at: number,
  { from, to, exact, region: [start, end] }: Stretch,
  mode: Settings["coordinate_transformation_mode"],
  producer: string,
): number {
  const centred = ((at + 0.5) * from) / exact - 0.5;
  switch (mode) {
    case "half_pixel":
      return centred;
    case "half_pixel_symmetric":
      return centred + (from / 2) * (1 - to / exact);
    case "pytorch_half_pixel":
      // PyTorch takes the middle for a single result, although the mode that bears its name takes the start.
      return to > 1 || producer === "pytorch" ? centred : 0;
    case "tf_half_pixel_for_nn":
      return centred + 0.5;
    case "asymmetric":
      return (at * from) / exact;
    case "align_corners":
      // The standard's own tests put the last corner at the exact size, where PyTorch puts it at the whole one.
      return to > 1 ? (at * (from - 1)) / ((producer === "pytorch" ? to : exact) - 1) : 0;
    case "tf_crop_and_resize":
      return (from - 1) * (to > 1 ? start + (at * (end - start)) / (exact - 1) : (start + end) / 2);
  }
}

const ROUNDINGS = {
  round_prefer_floor: (x: number) => Math.ceil(x - 0.5),
  round_prefer_ceil: Math.round,
  floor: Math.floor,
  ceil: Math.ceil,
};

/** The weight of an element at a distance: a tent, or Keys's cubic with the coefficient `a`. */
function weightAt(distance: number, { mode, cubic_coeff_a: a }: Settings): number {
  if (mode === "linear") return Math.max(1 - distance, 0);
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance ** 2 + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

function resizeAxis(x: m.Tensor, stretch: Stretch, settings: Settings, { producer, device, opset }: Call): m.Tensor {
  const { axis, from, to, exact } = stretch;
  // With antialiasing, the filter is as much wider as the result is smaller.
  const shrink = settings.antialias && to > 0 ? Math.min(exact / from, 1) : 1;
  const reach = Math.ceil((settings.mode === "cubic" ? 2 : 1) / shrink);
  if (!(to >= 0 && to * 2 * reach <= MAX_WEIGHTS)) throw new m.ShapeError(`cannot resize a dim of ${from} to ${to}`);
  const sources = span(0, to).map((at) => sourceOf(at, stretch, settings.coordinate_transformation_mode, producer));
  const picked = (indices: number[]): m.Tensor =>
    x.indexSelect(
      axis,
      m.tensor(
        Int32Array.from(indices, (index) => Math.max(0, Math.min(index, from - 1))),
        { device },
      ),
    );
  const vector = (numbers: number[], dtype: m.DType): m.Tensor =>
    along(m.tensor(numbers, { dtype, device }), axis, x.ndim);
  let result: m.Tensor;
  if (settings.mode === "nearest") {
    // Before opset 11 there was no choice, and ONNX Runtime rounds up where it shrinks.
    const round = opset < 11 && exact < from ? Math.ceil : ROUNDINGS[settings.nearest_mode];
    // Rounded as float32 first, since a scale such as 1.2 is not exact, and would put a whole position just short of itself.
    result = picked(sources.map((source) => round(Math.fround(source))));
  } else {
    const taps = span(1 - reach, 1 + reach).map((offset) => sources.map((source) => Math.floor(source) + offset));
    const weights = taps.map((indices) =>
      indices.map((index, at) =>
        settings.exclude_outside && (index < 0 || index >= from)
          ? 0
          : weightAt(Math.abs(index - sources[at]) * shrink, settings),
      ),
    );
    const totals = sources.map((_, at) => weights.reduce((total, tap) => total + tap[at], 0) || 1);
    const factor = (tap: number): m.Tensor =>
      vector(
        weights[tap].map((weight, at) => weight / totals[at]),
        x.dtype,
      );
    result = picked(taps[0]).mul(factor(0));
    for (let tap = 1; tap < taps.length; tap++) {
      const partial = result;
      result = m.tidy(() => partial.addcmul(picked(taps[tap]), factor(tap)));
      partial.dispose();
    }
  }
  if (settings.coordinate_transformation_mode !== "tf_crop_and_resize") return result;
  const isOutside = vector(
    sources.map((source) => Number(source < 0 || source > from - 1)),
    "bool",
  );
  return result.maskedFill(isOutside, settings.extrapolation_value);
}

function resize(
  x: m.Tensor,
  roi: number[],
  scales: number[],
  sizes: number[],
  settings: Settings,
  call: Call,
): m.Tensor {
  const axes = settings.axes?.map((axis) => axisOf(axis, x.ndim)) ?? span(0, x.ndim);
  requireLength(sizes.length > 0 ? "sizes" : "scales", sizes.length > 0 ? sizes : scales, axes.length);
  const crops = settings.coordinate_transformation_mode === "tf_crop_and_resize" && roi.length > 0;
  if (crops) requireLength("roi", roi, 2 * axes.length);
  const ratios = sizes.map((size, at) => size / x.shape[axes[at]]);
  const common = { stretch: undefined, not_larger: Math.min(...ratios), not_smaller: Math.max(...ratios) }[
    settings.keep_aspect_ratio_policy
  ];
  const stretches = axes.map((axis, at): Stretch => {
    const from = x.shape[axis];
    const exact = sizes.length === 0 ? from * scales[at] : common === undefined ? sizes[at] : from * common;
    const to = sizes.length === 0 ? Math.floor(Math.fround(exact)) : Math.round(exact);
    return { axis, from, to, exact, region: crops ? [roi[at], roi[at + axes.length]] : [0, 1] };
  });
  const changed = stretches.filter(({ from, exact, region }) => exact !== from || region[0] !== 0 || region[1] !== 1);
  // The last axis is the slowest to pick from, so it goes first while the tensor grows.
  changed.sort((a, b) => (b.to > b.from ? b.axis - a.axis : a.axis - b.axis));
  const blends = settings.mode !== "nearest";
  const result = changed.reduce((y, stretch) => resizeAxis(y, stretch, settings, call), blends ? widened(x) : x);
  if (!blends || isFloat(x.dtype)) return result.to(x.dtype);
  const { min, max } = m.iinfo(x.dtype);
  return result.round().clamp(Number(min), Number(max)).to(x.dtype);
}

/** `Upsample`, and `Resize` in opset 10, which had no choice of coordinates or of rounding. */
function oldResize(x: m.Tensor, scales: number[], mode: Settings["mode"], call: Call): m.Tensor {
  const settings: Settings = {
    antialias: 0,
    axes: undefined,
    coordinate_transformation_mode: "asymmetric",
    cubic_coeff_a: RESIZE.cubic_coeff_a,
    exclude_outside: 0,
    extrapolation_value: 0,
    keep_aspect_ratio_policy: "stretch",
    mode,
    nearest_mode: "floor",
  };
  return resize(x, [], scales, [], settings, call);
}

export const RESIZING: Table = {
  Resize: operator("tensor list? list? list?", RESIZE, ([x, roi = [], scales = [], sizes = []], settings, call) =>
    call.opset < 11 ? oldResize(x, roi, settings.mode, call) : resize(x, roi, scales, sizes, settings, call),
  ),
  Upsample: operator(
    "tensor list?",
    { mode: oneOf("nearest", "linear"), scales: NUMBERS },
    ([x, given], { mode, scales }, call) => oldResize(x, given ?? scales ?? [], mode, call),
    { since: 7 },
  ),
};
