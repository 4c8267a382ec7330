// The rarer dtypes, argument forms and values, with PyTorch's answers.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const F = m.nn.functional;
const NAN = Number.NaN;
const of = (dtype, data) => m.tensor(data, { dtype });
const gradOf = (x, call) => m.autograd.grad([call(x.requiresGrad_()).sum()], [x])[0];

test("an integer range cuts its bounds", () => {
  assert.deepEqual(m.arange(3.1, { dtype: "int64" }).val(), [0, 1, 2]);
  assert.deepEqual(m.arange(3.1, { dtype: "int32" }).val(), [0, 1, 2, 3]);
  assert.deepEqual(m.arange(-0.9, 2.1, 2, { dtype: "int32" }).val(), [0, 2]);
  assertRefuses(() => m.arange(0, 2, 0.5, { dtype: "int64" }), m.ValueError, /steps of 0/);
});

test("a 0-d tensor may be the end of a range or the start of narrow", () => {
  assert.deepEqual(m.linspace(m.tensor(1), of("int64", 2), 3).val(), [1, 1.5, 2]);
  assert.deepEqual(m.logspace(0, m.tensor(2), 3).val(), [1, 10, 100]);
  assert.deepEqual(m.arange(5).narrow(0, of("int64", -2), 2).val(), [3, 4]);
  assertRefuses(() => m.linspace(m.ones([2]), 2, 3), m.ShapeError, /start must have 0 dims/);
  assertRefuses(() => m.arange(5).narrow(0, m.tensor(1), 2), m.DTypeError, /integer/);
});

test("options have PyTorch's names", () => {
  const x = m.tensor([1, 3]);
  assert.equal(m.dot(x, { tensor: x }).item(), 10);
  assert.deepEqual(x.view({ size: [2, 1] }).shape, [2, 1]);
  assert.deepEqual(x.repeat({ repeats: [2] }).val(), [1, 3, 1, 3]);
  assert.equal(m.searchsorted(x, { input: 2 }).item(), 1);
  assert.equal(x.to("cpu", { nonBlocking: true }), x);
  const copy = x.to("float32", { copy: true }).copy_(m.zeros([2]), { nonBlocking: true });
  assert.deepEqual(
    [x.val(), copy.val()],
    [
      [1, 3],
      [0, 0],
    ],
  );
});

test("integer convolutions are exact, and wrap around", () => {
  const big = 2n ** 60n + 1n;
  const [x, w] = [m.tensor(BigInt64Array.of(big, -3n, 5n), { shape: [1, 3] }), of("int64", [[[-7, 2]]])];
  assert.deepEqual(F.conv1d(x, w, of("int64", [1])).val(), [[-7n * big - 5n, 32]]);
  assert.deepEqual(F.convTranspose1d(x, w).val(), [[-7n * big, 2n * big + 21n, -41, 10]]);
  const bytes = F.conv2d(of("uint8", [[[100, 100]]]), of("uint8", [[[[3, 3]]]]));
  assert.deepEqual([bytes.dtype, bytes.val()], ["uint8", [[[88]]]]);
  assertRefuses(() => F.conv1d(x, m.ones([1, 1, 2])), m.DTypeError, /int64 and float32/);
});

test("a pooling window that holds only padding gives the lowest integer", () => {
  assert.deepEqual(F.maxPool1d(of("int64", [[4]]), 2, 1, 1, 2).val(), [[-(2n ** 63n)]]);
});

test("integer products cut their factors", () => {
  const x = of("int32", [[3]]);
  const result = m.addmm(x, x, x, { beta: 2.5, alpha: -1.5 });
  assert.deepEqual([result.dtype, result.val()], ["int32", [[-3]]]);
});

test("margin losses take integers", () => {
  const [a, b] = [of("int32", [[3, 4]]), of("int32", [[4, 3]])];
  assertClose(F.marginRankingLoss(a, b, of("int32", [[1, 1]]), 0.5), 0.75);
  assertClose(F.cosineEmbeddingLoss(a, b, of("int32", [1])), 0.04);
  assertClose(F.tripletMarginLoss(a, b, a), 1 + Math.SQRT2);
});

test("mixed dtypes give PyTorch's result dtype, and lose no precision in gradients", () => {
  assert.equal(m.cov(of("float16", [1, 2]), { aweights: m.ones([2]) }).dtype, "float32");
  assert.equal(F.binaryCrossEntropyWithLogits(m.ones([2], "float16"), m.ones([2])).dtype, "float32");
  assertClose(
    gradOf(of("float64", [3]), (x) => m.xlogy(x, of("int64", 2))),
    Math.LN2,
    { rtol: 1e-15, atol: 0 },
  );
});

test("gradients beside NaN, infinity and overflow", () => {
  assertClose(
    gradOf(m.tensor([1, NAN, NAN]), (x) => x.max()),
    [0, 0.5, 0.5],
  );
  assertClose(
    gradOf(m.tensor([NAN, 1]), (x) => x.min()),
    [1, 0],
  );
  assertClose(
    gradOf(m.tensor([Infinity]), (low) => m.ones([1]).clampMin(low)),
    [1],
  );
  const grad = gradOf(of("float16", [512, 2 ** -9, 512, 2 ** -9]), (x) => x.prod());
  assertClose(grad, [2 ** -9, 512, 2 ** -9, 512]);
});

test("inputs that have no answer are refused", () => {
  assertRefuses(() => m.rand([4], { dtype: "float8_e8m0fnu" }), m.DTypeError, /neither zero nor a sign/);
  assertRefuses(() => m.zeros([3, 0]).quantile(0.5, 0), m.ShapeError, /no element/);
  assertRefuses(() => F.conv1d(m.ones([4, 5]), m.ones([0, 4, 3])), m.ShapeError, /no filters/);
  assertRefuses(() => m.cov(m.ones([2]), { aweights: m.tensor([1, NAN]) }), m.ValueError, /NaN/);
});

test("full takes its dtype from its value as tensor does", () => {
  for (const value of [1, 1.5, true, 1n]) assert.equal(m.full([2], value).dtype, m.tensor(value).dtype);
});

test("PyTorch's other keyword names are taken", () => {
  assert.equal(m.ones([4]).tensorSplit({ sections: 2 }).length, 2);
  assert.deepEqual(m.ones([2, 3]).swapaxes({ axis0: 0, axis1: 1 }).shape, [3, 2]);
});
