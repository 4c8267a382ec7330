// The two containers of `torch.save`. Since PyTorch 1.6 it writes a zip archive, with the pickle and each storage as a
// member. Its legacy format is five pickles in a row, and then each storage after its count of elements.
import type { Contents } from "../headers.js";
import { quoted } from "../headers.js";
import { MAX_HEADER_BYTES } from "../limits.js";
import { readBytes, type Source, type Task } from "../source.js";
import type { Member } from "../zip.js";
import { contentsOf, type Place } from "./contents.js";
import { type StorageRecord, TorchMeanings } from "./meanings.js";
import { CUT_SHORT, Unpickler } from "./pickle.js";

const LEGACY_MAGIC = 0x1950a86a20f9469cfc6cn;
const LEGACY_VERSION = 1001;
const COUNT_BYTES = 8;
const FIRST_READ_BYTES = 2 ** 16;

/** The pickle of an archive that `torch.save` wrote. It lies in one folder, whose name is arbitrary. */
export const isTorchPickle = ({ name }: Member): boolean => /^([^/]*\/)?data\.pkl$/.test(name);

function* readWhole(member: Member): Task<Uint8Array> {
  const source = member.open();
  try {
    if (source.size > MAX_HEADER_BYTES) throw source.error(`it is past the limit of ${MAX_HEADER_BYTES} bytes`);
    const bytes = yield* readBytes(source, 0, member.bytes);
    if (bytes.length < member.bytes) throw source.error("its data is truncated");
    return bytes;
  } finally {
    source.close();
  }
}

export function* readTorchArchive(source: Source, members: readonly Member[], pickle: Member): Task<Contents> {
  const folder = pickle.name.replace(/[^/]*$/, "");
  const byName = new Map(members.map((member) => [member.name, member]));
  const order = byName.get(`${folder}byteorder`);
  const endian = order === undefined ? "little" : new TextDecoder().decode(yield* readWhole(order));
  if (endian !== "little" && endian !== "big") throw source.error(`the byte order ${quoted(endian)} is unknown`);
  let root: unknown;
  try {
    root = new Unpickler(yield* readWhole(pickle), new TorchMeanings(source)).next();
  } catch (thrown) {
    throw thrown === CUT_SHORT ? source.error("the pickle is truncated or corrupt") : thrown;
  }
  const locate = ({ key, bytes }: StorageRecord): Place => {
    const member = byName.get(`${folder}data/${key}`);
    if (member === undefined) throw source.error(`storage ${quoted(key)} is missing from the archive`);
    if (member.bytes !== bytes)
      throw source.error(`storage ${quoted(key)} needs ${bytes} bytes, but has ${member.bytes}`);
    return { offset: 0, position: member.start, open: member.open };
  };
  const isCompressed = members.some(({ isDeflated }) => isDeflated);
  return { ...contentsOf(source, root, locate, endian === "big"), isCompressed };
}

/** Its counts and elements are little-endian, whatever machine wrote them. */
function parseLegacy(source: Source, head: Uint8Array): Contents {
  const meanings = new TorchMeanings(source);
  const pickles = new Unpickler(head, meanings);
  if (pickles.next() !== LEGACY_MAGIC || pickles.next() !== LEGACY_VERSION)
    throw source.error("the file is a Python pickle that torch.save did not write");
  const [, root, keys] = [pickles.next(), pickles.next(), pickles.next()];
  const places = new Map<StorageRecord, Place>();
  let end = pickles.at;
  for (const key of Array.isArray(keys) ? keys : [keys]) {
    const storage = meanings.storages.get(key);
    if (storage === undefined || places.has(storage)) throw source.error("the list of storages is corrupt");
    const start = end;
    // No checksum covers the file, so a count that is not in its place is the one sign of bytes lost or gained.
    function* verify({ bytes, type }: StorageRecord): Task<void> {
      const count = yield* readBytes(source, start, COUNT_BYTES);
      if (count.length < COUNT_BYTES || count.reduceRight((high, byte) => high * 256 + byte, 0) !== bytes / type.width)
        throw source.error(`the file is truncated or corrupt: storage ${quoted(key)} does not start with its size`);
    }
    places.set(storage, { offset: start + COUNT_BYTES, position: start, verify: () => verify(storage) });
    end += COUNT_BYTES + storage.bytes;
  }
  if (end > source.size) throw source.error(`the file is truncated: it needs ${end} bytes, but has ${source.size}`);
  const locate = (storage: StorageRecord): Place =>
    places.get(storage) ?? meanings.refuse(`storage ${quoted(storage.key)} is missing from the file`);
  return contentsOf(source, root, locate);
}

/** Nothing says where the pickles end, so more of the file is read until they do. */
export function* readTorchLegacy(source: Source, first: Uint8Array): Task<Contents> {
  let head = first;
  for (let length = FIRST_READ_BYTES; ; length = Math.min(8 * length, MAX_HEADER_BYTES)) {
    head = yield* readBytes(source, 0, length, head);
    try {
      return parseLegacy(source, head);
    } catch (thrown) {
      if (thrown !== CUT_SHORT) throw thrown;
      if (head.length < length) throw source.error("the file is truncated or corrupt: it ends inside a pickle");
      if (length === MAX_HEADER_BYTES) throw source.error(`the pickle is past the limit of ${length} bytes`);
    }
  }
}
