// Starts and stops the workers. Jobs are posted and shared in Rust: see `src/cpu/parallel/team.rs`.
import { MargayError, showValue, ValueError } from "../errors.js";
import { setPool } from "../generated/margay.js";
import { isError } from "../realms.js";
import { isShared, memory } from "../runtime/address-space.js";
import { coreCount, setting, spareAddressSpace, startWorker, threadObstacle } from "../runtime/host.js";
import { module, trapError, unwind, wasm } from "../runtime/wasm.js";
import { BOARD_WORDS, FAILED, JOINED, LIMIT, UNFINISHED, WAITING, type WorkerHandle } from "./board.js";

const MAX_THREADS = 64;
/** Unasked, margay takes no more: each worker costs about 10 MB, and few ops gain from more. */
const DEFAULT_MAX_THREADS = 8;
const STACK_BYTES = 512 * 1024;
/** The address space that a worker may reserve as it starts, and what is left to the application beside the workers. */
const [WORKER_BYTES, APPLICATION_BYTES] = [192 * 2 ** 20, 256 * 2 ** 20];
/** A worker that holds a task for this long, and for 20 times the whole job's expected time, is taken for dead. */
const PATIENCE_MS = 10_000;
const STARTING_MS = 2000;
const WAIT_SLICE_MS = 50;

export const board = new Int32Array(memory.buffer, wasm.boardAddress(), BOARD_WORDS);

/** Thread `n` is at `n - 1`. */
let workers: WorkerHandle[] = [];
/** The count that was asked for, and by what. */
let wanted: { count: number; reason: string } | undefined;
/** Why the workers were given up. */
let failure = isShared ? undefined : "the host refuses a shared memory";
let canBlock = true;

function checkCount(count: unknown, what: string, op?: string): number {
  if (typeof count === "number" && Number.isInteger(count) && count >= 1 && count <= MAX_THREADS) return count;
  throw new ValueError(`${what} must be a whole number from 1 up to ${MAX_THREADS}, not ${showValue(count)}`, op);
}

const fromEnvironment = setting("MARGAY_THREADS");
if (fromEnvironment !== undefined) {
  const count = checkCount(Number(fromEnvironment) || fromEnvironment, "MARGAY_THREADS");
  wanted = { count, reason: "MARGAY_THREADS asks for it" };
}

function plan(): { count: number; reason: string } {
  if (wanted === undefined) {
    const cores = coreCount();
    const reason = `the host offers ${cores} core${cores === 1 ? "" : "s"}`;
    wanted = { count: Math.min(cores, DEFAULT_MAX_THREADS), reason };
  }
  if (wanted.count > workers.length + 1) {
    // V8 aborts the process if a worker finds no address space. Those that are still starting have yet to take theirs.
    const room = Math.floor((spareAddressSpace() - APPLICATION_BYTES) / WORKER_BYTES);
    const count = 1 + Math.max(workers.length, Atomics.load(board, JOINED) + room);
    if (count < wanted.count) wanted = { count, reason: "ulimit -v leaves no address space for more" };
  }
  const obstacle = wanted.count > 1 ? (failure ?? threadObstacle()) : undefined;
  return obstacle === undefined ? wanted : { count: 1, reason: obstacle };
}

function setLimit(count: number): void {
  Atomics.store(board, LIMIT, count);
  Atomics.notify(board, LIMIT);
}

/** Goes on with one thread for good: a worker takes a moment to stop, so its stack and its number cannot be reused. */
function giveUp(reason: string): void {
  failure = reason;
  setLimit(1);
  for (const worker of workers) worker.terminate();
  workers = [];
  Atomics.store(board, JOINED, 0);
}

/** Starts the workers that are missing. They join in when they are ready. */
function start(): void {
  const { count } = plan();
  const onFailure = (cause: unknown) => {
    if (failure === undefined) giveUp(`a worker failed: ${isError(cause) ? cause.message : cause}`);
  };
  setLimit(count);
  try {
    while (workers.length < count - 1) {
      const stack = wasm.allocateBlock(STACK_BYTES) >>> 0;
      if (stack === 0) throw new Error("there is no memory for its stack");
      const thread = workers.length + 1;
      workers.push(
        startWorker({ module, memory, board: board.byteOffset, thread, stackTop: stack + STACK_BYTES }, onFailure),
      );
    }
  } catch (error) {
    onFailure(error);
  }
}

/** Sleeps a little while `unfinished` tasks are left. A page's own thread may not, and returns at once. */
function doze(unfinished: number): void {
  try {
    if (canBlock) Atomics.wait(board, UNFINISHED, unfinished, WAIT_SLICE_MS);
  } catch {
    canBlock = false;
  }
}

/** Waits for the tasks that workers hold, and gives the nanoseconds that took. */
function wait(jobNanos: number): number {
  let waited = 0;
  let before = performance.now();
  Atomics.store(board, WAITING, 1);
  for (let left = Atomics.load(board, UNFINISHED); left > 0; left = Atomics.load(board, UNFINISHED)) {
    if (waited > PATIENCE_MS + (20 * jobNanos) / 1e6) {
      giveUp("a worker stopped in the middle of a task");
      Atomics.store(board, FAILED, 1);
      break;
    }
    doze(left);
    // A longer step means that the whole process stood still, which is not the worker's fault.
    const now = performance.now();
    waited += Math.min(now - before, 2 * WAIT_SLICE_MS);
    before = now;
  }
  Atomics.store(board, WAITING, 0);
  return waited * 1e6;
}

function fail(): never {
  unwind();
  if (failure === undefined) throw trapError("a task failed on a worker");
  throw new MargayError(`${failure}; a tensor being changed in place may be half done, and later ops use one thread`);
}

let listener: ((ms: number) => unknown) | undefined;

/** Has a function told of the large ops' time so far, whenever that has grown by half. It is called inside a kernel. */
export function onMoreWork(next: typeof listener): void {
  listener = next;
}

function noteWork(nanos: number): void {
  start();
  listener?.(nanos / 1e6);
}

setPool({ noteWork, wait, fail });

export const workerCount = (): number => workers.length;

/** Sets the most threads that kernels may use, and starts their workers. `info()` tells how many they do use. */
export function setNumThreads(count: number): void {
  wanted = { count: checkCount(count, "the count", "setNumThreads"), reason: "setNumThreads asked for it" };
  start();
}

/** Waits, but not for long, for the workers that are starting. */
export async function workersSettled(): Promise<void> {
  for (let waited = 0; waited < STARTING_MS && Atomics.load(board, JOINED) < workers.length; waited += 5) {
    await new Promise((done) => setTimeout(done, 5));
  }
}

/** The threads that a large op runs on once the workers are up, and why. */
export function threadState(): { count: number; reason: string } {
  const { count, reason } = plan();
  const ready = Math.min(Atomics.load(board, JOINED), count - 1);
  if (ready === count - 1) return { count, reason };
  const state =
    workers.length === 0 ? "workers start at the first large op" : `${ready} of ${count - 1} workers are up`;
  return { count, reason: `${reason}; ${state}` };
}
