import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { dirname } from "node:path";
import { test } from "node:test";
import { compileExample } from "../../scripts/lib/compile-example.mjs";
import { hubFile } from "./models/files.mjs";

const printedBy = async (name, ...args) =>
  execFileSync(process.execPath, [await compileExample(name), ...args], { encoding: "utf8" });

/** Runs an example, checks that its loss fell to a tenth, and gives what it printed. */
async function learn(name, ...args) {
  const output = await printedBy(name, ...args);
  const losses = Array.from(output.matchAll(/loss (\S+)/g), ([, loss]) => Number(loss));
  assert.ok(losses.at(-1) < losses[0] / 10, output);
  return output;
}

const figure = (output, label) => Number(output.match(new RegExp(`${label}: (\\S+)`))[1]);

test("xor gives the truth table", async () => {
  const rows = [...(await learn("xor")).matchAll(/(\d) xor (\d) = (\S+)/g)];
  assert.equal(rows.length, 4);
  for (const [row, a, b, answer] of rows) assert.ok(Math.abs(answer - (a ^ b)) < 0.05, row);
});

test("the transformer recites its text", async () => {
  assert.match(
    await learn("transformer"),
    /the margay sleeps in the canopy by day\. at night it runs along the branches/,
  );
});

test("the LSTM adds the marked numbers of new sequences", async () => {
  const output = await learn("lstm");
  assert.ok(figure(output, "new sequences") < figure(output, "guessing 1") / 4, output);
});

test("the second derivative leads to the sine", async () => {
  assert.ok(figure(await learn("second-derivative"), "from the sine") < 0.01);
});

const numbersIn = async (name, pattern) =>
  Array.from((await printedBy(name)).matchAll(pattern), ([, number]) => Number(number));

test("the VAE learns to explain digits that it has not seen", async () => {
  const losses = await numbersIn("vae", /loss (\S+)/g);
  assert.ok(losses[0] > 500 && losses.at(-1) < 130, String(losses));
});

test("the policy learns to balance the pole", async () => {
  const steps = await numbersIn("policy-gradient", /balanced for (\S+)/g);
  assert.ok(steps[0] < 40 && steps.at(-1) > 170, String(steps));
});

test("the imported encoder learns to tell praise from complaint", async () => {
  const model = "Xenova/all-MiniLM-L6-v2";
  await hubFile(model, "tokenizer_config.json");
  const sources = [await hubFile(model, "onnx/model.onnx"), dirname(await hubFile(model, "tokenizer.json"))];
  assert.match(await learn("onnx", ...sources), /lovely hotel\. praise\n.*awful hotel\. complaint/);
});
