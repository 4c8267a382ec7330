// Writes tensors and checkpoints: to a file, to shards with an index, or to bytes.
import { isPlainObject } from "../api/tree.js";
import { blame, OutOfMemoryError, showValue, ValueError } from "../errors.js";
import { isUrl } from "../realms.js";
import { checkOptions } from "../runtime/options.js";
import { scoped } from "../runtime/scope.js";
import { writeAtomically, writeShards } from "./host.js";
import { MAX_NAME_BYTES, MAX_TENSORS, requireReadable } from "./limits.js";
import { localPath } from "./load.js";
import { NOTES_KEY, splitState } from "./notes.js";
import type { SaveOptions } from "./types.js";
import { type Named, utf8, type Write, writeNpy, writeNpz, writeSafetensors } from "./writers.js";

export const INDEX_ENDING = /(\.safetensors)?\.index\.json$/i;

/** Endings by which other programs would take a file for a pickle, a model, an archive, a table, a picture or text. */
const FOREIGN_ENDINGS = `pt pth pt2 ptl pte torchscript ckpt pkl pickle joblib pdparams
  onnx ort gguf ggml h5 hdf5 keras pb tflite mlmodel mlpackage msgpack zip tar gz tgz bz2 xz zst 7z
  mat nc parquet arrow feather csv tsv png jpg jpeg gif webp wav json jsonl yaml yml xml txt`;

/** The format that a path's ending asks for. */
function formatByName(path: string): string {
  const name = path.toLowerCase();
  if (INDEX_ENDING.test(name) && !name.endsWith("pytorch_model.bin.index.json")) return "safetensors";
  // `.bin` alone says nothing, but Hugging Face's libraries open a file of this name as a pickle.
  const ending = /pytorch_model\.bin(?=(\.index\.json)?$)|\.\w+$/.exec(name)?.[0] ?? "";
  if (ending === ".npy" || ending === ".npz") return ending.slice(1);
  if (ending !== "pytorch_model.bin" && !FOREIGN_ENDINGS.split(/\s+/).includes(ending.slice(1))) return "safetensors";
  throw new ValueError(
    `a name that ends in "${ending}" stands for a format that margay does not write; end it in .safetensors, .npy or .npz, or pass the option format`,
  );
}

/** Checks the options against each other and the path, and gives the format. */
function formatOf(path: string, options: SaveOptions): string {
  checkOptions(options, ["format", "metadata", "compress", "maxShardBytes"]);
  const { metadata, compress, maxShardBytes } = options;
  const format = options.format ?? formatByName(path);
  const demand = (holds: boolean, message: string): void => {
    if (!holds) throw new ValueError(message);
  };
  demand(
    ["safetensors", "npy", "npz"].includes(format),
    `it writes safetensors, npy and npz, not ${showValue(format)}`,
  );
  demand(format === "safetensors" || !INDEX_ENDING.test(path), "only safetensors can be sharded");
  demand(
    compress === undefined || typeof compress === "boolean",
    `compress must be true or false, not ${showValue(compress)}`,
  );
  demand(!compress || format === "npz", "only npz can be compressed");
  if (maxShardBytes !== undefined) {
    demand(INDEX_ENDING.test(path), "maxShardBytes needs the path of an index, such as model.safetensors.index.json");
    demand(
      typeof maxShardBytes === "number" && maxShardBytes > 0,
      `maxShardBytes must be positive, not ${showValue(maxShardBytes)}`,
    );
  }
  if (metadata !== undefined) {
    demand(format === "safetensors", "only safetensors has metadata");
    const isText = (text: unknown): boolean => typeof text === "string" && !/\p{Surrogate}/u.test(text);
    demand(
      isPlainObject(metadata) && Object.entries(metadata).flat().every(isText),
      "metadata must be an object of strings",
    );
    demand(!Object.hasOwn(metadata, NOTES_KEY), `the metadata key "${NOTES_KEY}" is reserved`);
  }
  return format;
}

/** A state that has been checked and taken apart. Its writers take its tensors, or copies of them. */
export interface Prepared {
  readonly tensors: Named;
  write(tensors: Named, write: Write): void;
  /** Writes the file at its path, or the shards beside that. */
  writeFiles(tensors: Named): void;
}

/** Runs the writer twice, first to count, so that the file is held once. */
export function gather(prepared: Prepared, tensors: Named): Uint8Array<ArrayBuffer> {
  const produce = (write: Write): void => prepared.write(tensors, write);
  let size = 0;
  const count = (length: number): void => {
    size += length;
  };
  produce(Object.assign((bytes: Uint8Array) => count(bytes.length), { count }));
  let file: Uint8Array<ArrayBuffer>;
  try {
    file = new Uint8Array(size);
  } catch (cause) {
    throw new OutOfMemoryError(`cannot allocate ${size} bytes for the file`, undefined, { cause });
  }
  let at = 0;
  produce((bytes) => {
    file.set(bytes, at);
    at += bytes.length;
  });
  return file;
}

/** `path` is empty for bytes. */
export function prepare(value: unknown, path: string, options: SaveOptions): Prepared {
  const format = formatOf(path, options);
  const [byName, state, ties] = splitState(value);
  const tensors = [...byName].filter(([name]) => format !== "safetensors" || !ties.has(name));
  const { metadata = {} } = options;
  const keys = Object.keys(metadata);
  requireReadable("tensors", byName.size, MAX_TENSORS);
  requireReadable("metadata keys", keys.length + 1, MAX_TENSORS);
  for (const name of [...byName.keys(), ...keys]) requireReadable("bytes in a name", utf8(name).length, MAX_NAME_BYTES);
  if (format !== "safetensors" && state !== undefined) {
    throw new ValueError(`${format} holds only tensors by name; save nested state as safetensors`);
  }
  if (format === "npy" && tensors.length !== 1) {
    throw new ValueError(`npy holds one tensor, not ${tensors.length}; npz and safetensors hold several`);
  }
  const write = (tensors: Named, out: Write): void => {
    if (format === "npy") writeNpy(...tensors[0], out);
    else if (format === "npz") writeNpz(tensors, options.compress === true, out);
    else writeSafetensors(tensors, metadata, { state, ties }, out);
  };
  const writeFiles = (tensors: Named): void => {
    if (INDEX_ENDING.test(path)) {
      const stem = path.replace(/^.*[\\/]/s, "").replace(INDEX_ENDING, "");
      writeShards(path, stem, tensors, state, options, (shard, out) =>
        writeSafetensors(shard, metadata, { ties }, out),
      );
    } else {
      writeAtomically(path, (out) => write(tensors, out));
    }
  };
  return { tensors, write, writeFiles };
}

export function checkedPath(to: string | URL): string {
  if (to === "") throw new ValueError("the path is empty");
  return localPath(to);
}

/**
 * Writes a tensor, or an array or object of them, as safetensors, `.npy` or `.npz`; without a path it gives the bytes.
 * A file is replaced in one step, so a crash leaves the old one whole. A path that ends in `.index.json` gets shards.
 *
 * safetensors also takes nested objects and plain values, and saves a model, an optimiser or a scheduler by its
 * `stateDict()`, which runs as in `tidy`. A module's keys are spelt as in PyTorch, and its tied weights are stored once.
 *
 * @throws {FileError} If the file cannot be written.
 * @throws {ValueError} If the path ends as files of another format do, such as `.pt` or `.onnx`.
 */
export function save(state: object, path: string | URL, options?: SaveOptions): void;
export function save(state: object, options?: SaveOptions): Uint8Array<ArrayBuffer>;
export function save(state: object, to?: string | URL | SaveOptions, options?: SaveOptions): unknown {
  try {
    const isPath = typeof to === "string" || isUrl(to);
    if (!isPath && (options !== undefined || (to !== undefined && !isPlainObject(to))))
      throw new ValueError(`expected a path, not ${showValue(to)}`);
    return scoped(() => {
      const file = isPath ? prepare(state, checkedPath(to), options ?? {}) : prepare(state, "", to ?? {});
      return isPath ? file.writeFiles(file.tensors) : gather(file, file.tensors);
    });
  } catch (error) {
    throw blame(error, "save");
  }
}
