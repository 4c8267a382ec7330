// Reads a file's tensors one by one, each straight into its own storage.

import { conj } from "../complex/ops.js";
import { DTypeError, MargayError, OutOfMemoryError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { clone, detach } from "../ops/convert.js";
import { cpu, create } from "../runtime/dispatch.js";
import { onDevice, placement } from "../runtime/placement.js";
import { scoped } from "../runtime/scope.js";
import { synchronous } from "../runtime/synchronous.js";
import { DTYPE_INFOS, dtypeInfo } from "../tensor/dtypes.js";
import { checkedLayout, convert, copyTo } from "../tensor/input.js";
import type { Layout } from "../tensor/layout.js";
import { fillsStorage, storageOf, Tensor } from "../tensor/tensor.js";
import { headerOf, storedTensor, type Visitor, visitFiles } from "./catalogue.js";
import { type Contents, type Entry, endOf, quoted } from "./headers.js";
import { MAX_ARCHIVE_BYTES } from "./limits.js";
import { joinState } from "./notes.js";
import { parsers } from "./parsers/index.js";
import { copyRange, type Source, type Task } from "./source.js";
import type { LoadOptions } from "./types.js";

/** What the callback in an option returned. */
const answerOf = <T>(option: string, result: T): T =>
  synchronous(result, undefined, `await what ${option} needs before the load`);

/** The layout of an entry's bytes as they lie in the file. */
function layoutOf(source: Source, { name, dtype, shape, bytes, columnMajor }: Entry): Layout {
  const where = `${source.label}: tensor ${quoted(name)}`;
  if (!DTYPE_INFOS.some((info) => info.name === dtype)) {
    throw new DTypeError(
      `${where} has dtype ${dtype.slice(0, 60)}, which margay lacks; the filter option can leave it out`,
    );
  }
  if (bytes >= 2 ** 31) throw new OutOfMemoryError(`${where} takes ${bytes} bytes: the limit is 2 GiB a tensor`);
  let layout: Layout;
  try {
    // Kernels count on a bool being 0 or 1, so its bytes are cast.
    layout = checkedLayout(dtypeInfo(dtype === "bool" ? "uint8" : dtype), columnMajor ? shape.toReversed() : shape);
  } catch (error) {
    throw error instanceof MargayError ? source.error(`tensor ${quoted(name)}: ${error.message}`) : error;
  }
  if (layout.bytes !== bytes) {
    throw source.error(
      `tensor ${quoted(name)} of ${dtype} ${showShape(shape)} needs ${layout.bytes} bytes, not ${bytes}`,
    );
  }
  return layout;
}

/** Puts in order the bytes and the dims of a tensor that nobody else has seen. */
function settle(raw: Tensor, { dtype, swap, columnMajor, isPacked }: Entry): Tensor {
  if (isPacked) parsers().unpackSixBits(storageOf(raw).view());
  if (swap > 0) parsers().swapBytes(storageOf(raw).view(), swap);
  const { name } = dtypeInfo(dtype);
  if (!columnMajor || raw.ndim < 2) return convert(raw, name);
  return P.cast(P.permute(raw, [...raw.shape.keys()].reverse()), name);
}

/** The bytes that are read for some entries: those of an entry itself, or of the whole that they are views of. */
interface Reading {
  readonly whole: Entry;
  readonly layout: Layout;
  readonly entries: Entry[];
}

/** In the order of the file. */
function readingsOf(source: Source, entries: readonly Entry[]): Reading[] {
  const readings = new Map<Entry, Reading>();
  for (const entry of entries) {
    const [layout, whole] = [layoutOf(source, entry), entry.view?.whole ?? entry];
    const reading = readings.get(whole) ?? {
      whole,
      layout: whole === entry ? layout : layoutOf(source, whole),
      entries: [],
    };
    readings.set(whole, reading);
    reading.entries.push(entry);
  }
  return [...readings.values()].sort((a, b) => (a.whole.position ?? 0) - (b.whole.position ?? 0));
}

/** An entry's tensor, as a view of the whole that was read for it. */
function viewOf(whole: Tensor, { shape, view }: Entry): Tensor {
  if (view === undefined) return whole;
  let tensor = detach(view.strides === undefined ? whole : P.asStrided(whole, shape, view.strides, view.offset));
  if (view.isConjugated) tensor = conj(tensor);
  return view.isNegated ? P.neg(tensor) : tensor;
}

/** What to keep of each entry, on its device. `transform` may write its argument, so it is not shown shared storage. */
function finish(whole: Tensor, entries: readonly Entry[], { transform, device }: LoadOptions): Tensor[] {
  const placed = (tensor: Tensor): Tensor => {
    const found = storageOf(tensor).device;
    const wanted = device ?? (found === "cpu" ? placement.device : found);
    return found === wanted ? tensor : copyTo(tensor, wanted);
  };
  if (transform === undefined) {
    const there = placed(whole);
    return entries.map((entry) => viewOf(there, entry));
  }
  return entries.map((entry, at) =>
    scoped(() => {
      const kept: unknown = onDevice("cpu", () => {
        const tensor = viewOf(whole, entry);
        const isOwn = at === entries.length - 1 && fillsStorage(tensor);
        return answerOf("transform", transform(isOwn ? tensor : clone(tensor), entry.name));
      });
      if (!(kept instanceof Tensor)) throw new ValueError(`transform must return a tensor, not ${showValue(kept)}`);
      return placed(kept);
    }),
  );
}

/** With `release`, no byte up to the end of this reading is read again. */
function* read(
  file: Source,
  { whole, layout, entries }: Reading,
  options: LoadOptions,
  release: boolean,
): Task<Tensor[]> {
  yield* whole.verify?.() ?? [];
  // The CPU's own `create` gives real storage even inside a trace, but only the dispatcher knows complex numbers.
  const raw = whole.dtype.startsWith("complex") ? onDevice("cpu", () => create(layout)) : cpu.create(layout);
  let source = file;
  let results: Tensor[] = [];
  try {
    source = whole.open?.() ?? file;
    const end = endOf(whole);
    const reached = yield* copyRange(source, whole.offset, end, () => storageOf(raw).view(), { release });
    if (reached < end) {
      throw source.error(`the file is truncated: it ends inside tensor ${quoted(whole.name)}, before byte ${end}`);
    }
    results = scoped(() =>
      finish(
        onDevice("cpu", () => settle(raw, whole)),
        entries,
        options,
      ),
    );
    return results;
  } finally {
    if (!results.includes(raw)) raw.dispose();
    if (source !== file) source.close();
  }
}

/** What a reading allocates: its whole, and each view that is copied. */
function bytesOf({ whole, entries }: Reading, { transform }: LoadOptions): number {
  const isCopied = ({ view, bytes }: Entry, at: number): boolean =>
    view !== undefined &&
    (view.isConjugated || view.isNegated || (transform !== undefined && (at > 0 || bytes !== whole.bytes)));
  return entries.filter(isCopied).reduce((sum, { bytes }) => sum + bytes, whole.bytes);
}

/**
 * A file from PyTorch gives its tensors by their dotted names. The other entries of its top level, which are containers
 * and plain values, are properties too, but are not enumerable.
 */
function flattened(tensors: ReadonlyMap<string, Tensor | undefined>, nested: object): object {
  const flat = Object.fromEntries([...tensors].filter(([, tensor]) => tensor !== undefined));
  for (const [key, value] of Object.entries(nested))
    if (!Object.hasOwn(flat, key)) Object.defineProperty(flat, key, { value, writable: true, configurable: true });
  return flat;
}

/** All that `load` gives. If it fails or is stopped, what it had read is freed. */
export function* readTensors(
  root: Source,
  options: LoadOptions,
  watcher: Pick<Visitor, "onIndex" | "onOpen"> = {},
): Task<object> {
  const { onHeader, filter, maxBytes } = options;
  const tensors = new Map<string, Tensor | undefined>();
  let total = 0;
  let isFromPyTorch = false;

  function* onFile(source: Source, contents: Contents): Task<void> {
    isFromPyTorch = contents.format === "pytorch";
    answerOf("onHeader", onHeader?.(headerOf(contents)));
    for (const { name } of contents.entries) tensors.set(name, undefined);
    const wanted = contents.entries.filter(
      (entry) => filter === undefined || answerOf("filter", filter(entry.name, storedTensor(entry))),
    );
    // Whatever can be refused is, before the first allocation.
    const readings = readingsOf(source, wanted);
    total = readings.reduce((sum, reading) => sum + bytesOf(reading, options), total);
    const limit = maxBytes ?? (contents.isCompressed ? MAX_ARCHIVE_BYTES : Infinity);
    if (total > limit) throw source.error(`the tensors take ${total} bytes, which is more than maxBytes, ${limit}`);
    for (const [at, reading] of readings.entries()) {
      // PyTorch may see one storage in several dtypes, and then it is read for each.
      const { position } = reading.whole;
      const results = yield* read(
        source,
        reading,
        options,
        position === undefined || position !== readings[at + 1]?.whole.position,
      );
      for (const [at, { name }] of reading.entries.entries()) tensors.set(name, results[at]);
    }
  }

  let result: object | undefined;
  try {
    const nested = joinState(root, tensors, yield* visitFiles(root, { ...watcher, maxBytes, onFile }));
    result = isFromPyTorch ? flattened(tensors, nested) : nested;
    return result;
  } finally {
    if (result === undefined) for (const tensor of tensors.values()) tensor?.dispose();
  }
}
