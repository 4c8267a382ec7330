// Plain float64 JavaScript answers for the linear algebra and FFT rows, on row-major square matrices.

/** The lower Cholesky factor. */
function cholesky(a, n) {
  const l = new Float64Array(n * n);
  for (let i = 0; i < n; i++)
    for (let j = 0; j <= i; j++) {
      let rest = a[i * n + j];
      for (let k = 0; k < j; k++) rest -= l[i * n + k] * l[j * n + k];
      l[i * n + j] = i === j ? Math.sqrt(rest) : rest / l[j * n + j];
    }
  return l;
}

/** Gauss–Jordan elimination without pivoting, which a heavy diagonal allows. */
function solve(a, b, n) {
  for (let k = 0; k < n; k++)
    for (let i = 0; i < n; i++) {
      if (i === k) continue;
      const factor = a[i * n + k] / a[k * n + k];
      for (let j = k; j < n; j++) a[i * n + j] -= factor * a[k * n + j];
      b[i] -= factor * b[k];
    }
  return b.map((value, i) => value / a[i * n + i]);
}

/** Stockham's radix-2 transform of interleaved complex numbers. */
function fft(x, n) {
  let y = new Float64Array(2 * n);
  for (let half = n / 2, run = 2; half >= 1; half /= 2, run *= 2, [x, y] = [y, x])
    for (let p = 0; p < half; p++) {
      const [cos, sin] = [Math.cos((Math.PI * p) / half), -Math.sin((Math.PI * p) / half)];
      for (let q = 0; q < run; q += 2) {
        const [a, b, to] = [run * p + q, run * (p + half) + q, 2 * run * p + q];
        const [re, im] = [x[a] - x[b], x[a + 1] - x[b + 1]];
        y[to] = x[a] + x[b];
        y[to + 1] = x[a + 1] + x[b + 1];
        y[to + run] = re * cos - im * sin;
        y[to + run + 1] = re * sin + im * cos;
      }
    }
  return x;
}

const square = (n, element) => Array.from({ length: n * n }, (_, at) => element(Math.floor(at / n), at % n));

/** What an SVD is checked by, since its signs are free: `U diag(S) Vh`, `UᵀU` and `Vh Vhᵀ`. */
export function svdEvidence([u, s, vh]) {
  const n = s.length;
  const product = (term) => square(n, (i, j) => s.reduce((sum, _, k) => sum + term(i, j, k), 0));
  return [
    product((i, j, k) => u[i * n + k] * s[k] * vh[k * n + j]),
    product((i, j, k) => u[k * n + i] * u[k * n + j]),
    product((i, j, k) => vh[i * n + k] * vh[j * n + k]),
  ].flat();
}

export const NUMERICAL = {
  solve: ([a, b]) => solve(a.data, b.data, b.data.length),
  cholesky: ([a]) => cholesky(a.data, a.shape[0]),
  svd([{ data, shape }]) {
    const identity = square(shape[0], (i, j) => Number(i === j));
    return [[...data], identity, identity].flat();
  },
  fft: ([x]) => fft(x.data, x.shape[0]),
};
