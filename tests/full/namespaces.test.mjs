// A page that uses a few members of `nn`, `Optim` and `LRScheduler` does not download the others.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "vite";
import { newProject } from "./hosts/project.mjs";

const PAGE = `import { LRScheduler, nn, Optim } from "margay";
const optimizer = new Optim.SGD(new nn.Linear(1, 1).parameters());
console.log(new LRScheduler.StepLR(optimizer, 1), new nn.MSELoss(), nn.utils.clipGradNorm_);`;

const UNUSED = `Adagrad Adafactor NAdam Muon LBFGS AveragedModel ConstantLR OneCycleLR ReduceLROnPlateau ChainedScheduler
  DataLoader RandomSampler EmbeddingBag Bilinear GaussianNLLLoss ParameterList PackedSequence weightNorm withoutWeights`;

test("Vite leaves out the members of a namespace that a page does not name", async () => {
  const root = await newProject();
  writeFileSync(join(root, "page.js"), PAGE);
  writeFileSync(join(root, "index.html"), '<script type="module" src="./page.js"></script>');
  const { output } = await build({ root, logLevel: "error", build: { minify: false, write: false } });
  const code = output.map((chunk) => chunk.code ?? "").join();
  const isDefined = (name) => new RegExp(`(class|function|var) ${name}\\b`).test(code);
  assert.deepEqual(["SGD", "StepLR", ...UNUSED.split(/\s+/)].filter(isDefined), ["SGD", "StepLR"]);
});
