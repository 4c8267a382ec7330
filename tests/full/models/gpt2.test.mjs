// DistilGPT2, against what `gpt2-answers.py` recorded from transformers.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as margay from "margay";
import { compileExample } from "../../../scripts/lib/compile-example.mjs";
import { assertClose } from "../../support/assert.mjs";
import { inNode } from "../../support/dawn.mjs";
import { CACHE } from "./files.mjs";

const answers = JSON.parse(readFileSync(new URL("gpt2-answers.json", import.meta.url), "utf8"));

async function run(m, device, prompt, cacheDir) {
  await m.init({ device });
  const model = await (await import("margay/models")).languageModel("distilbert/distilgpt2", { cacheDir });
  const logits = model.forward(model.tokenizer.encode(prompt)).at("-1, ::4096");
  const steps = model.generate(prompt, { maxNewTokens: 32 });
  let [step, text] = [await steps.next(), ""];
  for (; !step.done; step = await steps.next()) text += step.value;
  const fallbacks = m.info().gpu?.cpuFallbacksByOp ?? {};
  return { logits: [...(await logits.data())], ids: step.value.ids, text, device: logits.device, fallbacks };
}

for (const device of ["cpu", "webgpu"]) {
  test(`DistilGPT2 has transformers' logits to 1e-3 and its 32 greedy tokens, on ${device}`, async () => {
    const args = [device, answers.prompt, CACHE];
    const { logits, ...rest } = device === "cpu" ? await run(margay, ...args) : inNode(run, {}, args);
    assert.deepEqual(rest, { ids: answers.ids, text: answers.text, device, fallbacks: {} });
    assertClose(logits, answers.logits, { rtol: 0, atol: 1e-3 });
  });
}

test("the example's own decoder learns its sentence, and says it in both ways", async () => {
  const env = { ...process.env, MARGAY_CACHE: CACHE };
  const output = execFileSync(process.execPath, [await compileExample("own-decoder")], { env, encoding: "utf8" });
  assert.equal(output.match(/The margay hunts at night, and climbs down the trees head first\./g)?.length, 2, output);
});
