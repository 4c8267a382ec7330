import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as m from "margay";
import * as media from "margay/media";
import { assertClose, assertRefuses } from "../../support/assert.mjs";
import { answers, answersLike, assertRejects, assertSame, pathOf } from "./support.mjs";

const { readAudio } = media;
const { sound } = answers;
const plain = readFileSync(pathOf("s16.wav"));

/** The 16-bit file, after `change` has written in a copy. */
function patched(change) {
  const copy = Buffer.from(plain);
  change(copy);
  return copy;
}

const inserted = (file, at, text) =>
  Buffer.concat([file.subarray(0, at), Buffer.from(text, "latin1"), file.subarray(at)]);

test("WAV files in each encoding give sox's samples", async () => {
  for (const [name, samples] of answersLike(/\.wav$/)) {
    // Decoders of IMA's ADPCM round their steps in two ways.
    const atol = name.startsWith("ima") ? 2e-3 : 1e-7;
    assertClose(await readAudio(pathOf(name)), samples, { label: name, atol, rtol: 0 });
  }
  assert.equal((await media.readAudioWithRate(new Blob([plain]))).sampleRate, 8000);
});

test("tags, a size that a pipe left open, and RF64 change nothing", async () => {
  const open = patched((file) => file.writeUInt32LE(0xffffffff, 40));
  const sizes = `ds64\x18\0\0\0${"\0".repeat(8)}\x40\x01${"\0".repeat(14)}`;
  for (const file of [
    inserted(plain, 36, "LIST\x03\0\0\0abc\0"),
    inserted(plain, 36, "LIST\x03\0\0\0abc"),
    inserted(plain, plain.length, "id3 \x04\0\0\0abcd"),
    open,
    inserted(inserted(open, open.length, "more"), 12, sizes).fill("RF64", 0, 4),
  ])
    assertSame(await readAudio(file), answers["s16.wav"]);
});

test("a bad sound gets an error that names the cause", async () => {
  const slow = Buffer.concat([patched((file) => file.fill(0, 40).writeUInt32LE(1, 24)), Buffer.alloc(4000)]);
  for (const [file, pattern] of [
    [plain.subarray(0, 100), /^readAudio: the bytes: the WAV file is truncated: its "data" has 56 of 320 bytes/],
    [plain.subarray(0, 38), /ends before its samples/],
    [patched((file) => file.writeUInt16LE(0x55, 20)), /unknown WAV encoding 0x55/],
    [patched((file) => file.writeUInt16LE(0, 22)), /corrupt: 0 channels/],
    [patched((file) => file.writeUInt16LE(3, 32)), /blocks of 3 bytes/],
    [slow, /samples is past the limit/],
    [Buffer.from("ID3\x04"), /an MP3 sound, not a WAV sound/],
    [pathOf("rgb.png"), /rgb\.png: it is a PNG image/],
  ])
    await assertRejects(readAudio(file, { sampleRate: 1e6 }), m.FileError, pattern);
  await assertRejects(readAudio(plain, { sampleRate: 0.5 }), m.ValueError, /sampleRate must be a whole number/);
  await assertRejects(readAudio(sound), m.ValueError, /\{ samples, sampleRate \}/);
  await assertRejects(readAudio({ samples: new Int16Array(4), sampleRate: 8000 }), m.ValueError, /floats/);
  await assertRejects(readAudio({ samples: sound.t(), sampleRate: 8000 }), m.ShapeError, /\[channels, samples\]/);
});

test("samples come as arrays or tensors, and a long sound is resampled without seams", async () => {
  const rows = sound.val().map((row) => Float32Array.from(row));
  for (const samples of [sound, sound.double(), rows]) assertSame(await readAudio({ samples, sampleRate: 9 }), sound);
  for (const samples of [rows[0], sound.val()[0], sound.select(0, 0)])
    assertSame(await readAudio({ samples, sampleRate: 9 }), sound.narrow(0, 0, 1));
  assert.deepEqual((await readAudio({ samples: [], sampleRate: 8000 }, { sampleRate: 16000 })).shape, [1, 0]);
  const long = sound.repeat(1, 500);
  const read = await readAudio({ samples: long, sampleRate: 44100 }, { sampleRate: 16000 });
  assert.ok(read.allclose(media.resample(long, 44100, 16000), { atol: 1e-6 }));
});

test("the transforms give torchaudio's answers", () => {
  for (const [name, expected] of answersLike(/^resample /))
    assertClose(media.resample(sound, ...name.split(" ").slice(1).map(Number)), expected, { label: name });
  const slaney = { fMin: 50, fMax: 7000, nMels: 8, norm: "slaney", melScale: "slaney" };
  const options = { pad: 3, power: 1, normalized: true, center: false };
  for (const [name, result] of Object.entries({
    kaiser: new media.Resample(3, 2, "sinc_interp_kaiser", 16, 0.9).forward(sound),
    Spectrogram: new media.Spectrogram(64).forward(sound),
    "Spectrogram with options": new media.Spectrogram(32, 20, 40, options).forward(sound.unsqueeze(0)),
    MelSpectrogram: new media.MelSpectrogram(8000, 128, { nMels: 10 }).forward(sound),
    Slaney: new media.MelSpectrogram(16000, 128, slaney).forward(sound.select(0, 0)),
    AmplitudeToDB: new media.AmplitudeToDB("magnitude", 10).forward(sound.abs().view(2, 1, 10, 30)),
  }))
    assertClose(result, answers[name], { label: name, rtol: 1e-4, atol: 1e-5 });
  assert.equal(new media.Spectrogram(64, { power: null }).forward(sound).dtype, "complex64");
  assertRefuses(() => media.resample(sound, 0, 8000), m.ValueError, /resample: origFreq must be above 0/);
  assertRefuses(() => new media.MelScale().forward(sound), m.ShapeError, /\[\.\.\., 201, frames\]/);
});

test("rates with no common factor need no vast filter", () => {
  const tone = (rate) => m.arange(rate / 10, { dtype: "float64" }).mul((2 * Math.PI * 440) / rate);
  const middle = (samples) => samples.narrow(0, 100, 1400);
  assertClose(middle(media.resample(tone(44101).sin(), 44101, 16000)), middle(tone(16000).sin()), { atol: 2e-3 });
});
