// V8's pass that joins pairs of wasm vectors. Its flag holds for the whole process, so margay sets it only for a moment in
// which nothing else can be compiled.
import { areFrozen, withFlags } from "../node-flags.js";
import { processThreads } from "../node-system.js";

/**
 * With the first, a function that gets hot is optimised at once, on this thread. `--no-liftoff` would spare the heating,
 * but it implies other flags only as V8 starts, and without those V8 aborts.
 */
const FLAGS = ["wasm-sync-tier-up", "experimental-wasm-revectorize"];
/** Node's threads that run no JavaScript. Asleep, they have no wasm to compile, and only JavaScript gives them any. */
const HELPER = /^((node-)?V8Worker|DelayedTaskSche|SignalInspector|libuv-worker)$/;
/** Workers poll for a moment after a job, and a garbage collection ends in the background. A look takes 0.2 ms. */
const MOST_LOOKS = 10;

/** Whether the process was started with that flag. */
export const widensVectors = (): boolean => /wasm.revectorize/.test(`${process.execArgv}`);

/** Whether this is a V8 that is known to have the flags, on a system that tells what each thread is doing. */
export function canWidenVectors(): boolean {
  const { arch, platform, versions } = process;
  const isNode = !("Bun" in globalThis || "Deno" in globalThis);
  return isNode && platform === "linux" && arch === "x64" && /^1[34]\./.test(versions.v8) && !areFrozen();
}

/**
 * Calls `run`, widens the wasm functions that get hot in it, and tells whether it did. It does not while another
 * thread is awake, or one exists that could wake and run wasm. margay's own `workers` wake only for a job.
 */
export function whileWidening(workers: number, run: () => void): boolean {
  for (let looks = 0; looks < MOST_LOOKS; looks++) {
    const threads = processThreads();
    if (threads.filter(({ name }) => !HELPER.test(name)).length !== 1 + workers) break;
    if (threads.filter(({ isAsleep }) => !isAsleep).length !== 1) continue;
    withFlags(FLAGS, run);
    return true;
  }
  return false;
}
