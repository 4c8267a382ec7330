// Starting a job on this machine.

import { blame, showValue, ValueError } from "../errors.js";
import { isListOf } from "../ops/checks.js";
import { isSignal, isUrl } from "../realms.js";
import { coreCount, setting } from "../runtime/host.js";
import { checkOptions } from "../runtime/options.js";
import { runRanks } from "./host.js";
import { patience } from "./transport.js";

const MAX_RANKS = 64;
const MAX_THREADS = 64;
/** As for one process, more threads than this have to be asked for. */
const DEFAULT_MAX_THREADS = 8;

export interface LaunchOptions {
  /** How many workers run the script; one for each core. */
  ranks?: number;
  /** The threads of each; `MARGAY_THREADS`, or else an equal share of the cores. */
  threads?: number;
  /** What the script finds in `process.argv`, from index 2. */
  args?: readonly string[];
  /** How many seconds a rank waits for another before the job fails; `MARGAY_RANK_TIMEOUT`, or else 600. */
  timeout?: number;
  /** Stops the job. */
  signal?: AbortSignal;
}

/** @internal */
export interface Job {
  readonly ranks: number;
  readonly threads: number;
  readonly args: readonly string[];
  readonly timeoutMs: number;
  readonly signal: AbortSignal | undefined;
}

function checkCount(name: string, count: unknown, most: number): number {
  if (typeof count === "number" && Number.isInteger(count) && count >= 1 && count <= most) return count;
  throw new ValueError(`${name} must be a whole number from 1 up to ${most}, not ${showValue(count)}`);
}

function jobOf(options: LaunchOptions): Job {
  checkOptions(options, ["ranks", "threads", "args", "timeout", "signal"]);
  const { args = [], signal } = options;
  const ranks = checkCount("ranks", options.ranks ?? Math.min(coreCount(), MAX_RANKS), MAX_RANKS);
  const share = Math.min(Math.floor(coreCount() / ranks) || 1, DEFAULT_MAX_THREADS);
  const threads = checkCount("threads", options.threads ?? Number(setting("MARGAY_THREADS") ?? share), MAX_THREADS);
  if (!isListOf(args, (arg) => typeof arg === "string"))
    throw new ValueError(`args must be an array of strings, not ${showValue(args)}`);
  if (signal !== undefined && !isSignal(signal))
    throw new ValueError(`signal must be an AbortSignal, not ${showValue(signal)}`);
  signal?.throwIfAborted();
  return { ranks, threads, args, timeoutMs: patience(options.timeout), signal };
}

/**
 * Runs a script once on each of several workers, in which `world()` joins them. It resolves when all have ended.
 *
 * @throws {DistributedError} When the first rank fails, after stopping the others.
 */
export async function launch(script: string | URL, options: LaunchOptions = {}): Promise<void> {
  try {
    if (typeof script !== "string" && !isUrl(script))
      throw new ValueError(`the script must be a path or a file URL, not ${showValue(script)}`);
    await runRanks(script, jobOf(options));
  } catch (error) {
    throw blame(error, "launch");
  }
}
