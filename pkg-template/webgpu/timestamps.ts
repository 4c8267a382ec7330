// The GPU's own times for `profile`. While it runs, each op has compute passes of its own, which write a timestamp as
// they begin and end. Empty passes between the ops would not do: Metal gives those no time.
import type { TimeReceiver } from "../runtime/backend.js";
import { type Context, current } from "./context.js";
import { BUFFER } from "./flags.js";
import { readLater } from "./read.js";

/** The passes whose two timestamps fit in one query set. */
const PASSES = 2048;
const QUERY_RESOLVE = 512;

/** The passes that have been stamped on one device since the times were last read. */
class Stamps {
  readonly context: Context;
  passes = 0;
  /** Who waits for the time from the beginning of one pass to the end of another. */
  readonly spans: { first: number; last: number; receive: TimeReceiver }[] = [];
  private readonly sets: GPUQuerySet[] = [];

  constructor(context: Context) {
    this.context = context;
  }

  readonly describePass = (): GPUComputePassDescriptor => {
    const [{ sets }, at] = [this, this.passes++ % PASSES];
    if (at === 0) sets.push(this.context.device.createQuerySet({ type: "timestamp", count: 2 * PASSES }));
    const querySet = sets[sets.length - 1];
    return { timestampWrites: { querySet, beginningOfPassWriteIndex: 2 * at, endOfPassWriteIndex: 2 * at + 1 } };
  };

  async read(): Promise<void> {
    const { context, passes, sets, spans } = this;
    context.queue.describePasses(undefined);
    if (passes === 0) return;
    const buffer = context.createBuffer(16 * passes, QUERY_RESOLVE | BUFFER.COPY_SRC);
    try {
      const encoder = context.encoder();
      for (const [at, set] of sets.entries())
        encoder.resolveQuerySet(set, 0, 2 * Math.min(passes - at * PASSES, PASSES), buffer, 16 * at * PASSES);
      const nanoseconds = new BigUint64Array((await readLater(context, buffer, 0, buffer.size, null)).buffer);
      const timeAt = (at: number): number => Number(nanoseconds[at] % 2n ** 52n) / 1e6;
      // A GPU may reset its clock at any time.
      for (const { first, last, receive } of spans)
        receive(timeAt(2 * first), Math.max(timeAt(2 * first), timeAt(2 * last + 1)));
    } finally {
      for (const used of [...sets, buffer]) used.destroy();
    }
  }
}

let open: Stamps | null = null;
const reads = new Set<Promise<void>>();

/**
 * Marks the start of some work, and returns the function that marks its end; `undefined` if there is no such clock.
 * Work that launches no shader gets no time.
 */
export function startTimer(): ((receive: TimeReceiver) => void) | undefined {
  const { context } = current;
  if (context === null || context.lost !== null || !context.device.features.has("timestamp-query")) return undefined;
  if (open?.context !== context || open.passes >= PASSES / 2) void readTimers();
  open ??= new Stamps(context);
  const [stamps, first] = [open, open.passes];
  context.queue.describePasses(stamps.describePass);
  return (receive) => {
    if (stamps !== open || stamps.passes === first) return;
    context.queue.describePasses(stamps.describePass);
    stamps.spans.push({ first, last: stamps.passes - 1, receive });
  };
}

/** Hands every time so far to its receiver. A fault is left for the user's own read. */
export async function readTimers(): Promise<void> {
  if (open !== null) {
    const read = open
      .read()
      .catch(() => {})
      .finally(() => reads.delete(read));
    open = null;
    reads.add(read);
  }
  await Promise.all(reads);
}
