// Two ranks make the mistake that the first argument names.
import * as m from "margay";
import { DataParallel, fromLocalPart, Mesh, world } from "margay/distributed";

const { rank } = world();
const model = new m.nn.Linear(2, 1);
const parallel = new DataParallel(model);
const mesh = () => new Mesh([0, 1], ["x"]);
/** The ranks' tensors have the same elements in another order. */
const own = m.arange(8).float().roll(rank).view(4, 2);

const MISTAKES = {
  batches: () => parallel.split(own),
  compiledBatches() {
    const step = m.jit((batch) => parallel.split(batch).sum());
    for (const batch of [m.ones([4, 2]), m.ones([4, 2]), own]) step(batch);
  },
  parameters() {
    if (rank === 0) m.nn.init.ones_(model.bias);
    parallel.averageGradients();
  },
  // Rank 1 has two rows of either batch, and sees only what was computed from them.
  lookalikeParts() {
    const parts = [5, 4].map((rows) => parallel.split(m.ones([rows, 2])).div(2));
    for (const part of parts) model.forward(part).mean().backward();
    parallel.averageGradients();
  },
  shard: () => own.shard(mesh(), ["x"]),
  copiesOfPart: () => fromLocalPart(own, mesh(), []),
  operand: () => m.ones([2, 2]).shard(mesh(), ["x"]).matmul(own.t()).val(),
  number: () => m.ones([2]).shard(mesh(), ["x"]).add_(rank).sum(),
};
MISTAKES[process.argv[2]]();
