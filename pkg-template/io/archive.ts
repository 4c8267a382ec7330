// Reads a zip archive: an `.npz`, which holds `.npy` files, or what `torch.save` writes.
import { type Contents, type Entry, readHeader } from "./headers.js";
import { MAX_HEADER_BYTES } from "./limits.js";
import { isTorchPickle, readTorchArchive } from "./pytorch/containers.js";
import { readBytes, type Source, type Task } from "./source.js";
import { readMembers } from "./zip.js";

/** A `.npy` file's magic, version and header length. */
const NPY_PREFIX_BYTES = 12;

function* readMemberHeader(name: string, open: () => Source): Task<Entry> {
  const source = open();
  try {
    const first = yield* readBytes(source, 0, NPY_PREFIX_BYTES);
    const [entry] = (yield* readHeader(source, "npy", first)).entries;
    // A dtype that margay lacks has no known size, and is refused by name if it is asked for.
    const bytes = source.size - entry.offset;
    if (!entry.dtype.includes("(") && bytes !== entry.bytes) {
      throw source.error(`its shape needs ${entry.bytes} bytes, but ${bytes} follow its header`);
    }
    return { ...entry, name, bytes, open };
  } finally {
    source.close();
  }
}

export function* readArchive(source: Source, maxBytes: number): Task<Contents> {
  const members = yield* readMembers(source, maxBytes);
  const pickle = members.find(isTorchPickle);
  if (pickle !== undefined) return yield* readTorchArchive(source, members, pickle);
  const entries: Entry[] = [];
  let headerBytes = 0;
  for (const { name, open } of members) {
    // macOS adds a shadow of each file to the archives that it makes.
    if (!name.endsWith(".npy") || name.startsWith("__MACOSX/")) continue;
    const entry = yield* readMemberHeader(name.slice(0, -4), open);
    entries.push(entry);
    // Each may be compressed a thousandfold.
    headerBytes += entry.offset;
    if (headerBytes > MAX_HEADER_BYTES)
      throw source.error(`the headers are past the limit of ${MAX_HEADER_BYTES} bytes`);
  }
  if (entries.length === 0 && members.length > 0)
    throw source.error("the zip archive holds no .npy file, and torch.save did not write it");
  return { format: "npz", metadata: {}, entries, isCompressed: true };
}
