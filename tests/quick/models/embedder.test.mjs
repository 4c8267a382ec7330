import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { embedder } from "margay/models";
import { assertClose } from "../../support/assert.mjs";
import { answers, assertRejects } from "./support.mjs";
import { bertFiles, ENCODERS, writeFolder } from "./tiny.mjs";

const CLOSE = { rtol: 0, atol: 2e-5 };
const { texts } = answers;
const model = await embedder(writeFolder(bertFiles()));

for (const [name, files] of Object.entries(ENCODERS)) {
  test(`${name} gives PyTorch's embeddings for texts of mixed lengths`, async () => {
    const result = await (await embedder(writeFolder(files()))).embed(texts);
    assert.deepEqual([result.shape, result.dtype], [[texts.length, 32], "float32"]);
    assertClose(result.at(":, ::4"), answers[name], CLOSE);
  });
}

test("a text's embedding does not depend on its batch", async () => {
  const many = Array.from({ length: 150 }, (_, at) => "the cat sat on a mat".slice(at % 7, 8 + (at % 13)));
  const together = await model.embed(many);
  for (const at of [0, 1, 77, 149]) assertClose(together.narrow(0, at, 1), await model.embed(many[at]), CLOSE);
  assert.deepEqual((await model.embed([])).shape, [0, 32]);
});

test("a checkpoint with a task's prefix, old names and no modules is mean-pooled and normalised", async () => {
  const files = bertFiles();
  const old = (name) => `bert.${name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")}`;
  const tensors = Object.entries(files["model.safetensors"]).map(([name, tensor]) => [old(name), tensor]);
  files["model.safetensors"] = { ...Object.fromEntries(tensors), "cls.predictions.bias": m.ones([3]) };
  const plain = await embedder(writeFolder({ ...files, "modules.json": undefined }));
  assert.equal(plain.maxTokens, 40);
  assertClose(await plain.embed(texts[0]), await model.embed(texts[0]), CLOSE);
});

test("a long text is cut, or refused on request", async () => {
  const start = "the cat ".repeat(11);
  assertClose(await model.embed(start + "sat ".repeat(10_000_000)), await model.embed(start), CLOSE);
  await assertRejects(
    model.embed(["a", `${start}.`], { truncate: false }),
    m.ValueError,
    /text 1 is longer .* 24 tokens/,
  );
});

test("long runs that give few tokens are shortened, which changes no token", async () => {
  const text = (length) => `the${" \n".repeat(length)}cat ${"ab".repeat(length)} sat`;
  assertClose(await model.embed(text(1_000_000)), await model.embed(text(300)), CLOSE);
});

test("bad arguments are refused, and an abort stops the work", async () => {
  await assertRejects(model.embed(["a", 3]), m.ValueError, /^embed: text 1 must be a string, not 3/);
  await assertRejects(model.embed(null), m.ValueError, /a string or an array/);
  await assertRejects(model.embed("a", { pooling: "max" }), m.ValueError, /no option "pooling"/);
  const controller = new AbortController();
  const running = model.embed(Array(500).fill("the cat sat"), { signal: controller.signal });
  setImmediate(() => controller.abort(new Error("enough")));
  await assert.rejects(running, /enough/);
});

test("embedding leaves only its result, and dispose frees the weights", async () => {
  const folder = writeFolder(bertFiles());
  const before = m.memory().live;
  const own = await embedder(folder);
  (await own.embed(Array(200).fill(texts[3]))).dispose();
  own.dispose();
  assert.ok(m.memory({ collect: false }).live - before <= 2 ** 16);
  await assertRejects(own.embed("a"), m.DisposedError, /disposed/);
});
