// Reads a file's tensors one by one, each straight into its own storage.

import { DTypeError, MargayError, OutOfMemoryError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { cpu, create } from "../runtime/dispatch.js";
import { onDevice, placement } from "../runtime/placement.js";
import { scoped } from "../runtime/scope.js";
import { synchronous } from "../runtime/synchronous.js";
import { DTYPE_INFOS, dtypeInfo } from "../tensor/dtypes.js";
import { checkedLayout, convert, copyTo } from "../tensor/input.js";
import type { Layout } from "../tensor/layout.js";
import { storageOf, Tensor } from "../tensor/tensor.js";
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

function* readTensor(file: Source, entry: Entry, layout: Layout, { transform, device }: LoadOptions): Task<Tensor> {
  // The CPU's own `create` gives real storage even inside a trace, but only the dispatcher knows complex numbers.
  const raw = entry.dtype.startsWith("complex") ? onDevice("cpu", () => create(layout)) : cpu.create(layout);
  let source = file;
  let result: Tensor | undefined;
  try {
    source = entry.open?.() ?? file;
    const end = endOf(entry);
    const reached = yield* copyRange(source, entry.offset, end, () => storageOf(raw).view(), { release: true });
    if (reached < end) {
      throw source.error(`the file is truncated: it ends inside tensor ${quoted(entry.name)}, before byte ${end}`);
    }
    result = scoped(() => {
      const kept: unknown = onDevice("cpu", () => {
        const tensor = settle(raw, entry);
        return transform === undefined ? tensor : answerOf("transform", transform(tensor, entry.name));
      });
      if (!(kept instanceof Tensor)) throw new ValueError(`transform must return a tensor, not ${showValue(kept)}`);
      const found = storageOf(kept).device;
      const wanted = device ?? (found === "cpu" ? placement.device : found);
      return found === wanted ? kept : copyTo(kept, wanted);
    });
    return result;
  } finally {
    if (result !== raw) raw.dispose();
    if (source !== file) source.close();
  }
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

  function* onFile(source: Source, contents: Contents): Task<void> {
    answerOf("onHeader", onHeader?.(headerOf(contents)));
    for (const { name } of contents.entries) tensors.set(name, undefined);
    const wanted = contents.entries.filter(
      (entry) => filter === undefined || answerOf("filter", filter(entry.name, storedTensor(entry))),
    );
    // Whatever can be refused is, before the first allocation.
    const layouts = wanted.map((entry) => layoutOf(source, entry));
    total = wanted.reduce((sum, { bytes }) => sum + bytes, total);
    const limit = maxBytes ?? (contents.format === "npz" ? MAX_ARCHIVE_BYTES : Infinity);
    if (total > limit) throw source.error(`the tensors take ${total} bytes, which is more than maxBytes, ${limit}`);
    for (const [at, entry] of wanted.entries()) {
      tensors.set(entry.name, yield* readTensor(source, entry, layouts[at], options));
    }
  }

  let result: object | undefined;
  try {
    result = joinState(root, tensors, yield* visitFiles(root, { ...watcher, maxBytes, onFile }));
    return result;
  } finally {
    if (result === undefined) for (const tensor of tensors.values()) tensor?.dispose();
  }
}
