// Data-parallel MNIST. The same file runs alone, on workers (`--workers 2`) and under `mpirun`.
// With `--checkpoint FILE` it saves as it goes, and starts from that file if there is one.
import { existsSync } from "node:fs";
import { parseArgs } from "node:util";
import * as m from "margay";
import { DataParallel, launch, world } from "margay/distributed";
import { loadMnist } from "./lib/mnist-data.js";

const BATCH_SIZE = 256;
const SAVE_EVERY = 50;

interface Checkpoint {
  model: Record<string, m.Tensor>;
  optimizer: m.Optim.OptimizerState;
  step: number;
}

const standardise = (images: m.Tensor): m.Tensor => images.div(255).sub(0.1307).div(0.3081);

function train(steps: number, checkpoint: string | undefined): void {
  const group = world();
  const say = group.rank === 0 ? console.log : () => {};
  m.manualSeed(1);
  const model = new m.nn.Sequential(
    new m.nn.Conv2d(1, 8, 5),
    new m.nn.MaxPool2d(2),
    new m.nn.ReLU(),
    new m.nn.Conv2d(8, 24, 5),
    new m.nn.MaxPool2d(2),
    new m.nn.ReLU(),
    new m.nn.Flatten(),
    new m.nn.Linear(24 * 4 * 4, 96),
    new m.nn.ReLU(),
    new m.nn.Linear(96, 10),
  );
  const optimizer = new m.SGD(model.parameters(), { lr: 0.05, momentum: 0.9 });
  const saved = checkpoint !== undefined && existsSync(checkpoint) ? m.load<Checkpoint>(checkpoint) : undefined;
  if (saved !== undefined) {
    model.loadStateDict(saved.model);
    optimizer.loadStateDict(saved.optimizer);
  }
  const parallel = new DataParallel(model);
  const [images, labels] = loadMnist("train");
  const first = saved?.step ?? 0;
  say(`${group.size} rank${group.size === 1 ? "" : "s"} (${group.transport}), from step ${first}`);

  const start = performance.now();
  for (let step = first + 1; step <= steps; step++) {
    m.tidy(() => {
      // Every rank draws the same batch, as does a resumed run, and takes its own rows of it.
      m.manualSeed(step);
      const rows = parallel.split(m.randint(0, labels.numel, [BATCH_SIZE]));
      const logits = model.forward(standardise(images.indexSelect(0, rows)));
      const loss = m.nn.functional.crossEntropy(logits, labels.indexSelect(0, rows));
      optimizer.zeroGrad();
      loss.backward();
      parallel.averageGradients();
      optimizer.step();
      if (step % SAVE_EVERY !== 0 && step !== steps) return;
      const mean = group.allReduce(loss.detach().mul(rows.numel / BATCH_SIZE)).item();
      const rate = ((step - first) * BATCH_SIZE * 1000) / (performance.now() - start);
      say(`step ${step}  loss ${mean.toFixed(4)}  ${Math.round(rate)} images/s`);
      if (checkpoint !== undefined && group.rank === 0) m.save({ model, optimizer, step }, checkpoint);
    });
  }

  const [testImages, testLabels] = loadMnist("t10k");
  let correct = m.zeros([], "int64");
  const parts = [testImages, testLabels].map((all) => parallel.split(all));
  for (const [batch, digits] of new m.DataLoader(parts, { batchSize: 500 })) {
    correct = m.noGrad(() => correct.add(model.forward(standardise(batch)).argmax(1).eq(digits).sum()));
  }
  say(`test accuracy ${((100 * group.allReduce(correct).item()) / testLabels.numel).toFixed(2)}%`);
}

const { values: options } = parseArgs({
  options: { workers: { type: "string" }, steps: { type: "string" }, checkpoint: { type: "string" } },
});
if (options.workers !== undefined && world().transport === "none") {
  await launch(import.meta.url, { ranks: Number(options.workers), args: process.argv.slice(2) });
} else {
  train(Number(options.steps ?? 400), options.checkpoint);
}
