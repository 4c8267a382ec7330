// Another instance of margay, with settings of its own, on a worker that runs the programs that it is sent.
import { once } from "node:events";
import { isMainThread, parentPort, Worker } from "node:worker_threads";

/** Gives a function from a program to its outcomes there. */
export function startInstance(settings) {
  const worker = new Worker(new URL(import.meta.url), { env: { MARGAY_THREADS: "1", ...settings } });
  return async ({ seed, options }) => {
    worker.postMessage([seed, options]);
    const [{ error, outcomes }] = await once(worker, "message");
    if (error !== undefined) throw error;
    return outcomes;
  };
}

if (!isMainThread) {
  const m = await import("margay");
  const { outcomesOf } = await import("../../support/differential/compare.mjs");
  const { randomProgram } = await import("../../support/differential/programs.mjs");
  if (m.info().simd !== process.env.MARGAY_SIMD) throw new Error(`the kernels use ${m.info().simd}`);

  parentPort.on("message", async ([seed, options]) => {
    const answer = await outcomesOf(randomProgram(seed, options)).then(
      (outcomes) => ({ outcomes }),
      (error) => ({ error }),
    );
    parentPort.postMessage(answer);
  });
}
