// Spectrograms, the mel scale and decibels, as torchaudio has them.
import { type Arguments, bind } from "../../api/arguments.js";
import { named, ShapeError, showShape, ValueError } from "../../errors.js";
import * as m from "../../generated/namespaces/root.js";
import { wrap } from "../../nn/layers/wrap.js";
import { Module } from "../../nn/module.js";
import { requireFloat } from "../../ops/dims.js";
import { tidy } from "../../runtime/lifetimes.js";
import { placement } from "../../runtime/placement.js";
import { scoped } from "../../runtime/scope.js";
import type { Tensor } from "../../tensor/tensor.js";
import { transform } from "../transform.js";

const FRAMING =
  'center:boolean=true, padMode:"constant"|"reflect"|"replicate"|"circular"="reflect", onesided:boolean=true';
const POWER = 'power:number|null=2, normalized:boolean|"window"|"frame_length"=false';
const SPECTROGRAM =
  `pad:Int=0, window?:Tensor, nFft:Int=400, hopLength?:Int, winLength?:Int, ${POWER}, ${FRAMING}` as const;

/**
 * The magnitudes of a sound's short-time Fourier transform to `power`, as `[..., frequencies, frames]`; with a `power`
 * of `null`, the complex numbers. The window is Hann's unless one is given. A page must import "margay/linalg" for it.
 */
export function spectrogram(waveform: Tensor, ...args: Arguments<typeof SPECTROGRAM>): Tensor {
  return transform("spectrogram", waveform, SPECTROGRAM, args, (settings) => {
    const { pad, nFft, winLength = nFft, hopLength = winLength >> 1, power, normalized, ...framing } = settings;
    requireFloat(waveform);
    if (waveform.ndim === 0) throw new ShapeError("a sound is [..., samples], not a scalar");
    if (power !== null && !(power > 0)) throw new ValueError(`power must be above 0 or null, not ${power}`);
    if (pad < 0) throw new ValueError(`pad must be 0 or more, not ${pad}`);
    const window = (settings.window ?? m.hannWindow(winLength)).to(waveform.device).cast(waveform.dtype);
    const rows = (waveform.ndim > 2 ? waveform.flatten(0, -2) : waveform).pad([pad, pad]);
    let spectra = m.stft(rows, nFft, hopLength, winLength, {
      ...framing,
      window,
      normalized: normalized === "frame_length",
      returnComplex: true,
    });
    if (normalized === true || normalized === "window") spectra = spectra.div(window.norm());
    if (power !== null) spectra = spectra.abs().pow(power);
    return spectra.reshape([...waveform.shape.slice(0, -1), ...spectra.shape.slice(-2)]);
  });
}

/** Slaney's scale is linear up to 1 kHz, which is 15 mels, and logarithmic from there. */
const SLANEY_STEP = Math.log(6.4) / 27;
const SCALES = {
  htk: {
    toMel: (hertz: number) => 2595 * Math.log10(1 + hertz / 700),
    toHertz: (mel: number) => 700 * (10 ** (mel / 2595) - 1),
  },
  slaney: {
    toMel: (hertz: number) => (hertz < 1000 ? 0.015 * hertz : 15 + Math.log(hertz / 1000) / SLANEY_STEP),
    toHertz: (mel: number) => (mel < 15 ? mel / 0.015 : 1000 * Math.exp(SLANEY_STEP * (mel - 15))),
  },
};

const MEL = 'norm?:"slaney", melScale:"htk"|"slaney"="htk"';
const BANKS = `nFreqs:Int, fMin:number, fMax:number, nMels:Int, sampleRate:Int, ${MEL}, device?:Device` as const;

/** Triangular filters that are evenly spaced in mels, as `[nFreqs, nMels]`. The norm "slaney" gives them equal areas. */
export function melscaleFbanks(...args: Arguments<typeof BANKS>): Tensor {
  const {
    nFreqs,
    fMin,
    fMax,
    nMels,
    sampleRate,
    norm,
    melScale,
    device = placement.device,
  } = bind("melscaleFbanks", BANKS, args);
  const make = (): Tensor => {
    if (!(fMin >= 0 && fMin < fMax && fMax < Infinity))
      throw new ValueError(`fMin must be from 0 up and below fMax, not ${fMin} and ${fMax}`);
    if (Math.min(nFreqs, nMels, sampleRate) < 1) throw new ValueError("nFreqs, nMels and sampleRate must be above 0");
    const { toMel, toHertz } = SCALES[melScale];
    const exact = { dtype: "float64", device: "cpu" } as const;
    const corners = m.linspace(toMel(fMin), toMel(fMax), nMels + 2, exact).map(toHertz);
    const [low, peak, high] = [0, 1, 2].map((first) => corners.narrow(0, first, nMels));
    const hertz = m.linspace(0, sampleRate >> 1, nFreqs, exact).unsqueeze(1);
    const [rising, falling] = [hertz.sub(low).div(peak.sub(low)), high.sub(hertz).div(high.sub(peak))];
    const banks = rising.minimum(falling).relu();
    return (norm === undefined ? banks : banks.mul(2).div(high.sub(low))).float().to(device);
  };
  return named("melscaleFbanks", () => scoped(make));
}

const DECIBELS = "multiplier:number, amin:number, dbMultiplier:number, topDb?:number";

/**
 * `multiplier * (log10(max(x, amin)) - dbMultiplier)`. With `topDb`, nothing is more than that below the peak of its
 * own `[channels, frequencies, frames]`.
 */
export function amplitudeToDB(x: Tensor, ...args: Arguments<typeof DECIBELS>): Tensor {
  return transform("amplitudeToDB", x, DECIBELS, args, ({ multiplier, amin, dbMultiplier, topDb }) => {
    if (topDb !== undefined && !(topDb >= 0)) throw new ValueError(`topDb must be 0 or more, not ${topDb}`);
    const decibels = x.clamp(amin).log10().sub(dbMultiplier).mul(multiplier);
    if (topDb === undefined) return decibels;
    return decibels.maximum(decibels.amax([-1, -2, -3].slice(0, x.ndim), true).sub(topDb));
  });
}

/** `amplitudeToDB` for a spectrogram of powers, or of magnitudes. */
export class AmplitudeToDB extends wrap(
  (x: Tensor, { stype, topDb }: { stype: string; topDb: number | undefined }) =>
    amplitudeToDB(x, stype === "power" ? 10 : 20, 1e-10, 0, topDb),
  'stype:"power"|"magnitude"="power", topDb?:number',
) {}

export class Spectrogram extends wrap(
  spectrogram,
  `nFft:Int=400, winLength?:Int, hopLength?:Int, pad:Int=0, window?:Tensor, ${POWER}, ${FRAMING}` as const,
) {}

const MEL_SCALE = `nMels:Int=128, sampleRate:Int=16000, fMin:number=0, fMax?:number, nStft:Int=201, ${MEL}` as const;

/** Turns a spectrogram of `[..., nStft, frames]` into one of `[..., nMels, frames]`. */
export class MelScale extends Module {
  /** The filters, as `[nStft, nMels]`. */
  declare fb: Tensor;

  constructor(...args: Arguments<typeof MEL_SCALE>) {
    super();
    const { nStft, fMax, ...settings } = bind(this, MEL_SCALE, args);
    this.registerBuffer("fb", melscaleFbanks({ ...settings, nFreqs: nStft, fMax: fMax ?? settings.sampleRate >> 1 }));
  }

  forward(specgram: Tensor): Tensor {
    return transform("MelScale", specgram, "", [], () => {
      if (specgram.shape.at(-2) !== this.fb.shape[0])
        throw new ShapeError(`expected [..., ${this.fb.shape[0]}, frames], not ${showShape(specgram.shape)}`);
      return this.fb.t().cast(specgram.dtype).matmul(specgram);
    });
  }
}

const MEL_SPECTROGRAM =
  `sampleRate:Int=16000, nFft:Int=400, winLength?:Int, hopLength?:Int, fMin:number=0, fMax?:number, pad:Int=0, nMels:Int=128, window?:Tensor, power:number=2, normalized:boolean=false, center:boolean=true, padMode:"constant"|"reflect"|"replicate"|"circular"="reflect", ${MEL}` as const;

/** `Spectrogram`, then `MelScale`: a sound of `[..., samples]` as `[..., nMels, frames]`. */
export class MelSpectrogram extends Module {
  readonly spectrogram: Spectrogram;
  readonly melScale: MelScale;

  constructor(...args: Arguments<typeof MEL_SPECTROGRAM>) {
    super();
    const { sampleRate, fMin, fMax, nMels, norm, melScale, ...framing } = bind(this, MEL_SPECTROGRAM, args);
    this.spectrogram = new Spectrogram(framing);
    this.melScale = new MelScale({ nMels, sampleRate, fMin, fMax, nStft: (framing.nFft >> 1) + 1, norm, melScale });
  }

  forward(waveform: Tensor): Tensor {
    return tidy(() => this.melScale.forward(this.spectrogram.forward(waveform)));
  }
}
