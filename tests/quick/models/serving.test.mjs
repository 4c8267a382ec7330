// Concurrent calls, aborts, and the event loop.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import * as m from "margay";
import { classifier, embedder, imageClassifier, reranker, transcriber } from "margay/models";
import { assertClose } from "../../support/assert.mjs";
import { images, saved, soundOf } from "./saved/saved.mjs";

const model = await embedder(saved("every pooling"));
const texts = Array.from({ length: 32 }, (_, at) => `the cat ${"abcdefgh"[at % 8]} ${"xyzw"[at >> 3]}`);

/** The shape of each input that a layer gets while `use` runs. */
async function inputsOf(layer, use) {
  const shapes = [];
  const hook = layer.registerForwardPreHook((_, [input]) => void shapes.push(input.shape));
  await use().finally(() => hook.remove());
  return shapes;
}

test("concurrent calls run as one batch, and each gets its own rows", async () => {
  const together = await model.embed(texts);
  const shapes = await inputsOf(model.model.words, async () => {
    const each = await Promise.all(texts.map((text, at) => model.embed(text, { dimensions: 1 + at })));
    for (const [at, vector] of each.entries()) assertClose(vector, together.narrow(0, at, 1).narrow(1, 0, 1 + at));
  });
  assert.deepEqual(shapes, [[32, 6]]);
  const vit = await imageClassifier(saved("vit"));
  const batches = await inputsOf(vit.model.patches, () => Promise.all(images.map((image) => vit.classify(image))));
  assert.deepEqual(batches, [[2, 3, 24, 24]]);
});

test("a call that fails, before its batch or inside it, does not fail its neighbours", async () => {
  const dog = model.tokenizer.idOf("dog");
  const hook = model.model.words.registerForwardPreHook((_, [ids]) => {
    if (ids.eq(dog).any().item()) throw new Error("no dogs");
  });
  const calls = [model.embed("a cat"), model.embed("a dog"), model.embed([7]), model.embed("b cat")];
  const [first, inside, before, last] = await Promise.allSettled(calls);
  hook.remove();
  assert.deepEqual([inside.reason.message, before.reason.name], ["no dogs", "ValueError"]);
  assertClose(m.cat([first.value, last.value]), await model.embed(["a cat", "b cat"]), { atol: 1e-5 });
});

test("a short call does not wait for a long one to end", async () => {
  const stop = new AbortController();
  const long = model.embed(Array(100_000).fill(texts[0]), { signal: stop.signal });
  await nextTurn();
  assert.equal(await Promise.race([long.then(() => "long"), model.embed("a").then(() => "short")]), "short");
  stop.abort();
  await assert.rejects(long, { name: "AbortError" });
});

test("an abort inside a pass stops it, frees its tensors, and spares the calls beside it", async () => {
  for (const [loader, name, run] of [
    [embedder, "dense layers", (one, options) => one.embed(texts, options)],
    [classifier, "modernbert", (one, options) => one.classify(texts, options)],
    [reranker, "reranker", (one, options) => one.score("a", texts, options)],
    [imageClassifier, "vit", (one, options) => one.classify(images, options)],
    [transcriber, "whisper", (one, options) => one.transcribe(soundOf(20_000), options)],
  ]) {
    const one = await loader(saved(name));
    const norms = one.model.modules().filter((module) => module instanceof m.nn.LayerNorm);
    const expected = await run(one);
    for (const isAlone of [true, false]) {
      const [stop, outputs] = [new AbortController(), []];
      const abort = (_, __, output) => void (outputs.push(output) && stop.abort(new Error("enough")));
      const hooks = norms.map((norm) => norm.registerForwardHook(abort));
      const [aborted, beside] = [run(one, { signal: stop.signal }), isAlone ? expected : run(one)];
      await assert.rejects(aborted, /enough/);
      const result = await beside;
      for (const hook of hooks) hook.remove();
      if (isAlone) assert.equal(outputs.length, 1, name);
      else if (expected instanceof m.Tensor) assertClose(result, expected, { atol: 1e-5 });
      else assert.equal(result.text ?? result[1][0].label, expected.text ?? expected[1][0].label);
      for (const output of outputs) assert.throws(() => output.sum(), m.DisposedError, name);
    }
  }
});

test("a layer that is too much work for one step runs on spans of tokens, with the same result", async () => {
  const { model: network } = await classifier(saved("modernbert"));
  const edits = { "config.json": { max_position_embeddings: 8192 } };
  const long = await classifier(saved("modernbert", edits));
  const text = "the cat sat . a dog ".repeat(1300);
  let scores;
  const shapes = await inputsOf(long.model.encoder.layers[0].up, async () => {
    [scores] = await long.classify(text);
  });
  assert.ok(shapes.length > 1);
  const whole = network.forward(m.tensor([long.tokenizer.encode(text)], { dtype: "int32" })).softmax(1);
  assertClose(scores[0].score, whole.max().item(), { atol: 1e-5 });
});
