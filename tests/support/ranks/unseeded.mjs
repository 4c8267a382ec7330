// A job that never calls `manualSeed`, and that draws before it joins the other ranks.
import assert from "node:assert/strict";
import * as m from "margay";

m.rand([1]);
const { DataParallel, Mesh, world } = await import("margay/distributed");
const [first, layer] = [m.randint(0, 2 ** 50, []), new m.nn.Linear(4, 6)];
const { passed, ranks } = await import("./shared.mjs");
const group = world();
const isShared = (x) => group.allReduce(x.detach(), "max").equal(group.allReduce(x.detach(), "min"));
assert.ok(isShared(first) && isShared(layer.weight));
console.log(`first draw ${first.item()}`);

// Each copy of a model has its own masks, however many it draws, and the ranks still shuffle alike.
class Noisy extends m.nn.Module {
  weight = new m.nn.Parameter(m.ones([64]));
  forward(x) {
    if (this.training && group.rank === 1) m.rand([1]);
    return m.dropout(x.mul(this.weight), 0.5, this.training).add(m.rand([]).mul(0));
  }
}
const model = new Noisy();
model.registerForwardHook(() => {}).remove();
const parallel = new DataParallel(model);
const [rows, compiled] = [m.ones([1, 64]), m.jit((x) => m.noGrad(() => model.forward(x)))];
const loader = new m.DataLoader(m.arange(50), { batchSize: 7, shuffle: true });
for (let pass = 0; pass < 3; pass++) {
  const state = m.getRngState();
  const masks = [model.forward(rows), model.forward(rows)];
  m.setRngState(state);
  assert.ok(compiled(rows).equal(masks[0]) && compiled(rows).equal(masks[1]) && !masks[0].equal(masks[1]));
  assert.equal(isShared(masks[0]), group.size === 1);
  model.zeroGrad();
  const kept = m.autograd.checkpoint((x) => model.forward(x), rows);
  kept.sum().backward();
  assert.ok(model.weight.grad.equal(kept.select(0, 0)));

  const own = m.cat([...loader].map((batch) => parallel.split(batch)));
  assert.deepEqual(group.allReduce(own.bincount({ minlength: 50 })).val(), Array(50).fill(1));
}

const x = m.randn([3, 4]);
const expected = layer.forward(x);
layer.weight.replace(layer.weight.shard(new Mesh(ranks, ["model"]), [null, "model"]));
assert.ok(layer.forward(x).allclose(expected, 1e-5, 1e-5));

m.manualSeed(group.rank);
assert.equal(isShared(m.rand([4])), group.size === 1);
passed();
