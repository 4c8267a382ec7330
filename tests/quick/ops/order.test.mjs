// Sorting, searching and counting, against plain JavaScript.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const ints = (data) => m.tensor(data, { dtype: "int64" });
const compare = (a, b) => (Number.isNaN(a) || Number.isNaN(b) ? Number.isNaN(a) - Number.isNaN(b) : (a > b) - (a < b));
const orderOf = (values, descending) =>
  [...values.keys()].sort((a, b) => (descending ? -1 : 1) * compare(values[a], values[b]));

/** Has ties, and for floats NaN of both signs, infinities and both zeros. */
function awkward(length, dtype) {
  if (dtype.includes("int") || dtype === "bool") {
    const small = m.randint(dtype.startsWith("int") ? -100 : 0, dtype === "bool" ? 2 : 100, [length]);
    return (dtype.endsWith("64") ? small.mul(2 ** 31 + 12345) : small).cast(dtype);
  }
  const x = m.randn([length], { dtype: "float64" }).mul(30).round(1);
  const kind = m.randint(30, [length]);
  const filled = [Number.NaN, Infinity, -Infinity, 0, -0].reduce((y, value, at) => y.maskedFill(kind.eq(at), value), x);
  return filled.cast(dtype).copysign(m.randn([length]).cast(dtype));
}

test("sort is stable, with NaN last, on both sides of each change of algorithm", () => {
  m.manualSeed(1);
  for (const dtype of ["float32", "float64", "float16", "int8", "int32", "int64", "uint32", "uint64", "bool"]) {
    for (const length of [0, 1, 2, 48, 49, 4095, 4096]) {
      const x = awkward(length, dtype);
      const values = x.val();
      for (const descending of [false, true]) {
        const [sorted, expected] = [x.sort({ descending }), orderOf(values, descending)];
        assert.deepEqual(sorted.indices.val(), expected, `${dtype} ${length}`);
        assert.deepEqual(
          sorted.values.val(),
          expected.map((at) => values[at]),
        );
      }
    }
  }
});

test("64-bit elements that differ only in their lowest bits or their sign are told apart", () => {
  assert.deepEqual(
    ints([2n ** 62n + 1n, 2n ** 62n, -(2n ** 63n)])
      .argsort()
      .val(),
    [2, 1, 0],
  );
  assert.deepEqual(
    m
      .tensor(BigUint64Array.of(2n ** 63n, 5n, 2n ** 64n - 1n))
      .argsort()
      .val(),
    [1, 0, 2],
  );
  assert.deepEqual(
    m
      .tensor(Float64Array.of(1 + 2 ** -52, 1, -1, -1 - 2 ** -52))
      .argsort()
      .val(),
    [3, 2, 1, 0],
  );
});

test("topk is the start of the sort, whatever order the input has", () => {
  m.manualSeed(2);
  for (const dtype of ["float32", "float64", "int64"]) {
    const x = awkward(700, dtype);
    for (const input of [x, x.sort().values, x.sort(0, true).values, x.nanToNum()]) {
      for (const largest of [true, false]) {
        const order = orderOf(input.val(), largest);
        for (const k of [0, 1, 5, 60, 128, 129, 349, 350, 700])
          assert.deepEqual(input.topk(k, { largest }).indices.val(), order.slice(0, k), `${dtype} ${k}`);
      }
    }
  }
  const x = m.randn([3, 40, 2]);
  assertClose(x.topk(3, 1).values, x.transpose(1, 2).sort(-1, true).values.narrow(2, 0, 3).transpose(1, 2));
  assertRefuses(() => x.topk(3), m.IndexError, /topk: cannot pick 3 .*\[3, 40, 2\]/);
  assertRefuses(() => x.topk(-1), m.IndexError, /cannot pick -1/);
  assertRefuses(() => x.kthvalue(0), m.ValueError, /counts from 1/);
});

test("searchsorted takes sides, a sorter, batches and mixed dtypes", () => {
  const sorted = m.tensor([1, 2, 2, 5]);
  assert.deepEqual(sorted.searchsorted([0, 2, 6, Number.NaN]).val(), [0, 1, 4, 4]);
  assert.equal(sorted.searchsorted(2, { side: "right" }).item(), 3);
  assert.equal(ints([1, 2, 3]).searchsorted(2.5, { outInt32: true }).dtype, "int32");
  assert.equal(ints([1, 2, 3]).searchsorted(2.5).item(), 2);
  assert.equal(
    m
      .tensor([5, 1, 2])
      .searchsorted(3, { sorter: [1, 2, 0] })
      .item(),
    2,
  );
  assert.deepEqual(
    m
      .zeros([2, 0])
      .searchsorted(m.ones([2, 1]))
      .val(),
    [[0], [0]],
  );
  assertRefuses(() => m.zeros([2, 3]).searchsorted(m.zeros([3, 1])), m.ShapeError, /\[2, 3\] for \[3, 1\]/);
  assert.deepEqual(
    m.tensor([1, 3, Number.NaN, 9]).isin([Number.NaN, 3], { invert: true }).cast("int8").val(),
    [1, 0, 1, 1],
  );
});

test("searchsorted counts the elements before each value, at any length and in any row", () => {
  m.manualSeed(0);
  for (const length of [1, 2, 3, 7, 8, 9, 100]) {
    const [sorted, values] = [m.randint(0, 20, [5, length]).sort().values, m.randint(-1, 22, [5, 23])];
    for (const [side, before] of Object.entries({ left: "lt", right: "le" }))
      assert.ok(sorted.searchsorted(values, { side }).equal(sorted.unsqueeze(1)[before](values.unsqueeze(2)).sum(2)));
  }
});

test("medians and quantiles keep NaN, and their nan forms pass over it", () => {
  const x = m.tensor([4, Number.NaN, 1, 2, 8]);
  assertClose([x.median().item(), x.median(0).indices.item(), x.quantile(0.2).item()], [Number.NaN, 1, Number.NaN]);
  assertClose([x.nanmedian().item(), x.nanmedian(0).indices.item(), x.nanquantile(0.5).item()], [2, 3, 3]);
  const each = ["lower", "higher", "nearest", "midpoint", "linear"];
  assertClose(
    each.map((interpolation) => x.nanquantile(0.6, { interpolation }).item()),
    [2, 4, 4, 3, 3.6],
  );
  assertClose(m.full([2], Number.NaN).nanquantile([0, 1]), [Number.NaN, Number.NaN]);
  assertRefuses(() => x.quantile(1.5), m.ValueError, /from 0 to 1/);
});

test("unique gives values, places and counts, for elements and for slices", () => {
  const plain = (results) => results.map((result) => result.val());
  const both = { returnInverse: true, returnCounts: true };
  assert.deepEqual(plain(ints([3, 1, 3, 3]).unique(both)), [
    [1, 3],
    [1, 0, 1, 1],
    [1, 3],
  ]);
  assert.deepEqual(plain(ints([3, 1, 3, 3]).uniqueConsecutive(both)), [
    [3, 1, 3],
    [0, 1, 2, 2],
    [1, 1, 2],
  ]);
  assert.deepEqual(plain(ints([]).unique(both)), [[], [], []]);
  const columns = ints([2, 1, 2, 1, 0, 5, 0, 4])
    .view(2, 4)
    .unique({ ...both, dim: 1 });
  assert.deepEqual(columns[0].flatten().val(), [1, 1, 2, 4, 5, 0]);
  assert.deepEqual(plain(columns.slice(1)), [
    [2, 1, 2, 0],
    [1, 1, 2],
  ]);
  assertClose(m.tensor([Number.NaN, 0, Number.NaN, -0]).unique(), [0, Number.NaN, Number.NaN]);
});

test("histograms leave out what is outside, and refuse what they cannot count", () => {
  assertClose(m.tensor([0, 1, 4, 5, -1, Number.NaN]).histc(2, 0, 4), [2, 1]);
  assertClose(m.ones([3]).histc(3), [0, 3, 0]);
  assertRefuses(() => m.tensor([1, Infinity]).histc(), m.ValueError, /an element is not finite/);
  assertRefuses(() => ints([1, -2]).bincount(), m.ValueError, /has -2/);
  assertRefuses(() => ints([2 ** 40]).bincount(), m.MargayError, /limit/);
});
