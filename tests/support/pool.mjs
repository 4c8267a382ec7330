// A look at margay's thread pool from outside, in Node.
import threads from "node:worker_threads";

/** The word of `Board`, in `src/cpu/parallel/team.rs`, that counts the jobs shared among threads. */
const GENERATION = 7;

/** Notes the pool's workers from now on. `jobs()` counts the jobs that were posted to them. */
export function watchPool() {
  const pool = { workers: [], jobs: () => 0 };
  threads.Worker = class extends threads.Worker {
    constructor(script, options) {
      super(script, options);
      const { memory, board } = options.workerData;
      pool.workers.push(this);
      pool.jobs = () => Atomics.load(new Int32Array(memory.buffer, board), GENERATION);
    }
  };
  return pool;
}
