// A sound from a file or from samples, as `[channels, samples]` floats.
import { ShapeError, showShape, showValue, ValueError } from "../../errors.js";
import { stack } from "../../generated/namespaces/root.js";
import { tensor } from "../../ops/create.js";
import { requireFloat } from "../../ops/dims.js";
import { classOf } from "../../realms.js";
import { scoped } from "../../runtime/scope.js";
import { fromBytes } from "../../tensor/input.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Device } from "../../types.js";
import { filled, isFile, type MediaFile, type ReadOptions, readContents, reading } from "../reading.js";
import { type Resampler, resamplerFor } from "./resample.js";
import { openWav, WAV_FILE, type Wav } from "./wav.js";

/** Samples from -1 to 1: those of one channel, an array of channels, or a tensor of `[samples]` or `[channels, samples]`. */
export interface Samples {
  samples: Tensor | Float32Array | Float64Array | readonly number[] | readonly Float32Array[];
  sampleRate: number;
}

export type AudioInput = MediaFile | Samples;

export interface ReadAudioOptions extends ReadOptions {
  /** The rate to resample to. By default the sound keeps its own. */
  sampleRate?: number | undefined;
}

/** Over all channels, before and after resampling. As float32 they are the largest tensor. */
const MAX_SAMPLES = 2 ** 29 - 1;
const MAX_RATE = 1_000_000;
/** The samples, over all channels, that are copied or resampled between two pauses. */
const PIECE_SAMPLES = 2 ** 17;

function requireRate(rate: unknown): void {
  if (!Number.isInteger(rate) || (rate as number) < 1 || (rate as number) > MAX_RATE)
    throw new ValueError(`sampleRate must be a whole number from 1 to ${MAX_RATE}, not ${showValue(rate)}`);
}

/** A sound that can be written into a tensor of `[channels, length]`. */
interface Sound extends Omit<Wav, "pieces"> {
  write(result: Tensor): Iterator<void>;
  fault(message: string): Error;
}

async function fromFile(audio: MediaFile, signal: AbortSignal | undefined): Promise<Sound> {
  const file = await readContents(audio, WAV_FILE, "a WAV sound", signal);
  const wav = await openWav(file);
  if (wav.sampleRate > MAX_RATE) throw file.fault(`a rate of ${wav.sampleRate} Hz is past the limit of ${MAX_RATE}`);
  function* write(result: Tensor): Iterator<void> {
    let at = 0;
    for (const piece of wav.pieces()) {
      const count = Math.min(piece[0]?.length ?? 0, wav.length - at);
      for (const [channel, samples] of piece.entries()) {
        const target = result.select(0, channel).narrow(0, at, count);
        target.copy_(fromBytes(samples.subarray(0, count), [count], "float32"));
      }
      at += count;
      yield;
    }
    if (at < wav.length) throw file.fault(`the WAV file is corrupt: ${at} of ${wav.length} samples were decoded`);
  }
  return { ...wav, write, fault: file.fault };
}

async function fromSamples(audio: Samples): Promise<Sound> {
  if (audio?.samples === undefined)
    throw new ValueError(`expected a path, a URL, bytes, a Blob or { samples, sampleRate }, not ${showValue(audio)}`);
  const { samples, sampleRate } = audio;
  requireRate(sampleRate);
  const fault = (message: string) => new ValueError(message);
  if (samples instanceof Tensor) {
    requireFloat(samples);
    const [length, channels = 1] = samples.shape.toReversed();
    if (samples.ndim < 1 || samples.ndim > 2 || channels === 0 || (channels > length && length > 0))
      throw new ShapeError(`samples must be [samples] or [channels, samples], not ${showShape(samples.shape)}`);
    if (samples.device !== "cpu") {
      const floats = scoped(() => samples.detach().float());
      const all = (await floats.data().finally(() => floats.dispose())) as Float32Array;
      const rows = Array.from({ length: channels }, (_, at) => all.subarray(at * length, (at + 1) * length));
      return fromSamples({ samples: rows, sampleRate });
    }
    const piece = (at: number, count: number) => samples.detach().narrow(-1, at, count);
    return { channels, length, sampleRate, fault, write: (result) => copyPieces(result, piece) };
  }
  const rows = (Array.isArray(samples) && typeof samples[0] === "object" ? samples : [samples]) as Float32Array[];
  const isRow = (row: unknown) => /^(Float32|Float64|)Array$/.test(classOf(row));
  if (!rows.every((row) => isRow(row) && row.length === rows[0].length))
    throw fault(`samples must be floats from -1 to 1, or channels of them of one length, not ${showValue(samples)}`);
  const piece = (at: number, count: number) => stack(rows.map((row) => tensor(row.slice(at, at + count)).float()));
  return { channels: rows.length, length: rows[0].length, sampleRate, fault, write: (to) => copyPieces(to, piece) };
}

/** Fills `result` with pieces whose length is a multiple of `unit`. */
function* copyPieces(result: Tensor, piece: (start: number, count: number) => Tensor, unit = 1, cost = 1) {
  const [channels, length] = result.shape;
  const step = Math.ceil(PIECE_SAMPLES / (channels * unit * cost)) * unit;
  for (let at = 0; at < length; at += step) {
    const count = Math.min(step, length - at);
    result.narrow(1, at, count).copy_(piece(at, count));
    yield;
  }
}

const resampleInto = (result: Tensor, sound: Tensor, resampler: Resampler): Iterator<void> => {
  const { from, to } = resampler;
  return copyPieces(result, (at, count) => resampler.part(sound, at / to, count), to, Math.max(from / to, 1));
};

async function read(audio: AudioInput, options: ReadAudioOptions, device: Device) {
  const { signal } = options;
  if (options.sampleRate !== undefined) requireRate(options.sampleRate);
  const sound = await (isFile(audio) ? fromFile(audio, signal) : fromSamples(audio));
  const { sampleRate = sound.sampleRate } = options;
  const [{ channels, length }, resampler] = [sound, resamplerFor(sound.sampleRate, sampleRate)];
  const most = channels * Math.max(length, resampler.lengthFor(length));
  if (most > MAX_SAMPLES) throw sound.fault(`a sound of ${most} samples is past the limit of ${MAX_SAMPLES}`);
  if (sampleRate === sound.sampleRate)
    return { samples: await filled([channels, length], "float32", { device, signal }, sound.write), sampleRate };
  const original = await filled([channels, length], "float32", { device: "cpu", signal }, sound.write);
  const write = (result: Tensor) => resampleInto(result, original, resampler);
  try {
    const shape = [channels, resampler.lengthFor(length)];
    return { samples: await filled(shape, "float32", { device, signal }, write), sampleRate };
  } finally {
    original.dispose();
  }
}

/**
 * A sound as a float32 tensor of `[channels, samples]`, from -1 to 1. A file is WAV, and needs the package
 * `@audio/decode-wav`.
 *
 * @throws {FileError} If the file is missing, corrupt, of another kind, or past the limit of 2²⁹ − 1 samples.
 */
export function readAudio(audio: AudioInput, options: ReadAudioOptions = {}): Promise<Tensor> {
  return reading("readAudio", options, ["sampleRate"], async (device) => (await read(audio, options, device)).samples);
}

/** As `readAudio`, with the rate beside the samples, as `torchaudio.load` gives it. */
export function readAudioWithRate(
  audio: AudioInput,
  options: ReadAudioOptions = {},
): Promise<{ samples: Tensor; sampleRate: number }> {
  return reading("readAudioWithRate", options, ["sampleRate"], (device) => read(audio, options, device));
}
