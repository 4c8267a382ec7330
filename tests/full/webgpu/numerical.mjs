// Fourier transforms, special functions and small factorisations against the CPU.
import * as m from "margay";
import "margay/linalg";
import { agree, each, ok, onCpu, refuses, same } from "./support.mjs";

const { fft, linalg, special } = m;

function random(shape, { complex = false, requiresGrad = false } = {}) {
  m.manualSeed(shape.reduce((a, b) => 31 * a + b, 1));
  const parts = m.randn([...shape, 2], onCpu);
  return (complex ? m.viewAsComplex(parts) : parts.select(-1, 0)).clone().requiresGrad_(requiresGrad);
}

const asReal = (x) => (x.isComplex() ? m.viewAsReal(x.clone()) : x);

/** Compares the results of `body`, and the gradients of a sum that weighs each of their elements differently. */
function agreeWithGradients(label, inputs, body, tolerances) {
  const both = (...copies) => {
    const results = [body(...copies)].flat().map(asReal);
    const wanted = copies.filter((copy) => copy.requiresGrad);
    if (wanted.length === 0) return results;
    const weighed = results
      .filter((result) => result.requiresGrad)
      .map((result) => result.flatten().mul(m.arange(result.numel).cos()).sum());
    return [...results, ...m.autograd.grad([m.stack(weighed).sum()], wanted).map(asReal)];
  };
  return agree(label, inputs, both, tolerances);
}

const EDGES = [0, -0, 1, -1, 0.5, 2, Number.NaN, Infinity, -Infinity];
const linear = (from, to) => Array.from({ length: 301 }, (_, at) => from + ((to - from) * at) / 300);
const powers = (from, to) => linear(from, to).map((exponent) => 10 ** exponent);
const points = (...lists) => m.tensor([...EDGES, ...lists.flat()], { ...onCpu, dtype: "float32" });

/** Each function, where it is tried, and the errors that it is allowed. */
const UNARY = [
  ["erfcx", points(linear(-11, 30), powers(-20, 30)), 2e-6, 0],
  [
    "logNdtr",
    points(
      linear(-40, 12),
      powers(-9, 15),
      powers(-9, 19).map((x) => -x),
    ),
    2e-5,
    1e-37,
  ],
  ["ndtri", points(linear(0, 1), powers(-37, 0), linear(0.4999, 0.5001), linear(0.99999, 1)), 2e-6, 0],
  ...["i0", "i0e", "i1", "i1e"].map((name) => [name, points(linear(-95, 95), linear(0, 14), powers(-30, 30)), 2e-6, 0]),
  ...["besselJ0", "besselJ1", "besselY0", "besselY1"].map((name) => [
    name,
    points(linear(-30, 30), powers(-30, 30)),
    2e-6,
    5e-7,
  ]),
  ["besselJ1", points(powers(-30, 0)), 2e-6, 0],
  ...["scaledModifiedBesselK0", "scaledModifiedBesselK1"].map((name) => [
    name,
    points(linear(0, 30), powers(-30, 30)),
    3e-6,
    0,
  ]),
  ["airyAi", points(linear(-12, 2)), 2e-6, 2e-6],
  ["airyAi", points(linear(0, 24)), 2e-5, 0],
];

const POLYNOMIALS = [
  ...["T", "U", "V", "W"].map((kind) => `chebyshevPolynomial${kind}`),
  ...["hermitePolynomialH", "hermitePolynomialHe", "laguerrePolynomialL", "legendrePolynomialP"],
];

/** Matrices that are far from singular, and whose rows are not in the order of their pivots. */
function regular(shape, complex) {
  const [rows, columns] = shape.slice(-2);
  const heavy = m
    .eye(rows, columns, onCpu)
    .roll(1, 0)
    .mul(2 + Math.sqrt(rows) * 2);
  return random(shape, { complex }).add(heavy).requiresGrad_();
}

const SHAPES = [
  [1, 1],
  [5, 2, 2],
  [2, 3, 7, 7],
  [300, 3, 3],
  [2, 33, 33],
  [0, 4, 4],
  [3, 0, 0],
];
const KINDS = SHAPES.flatMap((shape) => [false, true].map((complex) => [shape, complex]));
const NEAR = { rtol: 2e-4, atol: 2e-5 };

export default {
  "transforms of every kind of length": () =>
    each([1, 2, 3, 4, 5, 7, 11, 13, 16, 17, 30, 34, 97, 256, 400, 1001, 2048, 4099, 70_001], async (n) => {
      const rows = n > 5000 ? 1 : 3;
      const [real, complex] = [false, true].map((complex) => random([rows, n], { complex }));
      const all = (x, z) => [
        fft.fft(z, { norm: "ortho" }),
        fft.ifft(z, { norm: "ortho" }),
        fft.rfft(x, { norm: "ortho" }),
        fft.irfft(z, { n, norm: "ortho" }),
      ];
      await agreeWithGradients(`length ${n}`, [real, complex], all, { atol: 5e-6 });
    }),

  "transforms over several dims, of views, and their gradients": async () => {
    const [real, complex] = [false, true].map((complex) => random([3, 6, 19], { complex, requiresGrad: true }));
    const all = (x, z) => [
      ...[fft.fftn(z), fft.ifft2(x), fft.rfftn(x), fft.irfft2(z), fft.hfft(z), fft.ihfft(x)],
      ...[
        fft.fft(z.transpose(0, 2), 8),
        fft.rfft(x.narrow(2, 3, 10), 24, 1),
        fft.fft(x.select(0, 1).expand([2, 6, 19])),
      ],
    ];
    await agreeWithGradients("transforms", [real, complex], all, { rtol: 1e-5, atol: 2e-4 });
    await agreeWithGradients("no rows", [random([0, 17])], (x) => fft.rfft(x));
  },

  "stft and istft": () =>
    agreeWithGradients(
      "stft",
      [random([2, 1000], { requiresGrad: true }), m.hannWindow(400, onCpu)],
      (x, window) => {
        const frames = m.stft(x, 400, { hopLength: 160, window, returnComplex: true });
        return [frames, m.istft(frames, 400, { hopLength: 160, window })];
      },
      { rtol: 1e-5, atol: 2e-4 },
    ),

  "special functions of one argument": () =>
    each(UNARY, ([name, x, rtol, atol]) => agree(name, [x], special[name], { rtol, atol })),

  "zeta and the incomplete gamma functions": async () => {
    const exponents = m.tensor([...EDGES, 1.001, 1.5, 3, 4, 7.5, 20, 60], onCpu).unsqueeze(1);
    await agree("zeta", [exponents, points(powers(-3, 12), [-0.3, -2.25, -40.1])], special.zeta, {
      rtol: 2e-5,
      atol: 1e-37,
    });
    const both = (a, x) => [special.gammainc(a, x), special.gammaincc(a, x)];
    await agree("edges", [points().unsqueeze(1), points()], both);
    const shapes = m
      .tensor([1e-6, 0.01, 0.09, 0.3, 0.99, 1, 2.5, 7.9, 8, 30, 400, 1000, 1001, 3e4, 1e6], onCpu)
      .unsqueeze(1);
    await agree("small arguments", [shapes, m.tensor(powers(-8, 2), onCpu)], both, { rtol: 4e-5, atol: 1e-36 });
    const about = shapes.add(shapes.sqrt().mul(m.tensor(linear(-6, 9), onCpu))).abs();
    await agree("about the mean", [shapes, about], both, { rtol: 4e-5, atol: 1e-36 });
  },

  "orthogonal polynomials": async () => {
    const degrees = m.tensor([-2, -0.5, 0, 1, 2, 2.7, 5, 9], onCpu).unsqueeze(1);
    await each(POLYNOMIALS, async (name) => {
      const scaled = (x, n) => special[name](x, n).div(name.startsWith("hermite") ? m.pow(4, n) : 1);
      await agree(name, [m.tensor(linear(-3, 3), onCpu), degrees], scaled, { rtol: 2e-5, atol: 2e-5 });
      await agree(`${name} overflowing`, [m.tensor([-9000, 9000], onCpu)], (x) => special[name](x, 31));
    });
    await refuses(() => special.legendrePolynomialP(m.ones([2]), 2e6).data(), m.ValueError, /limit of a million/);
  },

  "gradients of special functions, and narrow floats": async () => {
    const x = m.tensor(linear(0.01, 0.99), { ...onCpu, requiresGrad: true });
    const all = (x) => [
      ...["erfcx", "logNdtr", "ndtri", "i0", "i0e", "i1", "i1e"].map((name) => special[name](x)),
      ...[special.zeta(3, x), special.gammainc(2.5, x), special.gammaincc(x.detach(), x)],
    ];
    await agreeWithGradients("special", [x], all, { rtol: 1e-4, atol: 1e-4 });
    await agree("float16", [x.detach().half()], special.i0e, { rtol: 1e-3 });
  },

  "Cholesky factors and solves, with their gradients": () =>
    each(KINDS, ([shape, complex]) =>
      agreeWithGradients(
        `${shape} ${complex}`,
        [regular(shape, complex), random([shape.at(-1), 3], { complex, requiresGrad: true })],
        (a, b) => {
          const lower = linalg.cholesky(a.matmul(a.adjoint()));
          return [lower, linalg.cholesky(a.adjoint().matmul(a), { upper: true }), m.choleskySolve(b, lower)];
        },
        NEAR,
      ),
    ),

  "LU factors and solves, with their gradients": async () => {
    await each(KINDS, ([shape, complex]) =>
      agreeWithGradients(
        `${shape} ${complex}`,
        [regular(shape, complex), random([shape.at(-1), 3], { complex, requiresGrad: true })],
        (a, b) => {
          const [factors, pivots] = linalg.luFactor(a);
          const solutions = [linalg.solve(a, b), linalg.luSolve(factors, pivots, b, { adjoint: true })];
          return [factors, pivots, ...solutions, linalg.inv(a), ...linalg.slogdet(a)];
        },
        NEAR,
      ),
    );
    await each(
      [
        [2, 9, 4],
        [4, 9],
      ],
      (shape) => agreeWithGradients(`${shape}`, [regular(shape, false)], (a) => linalg.lu(a), NEAR),
    );
  },

  "triangular solves of every kind, with their gradients": () =>
    each([0, 1, 2, 3, 4, 5, 6, 7], (bits) => {
      const [upper, left, unitriangular] = [1, 2, 4].map((bit) => (bits & bit) > 0);
      const complex = bits % 3 === 0;
      const a = random([2, 1, 10, 10], { complex }).mul(0.2).add(m.eye(10, onCpu)).requiresGrad_();
      const b = random([3, 10, 10], { complex, requiresGrad: true });
      return agreeWithGradients(
        `kind ${bits}`,
        [a, b],
        (a, b) => linalg.solveTriangular(a, b, { upper, left, unitriangular }),
        NEAR,
      );
    }),

  "a failed factorisation spoils what follows from it, and nothing else": async () => {
    const batch = m.tensor([2, 0, 0, 2, 1, 2, 2, 4], { shape: [2, 2, 2] });
    const sound = linalg.cholesky(batch.select(0, 0));
    await refuses(() => linalg.cholesky(batch).sum().data(), linalg.LinAlgError, /minor of order 2 .*entry 1 of/);
    await refuses(() => linalg.inv(batch).data(), linalg.LinAlgError, /pivot 2 is zero \(entry 1 of/);
    await refuses(
      () => m.luUnpack(batch.select(0, 0), m.tensor([1, 3], { dtype: "int32" }))[0].data(),
      m.ValueError,
      /pivot 2 is not between/,
    );
    same(await linalg.choleskyEx(batch).info.data(), [0, 2]);
    same(await linalg.invEx(batch).info.data(), [0, 2]);
    same(await linalg.det(batch).abs().data(), [4, 0]);
    ok(Math.abs((await sound.data())[0] - Math.SQRT2) < 1e-6, "the sound factor is wrong");
  },

  "under jit and vmap": async () => {
    const step = (a) => {
      const x = a.detach().requiresGrad_();
      const loss = fft
        .rfft(linalg.solve(x, special.i0e(x)))
        .abs()
        .sum()
        .add(linalg.cholesky(x.matmul(x.adjoint())).sum());
      return [loss, ...m.autograd.grad([loss], [x])];
    };
    const jitted = m.jit(step);
    await agree("jit", [regular([4, 5, 5], false)], (a) => [1, 2, 3].flatMap((scale) => jitted(a.mul(scale))), NEAR);
    await agree(
      "vmap",
      [regular([4, 5, 5], false)],
      m.vmap((a) => fft.irfft(fft.rfft(linalg.inv(a)))),
      NEAR,
    );
  },
};
