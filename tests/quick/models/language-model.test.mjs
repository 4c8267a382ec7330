import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import * as m from "margay";
import { languageModel } from "margay/models";
import { assertClose, assertRefuses } from "../../support/assert.mjs";
import { answers, assertRejects, finish, ggufBytes } from "./support.mjs";
import { asGguf, DECODERS, llamaFiles, TOKENS, writeFolder } from "./tiny.mjs";

const CLOSE = { rtol: 0, atol: 1e-4 };
const LONG = Array.from({ length: 290 }, (_, at) => (at * at + 3) % 269);
const folder = writeFolder(llamaFiles());
const model = await languageModel(folder);
const { ids } = answers.llama;
const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

test("the tokenizer refuses an array of holes at its first item", async () => {
  const holes = new Array(2 ** 32 - 1);
  assertRefuses(() => model.tokenizer.decode(holes), m.ValueError, /whole numbers/);
  await assertRejects(model.tokenizer.applyChatTemplate(holes), m.ValueError, /role, content/);
});

async function assertAsPyTorch(loaded, name) {
  const expected = answers[name];
  assert.deepEqual(loaded.tokenizer.encode(answers.prompt), expected.ids);
  const logits = loaded.forward(expected.ids);
  assert.deepEqual([logits.shape, logits.dtype], [[expected.ids.length, 272], "float32"]);
  assertClose(logits.at("::8, ::34"), expected.logits, CLOSE);
  assertClose(loaded.forward(LONG).at("-1, ::17"), expected.long, CLOSE);
  assert.deepEqual((await finish(loaded.generate(answers.prompt, { maxNewTokens: 12 }))).ids, expected.greedy);
}

/** A model whose next token is always the next of `script`. */
async function scripted(script, source = writeFolder(llamaFiles({ tie_word_embeddings: false }))) {
  const loaded = await languageModel(source);
  const next = script.values();
  loaded.model.lmHead.registerForwardHook((_, __, logits) =>
    m.nn.functional.oneHot(m.tensor([next.next().value], { dtype: "int64" }), logits.shape[1]).cast("float32"),
  );
  return loaded;
}

for (const [name, files] of Object.entries(DECODERS)) {
  test(`${name} from safetensors gives PyTorch's logits and greedy tokens`, async () => {
    await assertAsPyTorch(await languageModel(writeFolder(files())), name);
  });
}

test("GGUF gives the same, from a path of any name or a Blob", async () => {
  const bytes = ggufBytes(...asGguf(DECODERS.llama()));
  await assertAsPyTorch(await languageModel(join(writeFolder({ blob: bytes }), "blob")), "llama");
  await assertAsPyTorch(await languageModel(new Blob([ggufBytes(...asGguf(DECODERS.qwen2()))])), "qwen2");
});

test("GGUF's two forms of RoPE scaling are applied", async () => {
  const [metadata, tensors] = asGguf(llamaFiles());
  const linear = ggufBytes(
    { ...metadata, "llama.rope.scaling.type": "linear", "llama.rope.scaling.factor": 2 },
    tensors,
  );
  const divided = ggufBytes(metadata, { ...tensors, "rope_freqs.weight": m.full([8], 2, { dtype: "float32" }) });
  for (const bytes of [linear, divided]) await assertAsPyTorch(await languageModel(new Blob([bytes])), "mistral");
});

test("a source may be a weights file, a file URL or shards", async () => {
  await assertAsPyTorch(await languageModel(join(folder, "model.safetensors")), "llama");
  await assertAsPyTorch(await languageModel(pathToFileURL(folder)), "llama");
  const { "model.safetensors": tensors, ...files } = llamaFiles();
  const map = mapValues(tensors, (_, name) => `part-${name.length % 3}.safetensors`);
  for (const [name, file] of Object.entries(map)) files[file] = { ...files[file], [name]: tensors[name] };
  await assertAsPyTorch(
    await languageModel(writeFolder({ ...files, "model.safetensors.index.json": { weight_map: map } })),
    "llama",
  );
});

test("bfloat16 matrices stay so, and compute as their float32 values do", async () => {
  const files = llamaFiles();
  const load = (change) =>
    languageModel(writeFolder({ ...files, "model.safetensors": mapValues(files["model.safetensors"], change) }));
  const [half, wide] = [await load((t) => t.cast("bfloat16")), await load((t) => t.cast("bfloat16").cast("float32"))];
  assert.equal(half.model.layers[0].mlp.upProj.weight.dtype, "bfloat16");
  assertClose(half.forward(ids), wide.forward(ids), CLOSE);
});

for (const quantize of ["q4_0", "q8_0"]) {
  test(`quantising to ${quantize} on load gives what a GGUF file of it gives`, async () => {
    const loaded = await languageModel(folder, { quantize });
    const { embedTokens, layers, norm } = loaded.model;
    assert.deepEqual(
      [embedTokens, layers[1].selfAttn.kProj, norm].map(({ weight }) => weight.dtype),
      ["q8_0", quantize, "float32"],
    );
    const [metadata, tensors] = asGguf(llamaFiles());
    const packed = mapValues(tensors, (t, name) =>
      t.ndim === 1 ? t : m.quantize(t, name.startsWith("token") ? "q8_0" : quantize),
    );
    const from = (all) => languageModel(new Blob([ggufBytes(metadata, all)]));
    const exact = (await from(mapValues(packed, (t) => t.cast("float32")))).forward(ids);
    // Products round their inputs to eight bits.
    for (const each of [loaded, await from(packed)]) assertClose(each.forward(ids), exact, { rtol: 0, atol: 0.15 });
  });
}

test("a cache gives the logits of one pass, however the tokens are cut, also inside a tidy", () => {
  const [cache, whole] = [model.createCache(), model.forward(LONG)];
  const cuts = [0, 1, 2, 60, 127, 128, 129, 280, 290];
  const parts = cuts
    .slice(1)
    .map((end, at) => m.tidy(() => model.forward(Int32Array.from(LONG.slice(cuts[at], end)), { cache })));
  assertClose(m.cat(parts), whole, CLOSE);
  assert.equal(cache.length, 290);
  assertRefuses(() => model.forward(LONG, { cache }), m.ValueError, /580 tokens.*context length of 400/);
});

test("generate reads a long prompt in parts, and with a cache only what is new", async () => {
  const loaded = await languageModel(folder);
  const [read, cache] = [[], loaded.createCache()];
  loaded.model.embedTokens.registerForwardPreHook((_, [tokens]) => void read.push(tokens.numel));
  const first = await finish(loaded.generate(LONG, { maxNewTokens: 2, cache }));
  assert.equal(first.ids[0], model.forward(LONG).at(-1).argmax().item());
  const edited = [...LONG.slice(0, 200), 7, 8, 9];
  const second = await finish(loaded.generate(edited, { maxNewTokens: 3, cache }));
  assert.deepEqual(read, [128, 128, 34, 1, 3, 1, 1]);
  assert.deepEqual(second, await finish(model.generate(edited, { maxNewTokens: 3 })));
});

test("generate follows a hook, a new weight and a write to a weight that come after its first run", async () => {
  const loaded = await languageModel(folder);
  const run = async () => (await finish(loaded.generate(ids, { maxNewTokens: 12 }))).ids;
  const layer = loaded.model.layers[0].mlp.downProj;
  const { weight } = layer;
  assert.deepEqual(await run(), answers.llama.greedy);
  let calls = 0;
  const hook = layer.registerForwardHook((_, __, output) => ++calls && output.neg());
  const negated = await run();
  assert.notDeepEqual(negated, answers.llama.greedy);
  assert.equal(calls, 12);
  hook.remove();
  layer.weight = new m.nn.Parameter(weight.neg(), false);
  assert.deepEqual(await run(), negated);
  layer.weight = weight.neg_();
  assert.deepEqual(await run(), negated);
});

test("generations can interleave, but not on one cache", async () => {
  const runs = await Promise.all([0, 1].map(() => finish(model.generate(ids, { maxNewTokens: 12 }))));
  for (const run of runs) assert.deepEqual(run.ids, answers.llama.greedy);
  const cache = model.createCache();
  const running = model.generate(ids, { cache });
  await running.next();
  await assertRejects(model.generate(ids, { cache }).next(), m.ValueError, /not in use/);
  assertRefuses(() => cache.dispose(), m.ValueError, /using this cache/);
  await running.return();
  assert.deepEqual((await finish(model.generate(ids, { cache, maxNewTokens: 12 }))).ids, answers.llama.greedy);
  const other = await languageModel(folder);
  assertRefuses(() => other.forward([1], { cache }), m.ValueError, /this model's createCache/);
});

test("text streams in whole characters, and ends at the end token", async () => {
  const script = model.tokenizer.encode(" the 🐈 é");
  const { pieces, reason, ids: made } = await finish((await scripted([...script, 271, 2, 50])).generate("x"));
  assert.deepEqual([pieces, reason, made], [[" the", " ", "🐈", " ", "é"], "stop", [...script, 271]]);
  const cut = await finish((await scripted(script)).generate("x", { maxNewTokens: 4 }));
  assert.deepEqual([cut.text, cut.reason], [" the \uFFFD", "length"]);
});

test("generation ends when the context is full", async () => {
  const { ids: made, reason } = await finish(model.generate([...LONG, ...LONG].slice(0, 397)));
  assert.deepEqual([made.length, reason], [3, "length"]);
});

test("messages go through the chat template, from either format or a file of its own", async () => {
  const messages = [{ role: "user", content: "the {{ cat }}" }];
  const text = "<|start|>user\nthe {{ cat }}<|end|><|start|>assistant\n";
  const files = llamaFiles();
  const { chat_template, ...bare } = files["tokenizer_config.json"];
  const apart = writeFolder({ ...files, "tokenizer_config.json": bare, "chat_template.jinja": chat_template });
  const expected = await finish(model.generate(text, { maxNewTokens: 8 }));
  for (const source of [folder, apart, new Blob([ggufBytes(...asGguf(files))])]) {
    const loaded = await languageModel(source);
    assert.equal(await loaded.tokenizer.applyChatTemplate(messages), text);
    assert.deepEqual((await finish(loaded.generate(messages, { maxNewTokens: 8 }))).ids, expected.ids);
  }
  await assertRejects(
    model.generate([{ role: "robot", content: "" }]).next(),
    m.ValueError,
    /template failed: no robots/,
  );
  await assertRejects(model.generate([{ role: "user" }]).next(), m.ValueError, /role, content/);
  const plain = await languageModel(writeFolder({ ...files, "tokenizer_config.json": bare }));
  await assertRejects(plain.generate(messages).next(), m.ValueError, /no chat template/);
});

test("a GGUF file's pre-tokenizer decides where merges stop", async () => {
  const [metadata, tensors] = asGguf(llamaFiles());
  const pieces = async (pre, text) => {
    const { tokenizer } = await languageModel(
      new Blob([ggufBytes({ ...metadata, "tokenizer.ggml.pre": pre }, tensors)]),
    );
    return tokenizer
      .encode(text)
      .map((id) => TOKENS[id])
      .join("|");
  };
  assert.equal(await pieces("gpt-2", "00123 cat"), "0|0|12|3|Ġcat");
  assert.equal(await pieces("smollm", "00123 cat"), "0|0|1|2|3|Ġcat");
  assert.equal(await pieces("qwen2", "12 the"), "1|2|Ġthe");
  assert.equal(await pieces("llama-bpe", "001212<|end|>"), "<|start|>|0|0|1|2|12|<|end|>");
});

test("a SentencePiece vocabulary merges by score, falls back to bytes, and keeps its spaces in a stream", async () => {
  const bytes = Array.from({ length: 256 }, (_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`);
  const words = { "▁": -9, a: -9, b: -9, c: -9, ab: -3, bc: -1, "▁a": -2, "▁c": -4 };
  const tokens = ["<unk>", "<s>", "</s>", ...bytes, ...Object.keys(words)];
  const [metadata, tensors] = asGguf(llamaFiles({ tie_word_embeddings: false }));
  const vocabulary = {
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": tokens,
    "tokenizer.ggml.scores": tokens.map((token) => words[token] ?? 0),
    "tokenizer.ggml.token_type": tokens.map((_, id) => [2, 3, 3][id] ?? (id < 259 ? 6 : 1)),
  };
  const expected = ["<s>", "▁a", "bc", "▁c", "ab", "<0xC3>", "<0xA9>"].map((token) => tokens.indexOf(token));
  const loaded = await scripted(
    [...expected.slice(1), 2],
    new Blob([ggufBytes({ ...metadata, ...vocabulary }, tensors)]),
  );
  assert.deepEqual(loaded.tokenizer.encode("abc cabé"), expected);
  assert.equal(loaded.tokenizer.decode(expected, { skipSpecialTokens: true }), "abc cabé");
  assert.deepEqual((await finish(loaded.generate("c"))).pieces, [" a", "bc", " c", "ab", "é"]);
});

test("sampling follows the temperature, top-k and top-p, and repeats under a seed", async () => {
  const loaded = await languageModel(writeFolder(llamaFiles({ tie_word_embeddings: false })));
  const [choices, chances] = [
    [200, 40, 90, 100],
    [0.5, 0.25, 0.15, 0.1],
  ];
  const logits = m
    .zeros([1, 272])
    .indexCopy(1, m.tensor(Int32Array.from(choices)), m.tensor([chances]))
    .log();
  loaded.model.lmHead.registerForwardHook(() => logits);
  const draw = async (options, maxNewTokens = 390) => {
    m.manualSeed(3);
    return (await finish(loaded.generate([5], { ...options, maxNewTokens }))).ids;
  };
  for (const [options, weights] of [
    [{ temperature: 1 }, chances],
    [{ temperature: 0.5 }, chances.map((chance) => chance ** 2)],
    [{ topK: 2 }, [2, 1, 0, 0]],
    [{ topP: 0.8, topK: 1000 }, [0.5, 0.25, 0.15, 0]],
    [{ topK: 3, topP: 0.55 }, [1, 0, 0, 0]],
  ]) {
    const [drawn, total] = [await draw(options), weights.reduce((a, b) => a + b)];
    assert.ok(
      drawn.every((id) => weights[choices.indexOf(id)] > 0),
      JSON.stringify(options),
    );
    const shares = choices.map((choice) => drawn.filter((id) => id === choice).length / drawn.length);
    assertClose(
      shares,
      weights.map((weight) => weight / total),
      { atol: 0.07, label: JSON.stringify(options) },
    );
    assert.deepEqual(await draw(options, 20), drawn.slice(0, 20));
  }
  assert.deepEqual(await draw({ temperature: 1e-30 }, 3), [200, 200, 200]);
});

test("a timer can abort, and an abort or a break leaves no memory behind", async () => {
  const before = m.memory().live;
  const controller = new AbortController();
  const running = model.generate(ids, { signal: controller.signal, maxNewTokens: 300 });
  await running.next();
  setImmediate(() => controller.abort(new Error("enough")));
  await assert.rejects(finish(running), /enough/);
  for await (const _ of model.generate(LONG)) break;
  await finish(model.generate(LONG, { maxNewTokens: 40, topP: 0.9 }));
  assert.ok(
    m.memory({ collect: false }).live - before <= 2 ** 16,
    `${m.memory({ collect: false }).live - before} bytes`,
  );
});

test("gradients reach an adapter through quantised layers", async () => {
  const gradient = async (options) => {
    const loaded = await languageModel(folder, options);
    const shift = m.zeros([32], { requiresGrad: true });
    loaded.model.layers[0].selfAttn.kProj.registerForwardHook((_, __, keys) => keys.add(shift));
    const loss = () =>
      m.nn.functional.crossEntropy(loaded.forward(ids.slice(0, -1)), m.tensor(Int32Array.from(ids.slice(1))));
    loss().backward();
    return { grad: shift.grad, at: (values) => m.noGrad(() => shift.copy_(values) && loss().item()) };
  };
  const { grad, at } = await gradient();
  const step = grad.normalize(2, 0).mul(0.02);
  assertClose((at(step) - at(step.neg())) / 0.04, grad.norm(), { rtol: 0.02 });
  assert.ok(m.cosineSimilarity((await gradient({ quantize: "q8_0" })).grad, grad, 0).item() > 0.99);
});

test("bad prompts and options are refused", async () => {
  const start = (...values) => model.generate(...values).next();
  assertRefuses(
    () => model.forward(new Int32Array(401)),
    m.ValueError,
    /^forward: .*401 tokens.*context length of 400/,
  );
  await assertRejects(start("x".repeat(50_000_000)), m.ValueError, /^generate: .*past the context length of 400/);
  await assertRejects(start(""), m.ValueError, /no tokens/);
  await assertRejects(start(7), m.ValueError, /a string, messages or token ids, not 7/);
  for (const id of [272, -1, 1.5, "3", Number.NaN])
    assertRefuses(() => model.forward([1, id]), m.IndexError, /token 1 .* 0 to 271/);
  assertRefuses(() => model.forward(m.tensor([1])), m.ValueError, /array of token ids, not a tensor/);
  for (const options of [{ temperature: -1 }, { topK: 0 }, { topP: 0 }, { maxNewTokens: 1.5 }, { signal: 1 }]) {
    await assertRejects(start("x", options), m.ValueError, new RegExp(`${Object.keys(options)} must be`));
  }
  await assertRejects(start("x", { beams: 2 }), m.ValueError, /no option "beams"/);
  await assertRejects(languageModel(folder, { quantize: "q3" }), m.ValueError, /"q4_0" or "q8_0"/);
  await assertRejects(languageModel(), m.ValueError, /^languageModel: the source must be/);
});
