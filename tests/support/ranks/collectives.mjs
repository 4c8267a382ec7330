// Each rank can work out every rank's input, and so checks each collective against plain ops.
import assert from "node:assert/strict";
import { cpus } from "node:os";
import * as m from "margay";
import { DataParallel, world } from "margay/distributed";
import { assertClose, assertRefuses } from "../assert.mjs";
import { grid, passed, ranks, seeded } from "./shared.mjs";

const group = world();
const { rank, size } = group;
const same = (actual, expected) => {
  assert.deepEqual([actual.dtype, actual.shape], [expected.dtype, expected.shape]);
  assert.deepEqual(actual.toBytes(), expected.toBytes());
};
const total = (tensors) => tensors.reduce((sum, x) => sum.add(x));

if (!process.env.MARGAY_THREADS || group.transport === "workers")
  assert.ok(m.info().threads <= Math.max(1, cpus().length / size), "the ranks share the cores");

// Whole numbers, so that sums are exact in any order. The largest takes several rounds, with an uneven last one.
for (const length of [0, 1, 5, 200_003]) {
  for (const dtype of ["float32", "float64", "int64", "bfloat16", "int8"]) {
    const inputs = ranks.map((at) => seeded(at, [length, size]).mul(4).round().cast(dtype).t());
    same(group.allReduce(inputs[rank]), total(inputs).contiguous());
    same(group.allGather(inputs[rank], 1), m.cat(inputs, 1));
    same(group.reduceScatter(inputs[rank]), total(inputs).narrow(0, rank, 1));
    same(group.broadcast(inputs[rank], size - 1), inputs[size - 1]);
  }
}

const inputs = ranks.map((at) => seeded(at, [3, 2 * size]));
const [own, stacked] = [inputs[rank], m.stack(inputs)];
assertClose(group.allReduce(own, "mean"), stacked.mean(0));
assertClose(group.allReduce(own, "prod"), stacked.prod(0));
same(group.allReduce(own, "max"), stacked.amax(0));
same(group.allReduce(own, "min"), stacked.amin(0));
assert.ok(Number.isNaN(group.allReduce(m.tensor(rank === size - 1 ? Number.NaN : 1), "max").item()));
assertClose(group.reduceScatter(own, "mean", -1), stacked.mean(0).narrow(1, 2 * rank, 2));
assert.deepEqual(group.allGather(m.tensor(rank)).val(), ranks);
assert.deepEqual(group.allGather(m.tensor([rank], { dtype: "uint4" })).val(), ranks);
assertClose(group.allReduce(m.complex(own, own.neg())).imag(), stacked.sum(0).neg());
same(group.broadcast(m.quantize(seeded(rank, [2, 32]), "q4_0")), m.quantize(seeded(0, [2, 32]), "q4_0"));
const rounded = group.allReduce(seeded(rank, [1000]));
same(rounded, group.broadcast(rounded));
group.barrier();

// Gradients are those of the sum of the ranks' losses.
const whole = (fn) => (all) =>
  total(
    ranks.map((at) =>
      fn(all, at)
        .square()
        .sum()
        .mul(at + 1),
    ),
  );
for (const [collective, plain] of [
  [(x) => group.allReduce(x), (all) => all.sum(0)],
  [(x) => group.allReduce(x, "max"), (all) => all.amax(0)],
  [(x) => group.allGather(x, 1), (all) => m.cat([...all], 1)],
  [(x) => group.reduceScatter(x, "mean", 1), (all, at) => all.mean(0).narrow(1, 2 * at, 2)],
  [(x) => group.broadcast(x, size - 1), (all) => all.select(0, -1)],
]) {
  const loss = (x) =>
    collective(x)
      .square()
      .sum()
      .mul(rank + 1);
  assertClose(m.grad(loss)(own), m.grad(whole(plain))(stacked).select(0, rank), { atol: 1e-4 });
  assertClose(
    m
      .vmap(collective)(m.stack([own, own.mul(2)]))
      .select(0, 1),
    plain(stacked.mul(2), rank),
  );
}

assertRefuses(() => group.allReduce([1]), m.ValueError, /allReduce: expected a tensor/);
assertRefuses(() => group.allReduce(own, "avg"), m.ValueError, /op must be one of/);
assertRefuses(() => group.allReduce(own.gt(0)), m.DTypeError, /cannot add bool/);
assertRefuses(() => group.allReduce(own.cast("int32"), "mean"), m.DTypeError, /floating-point/);
assertRefuses(() => group.allGather(own, 2), m.IndexError, /allGather/);
assertRefuses(() => group.broadcast(own, size), m.IndexError, /root must be a rank/);
if (size > 1) assertRefuses(() => group.reduceScatter(m.ones([size + 1])), m.ShapeError, /does not divide/);

// Data-parallel steps equal one process's on the whole batch: with uneven parts, small buckets, and under jit.
class Net extends m.nn.Module {
  hidden = new m.nn.Linear(5, 7);
  out = new m.nn.Linear(7, 1);
  unused = new m.nn.Parameter(m.ones([2]));
  rare = new m.nn.Parameter(m.ones([]));
  forward(x) {
    return this.out.forward(this.hidden.forward(x).tanh());
  }
}
const made = (seed) => {
  m.manualSeed(seed);
  return new Net();
};
for (const [rows, bucketBytes, wrap] of [
  [4 * size + 1, 40, (step) => step],
  [1, undefined, (step) => step],
  [4 * size, undefined, m.jit],
]) {
  const [reference, model] = [made(0), made(rank)];
  const parallel = new DataParallel(model, { bucketBytes });
  const hasRare = wrap !== m.jit;
  for (const net of hasRare ? [] : [reference, model])
    for (const idle of [net.unused, net.rare]) idle.requiresGrad = false;
  const [plain, spread] = [reference, model].map((net) => new m.AdamW(net.parameters(), { lr: 0.01 }));
  const step = wrap((batch) => {
    const part = parallel.split(batch);
    const weight = part.length / rows;
    spread.zeroGrad();
    const loss = model.forward(part).square().mean();
    (hasRare && rank === 0 ? loss.add(model.rare.div(weight)) : loss).backward();
    parallel.averageGradients(weight);
    spread.step();
  });
  for (let at = 0; at < 4; at++) {
    const batch = seeded(at, [rows, 5]);
    step(batch);
    plain.zeroGrad();
    reference.forward(batch).square().mean().add(reference.rare).backward();
    plain.step();
    assertClose(model.hidden.weight.grad, reference.hidden.weight.grad, { atol: 1e-5 });
  }
  assert.equal(model.unused.grad, undefined);
  for (const [key, value] of Object.entries(model.stateDict())) {
    assertClose(value, reference.stateDict()[key], { atol: 1e-5, label: key });
    same(value, group.broadcast(value));
  }
}

const mesh = grid();
for (const axis of mesh.axisNames) {
  const line = mesh.group(axis);
  const members = line.allGather(m.tensor(rank)).val();
  assert.deepEqual([members[line.rank], members.length], [rank, mesh.shape[axis]]);
  if (size === 4 && rank === 0) assert.deepEqual(members, axis === "data" ? [0, 3] : [2, 0]);
  assertClose(line.allReduce(own), total(members.map((at) => inputs[at])));
  same(line.broadcast(own, line.size - 1), inputs[members.at(-1)]);
}
passed();
