// Whisper's input: a log-mel spectrogram, as `preprocessor_config.json` says.
import * as m from "../../index.js";
import { melscaleFbanks } from "../../media/index.js";
import type { Settings } from "../files/settings.js";
import { COUNT } from "../options.js";
import { type Steps, step } from "../serving/steps.js";
import type { WhisperConfig } from "./whisper.js";

/** The frames of one step, which takes a few milliseconds. */
const PIECE_FRAMES = 500;
const [MOST_FFT, MOST_RATE] = [2048, 192_000];

/** The spectrogram of a whole sound, before its quiet parts are raised to a floor below its `peak`. */
export type Spectrogram = readonly [logMels: m.Tensor, peak: m.Tensor];

export class FeatureExtractor {
  readonly sampleRate: number;
  /** The samples from one frame to the next. */
  readonly hop: number;
  /** The frames that the encoder takes. */
  readonly windowFrames: number;
  readonly #fft: number;
  /** The windowed cosines and then the sines of the Fourier transform, as `[fft, 2 * bins]`. */
  readonly #waves: m.Tensor;
  readonly #filters: m.Tensor;

  constructor(json: Settings, { mels, encoder }: WhisperConfig) {
    const count = (key: string, usual: number) => json.optional(key, COUNT) ?? usual;
    json.only("feature_extractor_type", "WhisperFeatureExtractor");
    json.only("dither", 0);
    json.only("padding_value", 0);
    json.only("padding_side", "right");
    [this.sampleRate, this.hop, this.#fft] = [
      count("sampling_rate", 16_000),
      count("hop_length", 160),
      count("n_fft", 400),
    ];
    this.windowFrames = Math.floor((count("chunk_length", 30) * this.sampleRate) / this.hop);
    if (this.#fft > MOST_FFT || this.#fft % 2 !== 0 || this.#fft < this.hop || this.sampleRate > MOST_RATE)
      throw json.fault(`n_fft must be even and from hop_length to ${MOST_FFT}, and sampling_rate at most ${MOST_RATE}`);
    const [given, wanted] = [
      [count("feature_size", 80), this.windowFrames],
      [mels, 2 * encoder.positions],
    ];
    if (`${given}` !== `${wanted}`)
      throw json.fault(`it gives ${given.join(" mels by ")} frames, but the model takes ${wanted.join(" by ")}`);
    // At this size a product is as fast as an FFT, and spares a page the download of `margay/linalg`.
    const [size, bins, exact] = [this.#fft, this.#fft / 2 + 1, { dtype: "float64", device: "cpu" } as const];
    [this.#waves, this.#filters] = m.tidy(() => {
      const angles = m
        .arange(size, exact)
        .outer(m.arange(bins, exact))
        .mul((2 * Math.PI) / size);
      const hann = m.sub(1, angles.narrow(1, 1, 1).cos()).div(2);
      const waves = m.cat([angles.cos(), angles.sin()], 1).mul(hann);
      return [
        waves.float(),
        melscaleFbanks(bins, 0, 8000, mels, this.sampleRate, "slaney", "slaney", { device: "cpu" }),
      ];
    });
  }

  /** `[count, mels]` for the frames from `first` of a sound that silence extends to `total` samples. */
  #logMels(sound: m.Tensor, total: number, first: number, count: number): m.Tensor {
    const [length, reach] = [sound.shape[1], this.#fft / 2];
    const [low, high] = [first * this.hop - reach, (first + count - 1) * this.hop + reach];
    const [start, end] = [Math.max(low, 0), Math.min(high, total)];
    const heard = sound
      .narrow(1, Math.min(start, length), Math.min(end, length) - Math.min(start, length))
      .mean(0, true);
    const padded = heard.pad([0, end - start - heard.numel]).pad([start - low, high - end], "reflect");
    const [real, imaginary] = padded.squeeze(0).unfold(0, this.#fft, this.hop).matmul(this.#waves).square().chunk(2, 1);
    return real.add(imaginary).matmul(this.#filters).clamp(1e-10).log10();
  }

  /** For `[channels, samples]` on the CPU. Its channels are mixed, and it is extended with silence to a window at least. */
  *spectrogram(sound: m.Tensor): Steps<Spectrogram> {
    const total = Math.max(sound.shape[1], this.windowFrames * this.hop);
    const [frames, cpu] = [Math.floor(total / this.hop), { device: "cpu" } as const];
    const [logMels, peak] = yield* step(() => [
      m.empty([frames, this.#filters.shape[1]], "float32", cpu),
      m.full([], -Infinity, "float32", cpu),
    ]);
    for (let first = 0; first < frames; first += PIECE_FRAMES) {
      yield* step(() => {
        const piece = this.#logMels(sound, total, first, Math.min(PIECE_FRAMES, frames - first));
        logMels.narrow(0, first, piece.shape[0]).copy_(piece);
        peak.copy_(peak.maximum(piece.amax()));
      });
    }
    if (!Number.isFinite(peak.item())) throw new m.ValueError("the sound has samples that are not finite numbers");
    return [logMels, peak];
  }

  /** The encoder's input from the frame `first` on, as `[1, mels, windowFrames]`. */
  window([logMels, peak]: Spectrogram, first: number): m.Tensor {
    const count = Math.min(this.windowFrames, logMels.shape[0] - first);
    const levels = logMels.narrow(0, first, count).maximum(peak.sub(8)).add(4).div(4);
    return levels
      .t()
      .pad([0, this.windowFrames - count])
      .unsqueeze(0);
  }

  dispose(): void {
    for (const table of [this.#waves, this.#filters]) table.dispose();
  }
}
