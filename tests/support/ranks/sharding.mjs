// Sharded tensors against ordinary ones. The job has 2 or 4 ranks.
import assert from "node:assert/strict";
import * as m from "margay";
import { DataParallel, fromLocalPart, localPart, Mesh, NamedSharding, unshard, world } from "margay/distributed";
import { assertClose, assertRefuses } from "../assert.mjs";
import { grid, passed, ranks, seeded } from "./shared.mjs";

const F = m.nn.functional;
const mesh = grid();
const [data, model] = ["data", "model"].map((axis) => mesh.group(axis));
const CLOSE = { rtol: 1e-4, atol: 1e-5 };
const specOf = (x) => x.sharding?.spec;
/** An axis of size 1 splits nothing. */
const DATA = data.size > 1 ? "data" : null;

/** The collectives that `body` runs, with their counts. */
function collectivesIn(body) {
  const used = m.profile(body).ops.filter(({ name }) => /^(allReduce|allGather|reduceScatter|broadcast)$/.test(name));
  return Object.fromEntries(used.map(({ name, calls }) => [name, calls]));
}

// Each rank holds its part and no more.
const before = m.memory().live;
const large = m.tidy(() => seeded(0, [512, 512]).shard(mesh, ["data", "model"]));
const partBytes = (512 * 512 * 4) / ranks.length;
assert.ok(Math.abs(m.memory().live - before - partBytes) < partBytes / 4);
m.tidy(() => large.t().exp().sum(0).add(large.matmul(large)).cumsum(0).val());
large.dispose();
assert.ok(m.memory().live - before < partBytes / 4);

const x = seeded(1, [4, 6]);
const columns = x.shard(new NamedSharding(mesh, [null, "model"]));
assert.deepEqual([columns.shape, specOf(columns), x.sharding], [[4, 6], [null, "model"], undefined]);
assert.equal(columns.sharding.mesh, mesh);
assert.deepEqual(columns.sharding.localShape(x.shape), [4, 3]);
assert.deepEqual(localPart(columns).val(), x.narrow(1, 3 * model.rank, 3).val());
assert.deepEqual(fromLocalPart(localPart(columns), columns.sharding).val(), x.val());
assert.deepEqual(await columns.data(), await x.data());
assert.deepEqual(specOf(x.shard(mesh, [])), [null, null]);
assert.deepEqual(specOf(columns.t()), ["model", null]);
assert.deepEqual(specOf(columns.view(2, 2, 2, 3).select(0, 1)), [null, "model", null]);
assert.deepEqual(columns.shard(new Mesh(ranks.toReversed(), ["x"]), ["x"]).val(), x.val());
if (world().rank === 0) assert.match(String(columns), /size=\(4, 6\), sharded over Mesh\(data=\d, model=2\)/);

// Every pair of specs, through ops with a rule, views, writes, and ops that gather.
const SPECS = [[], ["data", "model"], ["model", "data"], ...(data.size > 1 ? [["model"], [null, "model"]] : [])];
const index = m.tensor([3, 0, 0, 2], { dtype: "int64" });
const CASES = {
  pointwise: (a, b) =>
    a
      .mul(b)
      .add(b.select(0, 1))
      .sub(a.narrow(1, 1, 1))
      .tanh(),
  reductions: (a, b) => m.stack([a.sum(0), b.mean(1), a.amax(1), b.prod(0), a.var(0), b.logsumexp(1)]),
  total: (a, b) => a.sum().mul(b.amin()).add(a.mean()),
  matmul: (a, b) => a.matmul(b).add(a.t().matmul(b.select(1, 0))),
  linear: (a, b) => F.linear(a.view(2, 2, 4), b, a.select(0, 0)),
  batches: (a, b) => a.view(2, 2, 4).matmul(b.view(2, 4, 2)),
  layers: (a, b) => F.crossEntropy(F.layerNorm(a, [4], b.select(0, 0), b.select(0, 1)).softmax(0), index),
  images: (a, b) => F.maxPool2d(F.conv2d(a.view(4, 1, 2, 2), b.view(4, 1, 2, 2), { padding: 1 }), 2),
  attention: (a, b) => F.scaledDotProductAttention(a.view(4, 2, 2), b.view(4, 2, 2), a.view(4, 2, 2)),
  views: (a, b) => m.cat([a.flatten(), b.diagonal(), a.flip(0).select(0, 1), b.narrow(0, 1, 2).flatten()]),
  order: (a, b) => a.sort(1).values.add(b.indexSelect(0, index).cumsum(1)),
  writes(a, b) {
    const copy = a.clone().mul_(b);
    copy.select(0, 3).add_(1);
    copy.narrow(1, 1, 2).zero_();
    return copy.indexAdd_(0, index, b);
  },
};
for (const [name, fn] of Object.entries(CASES)) {
  const run = (place) => {
    const leaves = [2, 3].map((seed, at) => place(seeded(seed, [4, 4]), at).requiresGrad_());
    const result = fn(...leaves);
    result.square().sum().backward();
    for (const leaf of leaves) assert.deepEqual(localPart(leaf.grad).shape, localPart(leaf).shape);
    return [result, ...leaves.map(({ grad }) => grad)];
  };
  const expected = run((whole) => whole);
  for (const specs of SPECS.flatMap((first) => SPECS.map((second) => [first, second]))) {
    const label = `${name} ${JSON.stringify(specs)}`;
    m.tidy(() => {
      for (const [at, value] of run((whole, place) => whole.shard(mesh, specs[place])).entries())
        assertClose(value, expected[at], { rtol: 1e-3, atol: 1e-3, label });
    });
  }
}

// Gradients pass through shard, at two orders, and transforms work on sharded tensors.
const cubed = (place) => (input) => place(input).pow(3).sum();
const split = (input) => input.shard(mesh, ["data", "model"]);
assertClose(m.grad(cubed(split))(x), x.square().mul(3), CLOSE);
assertClose(m.grad((input) => m.grad(cubed(split))(input).sum())(x), x.mul(6), CLOSE);
assertClose(m.vmap((row) => row.dot(row))(columns), x.square().sum(1), CLOSE);
const doubled = m.jit((input) => input.mul(2));
for (const input of [x, columns, columns]) assertClose(doubled(input), x.mul(2));
const pairs = m.viewAsComplex(x.view(4, 3, 2).shard(mesh, ["model"]));
assertClose(m.viewAsReal(unshard(pairs).add(pairs)), x.view(4, 3, 2).mul(2));
const narrow = m.tensor([60000, 60000, -60000, -60000], { dtype: "float16" });
assert.equal(narrow.shard(mesh, ["model"]).sum().item(), 0);

const saved = columns.clone().requiresGrad_();
const product = saved.mul(saved).sum();
localPart(saved).add_(1);
assertRefuses(() => product.backward(), m.AutogradError, /changed in place/);

// A column-then-row MLP trains as the whole one does, with one allReduce forward and no gather.
function mlp() {
  m.manualSeed(4);
  return new m.nn.Sequential(new m.nn.Linear(6, 16), new m.nn.GELU(), new m.nn.Linear(16, 4));
}
function shardedMlp() {
  const net = mlp();
  const specs = [["model", null], ["model"], [null, "model"], []];
  for (const [at, parameter] of net.parameters().entries()) parameter.replace(parameter.shard(mesh, specs[at]));
  return net;
}
for (const optimise of [
  (net) => new m.Adam(net.parameters(), { lr: 0.01 }),
  (net) => new m.SGD(net.parameters(), { lr: 0.1, momentum: 0.9 }),
]) {
  const [whole, parts] = [mlp(), shardedMlp()].map((net) => ({ net, optimizer: optimise(net) }));
  const batch = x.shard(mesh, ["data"]);
  const step = ({ net, optimizer }, input) => {
    optimizer.zeroGrad();
    F.crossEntropy(net.forward(input), index).backward();
    m.nn.utils.clipGradNorm_(net.parameters(), 0.5);
    optimizer.step();
  };
  for (let at = 0; at < 3; at++) {
    step(whole, x);
    assert.deepEqual(Object.keys(collectivesIn(() => step(parts, batch))), ["allReduce"]);
  }
  assert.deepEqual(
    collectivesIn(() => assert.equal(specOf(parts.net.forward(batch))?.[0] ?? null, DATA)),
    { allReduce: 1 },
  );

  // A checkpoint holds whole tensors, and loads into a sharded model.
  const resumed = { net: shardedMlp() };
  resumed.optimizer = optimise(resumed.net);
  const file = m.load(m.save(unshard({ model: parts.net.stateDict(), optimizer: parts.optimizer.stateDict() })));
  resumed.net.loadStateDict(file.model);
  resumed.optimizer.loadStateDict(file.optimizer);
  step(whole, x);
  step(resumed, batch);
  for (const [at, parameter] of resumed.net.parameters().entries()) {
    assertClose(parameter, whole.net.parameters()[at], CLOSE);
    for (const held of [parameter, parameter.grad, resumed.optimizer.momentumBuffers.get(parameter)])
      assert.deepEqual(localPart(held).shape, [[8, 6], [8], [4, 8], [4]][at]);
  }
}

assertRefuses(() => m.ones([3]).shard(mesh, ["model"]), m.ShapeError, /dim 0 of \[3\] does not divide among the 2/);
assertRefuses(() => columns.value, m.ValueError, /no rank holds all/);
assertRefuses(() => localPart(columns.flatten()), m.ValueError, /cuts across/);
assertRefuses(() => world().allReduce(columns), m.ValueError, /localPart/);
assertRefuses(() => columns.add(m.ones([5])), m.ShapeError, /\[4, 6\]/);
assertRefuses(() => columns.add(x.shard(new Mesh(ranks, ["x"]), ["x"])), m.ValueError, /different meshes/);
assertRefuses(() => new DataParallel(shardedMlp()), m.ValueError, /model is sharded/);
passed();
