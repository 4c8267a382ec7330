// A look at margay's thread pool from outside, in Node.
import threads from "node:worker_threads";

/** The word of `Board`, in `src/cpu/parallel/team.rs`, that counts the jobs shared among threads. */
const GENERATION = 7;

/** Watches the workers that start from now on, which run `prelude` first. `jobs()` counts the jobs posted to them. */
export function watchPool(prelude = "") {
  const pool = { jobs: () => 0 };
  threads.Worker = class extends threads.Worker {
    constructor(script, options) {
      super(prelude + script, options);
      const { memory, board } = options.workerData;
      pool.jobs = () => Atomics.load(new Int32Array(memory.buffer, board), GENERATION);
    }
  };
  return pool;
}
