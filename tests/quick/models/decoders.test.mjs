// Each architecture, and each setting of its files, against transformers.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as m from "margay";
import { languageModel } from "margay/models";
import { assertClose } from "../../support/assert.mjs";
import { assertRejects, finish, ggufBytes } from "./support.mjs";
import { asGguf, llamaFiles, TOKENS, writeFolder } from "./tiny.mjs";
import { AS_GGUF, MORE_DECODERS } from "./tiny-decoders.mjs";

const { decoders, pickled } = JSON.parse(readFileSync(new URL("decoder-answers.json", import.meta.url), "utf8"));
const IDS = Array.from({ length: 290 }, (_, at) => (at * at + 3) % 269);
const CLOSE = { rtol: 0, atol: 2e-4 };
const numbers = (text) => (text === "" ? [] : text.split(" ").map(Number));
const fromGguf = (...parts) => languageModel(new Blob([ggufBytes(...parts)]));

async function assertAsTransformers(model, name) {
  const { short, long, greedy } = decoders[name];
  assertClose(model.forward(IDS.slice(0, 40)).at("::13, ::68").flatten(), numbers(short), CLOSE);
  assertClose(model.forward(IDS).at("-1, ::34"), numbers(long), CLOSE);
  assert.deepEqual((await finish(model.generate(IDS.slice(0, 58), { maxNewTokens: 12 }))).ids, numbers(greedy));
}

for (const [name, files] of Object.entries(MORE_DECODERS)) {
  test(`${name}: the logits and the greedy tokens are transformers'`, async () =>
    assertAsTransformers(await languageModel(writeFolder(files())), name));
}

for (const [name, parts] of Object.entries(AS_GGUF)) {
  test(`${name} from GGUF gives the same`, async () =>
    assertAsTransformers(await fromGguf(...parts((values) => m.tensor(Float32Array.from(values)))), name));
}

test("windows and LongRoPE give the logits of one pass through a cache, however the tokens are cut", async () => {
  for (const name of ["gemma3", "phi3", "mistral past its window"]) {
    const model = await languageModel(writeFolder(MORE_DECODERS[name]()));
    const [cache, cuts] = [model.createCache(), [0, 10, 11, 60, 61, 140, 289, 290]];
    const parts = cuts.slice(1).map((end, at) => model.forward(IDS.slice(cuts[at], end), { cache }));
    assertClose(parts.at(-1).at("-1, ::34"), numbers(decoders[name].long), CLOSE);
  }
});

test("Gemma 3's text model is taken out of a checkpoint that can see images", async () => {
  const files = MORE_DECODERS.gemma3();
  const tensors = Object.entries(files["model.safetensors"]).map(([name, t]) => [`language_model.${name}`, t]);
  const folder = writeFolder({
    ...files,
    "config.json": {
      model_type: "gemma3",
      architectures: ["Gemma3ForConditionalGeneration"],
      text_config: files["config.json"],
    },
    "model.safetensors": { ...Object.fromEntries(tensors), "vision_tower.patches.weight": m.ones([2]) },
  });
  await assertAsTransformers(await languageModel(folder), "gemma3");
});

test("pytorch_model.bin is taken where there is no safetensors file, or where the source names it", async () => {
  const folder = writeFolder({
    "config.json": { model_type: "gpt2", ...pickled.config },
    "tokenizer.json": llamaFiles()["tokenizer.json"],
    "pytorch_model.bin": readFileSync(new URL("gpt2.bin", import.meta.url)),
  });
  for (const source of [folder, join(folder, "pytorch_model.bin")])
    assertClose((await languageModel(source)).forward(IDS.slice(0, 8)).at("-1, ::34"), numbers(pickled.logits), CLOSE);
});

test("a split GGUF model loads from any of its parts, and a lone part is refused", async () => {
  const [metadata, tensors] = AS_GGUF.qwen3();
  const entries = Object.entries(tensors).reverse();
  const part = (at) =>
    ggufBytes(
      { ...(at === 0 && metadata), "split.no": at, "split.count": 3, "qwen3.vocab_size": 272 },
      Object.fromEntries(entries.slice(9 * at, 9 * at + 9)),
    );
  const files = Object.fromEntries([0, 1, 2].map((at) => [`q-0000${at + 1}-of-00003.gguf`, part(at)]));
  const folder = writeFolder(files);
  for (const name of Object.keys(files)) await assertAsTransformers(await languageModel(join(folder, name)), "qwen3");
  await assertRejects(languageModel(new Blob([part(0)])), m.FileError, /one of 3 parts/);
  const gap = writeFolder({ ...files, "q-00002-of-00003.gguf": undefined });
  await assertRejects(languageModel(join(gap, "q-00001-of-00003.gguf")), m.FileError, /has no q-00002-of-00003/);
});

test("a GGUF model ends at the tokens that llama.cpp knows by their text", async () => {
  const [metadata, tensors] = asGguf(llamaFiles({ tie_word_embeddings: false }));
  const endsAt = async (texts) => {
    const model = await fromGguf(
      { ...metadata, "tokenizer.ggml.tokens": [...TOKENS, ...texts], "tokenizer.ggml.token_type": undefined },
      tensors,
    );
    model.model.lmHead.registerForwardHook(() => m.arange(272).eq(TOKENS.length).float().view([1, -1]));
    return (await finish(model.generate([5], { maxNewTokens: 2 }))).reason === "stop";
  };
  for (const text of ["<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<|endoftext|>"])
    assert.ok(await endsAt([text]), text);
  assert.ok(!(await endsAt(["<|im_start|>"])) && !(await endsAt(["</s>", "<eos>"])));
});

test("a setting that is not followed is refused by name, and so is a model for another task", async () => {
  const refuses = (changes, pattern, files = llamaFiles()) =>
    assertRejects(
      languageModel(writeFolder({ ...files, "config.json": { ...files["config.json"], ...changes } })),
      m.FileError,
      pattern,
    );
  await refuses({ attn_logit_softcapping: 50 }, /attn_logit_softcapping is 50/);
  await refuses({ num_local_experts: 8 }, /num_local_experts is 8/);
  await refuses({ partial_rotary_factor: 0.5 }, /partial_rotary_factor is 0.5/);
  await refuses({ rope_scaling: { type: "default", mrope_section: [2, 3, 3] } }, /rope_scaling\.mrope_section/);
  await refuses({ quantization_config: { bits: 4 } }, /quantization_config/);
  await refuses(
    { architectures: ["LlamaForSequenceClassification"] },
    /"SequenceClassification", not a language model/,
  );
  await refuses({ model_type: "qwen2", layer_types: ["chunked_attention", "full_attention"] }, /layer_types must be/);
  await refuses({ use_bidirectional_attention: true }, /use_bidirectional_attention/, MORE_DECODERS.gemma3());
  await refuses({ add_cross_attention: true }, /add_cross_attention/, MORE_DECODERS.gpt2());
  const [metadata, tensors] = asGguf(llamaFiles());
  await assertRejects(
    fromGguf({ ...metadata, "llama.expert_count": 8 }, tensors),
    m.FileError,
    /llama\.expert_count is 8/,
  );
});
