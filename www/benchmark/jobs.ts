// The Benchmark panel's worker.
import * as m from "margay";
import { CASES, type Size } from "./cases.js";

const WARM_UP_MS = 120;
/** A sample repeats the work until it lasts about this long, as a browser's clock is coarse. */
const SAMPLE_MS = 40;
const SAMPLES = 5;
/** Slow work gets fewer samples. */
const ENOUGH_MS = 600;

export interface Timing {
  ms: number;
  /** The mean magnitude of the result. Both devices draw the same inputs, so it shows whether they agree. */
  checksum: number;
}

/** The time of one run, until the device has finished it. */
async function sample(work: () => m.Tensor, runs: number): Promise<number> {
  // Threads cannot start while their parent is busy.
  await new Promise((resolve) => setTimeout(resolve));
  const began = performance.now();
  for (let run = 0; run < runs; run++) m.tidy(() => void work());
  await m.synchronize();
  return (performance.now() - began) / runs;
}

export async function measure({ at, size }: { at: number; size: Size }): Promise<Timing> {
  m.manualSeed(0);
  const work = CASES[at].prepare(m, CASES[at].sizes[size]);
  const [checksum] = await m.tidy(() => work().abs().mean()).data();

  let runs = 1;
  for (const began = performance.now(); performance.now() - began < WARM_UP_MS; )
    runs = Math.min(4 * runs, Math.ceil(SAMPLE_MS / (await sample(work, runs))));
  const times: number[] = [];
  for (const began = performance.now(); times.length < SAMPLES && performance.now() - began < ENOUGH_MS; )
    times.push(await sample(work, runs));
  return { ms: times.sort((a, b) => a - b)[(times.length - 1) >> 1], checksum: Number(checksum) };
}
