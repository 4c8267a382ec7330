import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as m from "margay";
import { compileExample } from "../../../scripts/lib/compile-example.mjs";
import { newFolder, writeFolder } from "../../quick/models/tiny.mjs";
import { CACHE, q4File, TEXT } from "./files.mjs";

async function run(name, values, input = "") {
  const env = { ...process.env, MARGAY_CACHE: CACHE };
  return execFileSync(process.execPath, [await compileExample(name), ...values], {
    env,
    input,
    encoding: "utf8",
    stdio: "pipe",
  });
}

test("embed finds passages by meaning", async () => {
  const folder = writeFolder({ "notes/town.txt": TEXT, "other.md": "# Chess\n\nThe bishop moves along diagonals.\n" });
  const output = await run("embed", [folder], "wild felines\nbaking\nrules of a board game\n");
  const firsts = Array.from(output.matchAll(/^\w.*\n {2}0\.\d\d {2}(\S+)/gm), ([, place]) => place);
  assert.deepEqual(firsts, ["notes/town.txt:11", "notes/town.txt:5", "other.md:3"], output);
  await assert.rejects(run("embed", [newFolder()]), /There is no text/);
  const latin = writeFolder({ "menu.txt": Buffer.from("café", "latin1") });
  await assert.rejects(run("embed", [latin]), /menu\.txt is not UTF-8/);
});

test("chat answers, and remembers the turn before", async () => {
  const output = await run(
    "chat",
    ["--temperature=0"],
    "What is the capital of France?\nWhich river flows through that city?\n",
  );
  assert.match(output, /Paris[\s\S]*tokens a second[\s\S]*Seine/);
});

test("LoRA teaches the Q4_0 model its text", async () => {
  const saved = join(newFolder(), "adapters.safetensors");
  const output = await run("lora", ["--model", await q4File(), "--save", saved]);
  assert.doesNotMatch(output.match(/before: .*/)[0], /Marzipan/);
  assert.match(output, /after: .* is called Marzipan\. She has one green eye, sleeps in a brass bucket/);
  assert.deepEqual(m.load(saved)["layers.0.mlp.downProj"]["down.weight"].shape, [4, 1536]);
});

test("a ResNet is fine-tuned to tell upright stripes from level ones", async () => {
  const [{ default: sharp }, folder] = [await import("sharp"), newFolder()];
  m.manualSeed(0);
  for (const [dim, name] of ["level", "upright"].entries()) {
    mkdirSync(join(folder, name));
    for (let at = 0; at < 15; at++) {
      const wave = m
        .arange(80)
        .mul(0.301 + at / 40)
        .sin()
        .unsqueeze(1 - dim)
        .unsqueeze(2);
      const pixels = wave
        .mul(m.rand(3).add(1).mul(40))
        .add(m.rand(80, 80, 3).mul(60))
        .add(90)
        .byte();
      const raw = { width: 80, height: 80, channels: 3 };
      await sharp(await pixels.data(), { raw }).toFile(join(folder, name, `${at}.${at % 2 ? "png" : "jpg"}`));
    }
  }
  const output = await run("fine-tune", [folder, "--size=64", "--epochs=3"]);
  const losses = Array.from(output.matchAll(/loss ([\d.]+)/g), ([, loss]) => Number(loss));
  assert.ok(losses.at(-1) < losses[0] / 2, output);
  assert.match(output, /6 of 6 held out are right\n$/);
  await assert.rejects(run("fine-tune", [newFolder()]), /needs two classes/);
});
