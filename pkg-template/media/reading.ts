// What reading an image and reading a sound share: the options, and getting a file's bytes.
import { blame, type FileError, showValue, ValueError } from "../errors.js";
import { empty } from "../generated/namespaces/root.js";
import { openAny, pause, unlessAborted } from "../io/load.js";
import { PIECE } from "../io/source.js";
import { classOf, isBlob, isSignal, isUrl } from "../realms.js";
import { checkOptions } from "../runtime/options.js";
import { checkDevice, onDevice, placement } from "../runtime/placement.js";
import { scoped } from "../runtime/scope.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Bytes, Device, DType } from "../types.js";

/** A path, a URL, or a file's contents. In a page, a string is always a URL. */
export type MediaFile = string | URL | Blob | Bytes;

export interface ReadOptions {
  /** Where the tensor goes; the default device. */
  device?: Device | undefined;
  /** Stops the reading, which rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}

/** @internal A file that has been read. */
export interface Contents {
  readonly bytes: Uint8Array<ArrayBuffer>;
  /** An error that names the file. */
  fault(message: string, cause?: unknown): FileError;
}

/** @internal */
export const isFile = (value: unknown): value is MediaFile =>
  typeof value === "string" ||
  isUrl(value) ||
  isBlob(value) ||
  ArrayBuffer.isView(value) ||
  /^(Shared)?ArrayBuffer$/.test(classOf(value));

/** @internal Runs the reader `op`, which also takes the options `names`. */
export async function reading<T>(
  op: string,
  options: ReadOptions,
  names: readonly string[],
  read: (device: Device) => Promise<T>,
): Promise<T> {
  try {
    checkOptions(options, [...names, "device", "signal"]);
    const { signal, device = placement.device } = options;
    if (signal !== undefined && !isSignal(signal))
      throw new ValueError(`signal must be an AbortSignal, not ${showValue(signal)}`);
    signal?.throwIfAborted();
    return await read(checkDevice(device));
  } catch (error) {
    throw blame(error, op);
  }
}

/** How long a reader works before it lets other events in. */
const BUSY_MS = 8;

/** A function to await between the pieces of a long job. It lets other events in when they are due. */
function pacer(signal: AbortSignal | undefined): () => Promise<void> {
  let due = performance.now() + BUSY_MS;
  return async () => {
    if (performance.now() > due) {
      await pause();
      due = performance.now() + BUSY_MS;
    }
    signal?.throwIfAborted();
  };
}

/**
 * @internal A new tensor that `fill` writes on the CPU, in pieces between which other events go on. What a piece makes
 * is freed when it yields.
 */
export async function filled(
  shape: readonly number[],
  dtype: DType,
  { device, signal }: { device: Device; signal: AbortSignal | undefined },
  fill: (result: Tensor) => Iterator<void>,
): Promise<Tensor> {
  const result = empty(shape, { dtype, device: "cpu" });
  try {
    const [pieces, breathe] = [fill(result), pacer(signal)];
    while (!onDevice("cpu", () => scoped(() => pieces.next().done))) await breathe();
    return scoped(() => result.detach().to(device));
  } finally {
    result.dispose();
  }
}

/** @internal */
export const textAt = (bytes: Uint8Array, start: number, length: number): string =>
  String.fromCharCode(...bytes.subarray(start, start + length));

/** Files that turn up where another kind is expected, by how they start. */
const KINDS: [RegExp, string][] = [
  [/^$/, "empty"],
  [/^version https:..git-lfs/, "a Git LFS pointer"],
  [/^\s*<(!doctype|html)/i, "an HTML page"],
  [/^\s*<(\?xml|svg)/i, "XML or SVG"],
  [/^\x89PNG/, "a PNG image"],
  [/^\xff\xd8\xff/, "a JPEG image"],
  [/^BM/, "a BMP image"],
  [/^RIFF....WAVE/s, "a WAV sound"],
  [/^RIFX/, "a big-endian WAV sound"],
  [/^(ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb])/, "an MP3 sound"],
  [/^fLaC/, "a FLAC sound"],
  [/^OggS/, "an Ogg sound"],
  [/^FORM/, "an AIFF sound"],
  [/^.E\xdf\xa3/, "a WebM or Matroska file"],
  [/^....ftyphei/s, "a HEIC image"],
  [/^....ftyp/s, "an MP4 or M4A file"],
];

const MAX_FILE_BYTES = 2 ** 31 - 1;

/** @internal All of a file, whose first bytes must match `start`. `wanted` says in words which files do. */
export async function readContents(
  file: MediaFile,
  start: RegExp,
  wanted: string,
  signal: AbortSignal | undefined,
): Promise<Contents> {
  const [source, breathe] = [openAny(file, { signal }), pacer(signal)];
  let [bytes, length] = [new Uint8Array(32), 0];
  const fill = async (): Promise<void> => {
    while (length < bytes.length) {
      const count = source.read(length, bytes.subarray(length, length + PIECE));
      if (count === 0) return;
      if (typeof count === "number") length += count;
      else await unlessAborted(count, signal);
      source.release(length);
      await breathe();
    }
  };
  try {
    await fill();
    const head = textAt(bytes, 0, length);
    if (!start.test(head)) {
      const kind = KINDS.find(([pattern]) => pattern.test(head))?.[1];
      throw source.error(kind === undefined ? `it is not ${wanted}` : `it is ${kind}, not ${wanted}`);
    }
    // The spare byte shows that the end was reached. A stream may not tell its size, so its room is doubled.
    while (length === bytes.length) {
      const isKnown = Number.isFinite(source.size);
      if ((isKnown ? source.size : length) > MAX_FILE_BYTES)
        throw source.error(`it is past the limit of ${MAX_FILE_BYTES} bytes`);
      const larger = new Uint8Array(isKnown ? Math.max(source.size, length) + 1 : Math.max(2 * length, PIECE));
      larger.set(bytes);
      bytes = larger;
      await fill();
    }
    source.requireUnchanged();
    return { bytes: bytes.subarray(0, length), fault: (message, cause) => source.error(message, cause) };
  } finally {
    source.close();
  }
}
