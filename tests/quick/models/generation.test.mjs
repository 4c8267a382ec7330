// The options of `generate`, and how it shares a model and the event loop.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { KVCache, languageModel, llamaLike, nextLogits, registerArchitecture, rules, sample } from "margay/models";
import { assertClose, assertRefuses } from "../../support/assert.mjs";
import { assertRejects, finish } from "./support.mjs";
import { llamaFiles, writeFolder } from "./tiny.mjs";
import { MORE_DECODERS } from "./tiny-decoders.mjs";
import { TOKENIZERS } from "./tiny-tokenizers.mjs";

const IDS = Array.from({ length: 290 }, (_, at) => (at * at + 3) % 269);
const load = (generation) =>
  languageModel(writeFolder({ ...llamaFiles({ tie_word_embeddings: false }), "generation_config.json": generation }));
const idsOf = async (model, prompt, options) =>
  (await finish(model.generate(prompt, { maxNewTokens: 12, ...options }))).ids;
const seeded = () => new m.Generator().manualSeed(5);

test("calls at the same time decode as one batch, and each gets what it would alone", async () => {
  for (const name of ["gemma3", "phi3", "gpt2"]) {
    const model = await languageModel(writeFolder(MORE_DECODERS[name]()));
    const jobs = () =>
      [1, 7, 30, 58, 62, 150].map((length, at) => [
        IDS.slice(at, at + length),
        { maxNewTokens: 8 + at, ...(at % 2 && { temperature: 0.7, repetitionPenalty: 1.3, generator: seeded() }) },
      ]);
    const alone = [];
    for (const job of jobs()) alone.push(await idsOf(model, ...job));
    const rows = [];
    (model.model.norm ?? model.model.lnF).registerForwardHook((_, [states]) => void rows.push(states.shape[0]));
    assert.deepEqual(await Promise.all(jobs().map((job) => idsOf(model, ...job))), alone);
    assert.equal(Math.max(...rows), 6);
  }
});

test("a large batch gets its logits in groups, and each call its own row", async () => {
  const files = llamaFiles({ tie_word_embeddings: false });
  const { model } = await languageModel(writeFolder(files));
  const wide = await languageModel(writeFolder(files));
  const prompts = IDS.slice(0, 20).map((id) => [id]);
  const expected = prompts.map((ids) => [Number(nextLogits(model, ids).argmax().item())]);
  // The scheduler takes this for the size of the last matrix.
  Object.defineProperty(wide.model, "vocabulary", { value: 1e9 });
  const rows = [];
  wide.model.lmHead.registerForwardHook((_, [states]) => void rows.push(states.shape[0]));
  assert.deepEqual(await Promise.all(prompts.map((ids) => idsOf(wide, ids, { maxNewTokens: 1 }))), expected);
  assert.deepEqual(rows, [8, 8, 4]);
});

test("the event loop runs between the layers of a prompt, where an abort ends only its own call", async () => {
  const model = await load();
  const [controller, order] = [new AbortController(), []];
  const expected = await idsOf(model, IDS.slice(0, 9));
  for (const [at, layer] of model.model.layers.entries()) {
    layer.registerForwardPreHook((_, [states]) => {
      if (states.shape[0] < 100) return;
      order.push(at);
      setImmediate(() => controller.abort(new Error("enough")));
      // A layer of a large model.
      for (const end = performance.now() + 12; performance.now() < end; );
    });
  }
  const cache = model.createCache();
  const [stopped, other] = [idsOf(model, IDS, { signal: controller.signal, cache }), idsOf(model, IDS.slice(0, 9))];
  await assert.rejects(stopped, /enough/);
  assert.deepEqual([order, cache.length, await other], [[0], 0, expected]);
  assert.deepEqual(await idsOf(model, IDS.slice(0, 9), { cache }), expected);
});

test("a cache is read again after the weights change", async () => {
  const model = await load();
  const { kProj } = model.model.layers[0].selfAttn;
  const changes = [
    () => kProj.weight.neg_(),
    () => Object.assign(kProj, { weight: new m.nn.Parameter(kProj.weight.flip(0), false) }),
  ];
  for (const change of changes) {
    const caches = [model.createCache(), model.createCache()];
    for (const cache of caches) model.forward(IDS.slice(0, 30), { cache });
    change();
    assertClose(model.forward([IDS[30]], { cache: caches[0] }), model.forward(IDS.slice(0, 31)).narrow(0, 30, 1), {
      atol: 1e-4,
    });
    assert.deepEqual(await idsOf(model, IDS.slice(0, 31), { cache: caches[1] }), await idsOf(model, IDS.slice(0, 31)));
  }
});

test("the text ends before a stop string, even one that spans tokens", async () => {
  const model = await load({ stop_strings: ["cat"] });
  const script = model.tokenizer.encode("a the cat sat in");
  let at;
  model.model.lmHead.registerForwardHook(() => m.arange(272).eq(script[at++]).float().view([1, -1]));
  for (const [stop, text, reason] of [
    [undefined, "a the ", "stop"],
    [["sat", "he c"], "a t", "stop"],
    ["the cow", "a the cat sat in", "length"],
    ["in a", "a the cat sat in", "length"],
    [[], "a the cat sat in", "length"],
  ]) {
    at = 0;
    const result = await finish(model.generate("x", { stop, maxNewTokens: script.length }));
    assert.deepEqual([result.text, result.reason], [text, reason]);
  }
  await assertRejects(model.generate("x", { stop: [""] }).next(), m.ValueError, /stop must be/);
});

test("generation_config.json gives the defaults, which options overrule", async () => {
  const [plain, prompt] = [await load(), IDS.slice(0, 9)];
  const drawn = (model, options) => idsOf(model, prompt, { generator: seeded(), ...options });
  const settings = { temperature: 3, top_p: 0.9, min_p: 0.01 };
  const sampling = await load({ do_sample: true, ...settings });
  assert.deepEqual(await drawn(sampling), await drawn(plain, { temperature: 3, topK: 50, topP: 0.9, minP: 0.01 }));
  assert.notDeepEqual(await drawn(sampling), await drawn(plain));
  assert.deepEqual(await drawn(sampling, { temperature: 0 }), await drawn(plain));
  assert.deepEqual(await drawn(await load(settings)), await drawn(plain));
  assert.equal((await drawn(await load({ max_new_tokens: 3 }), { maxNewTokens: undefined })).length, 3);
  assert.equal((await drawn(await load({ max_length: 25 }), { maxNewTokens: undefined })).length, 16);
  await assertRejects(drawn(await load({ num_beams: 4 })), m.FileError, /generation_config\.json: num_beams is 4/);
  await assertRejects(drawn(await load({ do_sample: true, typical_p: 0.5 })), m.FileError, /typical_p is 0\.5/);
});

test("sample takes a batch, minP and a penalty, and a generator leaves the global stream alone", () => {
  const logits = m.tensor([0.5, 0.25, 0.15, 0.1]).log().expand([2000, 4]);
  m.manualSeed(1);
  const next = m.rand([1]).item();
  m.manualSeed(1);
  const drawn = sample(logits, { minP: 0.28, generator: seeded() });
  assertClose(m.bincount(drawn, { minlength: 4 }).div(2000), [5 / 9, 2.5 / 9, 1.5 / 9, 0], { atol: 0.04 });
  assert.deepEqual([Number(drawn.max().item()), m.rand([1]).item()], [2, next]);
  const penalised = sample(
    m.tensor([
      [4, 3, 0],
      [-1, -1.5, -9],
    ]),
    { repetitionPenalty: 2, previous: [0] },
  );
  assert.deepEqual(penalised.val().map(Number), [1, 1]);
  assertRefuses(() => sample([1, 2]), m.ValueError, /expected \[\.\.\., vocabulary\] logits/);
});

test("the end tokens are generation_config.json's, and in a chat the tokenizer's too", async () => {
  const model = await load({ eos_token_id: [7, 8] });
  let at;
  model.model.lmHead.registerForwardHook(() => m.arange(272).eq([5, 2, 8][at++]).float().view([1, -1]));
  for (const [prompt, ids] of [
    ["x", [5, 2]],
    [[{ role: "user", content: "x" }], [5]],
  ]) {
    at = 0;
    assert.deepEqual(await idsOf(model, prompt), ids);
  }
});

test("a long text is tokenised in pieces, into the ids of the whole", async () => {
  const words = ["the", " the", " cat", "'s", ".", "  ", "\n\n", "12", "🐈", "<|end|>", "</s>", "é"];
  const text = Array.from({ length: 3000 }, (_, at) => words[(at * at + (at >> 3)) % words.length]).join("");
  for (const tokenizerFiles of [{}, TOKENIZERS.Llama(), TOKENIZERS["Llama in the legacy way"]()]) {
    const files = llamaFiles({ max_position_embeddings: 20_000, vocab_size: 300 });
    files["model.safetensors"]["model.embed_tokens.weight"] = m.zeros([300, 64]);
    const model = await languageModel(
      writeFolder({ ...files, ...tokenizerFiles, "config.json": files["config.json"] }),
    );
    const read = [];
    model.model.embedTokens.registerForwardPreHook((_, [ids]) => void read.push(...ids.val()));
    model.model.layer = (_, states) => states;
    await idsOf(model, text, { maxNewTokens: 1 });
    assert.deepEqual(read, model.tokenizer.encode(text));
  }
});

test("an architecture of one's own joins the registry, and its network takes a cache of one's own", async () => {
  const fromJson = (json) => ({ embeddingScale: json.required("embedding_multiplier", rules.positive) });
  registerArchitecture(llamaLike({ modelTypes: ["scaled"], fromJson }));
  const settings = { tie_word_embeddings: false };
  const [own, plain] = [
    llamaFiles({ ...settings, model_type: "scaled", embedding_multiplier: 3 }),
    llamaFiles(settings),
  ];
  plain["model.safetensors"]["model.embed_tokens.weight"].mul_(3);
  const [{ model }, cache] = [await languageModel(writeFolder(own)), new KVCache()];
  const parts = [IDS.slice(0, 9), [IDS[9]]].map((ids) => nextLogits(model, ids, cache));
  assertClose(m.cat(parts), (await languageModel(writeFolder(plain))).forward(IDS.slice(0, 10)), { atol: 1e-4 });
  assertRefuses(
    () => registerArchitecture({ kind: "decoder" }),
    m.ValueError,
    /expected \{ kind, modelTypes, fromJson/,
  );
  registerArchitecture(llamaLike({ modelTypes: ["scaled"], fromJson: () => ({ embeddingsScale: 3 }) }));
  await assertRejects(languageModel(writeFolder(own)), m.ValueError, /has no embeddingsScale; it has .*embeddingScale/);
  assertRefuses(() => nextLogits({}, [1]), m.ValueError, /a module that is a Decoder/);
});
