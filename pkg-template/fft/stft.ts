// The short-time Fourier transform and its inverse.
import { viewAsReal } from "../complex/ops.js";
import { DTypeError, ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { asRow, columnsOf, requirePrecise, rowsOf, transposed } from "../linalg/shared.js";
import { pad } from "../nn/functional/padding.js";
import { ones } from "../ops/create.js";
import { product, requireRank } from "../ops/dims.js";
import { requireAll } from "../ops/require.js";
import { isComplexTensor, realOf } from "../tensor/complex.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Int } from "../types.js";
import { fft, ifft, irfft, rfft } from "./transforms.js";

/** Checks the framing, and gives the window in the middle of `size` points. */
function frameWindow(input: Tensor, size: number, hop: number, length: number, window: Tensor | undefined): Tensor {
  if (!(hop > 0 && length > 0 && length <= size))
    throw new ValueError(`hopLength ${hop} must be positive, and winLength ${length} from 1 to nFft ${size}`);
  if (window !== undefined && (window.ndim !== 1 || window.numel !== length))
    throw new ShapeError(`the window must be [${length}], not ${showShape(window.shape)}`);
  const before = Math.floor((size - length) / 2);
  return pad(window ?? ones([length], realOf(input.dtype)), [before, size - length - before]);
}

/**
 * The transforms of windowed frames of a signal `[batch?, time]`, as `[batch?, frequency, frame]`. With `center`, frame
 * `t` is centred on sample `t * hopLength`. A real signal needs `returnComplex`, and is `onesided` by default.
 *
 * @op
 */
export function stft(
  input: Tensor,
  nFft: Int,
  hopLength: Int = Math.floor(nFft / 4),
  winLength: Int = nFft,
  window?: Tensor,
  center = true,
  padMode: "constant" | "reflect" | "replicate" | "circular" = "reflect",
  normalized = false,
  onesided?: boolean,
  returnComplex?: boolean,
): Tensor {
  requireRank("input", input, 1, 2);
  requirePrecise(input);
  const isComplex = [input, window].some(isComplexTensor);
  if (!isComplex && returnComplex === undefined)
    throw new ValueError("a real signal needs { returnComplex: true }, or false for real pairs");
  if (isComplex && onesided) throw new ValueError("a complex signal or window has no one-sided transform");
  const weights = frameWindow(input, nFft, hopLength, winLength, window);
  const margin = Math.floor(nFft / 2);
  const signal = center ? P.squeeze(pad(asRow(input), [margin, margin], padMode), [-2]) : input;
  if (columnsOf(signal) < nFft)
    throw new ShapeError(`a signal ${showShape(input.shape)} is too short for nFft ${nFft}`);
  const frames = P.mul(P.unfold(signal, -1, nFft, hopLength), weights);
  const result = transposed(
    ((onesided ?? !isComplex) ? rfft : fft)(frames, nFft, -1, normalized ? "ortho" : "backward"),
  );
  return returnComplex === false ? viewAsReal(result) : result;
}

/** Adds up frames `[..., count, size]` that start `hop` apart. */
function overlapAdd(frames: Tensor, hop: number): Tensor {
  const [batch, length] = [frames.shape.slice(0, -2), columnsOf(frames) + hop * (rowsOf(frames) - 1)];
  const strides = [...batch.map(() => length), hop, 1];
  return P.view(P.stridedSum(frames, product(batch) * length, strides, 0), [...batch, length]);
}

/**
 * The inverse of `stft`, cut or padded to `length`. The windows must overlap so that they cover every sample.
 *
 * @op
 */
export function istft(
  input: Tensor,
  nFft: Int,
  hopLength: Int = Math.floor(nFft / 4),
  winLength: Int = nFft,
  window?: Tensor,
  center = true,
  normalized = false,
  onesided?: boolean,
  length?: Int,
  returnComplex = false,
): Tensor {
  if (!isComplexTensor(input)) throw new DTypeError(`expected a complex tensor, not ${input.dtype}`);
  requireRank("input", input, 2, 3);
  const isHalf = onesided ?? rowsOf(input) !== nFft;
  const terms = isHalf ? Math.floor(nFft / 2) + 1 : nFft;
  if (input.numel === 0 || rowsOf(input) !== terms)
    throw new ShapeError(`nFft ${nFft} needs frames of ${terms} frequencies, not ${showShape(input.shape)}`);
  if (returnComplex ? isHalf : isComplexTensor(window))
    throw new ValueError("a complex signal or window needs returnComplex, and both sides of the transform");
  if (hopLength > winLength)
    throw new ValueError(`hopLength ${hopLength} must not be more than winLength ${winLength}`);
  if (length !== undefined && length < 1) throw new ValueError(`length must be positive, not ${length}`);
  const weights = frameWindow(input, nFft, hopLength, winLength, window);
  const frames = (returnComplex ? ifft : irfft)(transposed(input), nFft, -1, normalized ? "ortho" : "backward");
  const start = center ? Math.floor(nFft / 2) : 0;
  const end = length !== undefined ? start + length : start > 0 ? -start : undefined;
  const [signal, cover] = [P.mul(frames, weights), P.expand(P.mul(weights, weights), [columnsOf(input), nFft])].map(
    (x) => P.slice(overlapAdd(x, hopLength), -1, start, end, 1),
  );
  requireAll(P.ge(P.abs(cover), 1e-11), "the windows add up to zero at some sample, which is therefore lost");
  const result = P.div(signal, cover);
  return length === undefined ? result : pad(result, [0, length - columnsOf(result)]);
}
