// Lays tensors out as safetensors, `.npy` and `.npz`. The elements go out from where they lie.

import { DTypeError, ValueError } from "../errors.js";
import { FILE_CODES } from "../generated/file-codes.js";
import { toBytes } from "../ops/json.js";
import { withElements } from "../tensor/output.js";
import type { Tensor } from "../tensor/tensor.js";
import { quoted } from "./headers.js";
import { deflate } from "./host.js";
import { MAX_HEADER_BYTES, requireReadable } from "./limits.js";
import { type Notes, writeNotes } from "./notes.js";
import { parsers } from "./parsers/index.js";
import { PIECE } from "./source.js";

export interface Write {
  /** Takes the next bytes of a file, which are valid only during the call. */
  (bytes: Uint8Array): void;
  /** Set by one that only measures, to spare a tensor from being copied or read back from its device. */
  count?: (length: number) => void;
}
export type Named = readonly (readonly [name: string, tensor: Tensor])[];

export const utf8 = (text: string): Uint8Array => new TextEncoder().encode(text);

/** Little-endian whole numbers of the given widths. */
function fields(...pairs: (readonly [width: number, value: number])[]): Uint8Array {
  const bytes = new Uint8Array(pairs.reduce((sum, [width]) => sum + width, 0));
  let start = 0;
  for (const [width, value] of pairs) {
    for (let at = start, rest = value; rest > 0; rest = Math.floor(rest / 256)) bytes[at++] = rest % 256;
    start += width;
  }
  return bytes;
}

function writeElements(tensor: Tensor, write: Write): void {
  const { numel, info, bytes } = tensor._layout;
  if (write.count !== undefined) write.count(bytes);
  else if (numel * info.bits !== 8 * bytes) write(toBytes(tensor));
  else withElements(tensor, tensor.dtype, (array) => write(new Uint8Array(array.buffer, array.byteOffset, bytes)));
}

/**
 * The format's name for a tensor's dtype. Other readers take 4-bit floats only in pairs along a row. 6-bit floats are
 * written as they lie in memory, a byte each, which the format has no name for.
 */
function safetensorsCode({ dtype, shape }: Tensor): string | undefined {
  const code = FILE_CODES.safetensors[dtype];
  return code?.startsWith("F6_") || (code === "F4" && (shape.at(-1) ?? 1) % 2 === 1) ? undefined : code;
}

export function writeSafetensors(
  tensors: Named,
  metadata: object,
  { state, ties = new Map() }: Notes,
  write: Write,
): void {
  // The widest elements first, so that every tensor is aligned without a gap.
  const width = (tensor: Tensor): number => (safetensorsCode(tensor) ? Math.max(tensor._layout.info.bits, 8) : 8);
  const ordered = tensors.toSorted(([, a], [, b]) => width(b) - width(a));
  const dtypes: Notes["dtypes"] = Object.create(null);
  let end = 0;
  const entries = ordered.map(([name, tensor]): [string, object] => {
    if (name === "__metadata__") throw new ValueError("safetensors keeps the name __metadata__ for itself");
    const [{ dtype, shape }, { bytes }, code] = [tensor, tensor._layout, safetensorsCode(tensor)];
    if (code === undefined) Object.assign(dtypes as object, { [name]: { dtype, shape } });
    end += bytes;
    return [name, { dtype: code ?? "U8", shape: code ? shape : [bytes], data_offsets: [end - bytes, end] }];
  });
  const names = new Set(tensors.map(([name]) => name));
  const all = {
    ...metadata,
    ...writeNotes({ dtypes, state, ties: new Map([...ties].filter(([, to]) => names.has(to))) }),
  };
  if (Object.keys(all).length > 0) entries.unshift(["__metadata__", all]);
  const header = utf8(JSON.stringify(Object.fromEntries(entries)));
  const padding = utf8(" ".repeat(-header.length & 7));
  const length = header.length + padding.length;
  requireReadable("bytes of header", 8 + length, MAX_HEADER_BYTES);
  for (const part of [fields([8, length]), header, padding]) write(part);
  for (const [, tensor] of ordered) writeElements(tensor, write);
}

export function writeNpy(name: string, tensor: Tensor, write: Write): void {
  const { dtype, shape } = tensor;
  const code = FILE_CODES.npy[dtype];
  if (code === undefined)
    throw new DTypeError(`NumPy has no ${dtype}; cast ${quoted(name)}, or save it as safetensors`);
  const descr = (tensor._layout.info.bits === 8 ? "|" : "<") + code;
  const text = `{'descr': '${descr}', 'fortran_order': False, 'shape': (${shape.join(", ")}${shape.length === 1 ? "," : ""}), }`;
  // The magic, the version and the length take 10 bytes, and the elements start at a multiple of 64.
  const header = `${text.padEnd(text.length + (-(11 + text.length) & 63))}\n`;
  write(Uint8Array.of(0x93, ...utf8("NUMPY"), 1, 0, ...fields([2, header.length]), ...utf8(header)));
  writeElements(tensor, write);
}

/** In a 32-bit field: zip64 gives the value. */
const WIDE = 0xffffffff;
const ZIP64_VERSION = 45;
const UTF8_NAME = 0x800;
/** The first of January 1980, so that the same tensors always give the same file. */
const DOS_DATE = 0x21;

/** A `.npy` file's checksum and size, and its deflated pieces if they are asked for. */
function measure(name: string, tensor: Tensor, compress: boolean): [crc: number, size: number, pieces: Uint8Array[]] {
  const pieces: Uint8Array[] = [];
  let [crc, size] = [0, 0];
  writeNpy(name, tensor, (bytes) => {
    for (let at = 0; at < bytes.length; at += PIECE) {
      const piece = bytes.subarray(at, at + PIECE);
      crc = parsers().crc32(crc, piece);
      if (compress) pieces.push(deflate(piece, false));
    }
    size += bytes.length;
  });
  if (compress) pieces.push(deflate(new Uint8Array(), true));
  return [crc, size, pieces];
}

/** Offsets are always zip64's, so that a large archive is written as a small one is. No member reaches 4 GiB. */
export function writeNpz(tensors: Named, compress: boolean, out: Write): void {
  let offset = 0;
  const write: Write = (bytes) => {
    out(bytes);
    offset += bytes.length;
  };
  const directory = tensors.flatMap(([key, tensor]) => {
    const name = utf8(`${key}.npy`);
    if (/\0|^__MACOSX\//.test(key)) throw new ValueError(`${quoted(key)} cannot name a file in a zip archive`);
    const [crc, size, pieces] = measure(key, tensor, compress);
    const stored = compress ? pieces.reduce((sum, { length }) => sum + length, 0) : size;
    // biome-ignore format: one record
    const shared = fields([2, ZIP64_VERSION], [2, UTF8_NAME], [2, compress ? 8 : 0], [2, 0], [2, DOS_DATE], [4, crc], [4, stored], [4, size], [2, name.length]);
    const wideOffset = fields([2, 1], [2, 8], [8, offset]);
    [utf8("PK\x03\x04"), shared, fields([2, 0]), name, ...pieces].forEach(write);
    if (!compress) writeNpy(key, tensor, write);
    // Between them lie the comment's length, the disk and the attributes, which are all 0.
    const rest = fields([2, wideOffset.length], [10, 0], [4, WIDE]);
    return [utf8("PK\x01\x02"), fields([2, ZIP64_VERSION]), shared, rest, name, wideOffset];
  });
  const start = offset;
  directory.forEach(write);
  const [count, end] = [tensors.length, offset];
  // NumPy knows an empty archive by the plain end record at its start.
  if (count > 0) {
    const versions = fields([8, 44], [2, ZIP64_VERSION], [2, ZIP64_VERSION], [8, 0]);
    [utf8("PK\x06\x06"), versions, fields([8, count], [8, count], [8, end - start], [8, start])].forEach(write);
    [utf8("PK\x06\x07"), fields([4, 0], [8, end], [4, 1])].forEach(write);
  }
  const counts = [2, Math.min(count, 0xffff)] as const;
  write(utf8("PK\x05\x06"));
  write(fields([4, 0], counts, counts, [4, Math.min(end - start, WIDE)], [4, Math.min(start, WIDE)], [2, 0]));
}
