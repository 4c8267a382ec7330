// `saveTo`: `save` for tensors that have to be waited for, and for targets that do.
import { isPlainObject } from "../api/tree.js";
import { blame, FileError, showValue, ValueError } from "../errors.js";
import { untracked } from "../nn/gradients.js";
import { clone, copyToCpu } from "../ops/convert.js";
import { isUrl } from "../realms.js";
import { keep } from "../runtime/scope.js";
import type { HostObject } from "../types.js";
import { checkedPath, gather, INDEX_ENDING, type Prepared, prepare } from "./save.js";
import { PIECE } from "./source.js";
import type { SaveOptions } from "./types.js";
import type { Named } from "./writers.js";

/** What `fs.promises.open` gives. */
export interface NodeFileHandle {
  writeFile(data: Uint8Array): Promise<void>;
}

/** A path, a stream of bytes, or the handle of a file. */
export type SaveTarget =
  string | URL | HostObject<"WritableStream"> | HostObject<"FileSystemFileHandle"> | NodeFileHandle;

type Sink = Partial<WritableStream<Uint8Array> & FileSystemFileHandle & NodeFileHandle>;

/** Calls `use` with the file, and its tensors on the CPU as they are at this call. */
async function withSnapshot<T>(make: () => Prepared, use: (file: Prepared, tensors: Named) => T): Promise<T> {
  let finish = (): T | Promise<T> => undefined as T;
  untracked(() => {
    const file = make();
    if (file.tensors.every(([, { device }]) => device === "cpu")) {
      const result = use(file, file.tensors);
      finish = () => result;
      return;
    }
    const copying = file.tensors.map(async ([, tensor]) =>
      tensor.device === "cpu" ? keep(clone(tensor)) : copyToCpu(tensor, "saveTo"),
    );
    finish = async () => {
      const outcomes = await Promise.allSettled(copying);
      try {
        const copies = await Promise.all(copying);
        return untracked(() =>
          use(
            file,
            file.tensors.map(([name], at) => [name, copies[at]]),
          ),
        );
      } finally {
        for (const outcome of outcomes) if (outcome.status === "fulfilled") outcome.value.dispose();
      }
    };
  });
  return finish();
}

/** A file as pieces of its own, since a writer only lends its bytes, and a stream takes them later. */
function piecesOf(file: Prepared, tensors: Named): Uint8Array[] {
  const pieces: Uint8Array[] = [];
  file.write(tensors, (bytes) => {
    for (let at = 0; at < bytes.length; at += PIECE) pieces.push(new Uint8Array(bytes.subarray(at, at + PIECE)));
  });
  return pieces;
}

/** Writes the pieces, and lets go of each. A stream that fails is aborted, so a page's file keeps its old content. */
async function pour(pieces: Uint8Array[], sink: Sink): Promise<void> {
  pieces.reverse();
  if (sink.writeFile !== undefined) {
    while (pieces.length > 0) await sink.writeFile(pieces.pop() as Uint8Array);
    return;
  }
  const source = new ReadableStream<Uint8Array>({
    pull: (controller) => (pieces.length > 0 ? controller.enqueue(pieces.pop()) : controller.close()),
  });
  await source.pipeTo((await sink.createWritable?.()) ?? (sink as WritableStream));
}

const isSink = (target: unknown): target is Sink =>
  ["getWriter", "createWritable", "writeFile"].some((method) => typeof Object(target)[method] === "function");

async function saveToSink(state: object, sink: Sink, options: SaveOptions): Promise<void> {
  const name = typeof sink.name === "string" ? sink.name : "";
  if (INDEX_ENDING.test(name)) throw new ValueError("shards are several files, so they need a path");
  const pieces = await withSnapshot(() => prepare(state, name, options), piecesOf);
  await pour(pieces, sink).catch((cause) => {
    throw new FileError(`${name || "the target"} cannot be written: ${cause?.message ?? cause}`, undefined, { cause });
  });
}

/**
 * As `save`, but it also takes GPU tensors in Node, and can write to a `WritableStream`, which it closes, or to a file's
 * handle. It saves the state as it is at the call, so training may go on before the promise settles. Nothing is written
 * unless every tensor could be read.
 *
 * @throws {FileError} If the target cannot be written.
 */
export function saveTo(state: object, options?: SaveOptions): Promise<Uint8Array<ArrayBuffer>>;
export function saveTo(state: object, target: SaveTarget, options?: SaveOptions): Promise<void>;
export async function saveTo(state: object, to?: SaveTarget | SaveOptions, options?: SaveOptions): Promise<unknown> {
  try {
    if (typeof to === "string" || isUrl(to)) {
      const path = checkedPath(to);
      return await withSnapshot(
        () => prepare(state, path, options ?? {}),
        (file, tensors) => file.writeFiles(tensors),
      );
    }
    if (isSink(to)) return await saveToSink(state, to, options ?? {});
    if (options !== undefined || (to !== undefined && !isPlainObject(to)))
      throw new ValueError(`expected a path, a WritableStream or a file handle, not ${showValue(to)}`);
    return await withSnapshot(() => prepare(state, "", to ?? {}), gather);
  } catch (error) {
    throw blame(error, "saveTo");
  }
}
