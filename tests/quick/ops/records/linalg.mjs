import * as m from "margay";
import { input, notDifferentiable, positive, sample } from "../../../support/records.mjs";

const { linalg: L, fft, special } = m;
const [SQUARE, TALL, WIDE] = [
  [3, 3],
  [3, 2],
  [2, 3],
];
const each = (names, samples) => Object.fromEntries(names.split(" ").map((name) => [name, samples(name)]));
const asReal = (results) => [results].flat().map((result) => (result.isComplex() ? result.viewAsReal() : result));

/** A call on real inputs, and on complex ones that are made of real pairs. */
const both = (shapes, call) => [sample(shapes, (...inputs) => asReal(call(...inputs))), ...complexOnly(shapes, call)];
const complexOnly = (shapes, call) => [
  sample(
    shapes.map((shape) => input([...shape, 2], -1, 1.1)),
    (...inputs) => asReal(call(...inputs.map((pairs) => m.complex(pairs.select(-1, 0), pairs.select(-1, 1))))),
  ),
];

/** Far from singular, with eigenvalues and singular values well apart. */
const regular = (a) =>
  a.mul(0.5).add(m.eye(...a.shape.slice(-2), "float32").mul(m.arange(a.shape.at(-1)).mul(2).add(3)));
const hermitian = (a) => regular(a.add(a.mH).mul(0.5));
const oblong = (call) => [SQUARE, TALL, WIDE].flatMap((shape) => both([shape], (a) => call(regular(a))));
const square = (call) => both([[2, 2, 2]], (a) => call(regular(a)));
/** What does not depend on the signs or phases of vectors. */
const projector = (v) => v.select(-1, 0).unsqueeze(-1).mul(v.select(-1, 0).conj().unsqueeze(-2));
const pivots = () => m.tensor([3, 3, 3], { dtype: "int32" });
const taper = () => m.hammingWindow(4, { dtype: "float32" });

export default {
  ...each("viewAsReal viewAsComplex", () => [sample([TALL], (x) => x.clone().viewAsComplex().exp().viewAsReal())]),
  ...each("real imag conj resolveConj adjoint sgn angle abs", (name) => complexOnly([WIDE], (z) => z[name]())),
  ...each("cfloat cdouble", (name) => (name === "cfloat" ? notDifferentiable : both([[2]], (x) => x.cdouble()))),
  ...each("complex polar", (name) => [sample([positive([2]), TALL], (a, b) => asReal(m[name](a, b)))]),
  vdot: both([[3], [3]], m.vdot),
  ...each("exp expm1 log log1p sqrt rsqrt sin cos tan tanh asin acos atan asinh acosh atanh sigmoid", (name) =>
    complexOnly([[3]], (z) => z[name]()),
  ),
  ...each("mul div pow matmul", (name) => complexOnly([[2, 2], [2]], m[name])),
  ...each("prod cumprod cumsum var norm logsumexp", (name) => complexOnly([WIDE], (z) => z[name]({ dim: 1 }))),

  solve: [
    ...both([[2, 2, 2], [2]], (a, b) => L.solve(regular(a).flip(-1), b)),
    ...both([SQUARE, WIDE], (a, b) => L.solve(regular(a), b, false)),
  ],
  solveEx: square((a) => L.solveEx(a, a.mT).result),
  ...each("inv invEx det slogdet matrixExp cond", (name) => square((a) => L[name](a.mul(0.5)))),
  ...each("inverse pinverse logdet", (name) => square(m[name])),
  solveTriangular: [
    ...both([SQUARE, TALL], (a, b) => L.solveTriangular(regular(a), b, true)),
    ...both([SQUARE, WIDE], (a, b) => L.solveTriangular(a, b, false, false, true)),
  ],
  ...each("lu luFactor luFactorEx", (name) => oblong((a) => L[name](a.roll(1, 0)))),
  luUnpack: both([SQUARE], (a) => m.luUnpack(a, pivots())),
  luSolve: both([SQUARE, SQUARE], (a, b) => [
    m.luSolve(b, regular(a), pivots()),
    L.luSolve(regular(a), pivots(), b, false),
  ]),
  ...each("cholesky choleskyEx", (name) => both([SQUARE], (a) => L[name](hermitian(a), name === "cholesky"))),
  choleskySolve: both([TALL, SQUARE], (b, a) => m.choleskySolve(b, regular(a))),
  choleskyInverse: square((a) => m.choleskyInverse(a, true)),
  qr: oblong(L.qr),
  ...each("householderProduct orgqr", (name) => both([TALL, [2]], L[name] ?? m[name])),
  svd: oblong((a) => {
    const { U, S, Vh } = L.svd(a, false);
    return [S, U.matmul(Vh), projector(U)];
  }),
  ...each("svdvals pinv", (name) => oblong(L[name])),
  eigh: both([SQUARE], (a) => [projector(L.eigh(hermitian(a), "U").eigenvectors)]),
  eigvalsh: both([SQUARE], (a) => L.eigvalsh(hermitian(a))),
  eig: both([SQUARE], (a) => {
    const [values, vectors] = L.eig(regular(a));
    return vectors.abs().square().mul(values).sum(-1);
  }),
  eigvals: both([SQUARE], (a) => L.eigvals(a).mul(0.3).exp().sum()),
  lstsq: [TALL, WIDE].flatMap((shape) => both([shape, [shape[0], 2]], (a, b) => L.lstsq(regular(a), b).solution)),
  ...each("matrixRank geqrf", () => notDifferentiable),
  vectorNorm: both([WIDE], (x) => L.vectorNorm(x, 3, 1)),
  matrixNorm: both([WIDE], (a) => ["fro", "nuc", 1, -2, Infinity].map((ord) => L.matrixNorm(a, ord))),
  matrixPower: square((a) => [5, -2].map((n) => L.matrixPower(a.mul(0.3), n))),
  multiDot: both([[3], TALL, WIDE], (...factors) => L.multiDot(factors)),
  vecdot: both([WIDE, [3]], L.vecdot),
  vander: both([[3]], L.vander),
  tensorinv: both([[2, 2]], (a) => L.tensorinv(regular(a).view(2, 1, 2))),
  tensorsolve: both([[2, 2], [2]], (a, b) => L.tensorsolve(regular(a).view(2, 1, 2), b)),

  ...each("fft ifft irfft hfft", (name) => both([TALL], (x) => [fft[name](x, 5, 0), fft[name](x, 2, 1, "ortho")])),
  ...each("rfft ihfft", (name) => [
    sample([TALL], (x) => asReal([fft[name](x, 5, 0), fft[name](x, { norm: "forward" })])),
  ]),
  ...each("fft2 fftn ifft2 ifftn irfft2 irfftn hfft2 hfftn fftshift ifftshift", (name) =>
    complexOnly([WIDE], fft[name]),
  ),
  ...each("rfft2 rfftn ihfft2 ihfftn", (name) => [sample([WIDE], (x) => asReal(fft[name](x, [3, 2])))]),
  stft: [sample([[6], [4]], (x, window) => m.stft(x, 4, 2, { window, returnComplex: false }))],
  istft: complexOnly([SQUARE], (z) => m.istft(z, 4, 2, { window: taper() })),

  ...each("erfcx ndtr logNdtr i0 i0e i1 i1e", (name) => [sample([WIDE], (x) => special[name](x))]),
  ...each("entr ndtri", (name) => [sample([input(WIDE, 0.1, 0.9)], (x) => special[name](x))]),
  xlog1py: [sample([WIDE, positive([3])], special.xlog1py)],
  zeta: [sample([positive(WIDE)], (q) => special.zeta(2.5, q))],
  ...each("igamma igammac", (name) => [sample([positive(WIDE)], (x) => m[name](0.7, x))]),
  mvlgamma: [sample([input(WIDE, 1.2, 3)], (x) => x.mvlgamma(3))],
  ...each(
    Object.keys(special)
      .filter((name) => /airy|bessel|polynomial/i.test(name))
      .join(" "),
    () => notDifferentiable,
  ),
};
