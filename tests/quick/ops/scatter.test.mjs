// Writes at indices, pieces of a tensor, and their gradients.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const ints = (data) => m.tensor(data, { dtype: "int64" });
const leaf = (data) => m.tensor(data, { dtype: "float64", requiresGrad: true });

test("in-place writes reach the base of a strided view", () => {
  const writes = [
    (x) => x.indexPut_([ints([0, -1]), ints([1, 0])], [7, 8]),
    (x) => x.indexPut_([x.eq(0)], 5).indexPut_([null, ints([1])], 2, true),
    (x) => x.scatter_(1, [[1], [0]], { value: 7 }),
    (x) => x.scatterAdd_(0, [[1, 1]], [[3, 4]]),
    (x) => x.indexAdd_(0, [2, 2], m.ones([2, 2]), 3),
    (x) => x.indexCopy_(1, [1], m.ones([3, 1])),
    (x) => x.indexFill_(0, [-1], 4),
    (x) => x.maskedFill_([true, false], 6),
    (x) => x.maskedScatter_([false, true], [1, 2, 3]),
  ];
  const expected = [
    [0, 7, 0, 0, 8, 0],
    [5, 7, 5, 7, 5, 7],
    [0, 7, 7, 0, 0, 0],
    [0, 0, 3, 4, 0, 0],
    [0, 0, 0, 0, 6, 6],
    [0, 1, 0, 1, 0, 1],
    [0, 0, 0, 0, 4, 4],
    [6, 0, 6, 0, 6, 0],
    [0, 1, 0, 2, 0, 3],
  ];
  for (const [at, write] of writes.entries()) {
    const base = m.zeros([2, 4]);
    const view = base.narrow(1, 1, 3).t();
    assert.equal(write(view), view);
    assertClose(base.t(), [0, 0, ...expected[at]], { label: `write ${at}` });
  }
});

test("a recorded write through a view sends each gradient to its source", () => {
  const write = (x, values) => {
    const y = x.clone();
    y.t().indexPut_([ints([2, 0]), ints([0, 1])], values.square());
    return y.sin();
  };
  const inputs = [leaf([1, 2, 3, 4, 5, 6]).view(2, 3).detach().requiresGrad_(), leaf([0.5, 0.7])];
  assert.ok(m.autograd.gradcheck(write, inputs) && m.autograd.gradgradcheck(write, inputs));
  assertRefuses(() => inputs[1].indexPut_([ints([0])], 1), m.AutogradError, /leaf/);
});

test("a bad index or value is refused before anything is written", () => {
  const x = m.zeros([2, 3]);
  assertRefuses(() => x.indexPut_([ints([0, 0]), ints([0, 3])], 1), m.IndexError, /index 3 .* dim 1 of \[2, 3\]/);
  assertRefuses(() => x.indexPut_([m.ones([3], "bool")], 1), m.IndexError, /mask of shape \[3\]/);
  assertRefuses(() => x.indexPut_([ints([0])], m.ones([2])), m.ShapeError, /\[2\] to \[1, 3\]/);
  assertRefuses(() => x.indexPut_([[0]], 1), m.IndexError, /array with a tensor/);
  assertRefuses(() => x.indexCopy_(0, [0, 2], m.ones([2, 3])), m.IndexError, /index 2/);
  assertRefuses(() => x.maskedFill_(m.ones([3]), 1), m.DTypeError, /mask must be bool/);
  assertRefuses(() => x.cast("int8").maskedFill([true], 300), m.ValueError, /int8 cannot hold 300/);
  assert.equal(x.countNonzero().item(), 0);
});

test("gather and scatter check indices of every width along each dim", () => {
  const x = m.arange(6).view(2, 3);
  for (const dtype of ["int8", "int32", "int64"]) {
    const index = (...values) => m.tensor(values, { dtype }).view(2, 1);
    assertClose([x.gather(1, index(2, 0)).val(), x.gather(0, index(1, 0)).val()], [2, 3, 3, 0]);
    for (const dim of [0, 1]) {
      for (const bad of [-1, x.shape[dim]]) {
        assertRefuses(() => x.gather(dim, index(0, bad)), m.IndexError, new RegExp(`index ${bad} .* dim ${dim}`));
        assertRefuses(() => x.scatter(dim, index(0, bad), 1), m.IndexError, new RegExp(`index ${bad} .* dim ${dim}`));
      }
    }
  }
  assertRefuses(() => x.gather(1, [[2 ** 32]]), m.IndexError, /index 4294967296/);
  assertRefuses(() => m.zeros([2, 0]).gather(1, [[0], [0]]), m.IndexError, /index 0/);
});

test("integers are written exactly", () => {
  const most = 2n ** 63n - 1n;
  assert.deepEqual(ints([0, 0]).maskedFill([true, false], most).val(), [most, 0]);
  assert.deepEqual(ints([0, 0]).scatter(0, [1], most).val(), [0, most]);
  assert.deepEqual(
    ints([1, 2, 3])
      .cast("int4")
      .indexPut([ints([1])], -8)
      .val(),
    [1, -8, 3],
  );
});

test("nonzero lists indices in row-major order, for any layout", () => {
  const x = m.tensor([0, Number.NaN, 2, -0, 0, 3]).view(2, 1, 3).permute(2, 1, 0);
  assert.deepEqual(x.nonzero().flatten().val(), [1, 0, 0, 2, 0, 0, 2, 0, 1]);
  assert.deepEqual(x.nonzero({ asTuple: true })[2].val(), [0, 0, 1]);
  assert.deepEqual(m.where(x.gt(1))[2].val(), [0, 1]);
  assert.deepEqual(
    [m.tensor(1).nonzero().shape, m.zeros([2, 2]).nonzero().shape],
    [
      [1, 0],
      [0, 2],
    ],
  );
});

test("a scattered product has exact gradients at zeros, at two orders", () => {
  for (const includeSelf of [true, false]) {
    const product = (x, source) => x.scatterReduce(0, [0, 0, 1, 1, 2, 2], source, "prod", includeSelf);
    const inputs = [leaf([2, 0, 3, 0]), leaf([0, 5, 0, 4, 0, 0])];
    assert.ok(m.autograd.gradcheck(product, inputs) && m.autograd.gradgradcheck(product, inputs));
  }
});

test("the pieces of a split share one node, and are views", () => {
  const x = leaf([1, 2, 3, 4, 5]);
  const pieces = x.split(2);
  assert.equal(new Set(pieces.map((piece) => piece.gradFn)).size, 1);
  pieces[2].mul(3).add(pieces[0].sum()).backward();
  assertClose(x.grad, [1, 1, 0, 0, 3]);

  const changed = (input) => {
    const y = input.clone();
    const [first, second] = y.unbind();
    first.mul_(3);
    return y.mul(second);
  };
  assertClose(changed(x), [6, 4, 6, 8, 10]);
  assert.ok(m.autograd.gradcheck(changed, [x]));
  assert.deepEqual(
    x.tensorSplit(ints([1, -1])).map(({ numel }) => numel),
    [1, 3, 1],
  );
  assertRefuses(() => x.split([2, 2]), m.ShapeError, /\[5\] into the sizes \[2, 2\]/);
});

test("repeatInterleave takes counts alone, and checks them", () => {
  assert.deepEqual(m.repeatInterleave(ints([1, 0, 2])).val(), [0, 2, 2]);
  assertRefuses(() => m.ones([2]).repeatInterleave([1, -1]), m.ValueError, /one is -1/);
  assertRefuses(() => m.ones([2]).repeatInterleave(2, { outputSize: 3 }), m.ShapeError, /come to 4/);
});
