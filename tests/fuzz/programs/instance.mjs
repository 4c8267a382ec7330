// Another instance of margay, with settings of its own, on a worker that runs the programs that it is sent.
import { once } from "node:events";
import vm from "node:vm";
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
  const budget = process.env.MARGAY_MEMORY_BUDGET;
  // With a collector, each allocation would start a garbage collection too. Blocking V8's flag would not keep it out, as
  // another thread may have the flag on at the moment.
  if (budget !== undefined) vm.runInNewContext = () => null;
  const m = await import("margay");
  const { callMargay, outcomesOf } = await import("../../support/differential/compare.mjs");
  const { randomProgram } = await import("../../support/differential/programs.mjs");
  if (m.info().simd !== process.env.MARGAY_SIMD) throw new Error(`the kernels use ${m.info().simd}`);

  /** Calls an op. If that allocates, it must have pushed all tensors but its own out of wasm memory. */
  function callAndSpill(name, args) {
    const result = callMargay(name, args);
    const [inputs, results] = [args.flat(), [result].flat()].map((list) =>
      list.filter((item) => item instanceof m.Tensor).map((tensor) => tensor.untypedStorage()),
    );
    // A derivative may keep a temporary of the op's.
    if (name === "grad" || [result].flat()[0].requiresGrad) return result;
    if (inputs.includes(results[0]) || results[0].nbytes() === 0) return result;
    const own = [...new Set([...inputs, ...results])].reduce((sum, storage) => sum + storage.nbytes(), 0);
    const others = m.memory({ collect: false }).live - own;
    if (others > 0) throw new Error(`${name} left ${others} bytes of other tensors in wasm memory`);
    return result;
  }

  parentPort.on("message", async ([seed, options]) => {
    const answer = await outcomesOf(randomProgram(seed, options), budget === "0" ? callAndSpill : callMargay).then(
      (outcomes) => ({ outcomes }),
      (error) => ({ error }),
    );
    parentPort.postMessage(answer);
  });
}
