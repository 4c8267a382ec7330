import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";

const grid = () => m.arange(6).view(2, 3).float();

test("get, toFlatArray and magnitude read a view alone", () => {
  const view = grid().narrow(1, 1, 2).T;
  assert.deepEqual([view.get(0, 1), view.get(-1, -2), m.tensor(4).get()], [4, 2, 4]);
  assert.deepEqual(view.toFlatArray(), [1, 4, 2, 5]);
  assert.equal(view.magnitude(), Math.sqrt(46));
  assert.equal(m.tensor([3 * 2 ** 100, 4 * 2 ** 100]).magnitude(), 5 * 2 ** 100);
  assertRefuses(() => view.get(0), m.IndexError, /^get: shape \[2, 2\] needs 2 indices/);
  assertRefuses(() => view.get(0, -3), m.IndexError, /-3 is out of range for dim 1/);
  assertRefuses(() => view.get(0, 0.5), m.ValueError, /whole number/);
});

test("iteration gives differentiable views along dim 0", () => {
  const x = grid();
  for (const row of x) row.add_(1);
  assert.deepEqual([x.length, x.toFlatArray()], [2, [1, 2, 3, 4, 5, 6]]);
  const [first, second] = x.requiresGrad_();
  first.mul(second).sum().backward();
  assert.deepEqual(x.grad.toFlatArray(), [4, 5, 6, 1, 2, 3]);
  assertRefuses(() => [...m.tensor(1)], m.ShapeError, /at least 1 dim,/);
  assertRefuses(() => m.tensor(1).length, m.ShapeError, /^length: /);
});

test("T reverses the dims, and mT swaps the last two", () => {
  const x = m.arange(24).view(2, 3, 4);
  assert.deepEqual([x.T.shape, x.T.get(3, 1, 0), x.mT.shape, x.mT.get(1, 3, 0)], [[4, 3, 2], 7, [2, 4, 3], 15]);
  assertRefuses(() => m.ones([2]).mT, m.ShapeError, /^mT: /);
});

test("map, apply_ and reduce see each element and its row-major index", () => {
  const x = grid();
  assert.deepEqual(x.T.map((value, at) => 10 * value + at).toFlatArray(), [0, 31, 12, 43, 24, 55]);
  assert.equal(
    x
      .map((value) => value > 2, "bool")
      .sum()
      .item(),
    3,
  );
  x.select(1, 1).apply_((value) => -value);
  assert.deepEqual(x.toFlatArray(), [0, -1, 2, 3, -4, 5]);
  assert.deepEqual(
    x.reduce(({ sum }, value, at) => ({ sum: sum + value * at }), { sum: 1 }),
    { sum: 22 },
  );
  assert.equal(
    x.reduce((a, b) => Math.min(a, b)),
    -4,
  );
  assertRefuses(() => x.apply_((value) => (value < 3 ? 9 : undefined)), m.ValueError, /undefined for element 3/);
  assert.equal(x.get(0, 0), 0);
  assert.equal(x.requiresGrad_().map(Math.abs).requiresGrad, false);
  assertRefuses(() => x.apply_(Math.abs), m.AutogradError, /no gradient/);
  assertRefuses(() => m.zeros([0]).reduce(Math.max), m.ValueError, /initial value/);
});

test("sequential calls functions and layers, and leaves alone what they keep", () => {
  const layer = {
    forward(x) {
      this.seen = x.neg();
      return x.add(1);
    },
  };
  assert.deepEqual(
    m
      .tensor([1, 2])
      .sequential([(x) => x.mul(3), layer])
      .val(),
    [4, 7],
  );
  assert.deepEqual(layer.seen.val(), [-3, -6]);
  assertRefuses(() => grid().sequential([layer, 3]), m.ValueError, /item 1 is 3/);
});

test("cat and stack as methods", () => {
  const x = m.tensor([1, 2], { dtype: "float64" });
  assert.deepEqual([x.cat([0.1]).val(), x.cat([x, x]).numel, x.cat(x).numel], [[1, 2, 0.1], 6, 4]);
  assert.deepEqual(x.stack([x.neg(), [5, 6]], -1).val(), [
    [1, -1, 5],
    [2, -2, 6],
  ]);
  assertRefuses(() => x.cat("a"), m.ValueError, /must be a tensor/);
});

test("index copies rows, by whole numbers of any dtype", () => {
  const x = grid().T;
  assert.deepEqual(x.index(m.tensor([[-1], [0]])).val(), [[[2, 5]], [[0, 3]]]);
  assert.deepEqual([x.index(1).val(), x.indexWithArray([1]).val(), x.index([]).shape], [[1, 4], [[1, 4]], [0, 2]]);
  assert.equal(m.arange(300).byte().index([257]).item(), 1);
  for (const wrong of [3, -4, 0.5, NaN])
    assertRefuses(() => x.index([0, wrong]), m.IndexError, new RegExp(`^index: .*${wrong} is (not an index|out of)`));
});

test("sliceWithBounds narrows several dims", () => {
  assert.deepEqual(grid().sliceWithBounds([1, 1], [1, 2]).val(), [[4, 5]]);
  assertRefuses(() => grid().sliceWithBounds([1, 2], [1, 2]), m.IndexError, /do not fit dim 1/);
  assertRefuses(() => grid().sliceWithBounds([1], [1, 2]), m.ShapeError, /one entry each/);
});

test("replace rebinds, and earlier views and graphs keep the old numbers", () => {
  const w = m.tensor([1, 2], { requiresGrad: true });
  const [before, loss] = [w.detach(), w.mul(w).sum()];
  assert.equal(w.value[0], 1);
  m.tidy(() => void w.replace(w.mul(10)));
  loss.backward();
  assert.deepEqual([w.value[0], before.val(), w.grad.val(), w.isLeaf], [10, [1, 2], [2, 4], true]);
  assert.equal(w.to_("cpu"), w);
  assertRefuses(() => w.replace([1]), m.ShapeError, /\[2\] by \[1\]/);
  assertRefuses(() => w.replace(m.arange(2)), m.DTypeError, /int64/);
  assertRefuses(() => w.to_("tpu"), m.ValueError, /"cpu"/);
});

test("set_ binds to a tensor or a storage", () => {
  const [x, y] = [grid(), m.zeros([1])];
  const storage = x.untypedStorage();
  assert.notEqual(y.untypedStorage().dataPtr(), storage.dataPtr());
  y.set_(x.select(1, 2)).fill_(9);
  assert.equal(y.untypedStorage(), storage);
  x.dispose();
  assert.deepEqual(y.set_().shape, [0]);
  assert.deepEqual(y.set_(storage).val(), [0, 1, 9, 3, 4, 9]);
  assert.deepEqual(y.set_(storage, 1, [2], [3]).val(), [1, 4]);
  assert.deepEqual([storage.size(), storage.tolist().slice(4, 8)], [24, [0, 0, 128, 63]]);
  assertRefuses(() => y.set_(storage, 5, [2]), m.MargayError, /^set_: /);
  assertRefuses(() => y.set_(m.arange(2)), m.DTypeError, /int64/);
  assertRefuses(() => y.double().set_(storage), m.DTypeError, /32-bit/);
  assertRefuses(() => y.requiresGrad_().set_(storage), m.AutogradError, /noGrad/);
});

test("memory lists the named tensors that are alive", () => {
  const listed = () => m.memory({ tensors: true }).tensors.filter(({ name }) => name.startsWith("listed"));
  const [a, b] = [m.zeros([2, 3], { name: "listed" }), m.tensor([1], { name: "listed too" })];
  assert.ok(a.id !== b.id);
  (() => void m.zeros([9], { name: "listed, then dropped" }))();
  b.dispose();
  a.name = "listed again";
  assert.deepEqual(listed(), [{ id: a.id, name: "listed again", dtype: "float32", shape: [2, 3], bytes: 24 }]);
  a.name = undefined;
  assert.deepEqual(listed(), []);
  assertRefuses(() => m.memory({ tensor: true }), m.ValueError, /^memory: there is no option/);
});

test("names keep no memory in a synchronous loop, and emptyCache takes it back", () => {
  const before = m.memory().live;
  (() => {
    for (let step = 0; step < 300; step++) m.empty([2 ** 18], { name: `step ${step}` });
  })();
  m.emptyCache();
  const { live, spilled } = m.memory({ collect: false });
  assert.ok(live + spilled - before < 2 ** 21, `${live} live and ${spilled} spilled bytes`);
});
