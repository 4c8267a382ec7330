// Scans, statistics, einsum and special functions, where a plain formula would go wrong.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const NAN = Number.NaN;
const doubles = (data) => m.tensor(data, { dtype: "float64" });
const gradOf = (data, call) => {
  const x = doubles(data).requiresGrad_();
  return m.autograd.grad([call(x).sum()], [x])[0];
};

test("running sums stay accurate, and are exact for integers", () => {
  assertClose(m.full([1e6], 0.1).cumsum(0).select(0, -1), 1e5, { rtol: 1e-7 });
  assert.equal(m.ones([4096, 2], "float16").cumsum(0).get(-1, 1), 4096);
  assert.deepEqual(
    m
      .tensor(BigInt64Array.of(2n ** 60n, 1n))
      .cumsum(0)
      .val(),
    [2n ** 60n, 2n ** 60n + 1n],
  );
  assert.deepEqual(m.tensor(Uint8Array.of(200, 200)).cumsum(0, "uint8").val(), [200, 144]);
});

test("cumprod has exact gradients at zeros, at two orders", () => {
  assertClose(
    gradOf([2, 0, 3, 0, 5], (x) => x.cumprod(0)),
    [1, 8, 0, 0, 0],
  );
  assert.ok(m.autograd.gradgradcheck((x) => x.cumprod(0), [doubles([2, 0, 3, 0, 5]).requiresGrad_()]));
});

test("sums of exponentials take large and infinite inputs", () => {
  assertClose(doubles([-Infinity, -Infinity, 1000, 1000, Infinity, Infinity, NAN, 0]).logcumsumexp(0), [
    -Infinity,
    -Infinity,
    1000,
    1000 + Math.LN2,
    Infinity,
    Infinity,
    NAN,
    NAN,
  ]);
  assertClose(
    gradOf([-Infinity, 1000, 1000], (x) => x.logcumsumexp(0).narrow(0, 1, 2)),
    [0, 1.5, 0.5],
  );
  const rows = m.tensor([1000, 1000, -Infinity, -Infinity, Infinity, 0, NAN, 0]).view(4, 2);
  assertClose(rows.logsumexp(1), [1000 + Math.LN2, -Infinity, Infinity, NAN]);
  assertClose(m.zeros([2, 0]).logsumexp(1), [-Infinity, -Infinity]);
});

test("cummax keeps NaN, and reports the last of a tie", () => {
  const { values, indices } = m.tensor([1, 1, 0, NAN, 5]).cummax(0);
  assertClose([values.val(), indices.val()], [1, 1, 1, NAN, NAN, 0, 1, 1, 3, 3]);
});

test("variances and norms survive large offsets, half precision and zero", () => {
  assertClose(m.tensor([1e6 + 1, 1e6 + 2, 1e6 + 3]).var(), 1);
  assertClose([m.tensor([1, 3]).var(false).item(), m.tensor([1, 3]).var({ correction: 2 }).item()], [1, Infinity]);
  const halves = m.tensor([800, -800], { dtype: "float16" });
  assertClose([halves.std({ correction: 0 }).item(), halves.norm().item()], [800, 1131]);
  assertClose(
    gradOf([0, 0], (x) => x.norm().add(x.norm(0.5)).add(x.std())),
    [0, 0],
  );
  assertRefuses(() => halves.var({ unbiased: true, correction: 0 }), m.ValueError, /not both/);
});

test("cdist agrees with itself through a matrix product", () => {
  m.manualSeed(0);
  const [a, b] = [m.randn([2, 30, 4]), m.randn([5, 4])];
  assertClose(a.cdist(b), a.cdist(b, { computeMode: "donot_use_mm_for_euclid_dist" }), { rtol: 1e-4 });
});

test("einsum broadcasts, takes diagonals, and orders a chain of products", () => {
  m.manualSeed(0);
  const [a, b] = [m.randn([2, 3, 3]), m.randn([3, 4])];
  assertClose(m.einsum("...ij,jk", a, b), a.matmul(b));
  assertClose(m.einsum("bii->b", a), a.diagonal(0, 1, 2).sum(1));
  assertClose(m.einsum("ji", b), b.t());
  assertClose(m.einsum("ij,jk->ik", m.ones([2, 1]), b), b.sum(0).expand(2, 4));
  assertClose(m.einsum("ij,jk->ik", m.ones([2, 0]), m.ones([0, 1])), m.zeros([2, 1]));
  // From left to right, the first product alone would be past the limit on elements.
  const long = m.ones([1e5]);
  assertClose(m.einsum("i,j,i,j->", long, long, long, long), 1e10);
  assert.equal(m.einsum("ij,j->", m.ones([2, 3], "int32"), m.ones([3], "int32")).item(), 6);

  assertRefuses(() => m.einsum("ij,jk", b, b), m.ShapeError, /\[3, 4\] and \[3, 4\].* 4 and 3/);
  assertRefuses(() => m.einsum("ijk", b), m.ShapeError, /operand 0/);
  assertRefuses(() => m.einsum("i1", b), m.ValueError, /letters/);
  assertRefuses(() => m.einsum("ij->ii", b), m.ValueError, /label i/);
  assertRefuses(() => m.tensordot(a, b, [[0, 1], 1]), m.ValueError, /two lists/);
  assert.deepEqual(
    m
      .tensordot(
        m.tensor([
          [1, 2],
          [3, 4],
        ]),
        m.tensor([1, 2]),
        [0, [0]],
      )
      .val(),
    [7, 10],
  );
});

test("the polygamma functions have their closed forms, and their poles", () => {
  const [euler, zeta3, { PI, LN2 }] = [0.5772156649015329, 1.2020569031595942, Math];
  const exact = { rtol: 1e-13, atol: 0 };
  const x = doubles([1, 0.5, -0.5]);
  assertClose(x.digamma(), [-euler, -euler - 2 * LN2, 2 - euler - 2 * LN2], exact);
  assertClose(x.polygamma(1), [PI ** 2 / 6, PI ** 2 / 2, PI ** 2 / 2 + 4], exact);
  assertClose(m.polygamma(2, x), [-2 * zeta3, -14 * zeta3, 16 - 14 * zeta3], exact);
  assertClose(x.polygamma(3), [PI ** 4 / 15, PI ** 4, PI ** 4 + 96], exact);
  assertClose(doubles([0, -0, -2, Infinity, NAN]).digamma(), [-Infinity, Infinity, NAN, Infinity, NAN]);
});

test("small formulas hold at their edges", () => {
  assertClose(
    gradOf([0], (x) => x.sinc()),
    [0],
  );
  assertClose(m.tensor([Infinity, NAN, -Infinity], { dtype: "float16" }).nanToNum(), [65504, 0, -65504]);
  assertClose(m.tensor([NAN]).addmm([[2]], [[3]], { beta: 0 }), [6]);
  assertClose(m.tensor([1, 0, 0]).cross([0, 1, 0]), [0, 0, 1]);
  assertClose(m.ones([2]).addcmul_([2, 3], [4, 5], 0.5).clampMax_(6), [5, 6]);
  assert.deepEqual(m.tensor(BigUint64Array.of(0n)).bitwiseNot().val(), [2n ** 64n - 1n]);
  assert.equal(m.tensor([448], { dtype: "float8_e4m3fn" }).isfinite().all().cast("int8").item(), 1);
  assert.deepEqual([m.allclose([1], [Infinity]), m.allclose([Infinity], [Infinity])], [false, true]);
  assert.deepEqual(m.trilIndices(2, 2).flatten().val(), [0, 1, 1, 0, 0, 1]);
  assert.deepEqual([m.promoteTypes("uint8", "int8"), m.resultType(m.ones([1], "int8"), 0.5)], ["int16", "float32"]);
});
