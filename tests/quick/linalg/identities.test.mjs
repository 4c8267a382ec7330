// Each decomposition's defining identities, on large, ill-conditioned, rank-deficient and degenerate matrices.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";

const L = m.linalg;
const largest = (x) => (x.numel === 0 ? 0 : x.abs().max().item());
const columns = (x, scales) => x.mul(scales.unsqueeze(-2));
const orthonormal = (rows, count, dtype) => L.qr(m.randn([rows, count], dtype)).Q;

/** To within a small multiple of the rounding that numbers of size `scale` suffer in a matrix of this size. */
function assertNear(actual, expected, label, scale = largest(expected)) {
  const bound = 16 * m.finfo(actual.dtype).eps * Math.sqrt(Math.max(...actual.shape, 16)) * scale;
  const gap = largest(actual.sub(expected));
  assert.ok(gap <= bound, `${label}: off by ${gap}, more than ${bound}`);
}

const assertOrthonormal = (q, label) => assertNear(q.mH.matmul(q), m.eye(q.shape[1], { dtype: q.dtype }), label, 1);
const isSorted = (values) => values.every((value, at) => at === 0 || value >= values[at - 1]);

function checkFactors(a) {
  const { P, L: lower, U } = L.lu(a);
  assertNear(P.matmul(lower.matmul(U)), a, "lu", 4 * largest(U));
  assert.ok(largest(lower) <= Math.SQRT2 * 1.001);

  const { Q, R } = L.qr(a, "complete");
  assertNear(Q.matmul(R), a, "qr", largest(R));
  assertOrthonormal(Q, "Q");

  const svd = L.svd(a, false);
  assertNear(columns(svd.U, svd.S).matmul(svd.Vh), a, "svd", largest(svd.S));
  assertOrthonormal(svd.U, "U");
  assertOrthonormal(svd.Vh.mH, "V");
  assert.ok(isSorted([0, ...svd.S.val().toReversed()]));
  assertNear(L.svdvals(a), svd.S, "svdvals");
}

function checkHermitian(a) {
  const hermitian = a.add(a.mH);
  const [values, vectors] = L.eigh(hermitian);
  assertNear(hermitian.matmul(vectors), columns(vectors, values), "eigh", largest(values));
  assertOrthonormal(vectors, "eigenvectors");
  assert.ok(isSorted(values.val()));
  assertNear(L.eigvalsh(hermitian, "U"), values, "eigvalsh");
}

function checkEig(a) {
  const [values, vectors] = L.eig(a);
  assertNear(a.cast(vectors.dtype).matmul(vectors), columns(vectors, values), "eig", largest(a) * a.shape[0]);
  assertNear(vectors.norm(2, 0), m.ones([a.shape[0]]), "eigenvector lengths");
}

/** A backward-stable solve leaves a small residual, however far it is from the true solution. */
function checkSolve(a) {
  const b = m.randn([a.shape[0], 3], a.dtype);
  const x = L.solve(a, b);
  assertNear(a.matmul(x), b, "solve", largest(a.abs().matmul(x.abs())));
}

function checkCholesky(a) {
  const lower = L.cholesky(a);
  assertNear(lower.matmul(lower.mH), a, "cholesky");
  assert.equal(largest(lower.triu(1)), 0);
}

for (const [dtype, size] of Object.entries({ float32: 512, float64: 512, complex64: 150, complex128: 150 })) {
  test(`${dtype} at ${size}×${size}`, () => {
    m.manualSeed(1);
    const a = m.randn([size, size], dtype);
    for (const check of [checkFactors, checkHermitian, checkSolve]) check(a);
    if (dtype !== "float32") checkEig(a);
    checkCholesky(a.matmul(a.mH).add(m.eye(size)));
  });

  test(`${dtype} with a condition number near 1 / ε`, () => {
    m.manualSeed(2);
    const digits = -Math.log10(m.finfo(dtype).eps) - 2;
    const values = m.logspace(0, -digits, 140, { dtype: m.finfo(dtype).dtype });
    const [u, v] = [orthonormal(140, 140, dtype), orthonormal(140, 140, dtype)];
    const a = columns(u, values).matmul(v);
    for (const check of [checkFactors, checkHermitian, checkEig, checkSolve]) check(a);
    checkFactors(columns(orthonormal(300, 140, dtype), values).matmul(v));
    checkCholesky(columns(u, values).matmul(u.mH));
    assertNear(L.svdvals(a), values, "singular values");
    assert.ok(Math.abs(Math.log10(L.cond(a).item()) - digits) < 0.05);
  });

  test(`${dtype} of low rank`, () => {
    m.manualSeed(3);
    for (const [rows, count, rank] of [
      [150, 150, 40],
      [170, 33, 7],
      [20, 90, 19],
    ]) {
      const a = orthonormal(rows, rank, dtype).matmul(orthonormal(count, rank, dtype).mH);
      checkFactors(a);
      if (rows === count) for (const check of [checkHermitian, checkEig]) check(a);
      assert.equal(L.matrixRank(a).item(), rank);
      // Its singular values are 0 and 1, so its pseudo-inverse is its adjoint.
      assertNear(L.pinv(a), a.mH, "pinv", 1);
      const b = m.randn([rows, 2], dtype);
      assertNear(L.lstsq(a, b).solution, a.mH.matmul(b), "lstsq", largest(b));
    }
  });

  test(`${dtype} with exact zeros, repeats and extreme sizes`, () => {
    m.manualSeed(4);
    const scale = m.finfo(dtype).max ** 0.8;
    for (const n of [1, 2, 5, 40, 135]) {
      const [eye, random] = [m.eye(n, { dtype }), m.randn([n, n], dtype)];
      const matrices = {
        zeros: eye.mul(0),
        identity: eye,
        ones: m.ones([n, n], dtype),
        cycle: eye.roll(1, 0),
        nilpotent: eye.roll(1, 1).triu(1),
        triangle: m.ones([n, n], dtype).triu(),
        sparse: random.mul(m.rand([n, n]).lt(1 / n)),
        graded: columns(random, m.logspace(0, -30, n)),
        huge: random.mul(scale),
        tiny: random.div(scale),
      };
      for (const [name, a] of Object.entries(matrices)) {
        for (const check of [checkFactors, checkHermitian, checkEig]) {
          assert.doesNotThrow(() => check(a), `${name} ${n}`);
        }
      }
    }
  });
}
