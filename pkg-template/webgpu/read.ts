// From a GPU buffer to JavaScript. Each read brings the status with it, so that no failure can look like data.
import { canWaitForGpu } from "../device/support.js";
import { DeviceError } from "../errors.js";
import { MAX_CANVAS_BYTES, readThroughCanvases } from "./canvas-read.js";
import { type Context, STATUS_BYTES } from "./context.js";
import { type Doubt, LOG_BYTES } from "./faults.js";
import { BUFFER, roundUp } from "./flags.js";

const SMALL_STAGE = 4096;

/** Mappable buffers of `SMALL_STAGE` bytes that no read is using. */
const idleStages = new WeakMap<Context, GPUBuffer[]>();

/** Some bytes of a buffer, and how many faults the GPU had logged when they were copied. */
type Fetched = [bytes: Uint8Array<ArrayBuffer>, faults: number];

/** Submits copies of the status, and after it of the words that hold some bytes. Returns the submission's number. */
function stage(context: Context, source: GPUBuffer, start: number, length: number, target: GPUBuffer): number {
  const [encoder, skipped, submission] = [context.encoder(), start % 4, context.queue.submission()];
  encoder.copyBufferToBuffer(context.status, 0, target, 0, STATUS_BYTES);
  if (length > 0)
    encoder.copyBufferToBuffer(source, start - skipped, target, STATUS_BYTES, roundUp(skipped + length, 4));
  context.queue.submit();
  return submission;
}

async function fetchLater(context: Context, source: GPUBuffer, start: number, length: number): Promise<Fetched> {
  const most = (context.maxBytes - 2 * STATUS_BYTES) & ~15;
  if (length > most) {
    const halves = [fetchLater(context, source, start, most), fetchLater(context, source, start + most, length - most)];
    const [whole, parts] = [new Uint8Array(length), await Promise.all(halves)];
    for (const [at, [part]] of parts.entries()) whole.set(part, at * most);
    return [whole, parts[1][1]];
  }
  const size = Math.max(roundUp(STATUS_BYTES + length + 3, 8), SMALL_STAGE);
  const idle = idleStages.get(context) ?? [];
  idleStages.set(context, idle);
  const target = (size === SMALL_STAGE && idle.pop()) || context.createBuffer(size, BUFFER.MAP_READ | BUFFER.COPY_DST);
  const [first, submission] = [STATUS_BYTES + (start % 4), stage(context, source, start, length, target)];
  let reusable = false;
  try {
    const mapping = context.watched("validation", () => target.mapAsync(BUFFER.MAP_READ));
    const [mapped] = await context.waits.until(Promise.allSettled([mapping, ...context.pending]));
    // A loss may be announced a little after the mapping that it ends.
    if (mapped.status === "rejected")
      await Promise.race([context.device.lost, new Promise((go) => setTimeout(go, 50))]);
    const bytes = new Uint8Array(mapped.status === "rejected" ? new ArrayBuffer(size) : target.getMappedRange());
    const faults = context.verify(bytes, submission);
    reusable = size === SMALL_STAGE && idle.length < 16;
    return [bytes.slice(first, first + length), faults];
  } finally {
    if (reusable) target.unmap();
    if (reusable) idle.push(target);
    else target.destroy();
  }
}

function fetchNow(context: Context, source: GPUBuffer, start: number, length: number): Fetched {
  const [whole, most] = [new Uint8Array(length), MAX_CANVAS_BYTES - 2 * STATUS_BYTES];
  let faults = 0;
  for (let done = 0; done < length; done += most) {
    const [first, count] = [STATUS_BYTES + ((start + done) % 4), Math.min(most, length - done)];
    let submission = 0;
    const bytes = readThroughCanvases(context, first + count, (target) => {
      submission = stage(context, source, start + done, count, target);
    });
    faults = context.verify(bytes, submission);
    whole.set(bytes.subarray(first, first + count), done);
  }
  return [whole, faults];
}

function absorbLog(context: Context, [log, count]: Fetched): void {
  context.faults.absorb(count, new DataView(log.buffer));
}

/**
 * The bytes as they are once all that is queued has run. It throws the fault of `doubt`, which is theirs, or without
 * that argument any fault that no read has thrown.
 */
export async function readLater(
  context: Context,
  source: GPUBuffer,
  start: number,
  length: number,
  doubt?: Doubt | null,
): Promise<Uint8Array<ArrayBuffer>> {
  const { faults, status } = context;
  const mark = faults.mark();
  const [bytes, count] = await fetchLater(context, source, start, length);
  if (faults.isBehind(count)) absorbLog(context, await fetchLater(context, status, STATUS_BYTES, LOG_BYTES));
  faults.settle(mark);
  if (doubt === undefined) faults.reportAny();
  else faults.report(doubt);
  return bytes;
}

/** As `readLater`, but it waits. */
export function readNow(
  context: Context,
  source: GPUBuffer,
  start: number,
  length: number,
  doubt: Doubt | null,
): Uint8Array {
  if (length === 0) return new Uint8Array(0);
  if (!canWaitForGpu())
    throw new DeviceError("this host cannot wait for the GPU, so a tensor there is read with await tensor.data()");
  const { faults, status } = context;
  const mark = faults.mark();
  const [bytes, count] = fetchNow(context, source, start, length);
  if (faults.isBehind(count)) absorbLog(context, fetchNow(context, status, STATUS_BYTES, LOG_BYTES));
  faults.settle(mark);
  faults.report(doubt);
  return bytes;
}

/** Rejects if a value with this doubt is spoilt. It asks the GPU only if that is not known yet. */
export async function requireSound(context: Context, doubt: Doubt | null): Promise<void> {
  if (doubt === null || doubt.fault !== undefined) context.faults.report(doubt);
  else await readLater(context, context.status, 0, 0, doubt);
}

const settling = new WeakSet<Context>();

/** Keeps the doubts of a program that seldom reads from piling up, by a read of its own. */
export function settleIfCrowded(context: Context): void {
  if (!context.faults.isCrowded || context.lost !== null || settling.has(context)) return;
  settling.add(context);
  // Work that the GPU has dropped is reported by the tensors that it wrote.
  void readLater(context, context.status, 0, 0, null)
    .catch(() => {})
    .then(() => settling.delete(context));
}
