// A decoder of your own, from the building blocks of margay/models. It borrows GPT-2's tokenizer, learns one sentence,
// says it in a loop of its own, and is then saved and served by `languageModel` like any other model.
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as m from "margay";
import {
  type Decoder,
  joinHeads,
  KVCache,
  languageModel,
  nextLogits,
  type Pass,
  readModelFiles,
  registerArchitecture,
  rules,
  sample,
  splitHeads,
  tokenizer,
} from "margay/models";

const F = m.nn.functional;
const SOURCE = process.argv[2] ?? "distilbert/distilgpt2";
const SENTENCE = "The margay hunts at night, and climbs down the trees head first.";
const HEAD_SIZE = 8;

/** Attention and the feed-forward layer read the same input, side by side. */
class Block extends m.nn.Module {
  norm: m.nn.LayerNorm;
  widen: m.nn.Linear;
  mix: m.nn.Linear;

  constructor(width: number) {
    super();
    this.norm = new m.nn.LayerNorm(width);
    this.widen = new m.nn.Linear(width, 4 * width);
    this.mix = new m.nn.Linear(2 * width, width);
  }

  forward(x: m.Tensor, pass: Pass, layer: number): m.Tensor {
    const [hidden, ...parts] = this.widen.forward(this.norm.forward(x)).chunk(4, 1);
    const [queries, keys, values] = parts.map((part) => splitHeads(part, pass, HEAD_SIZE));
    // The pass holds each sequence's cache, so the same code trains, and decodes a batch.
    const attended = joinHeads(pass.attend(layer, queries, keys, values, { window: 8 }));
    return x.add(this.mix.forward(m.cat([attended, F.gelu(hidden)], 1)));
  }
}

class Ocelot extends m.nn.Module implements Decoder {
  readonly vocabulary: number;
  readonly contextLength = 64;
  readonly depth = 2;
  words: m.nn.Embedding;
  places: m.nn.Embedding;
  blocks: Block[];
  head: m.nn.Linear;

  constructor(vocabulary: number, width: number) {
    super();
    this.vocabulary = vocabulary;
    this.words = new m.nn.Embedding(vocabulary, width);
    this.places = new m.nn.Embedding(this.contextLength, width);
    this.blocks = Array.from({ length: this.depth }, () => new Block(width));
    this.head = new m.nn.Linear(width, vocabulary);
  }

  embed(ids: m.Tensor, { positions }: Pass): m.Tensor {
    return this.words.forward(ids.flatten()).add(this.places.forward(positions.flatten()));
  }

  layer(at: number, states: m.Tensor, pass: Pass): m.Tensor {
    return this.blocks[at].forward(states, pass, at);
  }

  logits(states: m.Tensor): m.Tensor {
    return this.head.forward(states);
  }
}

// Files and a tokenizer from the hub.
const words = await tokenizer(SOURCE);
const { vocabulary, definition } = await readModelFiles(SOURCE, async (files) => ({
  vocabulary: (await files.settings("config.json")).required("vocab_size", rules.count),
  definition: await files.text("tokenizer.json"),
}));

// Training.
m.manualSeed(0);
const config = { model_type: "ocelot", vocab_size: vocabulary, hidden_size: 16 };
const [network, ids] = [new Ocelot(vocabulary, config.hidden_size), words.encode(SENTENCE)];
const optimizer = new m.Optim.Adam(network.parameters(), { lr: 0.02 });
for (let step = 0; step < 60; step++) {
  optimizer.zeroGrad();
  F.crossEntropy(nextLogits(network, ids.slice(0, -1)), m.tensor(Int32Array.from(ids.slice(1)))).backward();
  optimizer.step();
}

// A loop of your own, with a cache and sampling.
const [cache, said] = [new KVCache(), ids.slice(0, 1)];
while (said.length < ids.length) {
  const next = sample(nextLogits(network, said.slice(cache.length), cache).at(-1), { minP: 0.5 });
  said.push(Number(next.item()));
}
console.log(`own loop: ${words.decode(said)}`);

// The same model from its files, with streaming, batching, stop strings and the rest.
registerArchitecture({
  kind: "decoder",
  modelTypes: ["ocelot"],
  fromJson(json) {
    const [rows, width] = [json.required("vocab_size", rules.count), json.required("hidden_size", rules.count)];
    return { build: () => new Ocelot(rows, width) };
  },
});
const folder = await mkdtemp(join(tmpdir(), "ocelot-"));
try {
  m.save(network.stateDict(), join(folder, "model.safetensors"));
  await writeFile(join(folder, "config.json"), JSON.stringify(config));
  await writeFile(join(folder, "tokenizer.json"), definition ?? "");
  let reply = "";
  for await (const text of (await languageModel(folder)).generate("The margay", { stop: "." })) reply += text;
  console.log(`languageModel: The margay${reply}.`);
} finally {
  await rm(folder, { recursive: true });
}
