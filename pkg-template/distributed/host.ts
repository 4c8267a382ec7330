// Node, Bun and Deno: starting ranks, and finding out whether this is one. The browser build has `host.browser.ts`.
import { resolve } from "node:path";
import { isMainThread, type MessagePort, parentPort, Worker, workerData } from "node:worker_threads";
import { entropy, fingerprint } from "../generated/margay.js";
import { coreCount, setting } from "../runtime/host.js";
import { requireModule } from "../runtime/node-loader.js";
import { setNumThreads, threadState } from "../threads/pool.js";
import type { Job } from "./launch.js";
import { isMpiRank, ownBinding, requireAlone, shareOfCores } from "./launcher.js";
import { type Koffi, MpiTransport } from "./mpi.js";
import { alone, DistributedError, encodeCall, type Transport, wordOf } from "./transport.js";
import { bufferFor, markEnded, type Seat, WorkerTransport } from "./workers.js";

/** What a rank tells its launcher. */
interface Report {
  readonly margayOutput?: readonly ["stdout" | "stderr", string | Uint8Array];
  readonly margayFailure?: string;
}

const seat = (workerData as { margayRank?: Seat } | null | undefined)?.margayRank;
const report = (message: Report): void => (parentPort as MessagePort).postMessage(message);

// A worker's own streams hold output back until its event loop turns, which it does not during a training loop.
for (const name of seat === undefined ? [] : (["stdout", "stderr"] as const)) {
  process[name].write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
    report({
      margayOutput: [name, typeof rest[0] === "string" ? Buffer.from(chunk as string, rest[0] as "utf8") : chunk],
    });
    const done = rest.at(-1);
    if (typeof done === "function") process.nextTick(done, null);
    return true;
  };
}

function loadKoffi(): Koffi {
  try {
    return requireModule("koffi") as Koffi;
  } catch (cause) {
    const isMissing = (cause as { code?: string }).code?.endsWith("MODULE_NOT_FOUND");
    const message = isMissing ? "MPI needs a package: run `npm install koffi`" : `koffi did not load: ${cause}`;
    throw new DistributedError(message, undefined, { cause });
  }
}

/** Leaves the machine's other ranks their cores. Launchers bind ranks in many ways, so the ranks compare what they got. */
function shareCores(transport: Transport): void {
  const binding = ownBinding();
  const own = [binding.machine, binding.machine + binding.mask].map((text) => fingerprint(0, Buffer.from(text)) >>> 0);
  const calls = transport.meet(encodeCall("world", "", own));
  const [onMachine, onSameCores] = own.map((word, at) => calls.filter((call) => wordOf(call, at) === word).length);
  const share = shareOfCores(binding, onMachine, onSameCores);
  if (setting("MARGAY_THREADS") === undefined && threadState().count > share) setNumThreads(share);
}

/** Whether this script is one rank of a job that `launch` or MPI started. */
export const isRank: boolean = seat !== undefined || (isMainThread && isMpiRank());

/** The transport of whatever started this script. */
export function openTransport(): Transport {
  if (seat !== undefined) return new WorkerTransport(seat, (margayFailure) => report({ margayFailure }));
  if (!isMainThread) return alone;
  if (!isMpiRank()) {
    requireAlone();
    return alone;
  }
  const transport = new MpiTransport(loadKoffi());
  shareCores(transport);
  return transport;
}

/**
 * How long the ranks of a failed job get to end by themselves. They often throw at the same moment, and Node aborts the
 * whole process if a worker is terminated just as it handles an uncaught error.
 */
const GRACE_MS = 100;

/** Runs a script on workers until all have ended, or until one fails and the others have been stopped. */
export async function runRanks(script: string | URL, job: Job): Promise<void> {
  const { ranks: size, threads, timeoutMs, signal } = job;
  if (seat !== undefined)
    throw new DistributedError("a rank cannot launch others; test world().transport before calling launch");
  const file = typeof script !== "string" ? script : script.startsWith("file:") ? new URL(script) : resolve(script);
  const [buffer, seed, hasOwnCore] = [bufferFor(size), entropy(), size * threads <= coreCount()];
  const workers: Worker[] = [];
  const endings: Promise<void>[] = [];
  let failure: { error: unknown } | undefined;
  const terminate = (): void => {
    for (const worker of workers) void worker.terminate();
  };
  const fail = (rank: number, what: string, cause?: unknown): void => {
    if (failure !== undefined) return;
    const options = cause === undefined ? undefined : { cause };
    failure = { error: new DistributedError(`rank ${rank} ${what}`, undefined, options) };
    setTimeout(terminate, GRACE_MS).unref();
  };
  const abort = (): void => {
    failure ??= { error: signal?.reason };
    terminate();
  };

  const start = (rank: number): void => {
    const margayRank: Seat = { buffer, rank, size, seed, timeoutMs, hasOwnCore };
    const env = { ...process.env, MARGAY_THREADS: String(threads) };
    // A worker inherits flags, but one that runs a file refuses those for a program given as text.
    const execArgv = process.execArgv.some((flag) => flag.startsWith("--input-type")) ? [] : undefined;
    const worker = new Worker(file, { workerData: { margayRank }, argv: [...job.args], env, execArgv });
    workers.push(worker);
    worker.on("message", (message: Report | null) => {
      if (message?.margayOutput !== undefined) process[message.margayOutput[0]].write(message.margayOutput[1]);
      if (message?.margayFailure !== undefined) fail(rank, `failed: ${message.margayFailure}`);
    });
    worker.on("error", (cause: Error | null) => fail(rank, `failed: ${cause?.message ?? cause}`, cause));
    endings.push(
      new Promise((ended) =>
        worker.on("exit", (code) => {
          if (code !== 0) fail(rank, `exited with code ${code}`);
          markEnded(buffer, rank);
          ended();
        }),
      ),
    );
  };

  signal?.addEventListener("abort", abort);
  try {
    for (let rank = 0; rank < size; rank++) start(rank);
  } catch (cause) {
    fail(workers.length, `did not start: ${(cause as Error).message}`, cause);
  }
  await Promise.all(endings);
  signal?.removeEventListener("abort", abort);
  if (failure !== undefined) throw failure.error;
}
