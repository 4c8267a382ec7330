// Node, Bun and Deno: starting ranks, and finding out whether this is one. The browser build has `host.browser.ts`.
import { cpus } from "node:os";
import { resolve } from "node:path";
import { isMainThread, type MessagePort, parentPort, Worker, workerData } from "node:worker_threads";
import { coreCount, setting } from "../runtime/host.js";
import { requireModule } from "../runtime/node-loader.js";
import { setNumThreads, threadState } from "../threads/pool.js";
import type { Job } from "./launch.js";
import { type Koffi, MpiTransport } from "./mpi.js";
import { alone, DistributedError, type Transport } from "./transport.js";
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

/** Leaves the machine's other ranks their cores. `mpirun` may have bound this process to some already. */
function shareCores(): void {
  const neighbours = Number(setting("OMPI_COMM_WORLD_LOCAL_SIZE") ?? 1);
  const isBound = (setting("OMPI_MCA_orte_bound_at_launch") ?? setting("PRTE_MCA_prte_bound_at_launch")) !== undefined;
  const share = Math.max(1, Math.floor((isBound ? cpus().length : coreCount()) / neighbours));
  if (setting("MARGAY_THREADS") === undefined && threadState().count > share) setNumThreads(share);
}

/** The transport of whatever started this script. */
export function openTransport(): Transport {
  if (seat !== undefined) return new WorkerTransport(seat, (margayFailure) => report({ margayFailure }));
  if (!isMainThread) return alone;
  // A scheduler that starts the ranks itself, as `srun --mpi=pmix` does, sets only the second.
  if ((setting("OMPI_COMM_WORLD_SIZE") ?? setting("PMIX_RANK")) === undefined) {
    if (Number(setting("PMI_SIZE")) > 1)
      throw new DistributedError("another MPI started this job; start it with Open MPI's mpirun");
    return alone;
  }
  const transport = new MpiTransport(loadKoffi());
  shareCores();
  return transport;
}

/** Runs a script on workers until all have ended, or until one fails and the others have been stopped. */
export async function runRanks(script: string | URL, job: Job): Promise<void> {
  const { ranks: size, threads, timeoutMs, signal } = job;
  if (seat !== undefined)
    throw new DistributedError("a rank cannot launch others; test world().transport before calling launch");
  const file = typeof script !== "string" ? script : script.startsWith("file:") ? new URL(script) : resolve(script);
  const [buffer, hasOwnCore] = [bufferFor(size), size * threads <= coreCount()];
  const workers: Worker[] = [];
  const endings: Promise<void>[] = [];
  let failure: { error: unknown } | undefined;
  const stop = (error: unknown): void => {
    failure ??= { error };
    for (const worker of workers) void worker.terminate();
  };
  const fail = (rank: number, what: string, cause?: unknown): void =>
    stop(new DistributedError(`rank ${rank} ${what}`, undefined, cause === undefined ? undefined : { cause }));
  const abort = (): void => stop(signal?.reason);

  const start = (rank: number): void => {
    const margayRank: Seat = { buffer, rank, size, timeoutMs, hasOwnCore };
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
