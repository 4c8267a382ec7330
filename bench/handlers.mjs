// What the runner asks of one library. It runs beside the library, in Node or in a page.
import { CHECK_STEPS, makeInputs } from "./cases.mjs";
import { checksum, lossTrace, moments } from "./checksum.mjs";

/** `require` gives a peer's package, or a promise of it. */
export function handlersFor(require) {
  let library, job, batch, inFlight;

  /** Milliseconds per call over `count` calls, or groups of calls in flight. A synchronous library never pays for an await. */
  async function timeCalls(count) {
    const start = performance.now();
    for (let i = 0; i < count; i++) {
      const value = inFlight === 1 ? job.run() : Promise.all(Array.from({ length: inFlight }, job.run));
      if (value instanceof Promise) await value;
    }
    return (performance.now() - start) / count / inFlight;
  }

  return {
    async open({ adapter, versions, ...settings }) {
      ({ inFlight = 1 } = settings);
      library = await (await import(adapter)).open({ require, versionOf: (name) => versions[name], ...settings });
      return { version: library.version };
    },
    async prepare({ spec }) {
      job = undefined;
      job = await library.prepare(spec, makeInputs(spec));
      if (!job) return { unsupported: true };
      if (!spec.lr) {
        const result = await job.result();
        return { checksum: checksum(spec.random ? moments(result) : result), resultLength: result.length };
      }
      const losses = [];
      while (losses.length < CHECK_STEPS) losses.push(await job.run());
      return { checksum: checksum(lossTrace(losses)) };
    },
    // WebAssembly tiers up between calls, so warm-up needs several calls as well as time.
    async warm({ ms }) {
      const start = performance.now();
      const spent = () => performance.now() - start;
      let last;
      for (let calls = 0; spent() < ms || (calls < 3 && spent() < 5 * ms); calls++) last = await timeCalls(1);
      batch = Math.ceil(10 / Math.max(last, 1e-4));
      return {};
    },
    // Samples are batches of about 10 ms, so that garbage collection is counted.
    async round({ ms }) {
      const samples = [],
        start = performance.now();
      do samples.push(await timeCalls(batch));
      while (performance.now() - start < ms);
      return { samples, calls: samples.length * batch * inFlight, wallMs: performance.now() - start };
    },
    async close() {
      await job?.close?.();
      job = undefined;
      return {};
    },
  };
}
