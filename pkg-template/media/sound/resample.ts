// Changing a sound's sample rate by windowed sinc interpolation, with torchaudio's filter.
import { type Arguments, bind, type Settings } from "../../api/arguments.js";
import { ShapeError, ValueError } from "../../errors.js";
import * as m from "../../generated/namespaces/root.js";
import { wrap } from "../../nn/layers/wrap.js";
import { requireFloat } from "../../ops/dims.js";
import { tidy } from "../../runtime/lifetimes.js";
import type { Tensor } from "../../tensor/tensor.js";
import { transform } from "../transform.js";

const FILTER =
  'lowpassFilterWidth:Int=6, rolloff:number=0.99, resamplingMethod:"sinc_interp_hann"|"sinc_interp_kaiser"="sinc_interp_hann", beta:number=14.769656459379492';
const RESAMPLE = `origFreq:Int, newFreq:Int, ${FILTER}` as const;

const gcd = (a: number, b: number): number => (b === 0 ? a : gcd(b, a % b));

/** The outputs of a period that one product gives. A matrix for all of them would be vast for rates like 44,101. */
const BLOCK = 160;

/**
 * @internal The filter repeats with a period of `from` input samples, which give `to` outputs. So the input is cut into
 * one overlapping row a period, and the rows are multiplied by the filter's banded matrix, block by block.
 */
export class Resampler {
  readonly from: number;
  readonly to: number;
  /** The input samples on either side of an output that it depends on. */
  readonly reach: number;
  readonly #settings: Settings<typeof RESAMPLE>;

  constructor(settings: Settings<typeof RESAMPLE>) {
    for (const name of ["origFreq", "newFreq", "lowpassFilterWidth", "rolloff"] as const) {
      if (!(settings[name] > 0 && settings[name] < Infinity))
        throw new ValueError(`${name} must be above 0, not ${settings[name]}`);
    }
    const { origFreq, newFreq, lowpassFilterWidth, rolloff } = settings;
    const common = gcd(origFreq, newFreq);
    [this.from, this.to, this.#settings] = [origFreq / common, newFreq / common, settings];
    this.reach = Math.ceil((lowpassFilterWidth * this.from) / (Math.min(this.from, this.to) * rolloff));
  }

  lengthFor(samples: number): number {
    return Math.ceil((samples * this.to) / this.from);
  }

  /** The weights of `span` inputs from `start`, for `count` outputs from `first`. */
  #weights(start: number, span: number, first: number, count: number): Tensor {
    const { lowpassFilterWidth: zeros, rolloff, resamplingMethod, beta } = this.#settings;
    const cutoff = Math.min(this.from, this.to) * rolloff;
    const times = (low: number, length: number, rate: number) =>
      m.arange(low, low + length, { dtype: "float64", device: "cpu" }).mul(cutoff / rate);
    const t = times(start, span, this.from).sub(times(first, count, this.to).unsqueeze(1));
    const place = t.div(zeros).clamp(-1, 1);
    const kaiser = (x: Tensor) => m.sub(1, x.square()).sqrt().mul(beta).i0();
    const hann = (x: Tensor) => x.mul(Math.PI).cos().add(1);
    const shape = resamplingMethod === "sinc_interp_hann" ? hann : kaiser;
    const window = shape(place).div(shape(m.zeros([], { dtype: "float64", device: "cpu" })));
    const sinc = place.mul(zeros).sinc();
    return sinc.mul(window).mul(cutoff / this.from);
  }

  /** `count` outputs from the start of the period `period`, of a sound of `[..., samples]`. */
  part(sound: Tensor, period: number, count: number): Tensor {
    const { from, to, reach } = this;
    const [periods, outputs] = [Math.ceil(count / to), Math.min(to, count)];
    const row = Math.floor(((outputs - 1) * from) / to) + 2 * reach + 1;
    const [low, length] = [period * from - reach, (periods - 1) * from + row];
    const [start, end] = [Math.max(low, 0), Math.min(low + length, sound.shape[sound.ndim - 1])];
    const padded = sound.narrow(-1, start, end - start).pad([start - low, low + length - end]);
    const rows = padded.unfold(-1, row, from);
    const blocks: Tensor[] = [];
    for (let first = 0; first < outputs; first += BLOCK) {
      const size = Math.min(BLOCK, outputs - first);
      const offset = Math.floor((first * from) / to);
      const span = Math.floor(((first + size - 1) * from) / to) - offset + 2 * reach + 1;
      const block = () => {
        const weights = this.#weights(offset - reach, span, first, size).cast(sound.dtype);
        return rows.narrow(-1, offset, span).matmul(weights.to(sound.device).t());
      };
      blocks.push(tidy(block));
    }
    return m.cat(blocks, -1).flatten(-2).narrow(-1, 0, count);
  }
}

/** A sound of `[..., samples]` at the rate `newFreq`. It has a gradient. */
export function resample(waveform: Tensor, ...args: Arguments<typeof RESAMPLE>): Tensor {
  return transform("resample", waveform, RESAMPLE, args, (settings) => {
    const resampler = new Resampler(settings);
    requireFloat(waveform);
    if (waveform.ndim === 0) throw new ShapeError("a sound is [..., samples], not a scalar");
    const length = resampler.lengthFor(waveform.shape[waveform.ndim - 1]);
    if (resampler.from === resampler.to || length === 0) return waveform;
    // A view takes no memory, and refuses a size past the limit before any work is done.
    m.zeros([]).expand(waveform.shape.with(-1, length));
    return resampler.part(waveform, 0, length).contiguous();
  });
}

/** @internal */
export const resamplerFor = (origFreq: number, newFreq: number): Resampler =>
  new Resampler(bind("resample", RESAMPLE, [origFreq, newFreq]));

export class Resample extends wrap(
  resample,
  'origFreq:Int=16000, newFreq:Int=16000, resamplingMethod:"sinc_interp_hann"|"sinc_interp_kaiser"="sinc_interp_hann", lowpassFilterWidth:Int=6, rolloff:number=0.99, beta?:number',
) {}
