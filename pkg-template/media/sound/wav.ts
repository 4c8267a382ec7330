// WAV files. `@audio/decode-wav` decodes the samples. The chunks are found here, since that library knows neither RF64
// nor the padding after a chunk of odd length, and takes a truncated file for a short one.
import { importPeer } from "../../peers/import.js";
import { type Contents, textAt } from "../reading.js";

export const WAV_FILE = /^(RIFF|RF64|BW64)....WAVE/s;

export interface Wav {
  readonly channels: number;
  readonly sampleRate: number;
  /** The samples of each channel. */
  readonly length: number;
  /** Consecutive pieces, with an array for each channel. The last may go on past `length`. */
  pieces(): Iterable<Float32Array[]>;
}

/** By format tag, the bits that a sample may have: integers, Microsoft's ADPCM, floats, A-law, µ-law and IMA's ADPCM. */
const BITS: Partial<Record<number, number[]>> = { 1: [8, 16, 24, 32], 2: [4], 3: [32, 64], 6: [8], 7: [8], 17: [4] };
const [INTEGERS, MICROSOFT_ADPCM, EXTENSIBLE] = [1, 2, 0xfffe];

/** A program that writes to a pipe cannot go back to fill in the size, and leaves 0 or a number near 2 or 4 GiB. */
const isUnknownSize = (size: number): boolean => size === 0 || size >= 0x7f000000;

const PIECE_BYTES = 2 ** 18;

const viewOf = (bytes: Uint8Array) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/** The chunks up to the samples, by name. */
function chunksOf({ bytes, fault }: Contents): Map<string, Uint8Array> {
  const [chunks, view] = [new Map<string, Uint8Array>(), viewOf(bytes)];
  for (let at = 12; at + 8 <= bytes.length; ) {
    const [name, start] = [textAt(bytes, at, 4), at + 8];
    let size = view.getUint32(at + 4, true);
    if (!/^[ -~]{4}$/.test(name)) throw fault(`the WAV file is corrupt at byte ${at}`);
    if (name === "data" && isUnknownSize(size)) {
      const sizes = chunks.get("ds64");
      size = sizes && sizes.length >= 16 ? Number(viewOf(sizes).getBigUint64(8, true)) : bytes.length - start;
    }
    if (start + size > bytes.length)
      throw fault(`the WAV file is truncated: its "${name}" has ${bytes.length - start} of ${size} bytes`);
    chunks.set(name, bytes.subarray(start, start + size));
    if (name === "data") return chunks;
    // A chunk of odd length is followed by a zero, which some programs leave out.
    at = start + size + Number(size % 2 === 1 && bytes[start + size] === 0);
  }
  throw fault("the WAV file is truncated: it ends before its samples");
}

/** The header of a plain stream of samples in this format. */
function headerFor(format: Uint8Array): Uint8Array {
  const ascii = (text: string) => new TextEncoder().encode(text);
  const header = new Uint8Array(28 + format.length);
  header.set(ascii("RIFF____WAVEfmt "));
  viewOf(header).setUint32(16, format.length, true);
  header.set(format, 20);
  header.set(ascii("data"), 20 + format.length);
  return header;
}

async function library(): Promise<typeof import("@audio/decode-wav")> {
  try {
    return await import("@audio/decode-wav");
  } catch (cause) {
    return importPeer("reading a sound file", "@audio/decode-wav", cause);
  }
}

export async function openWav(file: Contents): Promise<Wav> {
  const chunks = chunksOf(file);
  const [format = new Uint8Array(), data, count] = ["fmt ", "data", "fact"].map((name) => chunks.get(name));
  if (format.length < 16 || data === undefined) throw file.fault("the WAV file does not give its format");
  const word = (at: number) => format[at] | (format[at + 1] << 8);
  const tag = word(0) === EXTENSIBLE && format.length >= 40 ? word(24) : word(0);
  const [channels, sampleRate, blockBytes, bits] = [word(2), viewOf(format).getUint32(4, true), word(12), word(14)];
  if (!BITS[tag]?.includes(bits)) {
    const known = "integers, floats, A-law, µ-law and ADPCM";
    throw file.fault(`unknown WAV encoding 0x${tag.toString(16)} with ${bits} bits; the known ones are ${known}`);
  }
  const perBlock = bits === 4 ? word(18) : 1;
  const fits = bits === 4 ? perBlock > 0 && channels * perBlock <= 2 * blockBytes : channels * bits === 8 * blockBytes;
  if (channels === 0 || sampleRate === 0 || !fits || (tag === MICROSOFT_ADPCM && channels > 2))
    throw file.fault(
      `the WAV file is corrupt: ${channels} channels at ${sampleRate} Hz in blocks of ${blockBytes} bytes`,
    );
  const whole = Math.floor(data.length / blockBytes) * perBlock;
  const stated = bits === 4 && count?.length === 4 ? viewOf(count).getUint32(0, true) : 0;
  const { decoder } = await library();
  function* pieces(): Iterable<Float32Array[]> {
    const stream = decoder();
    const decode = (bytes: Uint8Array): Float32Array[] => {
      try {
        return stream.decode(bytes).channelData;
      } catch (cause) {
        throw file.fault(`the WAV file is corrupt: ${(cause as Error).message}`, cause);
      }
    };
    decode(headerFor(format));
    const [step, full] = [Math.ceil(PIECE_BYTES / blockBytes) * blockBytes, 2 ** (bits - 1)];
    for (let at = 0; at + blockBytes <= (data as Uint8Array).length; at += step) {
      const piece = decode((data as Uint8Array).subarray(at, at + step));
      // The library divides positive integers by the largest one. torchaudio divides all by the next power of two.
      for (const samples of tag === INTEGERS ? piece : []) {
        for (let i = 0; i < samples.length; i++)
          if (samples[i] > 0) samples[i] = Math.round(samples[i] * (full - 1)) / full;
      }
      yield piece;
    }
  }
  return { channels, sampleRate, length: stated > 0 ? Math.min(stated, whole) : whole, pieces };
}
