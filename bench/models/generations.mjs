// How much faster eight calls of `generate` are together than one alone. Each engine has kept its prompt.
import { CACHE, q4File, SMOLLM } from "../../tests/full/models/files.mjs";
import { probe } from "../probe.mjs";

/** For each kind of weight, the tokens a second of one call and of eight at once, at their best in a new process. */
export async function measureGenerations(threads) {
  const body = `const [m, { languageModel }] = [await import("../dist/node/index.mjs"), await import("../dist/node/models.mjs")];
    m.setNumThreads(${threads});
    const model = await languageModel(process.argv[1], { cacheDir: process.argv[2] });
    const caches = Array.from({ length: 8 }, () => model.createCache());
    async function tokensOf(cache, at) {
      const steps = model.generate(\`\${10 * at + 10},\${10 * at + 11},\${10 * at + 12},\`, { maxNewTokens: 24, cache });
      for (let step = await steps.next(); ; step = await steps.next()) if (step.done) return step.value.ids.length;
    }
    const best = { one: 0, eight: 0 };
    for (let round = 0; round < 4; round++) {
      for (const [name, some] of Object.entries({ one: caches.slice(0, 1), eight: caches })) {
        const start = performance.now();
        const tokens = (await Promise.all(some.map(tokensOf))).reduce((a, b) => a + b);
        best[name] = Math.max(best[name], (1000 * tokens) / (performance.now() - start));
      }
    }
    return best;`;
  const sources = {
    "DistilGPT2, float32": "distilbert/distilgpt2",
    "SmolLM2, bfloat16": SMOLLM,
    "SmolLM2, Q4_0": await q4File(),
  };
  return Object.entries(sources).map(([model, source]) => ({
    model,
    ...probe(`eight generations of ${model}`, body, { args: [source, CACHE] }),
  }));
}
