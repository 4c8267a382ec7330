// The GPU's own times for `profile`, from timestamps that empty passes write between the ops.
import type { TimeReceiver } from "../runtime/backend.js";
import { type Context, current } from "./context.js";
import { BUFFER } from "./flags.js";
import { readLater } from "./read.js";

/** The most that one query set holds. */
const STAMPS = 4096;
const QUERY_RESOLVE = 512;

let open: { context: Context; querySet: GPUQuerySet; receivers: TimeReceiver[] } | null = null;
const reads = new Set<Promise<void>>();

function stamp({ context, querySet }: NonNullable<typeof open>, beginningOfPassWriteIndex: number): void {
  context.encoder().beginComputePass({ timestampWrites: { querySet, beginningOfPassWriteIndex } }).end();
}

/** Marks the start of some work, and returns the function that marks its end; `undefined` if there is no such clock. */
export function startTimer(): ((receive: TimeReceiver) => void) | undefined {
  const { context } = current;
  if (context === null || context.lost !== null || !context.device.features.has("timestamp-query")) return undefined;
  if (open?.context !== context || open.receivers.length === STAMPS / 2) void readTimers();
  open ??= { context, querySet: context.device.createQuerySet({ type: "timestamp", count: STAMPS }), receivers: [] };
  const [stamps, at] = [open, open.receivers.push(() => {}) - 1];
  stamp(stamps, 2 * at);
  return (receive) => {
    if (stamps !== open) return;
    stamps.receivers[at] = receive;
    stamp(stamps, 2 * at + 1);
  };
}

/** Hands every time so far to its receiver. A fault is left for the user's own read. */
export async function readTimers(): Promise<void> {
  if (open !== null) {
    const { context, querySet, receivers } = open;
    open = null;
    const buffer = context.createBuffer(16 * receivers.length, QUERY_RESOLVE | BUFFER.COPY_SRC);
    context.encoder().resolveQuerySet(querySet, 0, 2 * receivers.length, buffer, 0);
    const read = readLater(context, buffer, 0, buffer.size, null)
      .then((bytes) => {
        const times = Array.from(
          new BigUint64Array(bytes.buffer),
          (nanoseconds) => Number(nanoseconds % 2n ** 52n) / 1e6,
        );
        // A GPU may reset its clock at any time.
        for (const [at, receive] of receivers.entries())
          receive(times[2 * at], Math.max(times[2 * at], times[2 * at + 1]));
      })
      .catch(() => {})
      .finally(() => {
        querySet.destroy();
        buffer.destroy();
        reads.delete(read);
      });
    reads.add(read);
  }
  await Promise.all(reads);
}
