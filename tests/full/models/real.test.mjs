// The real models, against what PyTorch and llama.cpp give for them.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as m from "margay";
import { embedder, languageModel } from "margay/models";
import { measurePeak } from "../../../bench/models/cases.mjs";
import { assertRejects, finish } from "../../quick/models/support.mjs";
import { assertClose } from "../../support/assert.mjs";
import { answers, CACHE, MINILM, q4File, SMOLLM, TEXT } from "./files.mjs";

/** As llama-perplexity has it: the text in whole contexts, of which only the second halves are scored. */
function perplexity(model) {
  const [ids, { context }, losses] = [model.tokenizer.encode(TEXT), answers.perplexity, []];
  for (let start = 0; start + context <= ids.length; start += context) {
    const part = ids.slice(start, start + context);
    const targets = m.tensor(Int32Array.from(part.slice(context / 2 + 1)));
    losses.push(
      m.tidy(() =>
        m.nn.functional.crossEntropy(model.forward(part).narrow(0, context / 2, targets.numel), targets).item(),
      ),
    );
  }
  return Math.exp(losses.reduce((a, b) => a + b) / losses.length);
}

test("MiniLM's embeddings are PyTorch's to 1e-4, alone and padded", async () => {
  const model = await embedder(MINILM, { cacheDir: CACHE });
  const texts = [...answers.embeddings.texts, TEXT];
  const expected = m.tensor(answers.embeddings.rows.map((row) => row.split(" ").map(Number)));
  assertClose(await model.embed(texts), expected, { rtol: 0, atol: 1e-4 });
  assertClose(await model.embed(texts[4]), expected.narrow(0, 4, 1), { rtol: 0, atol: 1e-4 });
  assert.deepEqual(
    texts.slice(0, 2).map((text) => model.tokenizer.encode(text).length),
    [16, 128],
  );
  model.dispose();
});

test("SmolLM2's logits are PyTorch's to 1e-3, and 32 greedy tokens are the same", async () => {
  const model = await languageModel(SMOLLM, { cacheDir: CACHE });
  const { awkward, logits: expected, completion, chat } = answers;
  assert.deepEqual(model.tokenizer.encode(awkward.text), awkward.ids);
  const logits = model.forward(model.tokenizer.encode(TEXT).slice(0, 48));
  assertClose(logits.at("::6, ::2048"), expected.sampled, { rtol: 0, atol: 1e-3 });
  assertClose(logits.amax(1), expected.largest, { rtol: 0, atol: 1e-3 });
  for (const [prompt, wanted] of [
    [completion.prompt, completion],
    [chat.messages, chat],
  ]) {
    const { ids, text } = await finish(model.generate(prompt, { maxNewTokens: 32 }));
    assert.deepEqual([ids.length, ids, text], [32, wanted.ids, wanted.text]);
  }
  await assertRejects(model.generate(TEXT.repeat(2000)).next(), m.ValueError, /past the context length of 8192/);
  model.dispose();
});

test("a Q4_0 file has llama.cpp's perplexity to 2%, and so has quantising on load", async (t) => {
  const path = await q4File();
  const { sha256, value } = answers.perplexity;
  assert.equal(
    createHash("sha256").update(readFileSync(path)).digest("hex"),
    sha256,
    "llama.cpp measured another file",
  );
  for (const load of [() => languageModel(path), () => languageModel(SMOLLM, { cacheDir: CACHE, quantize: "q4_0" })]) {
    const model = await load();
    assert.deepEqual(model.tokenizer.encode(answers.awkward.text), answers.awkward.ids);
    assert.equal(await model.tokenizer.applyChatTemplate(answers.chat.messages), answers.chat.prompt);
    const ours = perplexity(model);
    t.diagnostic(`perplexity ${ours.toFixed(3)}; llama.cpp's is ${value}`);
    assertClose(ours, value, { rtol: 0.02 });
    model.dispose();
  }
});

test("the Q4_0 model runs in less than its file's size and 200 MB", async (t) => {
  const { bytes, fileBytes } = await measurePeak(2);
  t.diagnostic(`${bytes} bytes resident, for a file of ${fileBytes}`);
  assert.ok(bytes < fileBytes + 200e6);
});
