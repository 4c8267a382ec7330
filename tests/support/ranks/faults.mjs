// Training with a checkpoint after each step. Rank 1 goes wrong at step 3 in the way that the first argument names.
import { existsSync } from "node:fs";
import * as m from "margay";
import { DataParallel, world } from "margay/distributed";
import { seeded } from "./shared.mjs";

const [fault, path] = process.argv.slice(2);
const group = world();
const FAULTS = {
  throw() {
    throw new Error("the disk is on fire");
  },
  kill: () => process.kill(process.pid, "SIGKILL"),
  exit: () => process.exit(3),
  leave: () => process.exit(0),
  shape: () => group.allReduce(m.ones([2, 3])),
  stall: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
  swallow() {
    try {
      group.barrier();
    } catch {
      process.exit(0);
    }
  },
};

m.manualSeed(group.rank);
const model = new m.nn.Linear(3, 2);
const optimizer = new m.Adam(model.parameters(), { lr: 0.1 });
const saved = existsSync(path) ? m.load(path) : { step: 0 };
if (saved.step > 0) {
  model.loadStateDict(saved.model);
  optimizer.loadStateDict(saved.optimizer);
}
const parallel = new DataParallel(model);
console.log(`rank ${group.rank} starts at step ${saved.step}`);
for (let step = saved.step; step < 6; step++) {
  optimizer.zeroGrad();
  model
    .forward(parallel.split(seeded(step, [4, 3])))
    .square()
    .mean()
    .backward();
  if (step === 3 && group.rank === 1) FAULTS[fault]?.();
  group.allReduce(m.ones([1]));
  parallel.averageGradients();
  optimizer.step();
  if (group.rank === 0) m.save({ model, optimizer, step: step + 1 }, path);
  group.barrier();
}
