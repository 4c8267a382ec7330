// Ordinary data on which the textbook formulas lose their digits.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const { linalg } = m;

test("a long regression keeps columns of any scale", () => {
  m.manualSeed(0);
  for (const [dtype, offset] of [
    ["float32", 2000],
    ["float64", 1.7e12],
  ]) {
    const [rows, spread] = [60_000, offset / 100];
    const [when, price] = [m.rand([rows], { dtype }).mul(spread).add(offset), m.rand([rows], { dtype }).mul(1e7)];
    const table = m.stack([when, price, m.ones([rows], dtype)], 1);
    const weights = m.tensor([1 / spread, 1e-7, -5], { dtype });
    const targets = table.double().mv(weights.double()).cast(dtype);
    const { solution, rank } = linalg.lstsq(table, targets);
    assertClose(solution, weights, { rtol: 1e-3, atol: 0 });
    assertClose(linalg.pinv(table).double().mv(targets.double()), weights, { rtol: 1e-2, atol: 0 });
    assert.deepEqual([rank.item(), linalg.matrixRank(table).item(), solution.dtype], [3, 3, dtype]);
  }
});

test("a column that repeats others is still dropped, and the solution is the shortest", () => {
  m.manualSeed(1);
  const [a, b] = [m.randn([2, 5000]), m.randn([2, 5000]).mul(100)];
  const table = m.stack([a, b, a.mul(0.3).add(b.mul(0.007)), m.zerosLike(a)], 2);
  const targets = m.randn([2, 5000, 1]);
  const { solution, rank } = linalg.lstsq(table, targets);
  assert.deepEqual(rank.val(), [2, 2]);
  assertClose(solution, linalg.lstsq(table.double(), targets.double(), 1e-6).solution, { rtol: 1e-3, atol: 1e-7 });
});

test("cdist keeps the distances within clusters that are far apart", () => {
  m.manualSeed(0);
  for (const [dtype, width, atol] of [
    ["float32", 2, 5e-6],
    ["float32", 40, 3e-5],
    ["float64", 3, 1e-13],
  ]) {
    const cities = m.tensor([41, -74, 139], { dtype }).view(3, 1, 1);
    const points = m.rand([3, 20, width], { dtype }).mul(0.01).add(cities).view(60, width);
    const exact = m.cdist(points.double(), points.double(), 2, "donot_use_mm_for_euclid_dist");
    assertClose(m.cdist(points, points), exact, { rtol: 1e-6, atol });
  }
  const points = m.rand([30, 2]);
  points.set([0, 0], Number.NaN);
  assert.equal(m.cdist(points, points).isnan().sum().item(), 59);
});

test("an antialiased resize keeps a NaN or an infinity inside its windows", () => {
  // PyTorch's counts.
  const cases = [
    ["bilinear", [5, 7], 4],
    ["bicubic", [5, 7], 16],
    ["bilinear", [16, 5], 2],
    ["bicubic", [23, 40], 60],
  ];
  for (const [mode, size, count] of cases) {
    for (const value of [Number.NaN, Infinity]) {
      const image = m.ones([1, 1, 16, 16]).set([0, 0, 7, 9], value);
      const resized = m.nn.functional.interpolate(image, { size, mode, antialias: true });
      assert.equal(resized.isfinite().logicalNot().sum().item(), count, `${mode} ${size}`);
    }
  }
});

test("gradients that do not exist, or are not implemented, are errors", () => {
  m.manualSeed(0);
  const a = m.complex(m.randn([3, 3]), m.randn([3, 3])).requiresGrad_();
  for (const vectors of [linalg.svd(a).U, linalg.eigh(a).eigenvectors, linalg.eig(a).eigenvectors]) {
    vectors.abs().sum().backward({ retainGraph: true });
    assertRefuses(() => vectors.imag().sum().backward(), m.ValueError, /phase/);
  }
  const x = m.tensor([0.5], { requiresGrad: true });
  for (const y of [m.special.besselJ0(x), m.special.legendrePolynomialP(x, 2), m.special.sphericalBesselJ0(x)])
    assertRefuses(() => y.add(x).backward(), m.AutogradError, /no gradient/);
  assertRefuses(() => m.linspace(x.sum(), 1, 3), m.AutogradError, /detach/);
});
