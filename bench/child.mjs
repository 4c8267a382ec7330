// Hosts one library and answers the runner's requests.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import { CASES, CHECK_STEPS, makeInputs } from "./cases.mjs";
import { checksum, lossTrace, moments } from "./checksum.mjs";
import { MODEL_CASES } from "./models/cases.mjs";

let library, job, batch;

/** Milliseconds per call over `count` calls. A synchronous library never pays for an await. */
async function timeCalls(count) {
  const start = performance.now();
  for (let i = 0; i < count; i++) {
    const value = job.run();
    if (value instanceof Promise) await value;
  }
  return (performance.now() - start) / count;
}

/** Waits, 20 s at most, for background compilation to end: it would slow whichever library runs next. */
async function settle() {
  for (let i = 0; i < 500; i++) {
    const before = process.cpuUsage();
    await sleep(40);
    const { user, system } = process.cpuUsage(before);
    if (user + system < 10_000) return;
  }
}

const handlers = {
  async open({ adapter, variant, threads }) {
    const require = createRequire(import.meta.url);
    const versionOf = (name) =>
      JSON.parse(readFileSync(new URL(`node_modules/${name}/package.json`, import.meta.url))).version;
    library = await (await import(adapter)).open({ require, versionOf, variant, threads });
    return { version: library.version };
  },
  async prepare({ name }) {
    const spec = CASES[name] ?? MODEL_CASES[name];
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
    await settle();
    return {};
  },
  // Samples are batches of about 10 ms, so that garbage collection is counted.
  async round({ ms }) {
    const samples = [],
      cpu = process.cpuUsage(),
      start = performance.now();
    do samples.push(await timeCalls(batch));
    while (performance.now() - start < ms);
    const { user, system } = process.cpuUsage(cpu);
    return { samples, cores: (user + system) / 1000 / (performance.now() - start) };
  },
  async close() {
    await job?.close?.();
    job = undefined;
    return {};
  },
};

process.on("message", (request) =>
  handlers[request.type](request).then(
    (reply) => process.send(reply),
    (error) => process.send({ error: String(error?.message ?? error).split("\n")[0] }),
  ),
);
process.on("disconnect", () => process.exit());
