// The ways to read a file: at once, or as it arrives.
import { blame, showValue, ValueError } from "../errors.js";
import { classOf, isBlob, isUrl } from "../realms.js";
import { checkOptions } from "../runtime/options.js";
import { checkDevice } from "../runtime/placement.js";
import { requireAttached } from "../tensor/dtypes.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Bytes } from "../types.js";
import { headerOf, visitFiles } from "./catalogue.js";
import type { Contents } from "./headers.js";
import { hasFiles, openFile, pathOf } from "./host.js";
import { BytesSource, type Source, type Task } from "./source.js";
import { BlobSource, Download, StreamSource } from "./streams.js";
import { readTensors } from "./tensors.js";
import type { FileHeader, LoadFromOptions, LoadOptions, LoadProgress } from "./types.js";

const LOAD_OPTIONS = ["device", "onHeader", "filter", "transform", "maxBytes"];
/** How long `loadFrom` works before it lets other events in. */
const BUSY_MS = 30;

const isRemote = (name: string): boolean => /^(https?|data|blob):/i.test(name);

function checkLoadOptions(options: LoadFromOptions, names: readonly string[]): void {
  checkOptions(options, names);
  const refuse = (name: keyof LoadFromOptions, wanted: string): never => {
    throw new ValueError(`${name} must be ${wanted}, not ${showValue(options[name])}`);
  };
  for (const name of ["onHeader", "filter", "transform", "onProgress", "fetch"] as const) {
    if (options[name] !== undefined && typeof options[name] !== "function") refuse(name, "a function");
  }
  const { device, maxBytes = 0, signal } = options;
  if (device !== undefined) checkDevice(device);
  if (typeof maxBytes !== "number" || !(maxBytes >= 0)) refuse("maxBytes", "a number from 0 up");
  if (signal !== undefined && typeof signal?.throwIfAborted !== "function") refuse("signal", "an AbortSignal");
}

/** A path, from a path or a `file:` URL. */
export function localPath(name: string | URL): string {
  const text = String(name);
  if (isRemote(text)) throw new ValueError("expected a path, not a URL; loadFrom reads those");
  return /^file:/i.test(text) ? pathOf(text) : text;
}

function openLocal(file: unknown, wanted = "a path or bytes"): Source {
  if (typeof file === "string" || isUrl(file)) return openFile(localPath(file));
  if (ArrayBuffer.isView(file) || /^(Shared)?ArrayBuffer$/.test(classOf(file))) {
    requireAttached(file as Bytes);
    return new BytesSource(file as Bytes);
  }
  throw new ValueError(`expected ${wanted}, not ${showValue(file)}`);
}

/** @internal */
export function openAny(file: unknown, options: LoadFromOptions): Source {
  if (typeof file === "string" || isUrl(file)) {
    if (!hasFiles || isRemote(String(file))) return new Download(String(file), options);
  }
  const kind = classOf(file);
  if (isBlob(file)) return new BlobSource(file);
  if (kind === "Response") return new Download(file as Response, options);
  if (kind === "ReadableStream") return new StreamSource("the stream", async () => file as ReadableStream);
  return openLocal(file, "a URL, a path, a Blob, a Response, a ReadableStream or bytes");
}

/** Runs a reader over a source that never makes it wait. */
function readNow<T>(file: unknown, read: (source: Source) => Task<T>): T {
  const source = openLocal(file);
  try {
    const task = read(source);
    for (;;) {
      const step = task.next();
      if (step.done) return step.value;
    }
  } finally {
    source.close();
  }
}

/**
 * The tensors of a safetensors, GGUF, `.npy`, `.npz` or `torch.save` file, or of a sharded model's index, by name. The
 * content tells the format, and no code in a file is ever run.
 *
 * What `save` wrote comes back with its nesting and its plain values, whose type `State` can give.
 *
 * @throws {FileError} If the file cannot be read, is of another kind, or is corrupt.
 */
export function load<State = Record<string, Tensor>>(file: string | URL | Bytes, options: LoadOptions = {}): State {
  try {
    checkLoadOptions(options, LOAD_OPTIONS);
    return readNow(file, (source) => readTensors(source, options)) as State;
  } catch (error) {
    throw blame(error, "load");
  }
}

/** A file's format, its metadata, and the dtype and shape of each tensor. It reads no elements. */
export function inspectFile(file: string | URL | Bytes): FileHeader {
  const all: Contents = { format: "safetensors", metadata: {}, entries: [] };
  const onIndex = (metadata: Contents["metadata"]): void => {
    all.metadata = metadata;
  };
  const onFile = (_: Source, { format, metadata, entries }: Contents): undefined => {
    Object.assign(all, { format, metadata: { ...metadata, ...all.metadata }, entries: all.entries.concat(entries) });
  };
  try {
    readNow(file, (source) => visitFiles(source, { onIndex, onFile }));
    return headerOf(all);
  } catch (error) {
    throw blame(error, "inspectFile");
  }
}

/** Follows the bytes of a file, or of the shards of an index one after another. */
class Progress {
  #source: Source;
  #before = 0;
  #reported = 0;
  /** What an index says that its tensors take. */
  #stated: number | undefined;

  constructor(source: Source) {
    this.#source = source;
  }

  readonly onIndex = ({ total_size: size }: Contents["metadata"]): void => {
    this.#stated = typeof size === "number" && size >= 0 ? size : Infinity;
  };

  readonly onOpen = (shard: Source): void => {
    this.#before = this.#finished();
    this.#source = shard;
  };

  #finished(): number {
    const [loaded, total] = this.#source.progress();
    return this.#before + (total < Infinity ? total : loaded);
  }

  /** `undefined` if nothing has arrived since the last. */
  next(): LoadProgress | undefined {
    const [current, size] = this.#source.progress();
    const loaded = this.#before + current;
    if (loaded <= this.#reported) return undefined;
    this.#reported = loaded;
    const total = Math.max(this.#stated ?? size, loaded);
    return { loaded, total: total < Infinity ? total : undefined };
  }

  last(): LoadProgress {
    const loaded = Math.max(this.#finished(), this.#reported);
    return { loaded, total: loaded };
  }
}

/** Waits for a promise, but no longer than until an abort. */
export function unlessAborted(promise: Promise<unknown>, signal: AbortSignal | undefined): Promise<unknown> {
  if (signal === undefined) return promise;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).then(() => signal.removeEventListener("abort", abort));
  });
}

async function readLater(source: Source, options: LoadFromOptions): Promise<object> {
  const { onProgress, signal } = options;
  const progress = new Progress(source);
  const task = readTensors(source, options, { onIndex: progress.onIndex, onOpen: progress.onOpen });
  try {
    for (let due = performance.now() + BUSY_MS; ; ) {
      signal?.throwIfAborted();
      const step = task.next();
      if (step.done) {
        onProgress?.(progress.last());
        return step.value;
      }
      if (step.value !== undefined) await unlessAborted(step.value, signal);
      if (performance.now() > due) {
        await pause();
        due = performance.now() + BUSY_MS;
      }
      const report = progress.next();
      if (report !== undefined) onProgress?.(report);
    }
  } finally {
    // Runs the reader's own clean-up, if it was left waiting.
    task.return({});
    source.close();
  }
}

/** @internal Lets other events in. A timer would do, but a hidden page runs one a second. */
export function pause(): Promise<unknown> {
  if (hasFiles) return new Promise((resolve) => setTimeout(resolve));
  const { port1, port2 } = new MessageChannel();
  port2.postMessage(null);
  return new Promise((resolve) => {
    port1.onmessage = () => resolve(port1.close());
  });
}

/**
 * As `load`, but it streams: each tensor goes into place as its bytes arrive, and other events go on meanwhile. Outside
 * a page, a string that is no URL is a path.
 *
 * @throws {FileError} Also if the download fails.
 */
export async function loadFrom<State = Record<string, Tensor>>(
  file: string | URL | Blob | Response | ReadableStream<Uint8Array> | Bytes,
  options: LoadFromOptions = {},
): Promise<State> {
  try {
    checkLoadOptions(options, [...LOAD_OPTIONS, "onProgress", "signal", "fetch"]);
    return (await readLater(openAny(file, options), options)) as State;
  } catch (error) {
    throw blame(error, "loadFrom");
  }
}
