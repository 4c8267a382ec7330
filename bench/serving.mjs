// Models as a server uses them: what concurrent calls gain or cost, and how long any call holds the event loop.
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import * as m from "../dist/node/index.mjs";
import { embedder, languageModel } from "../dist/node/models.mjs";
import { CACHE, MINILM, q4File, SMOLLM, TEXT } from "../tests/full/models/files.mjs";
import { median } from "./table.mjs";

const { values: args } = parseArgs({
  options: { threads: { type: "string", default: "1,2" }, rounds: { type: "string", default: "5" } },
});

/** Runs two jobs by turns, after a round to warm up. Gives the median of each one's units a second, and the longest hold. */
async function compare(...jobs) {
  const [rates, delays] = [jobs.map(() => []), monitorEventLoopDelay({ resolution: 1 })];
  for (const job of jobs) await job();
  delays.enable();
  for (let round = 0; round < Number(args.rounds); round++) {
    for (const [at, job] of jobs.entries()) {
      await sleep(2);
      const start = performance.now();
      rates[at].push((1000 * (await job())) / (performance.now() - start));
    }
  }
  delays.disable();
  return [...rates.map(median), delays.max / 1e6];
}

const total = async (counts) => (await Promise.all(counts)).reduce((sum, count) => sum + count);

function embedding(model) {
  const words = TEXT.split(/\s+/);
  const sentences = Array.from({ length: 32 }, (_, at) => words.slice(3 * at, 3 * at + 8 + (at % 9)).join(" "));
  const rowsOf = async (texts) => (await model.embed(texts)).length;
  return compare(
    () => rowsOf(sentences),
    () => total(sentences.map(rowsOf)),
  );
}

/** Each call has a cache that has kept its prompt, so only decoding is timed. */
function generating(model) {
  const caches = Array.from({ length: 8 }, () => model.createCache());
  async function tokensOf(cache, at) {
    const steps = model.generate(`${10 * at + 10},${10 * at + 11},${10 * at + 12},`, { maxNewTokens: 24, cache });
    for (let step = await steps.next(); ; step = await steps.next()) if (step.done) return step.value.ids.length;
  }
  return compare(
    () => tokensOf(caches[0], 0),
    () => total(caches.map(tokensOf)),
  );
}

const ROWS = [
  ["MiniLM, 32 sentences: in one call, and in 32", embedder, MINILM, embedding],
  ["DistilGPT2 in float32, tokens: of one call, and of eight", languageModel, "distilbert/distilgpt2", generating],
  ["SmolLM2 in bfloat16, the same", languageModel, SMOLLM, generating],
  ["SmolLM2 in Q4_0, the same", languageModel, await q4File(), generating],
];

console.log("| serving | threads | one call, a second | concurrent calls, a second | ratio | longest hold, ms |");
console.log("|---|---|---|---|---|---|");
for (const [name, load, source, measure] of ROWS) {
  const model = await load(source, { cacheDir: CACHE });
  for (const threads of args.threads.split(",")) {
    m.setNumThreads(Number(threads));
    const [alone, together, hold] = await measure(model);
    const cells = [
      name,
      threads,
      alone.toFixed(0),
      together.toFixed(0),
      (together / alone).toFixed(2),
      hold.toFixed(0),
    ];
    console.log(`| ${cells.join(" | ")} |`);
  }
  model.dispose();
}
