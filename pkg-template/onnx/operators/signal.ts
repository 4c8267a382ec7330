// Fourier transforms, and the windows and filters that go with them. A last dim of 2 holds real and imaginary parts.
import * as m from "../../index.js";
import { DTYPE, operator, type Table } from "./define.js";
import { axisOf, count, requireRank, widened } from "./shared.js";

function signalOf(x: m.Tensor): m.Tensor {
  const [parts, wide] = [x.shape.at(-1), widened(x)];
  if (parts !== 1 && parts !== 2) throw new m.ShapeError(`a signal's last size must be 1 or 2, not ${parts}`);
  return parts === 1 ? wide.squeeze(-1) : m.complex(wide.select(-1, 0), wide.select(-1, 1));
}

const partsOf = (x: m.Tensor, dtype: m.DType): m.Tensor =>
  (x.isComplex() ? m.viewAsReal(x) : x.unsqueeze(-1)).to(dtype);

/** A window that is a sum of cosines, with these weights for the multiples of the angle from 0 up. */
const cosineWindow = (...weights: number[]) =>
  operator("number", { output_datatype: DTYPE, periodic: 1 }, ([size], { output_datatype, periodic }, { device }) => {
    const angles = count(size, "cpu")
      .double()
      .mul((2 * Math.PI) / (periodic ? size : size - 1));
    const terms = weights.map((weight, multiple) => angles.mul(multiple).cos().mul(weight));
    return terms
      .reduce((total, term) => total.add(term))
      .to(output_datatype ?? "float32")
      .to(device);
  });

/** Triangles between whole frequency bins that are evenly spaced in mels, as `[bins, filters]`. */
function melFilters(filters: number, length: number, rate: number, lowest: number, highest: number): m.Tensor {
  const [low, high] = [lowest, highest].map((hertz) => 2595 * Math.log10(1 + hertz / 700));
  const mels = count(filters + 2, "cpu")
    .double()
    .mul((high - low) / (filters + 2))
    .add(low);
  const edges = m
    .pow(10, mels.div(2595))
    .sub(1)
    .mul(700 * (length + 1))
    .div(rate)
    .floor();
  const [left, centre, right] = [0, 1, 2].map((start) => edges.narrow(0, start, filters));
  const bins = count(Math.floor(length / 2) + 1, "cpu")
    .double()
    .unsqueeze(1);
  const slope = m.where(bins.lt(centre), bins.sub(left).div(centre.sub(left)), right.sub(bins).div(right.sub(centre)));
  return m.where(bins.eq(centre), 1, slope.clamp(0));
}

export const SIGNAL: Table = {
  DFT: operator(
    "tensor number? number?",
    { axis: 1, inverse: 0, onesided: 0 },
    ([x, length, given], { axis, inverse, onesided }, { opset }) => {
      const [signal, dim] = [signalOf(x), axisOf(opset < 20 ? axis : (given ?? -2), x.ndim)];
      const transform = inverse ? (onesided ? m.fft.irfft : m.fft.ifft) : onesided ? m.fft.rfft : m.fft.fft;
      return partsOf(transform(signal, length, dim), x.dtype);
    },
    { needsLinalg: true },
  ),
  STFT: operator(
    "tensor number tensor? number?",
    { onesided: 1 },
    ([x, step, window, length], { onesided }) => {
      requireRank("the signal", x, 2, 3);
      // Vocoders take a phase as `atan(imag / real)`. In float32, a faint bin may round to 0 / 0, and spoil all of the sound.
      const wide = x.device === "cpu" ? x.double() : widened(x);
      const frames = (x.ndim === 2 ? wide : signalOf(wide)).unfold(1, length ?? window?.numel ?? x.shape[1], step);
      return partsOf((onesided ? m.fft.rfft : m.fft.fft)(window ? frames.mul(widened(window)) : frames), x.dtype);
    },
    { needsLinalg: true },
  ),
  HannWindow: cosineWindow(0.5, -0.5),
  HammingWindow: cosineWindow(25 / 46, -21 / 46),
  BlackmanWindow: cosineWindow(0.42, -0.5, 0.08),
  MelWeightMatrix: operator(
    "number number number number number",
    { output_datatype: DTYPE },
    (numbers, { output_datatype }, { device }) =>
      melFilters(...numbers)
        .to(output_datatype ?? "float32")
        .to(device),
  ),
};
