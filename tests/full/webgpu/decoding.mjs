// Generation on the GPU, in Node: the compiled step, what it asks of the device, and the step that is queued ahead.
import * as m from "margay";
import { languageModel } from "margay/models";
import { llamaFiles, writeFolder } from "../../quick/models/tiny.mjs";
import { MORE_DECODERS } from "../../quick/models/tiny-decoders.mjs";
import { callsOf, MAKERS } from "./counts.mjs";
import { each, ok, refuses, same } from "./support.mjs";

const promptOf = (length) => Array.from({ length }, (_, at) => 3 + ((at * at + length) % 260));

async function idsOf(stream) {
  for (;;) {
    const step = await stream.next();
    if (step.done) return step.value.ids;
  }
}

async function folderOf(files) {
  await m.init({ device: "cpu" });
  return writeFolder(files());
}

/** What `use` gives for a model on the CPU, and then on the GPU. */
async function onBoth(files, use) {
  const [folder, answers] = [await folderOf(files), []];
  for (const device of ["cpu", "webgpu"]) {
    await m.init({ device });
    const model = await languageModel(folder);
    m.manualSeed(5);
    answers.push(await use(model));
    model.dispose();
  }
  return answers;
}

/** The dispatches in each of some steps once decoding is steady, and what the device makes in all of them. */
export async function steadySteps(model, prompt, { warmUp = 8, steps = 3 } = {}) {
  const cache = model.createCache();
  const stream = model.generate(prompt, { cache, temperature: 0, maxNewTokens: warmUp + steps + 3 });
  const advance = async (count) => {
    for (const end = Math.max(cache.length, prompt.length) + count; cache.length < end; )
      ok(!(await stream.next()).done, "the text ended early");
    return [m.info().gpu.dispatches, cache.length];
  };
  const before = await advance(warmUp);
  let after;
  const made = await callsOf(m.gpuDevice(), MAKERS, async () => (after = await advance(steps)));
  return { dispatches: (after[0] - before[0]) / (after[1] - before[1]), made, ids: await idsOf(stream) };
}

export const NOTHING_MADE = Object.fromEntries(MAKERS.map((name) => [name, 0]));

const ENDLESS = { eos_token_id: 100_000 };
const endless = (changes) => ({ ...llamaFiles(changes), "generation_config.json": ENDLESS });

export default {
  async "a layer takes at most seven dispatches, and a steady step makes nothing"() {
    const counts = [];
    for (const depth of [1, 2]) {
      const folder = await folderOf(() => {
        const files = endless({ num_hidden_layers: depth });
        const tensors = Object.entries(files["model.safetensors"]).filter(([name]) => !name.includes(`.${depth}.`));
        return { ...files, "model.safetensors": Object.fromEntries(tensors) };
      });
      await m.init({ device: "webgpu" });
      const model = await languageModel(folder);
      // Enough keys to be split among workgroups, which takes the seventh dispatch.
      const { dispatches, made } = await steadySteps(model, promptOf(300));
      same(made, NOTHING_MADE);
      counts.push(dispatches);
    }
    same(counts[1] - counts[0], 7);
    ok(2 * counts[0] - counts[1] <= 10, `a step takes ${2 * counts[0] - counts[1]} dispatches outside its layers`);
  },

  async "each architecture decodes the CPU's tokens, and leaves the CPU's keys and values"() {
    const names = ["qwen3 with a window in its last layer", "gemma3", "phi3", "gpt2", "llama with biases"];
    await each([...names, "dynamic scaling", "a repetition penalty", "no repeated tokens"], async (name) => {
      const [cpu, gpu] = await onBoth(MORE_DECODERS[name], async (model) => {
        // Past 64 tokens, two of them change their rotations.
        const cache = model.createCache();
        const ids = await idsOf(model.generate(promptOf(58), { cache, maxNewTokens: 12 }));
        return { ids, logits: await model.forward([7], { cache }).data() };
      });
      ok(`${gpu.ids}` === `${cpu.ids}`, `${name}: got ${gpu.ids}, expected ${cpu.ids}`);
      const gap = Math.max(...cpu.logits.map((logit, at) => Math.abs(logit - gpu.logits[at])));
      ok(gap < 1e-4, `${name}: a logit is off by ${gap}`);
    });
    same(m.info().gpu.cpuFallbacksByOp, {});
  },

  async "texts of different lengths share steps, while their caches grow"() {
    const jobs = [
      [100, 34],
      [1, 9],
      [20, 5],
    ];
    const [cpu, gpu] = await onBoth(endless, (model) =>
      Promise.all(jobs.map(([length, maxNewTokens]) => idsOf(model.generate(promptOf(length), { maxNewTokens })))),
    );
    same(gpu, cpu);
  },

  async "the next step is queued before a token is read"() {
    const [cpu, gpu] = await onBoth(endless, async (model) => {
      let passes = 0;
      model.model.norm.registerForwardHook(() => void passes++);
      const cache = model.createCache();
      const stream = model.generate(promptOf(1), { cache, maxNewTokens: 20 });
      await stream.next();
      const ahead = passes - cache.length;
      await idsOf(stream);
      return [ahead, passes];
    });
    same(cpu, [0, 20]);
    same(gpu, [1, 20]);
  },

  async "a step that is not wanted leaves the cache, the random stream and the memory as on the CPU"() {
    const [cpu, gpu] = await onBoth(endless, async (model) => {
      const rounds = [];
      for (let round = 0; round < 3; round++) {
        const cache = model.createCache();
        for await (const _ of model.generate(promptOf(9), { cache, topK: 20, topP: 0.9 })) if (cache.length > 12) break;
        const drawn = m.rand([1]);
        rounds.push(
          [cache.length, await drawn.data()],
          await idsOf(model.generate(promptOf(9), { cache, maxNewTokens: 4 })),
        );
        for (const each of [cache, drawn]) each.dispose();
        rounds.live = [...(rounds.live ?? []), m.memory().gpu.live];
      }
      return rounds;
    });
    same(gpu, cpu);
    ok(gpu.live[2] <= gpu.live[1], `memory grows: ${gpu.live}`);
  },

  async "a NaN that an earlier text left in a cache does no harm"() {
    const [cpu, gpu] = await onBoth(endless, async (model) => {
      const cache = model.createCache();
      const hook = model.model.embedTokens.registerForwardHook((_, __, output) => output.mul(NaN));
      model.forward(promptOf(40), { cache });
      hook.remove();
      return idsOf(model.generate(promptOf(5), { cache, maxNewTokens: 6 }));
    });
    same(gpu, cpu);
  },

  async "an error in a step that was queued ahead comes after the token before it"() {
    const [cpu, gpu] = await onBoth(endless, async (model) => {
      let [passes, text] = [0, ""];
      model.model.norm.registerForwardHook(() => ok(++passes !== 6, "the sixth pass"));
      const read = async () => {
        for await (const piece of model.generate(promptOf(4))) text += piece;
      };
      await refuses(read, Error, /the sixth pass/);
      return [text, await idsOf(model.generate(promptOf(4), { maxNewTokens: 3 }))];
    });
    same(gpu, cpu);
  },
};
