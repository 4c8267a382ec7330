import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { Normal } from "margay/distributions";
import { assertClose, assertRefuses } from "../../support/assert.mjs";
import { inputsOf, records } from "../../support/op-records.mjs";

const F = m.nn.functional;

function withDefault(dtype, body) {
  m.setDefaultDtype(dtype);
  try {
    return body();
  } finally {
    m.setDefaultDtype("float32");
  }
}

test("the default dtype is that of new tensors and layers, and of integers in a float op", () => {
  const three = m.LongTensor([3]);
  const makers = [
    ...[m.zeros, m.ones, m.empty, m.rand, m.randn, m.eye, m.hannWindow, m.fft.fftfreq].map((make) => () => make(2)),
    () => m.tensor([true, 0.1]),
    () => m.full([1], 0.1),
    () => m.arange(0, 1, 0.5),
    () => m.linspace(0, 1, 3),
    () => new m.nn.Linear(1, 1).weight,
    () => new m.nn.BatchNorm1d(1).runningMean,
    () => new Normal(0, 1).sample(),
    () => three.div(three),
    () => three.mul(0.1),
    () => three.sqrt(),
    () => m.special.ndtr(three),
    () => m.where(three.gt(0), 0.1, 0),
    () => m.vmap(m.exp)(three),
    m.jit(() => three.add(1).div(3)),
  ];
  for (const dtype of ["float32", "float64", "bfloat16", "float32"]) {
    withDefault(dtype, () => {
      assert.equal(m.getDefaultDtype(), dtype);
      for (const make of makers) assert.equal(make().dtype, dtype, String(make));
      assert.deepEqual([three.mul(2).dtype, three.float().mul(0.1).dtype], ["int64", "float32"]);
    });
  }
  const exact = () => [m.tensor(0.1), m.tensor(2 ** 24 + 1), three.reciprocal(), three.mul(0.1)].map((x) => x.item());
  assert.deepEqual(withDefault("float64", exact), [0.1, 2 ** 24 + 1, 1 / 3, 3 * 0.1]);
});

test("the default dtype changes no op on float32 tensors", () => {
  const failures = [];
  for (const [name, samples] of records) {
    for (const sample of samples) {
      const run = () => [sample.call(...inputsOf(sample, 0, "float32"))].flat();
      const expected = run();
      for (const dtype of ["float64", "bfloat16"]) {
        try {
          for (const [at, result] of withDefault(dtype, run).entries()) {
            assert.equal(result.dtype, expected[at].dtype);
            assertClose(result, expected[at], { atol: 1e-5 });
          }
        } catch (error) {
          failures.push(`${name} under ${dtype}: ${error.message.replace(/\s+/g, " ")}`);
        }
      }
    }
  }
  assert.deepEqual(failures, []);
});

test("asTensor copies only where it has to, and keeps the graph", () => {
  const x = m.ones([2], { requiresGrad: true });
  assert.equal(m.asTensor(x), x);
  assert.equal(m.asTensor(x, { dtype: "float32", device: m.getDefaultDevice() }), x);
  assert.ok(m.asTensor(x, "float64").requiresGrad);
  assert.ok(!m.inferenceMode(() => m.asTensor(x, "float64")).requiresGrad);
  assert.deepEqual([m.asTensor(Int32Array.of(1)).dtype, m.asTensor([1], "int64").dtype], ["int32", "int64"]);
  assert.deepEqual([x, [1], null].map(m.isTensor), [true, false, false]);
  assert.deepEqual([m.broadcastShapes([2, 1], 3, []), x.nelement(), x.ndimension()], [[2, 3], 2, 1]);
});

test("resize_ keeps the storage while it is large enough, and its elements when it grows", () => {
  const whole = m.arange(6);
  const part = whole.narrow(0, 2, 1).resize_(2, 2).add_(10);
  assert.deepEqual(whole.val(), [0, 1, 12, 13, 14, 15]);
  assert.deepEqual(part.resizeAs_(whole).val(), [12, 13, 14, 15, 0, 0]);
  const grow = m.jit((x) => x.mul(2).resize_(3).add(1));
  assert.deepEqual(grow(m.ones(2)).val(), [3, 3, 1]);
  assert.deepEqual(
    m
      .viewAsReal(m.ones([1], "complex64").resize_(2))
      .flatten()
      .val(),
    [1, 0, 0, 0],
  );
});

test("bad arguments are named", () => {
  const [vector, matrix] = [m.tensor([2, 1]), m.ones(2, 3)];
  const refusals = [
    [() => matrix.to("cuda"), /^to: there is no device "cuda"; there are "cpu" and "webgpu"/],
    [() => new m.nn.Linear(1, 1).to("cuda:0"), /no device "cuda:0".*"webgpu"/],
    [() => m.setDefaultDevice("mps"), /no device "mps".*"webgpu"/],
    [() => m.setDefaultDtype("int32"), /^setDefaultDtype: .* not int32/],
    [() => m.trapezoid(matrix, vector), /x \[2\] must have a point for each sample/],
    [() => m.gradient(vector, { edgeOrder: 2 }), /needs more than 2 samples/],
    [() => m.gradient(matrix, [1]), /spacing must be/],
    [() => m.interp(matrix, vector, vector), /xp must not fall/],
    [() => m.empty(0).mode(), /has no element to pick/],
    [() => matrix.histogram(0), /bins must be positive/],
    [() => matrix.histogram(vector), /edges in bins must not fall/],
    [() => matrix.histogram(2, [1, 0]), /cannot make bins from 1 to 0/],
    [() => m.unravelIndex(m.LongTensor([6]), [2, 3]), /indices must lie within the shape \[2, 3\]/],
    [() => m.ones(2, 2, 3).fillDiagonal_(0), /must be equal/],
    [() => matrix.indexReduce(0, [0], matrix, "mean"), /source must be \[1, 3\]/],
    [() => m.ones([2], { requiresGrad: true }).resize_(3), /requires a gradient/],
    [() => m.ones(1).resize_(-1), /^resize_: /],
    [() => m.pcaLowrank(matrix, 3), /q must be at most 2/],
    [() => m.svdLowrank(matrix, -1), /q and niter must not be negative/],
    [() => m.combinations(m.ones(100), 50), /too many ways/],
    [() => matrix.hsplit(2), /has no 2 equal parts/],
    [() => F.affineGrid(matrix, [1, 1, 2, 2]), /theta must be \[1, 2, 3\]/],
    [() => F.gumbelSoftmax(matrix, 0), /tau must be positive/],
    [() => matrix.quantile([0.5, 2]), /q must be from 0 to 1/],
  ];
  for (const [action, pattern] of refusals) assertRefuses(action, m.MargayError, pattern);
});
