// Language models on WebGPU, and the kernels that a step of theirs is made of.
import assert from "node:assert/strict";
import { test } from "node:test";
import { inNode, testInNode } from "../support/dawn.mjs";
import { q4File } from "./models/files.mjs";

for (const asHardware of [false, true]) {
  const kernels = asHardware ? ", in the kernels for hardware" : "";
  testInNode(`joined ops agree with the CPU${kernels}`, "joins", { asHardware });
  testInNode(`tiny models generate as on the CPU${kernels}`, "decoding", { asHardware });
}

test("SmolLM2 decodes the CPU's tokens in at most 220 dispatches each, and a steady step makes nothing", async (t) => {
  const decode = async (m, path, text) => {
    const { languageModel } = await import("margay/models");
    const { steadySteps, NOTHING_MADE } = await import("./tests/full/webgpu/decoding.mjs");
    await m.init({ device: "webgpu" });
    const model = await languageModel(path);
    const prompt = model.tokenizer.encode(text);
    const { dispatches, made, ids } = await steadySteps(model, prompt, { warmUp: 6, steps: 2 });
    await m.init({ device: "cpu" });
    // The CPU would round activations to 8 bits beside blocks.
    const exact = await languageModel(path);
    for (const weight of exact.model.parameters()) weight.replace(weight.cast("float32"));
    const expected = exact
      .forward([...prompt, ...ids.slice(0, -1)])
      .argmax(1)
      .val()
      .slice(-ids.length)
      .map(Number);
    return { dispatches, found: [ids, made], expected: [expected, NOTHING_MADE] };
  };
  const { dispatches, found, expected } = inNode(decode, {}, [await q4File(), "The capital of France is"]);
  t.diagnostic(`${dispatches} dispatches a token`);
  assert.deepEqual(found, expected);
  assert.ok(dispatches <= 220, `${dispatches} dispatches`);
});
