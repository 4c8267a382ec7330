// The answers that `app/exercise.mjs` must give on every host.
import assert from "node:assert/strict";
import { answers as fromPyTorch } from "../../quick/models/support.mjs";
import { llamaFiles, writeFolder } from "../../quick/models/tiny.mjs";
import { run } from "./project.mjs";

/** With every optional file, as a page reports each 404 as an error. */
export const modelFolder = writeFolder({ ...llamaFiles(), "generation_config.json": {} });

const model = {
  greedy: fromPyTorch.llama.greedy.slice(0, 3),
  chat: "<|start|>user\nhi<|end|><|start|>assistant\n",
};

/** The loss, then the weight and the bias after the step, then the loss again. All are exact in float32. */
const STEP = [17, 1.625, 1, 0.3515625];

const ANSWERS = {
  matmul: [7, 10, 15, 22],
  largeMatmul: 256 ** 3,
  step: STEP,
  compiledStep: STEP,
  saved: [1, 2, 3, 4],
  core: [2, 4],
  catniff: [2, 4],
  linalg: -2,
  distributed: [1, 2, 3, 4],
};

export const NOT_ISOLATED = /not cross-origin isolated/;

/** `alone` matches the reason for running on one thread, where that is expected. `hasModel` is off for a host that is given none. */
export function assertOutcome(outcome, { peers, alone, hasModel = true }) {
  const { model: modelOutcome, threads, threadsReason, ...answers } = outcome;
  assert.deepEqual(answers, ANSWERS);
  if (peers) assert.deepEqual(modelOutcome, model);
  else if (hasModel) assert.match(modelOutcome, /^MargayError: .*npm install @huggingface\/tokenizers/);
  assert.equal(threads, alone ? 1 : 2, threadsReason);
  if (alone) assert.match(threadsReason, alone);
}

export const withOrWithout = (peers) => `${peers ? "with" : "without"} the optional peers`;

/** What a script prints, as JSON. It must warn of nothing, and end by itself. */
export async function printedBy([command, ...flags], folder, script) {
  const { stdout, stderr } = await run(folder, command, [...flags, script, modelFolder], { timeout: 120_000 });
  assert.equal(stderr, "");
  return JSON.parse(stdout);
}
