import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const { linalg: L, fft, special } = m;
const singular = () =>
  m.tensor([
    [1, 2],
    [2, 4],
  ]);

test("singular, indefinite and non-finite matrices get errors that say so", () => {
  const batch = m.stack([m.eye(2), singular()]);
  assertRefuses(() => L.inv(batch), L.LinAlgError, /^inv: the matrix is singular: pivot 2 is zero \(entry 1 of/);
  assertRefuses(() => L.solve(singular(), [1, 2]), L.LinAlgError, /^solve: the matrix is singular/);
  assertRefuses(() => L.luFactor(singular()), L.LinAlgError, /singular/);
  assertRefuses(() => L.cholesky(singular()), L.LinAlgError, /not positive-definite.*order 2/);
  assertRefuses(() => L.cholesky(m.full([2, 2], Number.NaN)), L.LinAlgError, /order 1/);
  for (const op of [L.svd, L.eigh, L.eigvals, L.pinv]) {
    for (const value of [Number.NaN, Infinity])
      assertRefuses(() => op(m.full([3, 3], value)), L.LinAlgError, /cannot converge/);
  }
  for (const op of [L.invEx, L.choleskyEx, L.luFactorEx]) assert.deepEqual(op(batch).info.val(), [0, 2]);
  assert.deepEqual(L.cond(batch, 1).val(), [1, Infinity]);
  assert.deepEqual(
    L.slogdet(singular()).map((result) => result.abs().item()),
    [0, Infinity],
  );
  for (const op of [L.det, L.matrixExp, L.inv, (a) => L.qr(a).R])
    assert.ok(
      op(m.full([2, 2], Number.NaN))
        .sum()
        .isnan()
        .item(),
    );
});

test("bad shapes, dtypes and options are refused", () => {
  assertRefuses(() => L.solve(m.eye(3), m.ones([2, 2])), m.ShapeError, /\[3, 3\] and B \[2, 2\]/);
  assertRefuses(() => L.solve(m.eye(2), m.ones([2], "float64")), m.DTypeError, /float32 and float64/);
  assertRefuses(() => L.det(m.eye(2, 3)), m.ShapeError, /square/);
  assertRefuses(() => L.svd(m.eye(2).half()), m.DTypeError, /float16/);
  assertRefuses(() => L.lu(m.eye(2), false), m.ValueError, /pivoting/);
  assertRefuses(() => L.luSolve(m.eye(2), [1, 3], m.eye(2)), m.ValueError, /pivot 2 is not between 1 and 2/);
  assertRefuses(() => L.matrixNorm(m.eye(2), 3), m.ValueError, /ord/);
  assertRefuses(() => L.qr(m.eye(2).requiresGrad_(), "r").R.sum().backward(), m.AutogradError, /reduced/);
  assertRefuses(() => fft.rfft(m.ones([4], "complex64")), m.DTypeError, /real/);
  assertRefuses(() => fft.fft(m.ones([0])), m.ShapeError, /0 points/);
  assertRefuses(() => fft.fft(m.ones([4]), -1), m.ValueError, /n must be positive/);
  assertRefuses(() => fft.fft(m.ones([4]), 2 ** 40), m.OutOfMemoryError, /limit/);
  assertRefuses(() => fft.fft(m.ones([4]), { norm: "none" }), m.ValueError, /"ortho"/);
  assertRefuses(() => m.istft(m.ones([3, 2], "complex64"), 4, { window: m.zeros([4]) }), m.ValueError, /zero/);
  assertRefuses(() => special.legendrePolynomialP(m.ones([1]), 1e12), m.ValueError, /million/);
  assertRefuses(() => special.i0(m.ones([1], "complex64")), m.DTypeError, /complex/);
});

test("a singular matrix's determinant has its cofactors as its gradient", () => {
  const a = singular().requiresGrad_();
  L.det(a).backward();
  assertClose(a.grad, [4, -2, -2, 1]);
});

test("a real matrix's eigenvalues are real or exact conjugates", () => {
  m.manualSeed(0);
  const values = L.eigvals(m.randn([31, 31], "float64")).val();
  assert.ok(values.some(([, im]) => im === 0) && values.some(([, im]) => im > 0));
  for (const [at, [re, im]] of values.entries()) if (im > 0) assert.deepEqual(values[at + 1], [re, -im]);
});

test("transforms of any length match the definition, and invert", () => {
  m.manualSeed(0);
  for (const n of [1, 2, 3, 7, 16, 30, 97, 194, 509]) {
    const k = m.arange(n, { dtype: "float64" });
    const basis = m.polar(
      m.ones([], "float64"),
      k
        .outer(k)
        .remainder(n)
        .mul((-2 * Math.PI) / n),
    );
    for (const [dtype, atol] of [
      ["complex128", 1e-11],
      ["complex64", 1e-4],
    ]) {
      const z = m.randn([2, n], dtype);
      const [near, x] = [(a, b) => assertClose(a, b, { atol, rtol: 0, label: `${dtype} ${n}` }), z.real()];
      near(fft.fft(z), z.cdouble().matmul(basis));
      near(fft.fft(x), x.cdouble().matmul(basis));
      near(fft.ifft(fft.fft(z)), z);
      near(fft.irfft(fft.rfft(x), n), x);
    }
  }
  assert.deepEqual(fft.rfft(m.zeros([0, 6])).shape, [0, 4]);
});

test("a million points, and a call after the module has been dropped for its size", () => {
  for (const n of [2 ** 20, 2 ** 23, 64]) {
    const tone = m.polar(
      m.ones([]),
      m
        .arange(n)
        .remainder(8)
        .mul(Math.PI / 4),
    );
    const sizes = fft.fft(tone, { norm: "forward" }).abs();
    assert.equal(sizes.argmax().item(), n / 8);
    assertClose(sizes.square().sum(), 1, { rtol: 1e-4 });
  }
});

test("istft undoes stft", () => {
  m.manualSeed(0);
  const [x, window] = [m.randn([2, 1000]), m.hannWindow(48)];
  const spectra = m.stft(x, 64, 12, 48, { window, returnComplex: true, normalized: true });
  assert.deepEqual(spectra.shape, [2, 33, 84]);
  assertClose(m.istft(spectra, 64, 12, 48, { window, length: 1000, normalized: true }), x, { atol: 1e-5 });
});
