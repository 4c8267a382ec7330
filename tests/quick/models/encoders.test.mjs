// Classifiers, rerankers, and embedders that follow sentence-transformers' files.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import * as models from "margay/models";
import { assertClose } from "../../support/assert.mjs";
import { modelsWith, record, saved } from "./saved/saved.mjs";
import { assertRejects } from "./support.mjs";

const { classifier, embedder, reranker } = models;
const { texts, pairs } = record;
const CLOSE = { rtol: 0, atol: 2e-5 };

for (const [name, { classes }] of modelsWith("classes")) {
  test(`${name} classifies texts and pairs as transformers does`, async () => {
    const results = await (await classifier(saved(name))).classify([...texts, ...pairs]);
    assert.deepEqual(
      results.map((row) => row.map(({ label }) => label)),
      classes.map(Object.keys),
    );
    assertClose(
      results.map((row) => row.map(({ score }) => score)),
      classes.map(Object.values),
      CLOSE,
    );
  });
}

test("a reranker gives the logits of a CrossEncoder, with its limit and its prompt", async () => {
  const model = await reranker(saved("reranker"));
  const scores = await model.score("the cat", texts);
  assert.deepEqual([scores.shape, model.maxTokens], [[texts.length], 20]);
  assertClose(scores, record.models.reranker.scores, CLOSE);
  assert.deepEqual((await model.score("the cat", [])).shape, [0]);
  await assertRejects(model.score(texts, "a"), m.ValueError, /^score: the query must be a string/);
  await assertRejects(model.score("a", texts, { truncate: false }), m.ValueError, /text 3 is longer/);
});

for (const [name, { embeddings, other }] of modelsWith("embeddings")) {
  test(`an embedder with ${name} gives sentence-transformers' vectors`, async () => {
    const model = await embedder(saved(name));
    const vectors = await model.embed(texts);
    assert.equal(vectors.shape[1], model.dimensions);
    assertClose(vectors.at(":, ::3"), embeddings, CLOSE);
    for (const options of other ? [{ promptName: "other" }, { prompt: "b " }] : [])
      assertClose(await model.embed(texts, { ...options, dimensions: 4 }), other, CLOSE);
  });
}

test("a text that is cut on the left keeps its end, however long it is", async () => {
  const model = await embedder(saved("tokenizer arguments"));
  const end = "the cat sat the dog";
  assertClose(await model.embed(`${"zebra ".repeat(5e6)}${end}`), await model.embed(end), CLOSE);
});

test("ModernBERT's local layers give the same states when a long text is cut into spans", async () => {
  const edits = { "config.json": { max_position_embeddings: 700, layer_types: Array(3).fill("sliding_attention") } };
  const { encoder } = (await classifier(saved("modernbert", edits))).model;
  const ids = m.arange(700, { dtype: "int32" }).square().remainder(61).unsqueeze(0);
  // Three layers that each see three tokens to a side carry nothing further than nine, and rotary positions are relative.
  const alone = encoder.forward(ids.narrow(1, 200, 60)).narrow(1, 9, 42);
  assertClose(encoder.forward(ids).narrow(1, 209, 42), alone, { atol: 1e-4 });
});

test("bad options and inputs are refused by name", async () => {
  const [dense, bert] = [await embedder(saved("dense layers")), await classifier(saved("bert"))];
  await assertRejects(
    dense.embed("a", { promptName: "x" }),
    m.ValueError,
    /no prompt "x"; it has query, document, other/,
  );
  await assertRejects(dense.embed("a", { dimensions: 9 }), m.ValueError, /^embed: dimensions must be at most 8/);
  await assertRejects(bert.classify([["a", "b", "c"]]), m.ValueError, /^classify: pair 0 has 3 texts/);
  await assertRejects(bert.classify(["a", ["b", 1]]), m.ValueError, /text 1 must be a string/);
  assert.deepEqual(
    (await bert.classify("a", { topK: 2 })).map(({ length }) => length),
    [2],
  );
});

test("a setting that is not followed is refused by name", async () => {
  const module = (type) => ({ "modules.json": { 2: { path: "2_X", type } } });
  for (const [edits, pattern] of [
    [module("sentence_transformers.models.LSTM"), /unknown module "LSTM"/],
    [module("my_code.Normalize"), /unknown module "my_code.Normalize"/],
    [{ "1_Pooling/config.json": { pooling_mode: "median" } }, /unknown pooling "median"/],
    [{ "2_Dense/config.json": { activation_function: "my.Swish" } }, /unknown activation_function "my.Swish"/],
    [{ "2_Dense/config.json": { module_input_name: "token_embeddings" } }, /module_input_name/],
    [{ "2_Dense/config.json": { in_features: 5 } }, /in_features is 5, but the module before gives 16/],
    [{ "sentence_bert_config.json": { config_args: { hidden_act: "relu" } } }, /config_args.hidden_act/],
    [{ "sentence_bert_config.json": { query_expansion: { length: 32 } } }, /query_expansion/],
    [{ "config_sentence_transformers.json": { default_prompt_name: "absent" } }, /not among the prompts/],
    [{ "config.json": { is_decoder: true } }, /is_decoder/],
    [{ "config.json": { rotary_emb_base: 1000 } }, /rotary_emb_base/],
  ])
    await assertRejects(embedder(saved("dense layers", edits)), m.FileError, pattern);
});

test("a model of the wrong kind is refused before its weights are read", async () => {
  for (const [loader, name, pattern] of [
    ["embedder", "bert", /BertForSequenceClassification, .* load it with classifier or reranker/],
    ["embedder", "reranker", /a CrossEncoder, not a SentenceTransformer; load it with reranker/],
    ["embedder", "vit", /an image model, not a text encoder; load it with imageClassifier/],
    ["reranker", "bert", /3 labels, and a reranker has one; load it with classifier/],
    ["reranker", "every pooling", /load it with embedder/],
    ["classifier", "an old layout", /load it with embedder/],
    ["imageClassifier", "whisper", /load it with transcriber/],
    ["transcriber", "mpnet", /load it with embedder, classifier or reranker/],
    ["languageModel", "resnet", /load it with imageClassifier/],
  ])
    await assertRejects(models[loader](saved(name, { "model.safetensors": undefined })), m.FileError, pattern);
  const bare = saved("bert", { "config.json": { architectures: ["BertForMaskedLM"] } });
  await assertRejects(classifier(bare), m.FileError, /BertForMaskedLM, which has no head for SequenceClassification/);
});
