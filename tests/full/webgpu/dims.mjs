// Ops along dims against the CPU, at sizes on both sides of where their kernels change.
import * as m from "margay";
import { agree, each, onCpu } from "./support.mjs";

const F = m.nn.functional;
const SHAPES = [
  [1, 1],
  [3, 33],
  [70, 257],
  [2, 5000],
  [4100, 3],
  [1, 300_001],
];
const normal = (...shape) => m.randn(shape, onCpu);
const whole = (high, ...shape) => m.randint(0, high, shape, onCpu);
const withGrads = (result, inputs) => [
  result,
  ...m.autograd.grad([result], inputs, { gradOutputs: [m.randnLike(result)] }),
];
const LOOSE = { rtol: 2e-4, atol: 2e-4 };

export default {
  reductions: () =>
    each(SHAPES, async (shape) => {
      const all = (x) => [0, 1, [0, 1]].flatMap((dim) => [x.sum(dim), x.amax(dim), x.t().amin(dim)]);
      await agree(
        `float ${shape}`,
        [normal(...shape).add(1)],
        (x) => [...all(x), x.mean(0), x.mean(), x.half().sum(1).float().div(1e3)],
        LOOSE,
      );
      await agree(`int ${shape}`, [whole(2 ** 45, ...shape)], (x) => [...all(x), x.prod(1), x.gt(2 ** 44).sum()]);
    }),

  "extremes, with ties and NaN": () =>
    each(SHAPES, (shape) => {
      const spotted = whole(9, ...shape)
        .float()
        .maskedFill(m.rand(shape, onCpu).lt(0.002), NaN);
      const all = (x) => [0, 1].flatMap((dim) => [x.argmax(dim), x.argmin(dim), x.amax(dim), x.cummin(dim).indices]);
      return agree(`${shape}`, [spotted, whole(9, ...shape)], (x, n) => [...all(x), ...all(n)]);
    }),

  scans: () =>
    each(SHAPES, (shape) =>
      agree(
        `${shape}`,
        [m.rand(shape, onCpu).requiresGrad_(), whole(2 ** 40, ...shape)],
        (x, n) => {
          const factors = x.mul(1e-3).add(0.9995);
          return [0, 1].flatMap((dim) => [
            x.cumsum(dim),
            n.cumsum(dim),
            x.logcumsumexp(dim),
            ...withGrads(factors.detach().add(x.mul(0)).cumprod(dim), [x]),
          ]);
        },
        LOOSE,
      ),
    ),

  "sorting is stable, and searching": () =>
    each([...SHAPES.slice(0, -1), [1, 70_001]], (shape) => {
      const spotted = whole(50, ...shape)
        .float()
        .sub(20)
        .maskedFill(m.rand(shape, onCpu).lt(0.01), NaN);
      return agree(`${shape}`, [spotted, whole(2 ** 50, ...shape)], (x, n) => [
        ...[0, 1].flatMap((dim) => [
          x.argsort({ dim, stable: true }),
          x.argsort({ dim, stable: true, descending: true }),
        ]),
        ...n.topk(1, 1),
        m.searchsorted(n.sort(1).values, n),
        x.gt(25).nonzero(),
      ]);
    }),

  "gathers and scatters, in order and in parallel": () =>
    each(
      [
        [5, 7],
        [3, 9000],
        [9000, 2],
      ],
      (shape) =>
        agree(
          `${shape}`,
          [normal(...shape), whole(2, ...shape), whole(2 ** 33, ...shape)],
          (x, index, n) =>
            [0, 1].flatMap((dim) => [
              x.gather(dim, index),
              x.scatter(dim, index, x.neg()),
              x.half().scatter(dim, index, x.half().neg()),
              x.abs().scatterAdd(dim, index, x.abs()),
              index.int().scatterAdd(dim, index.mul(0), index.int()),
              n.scatterAdd(dim, index, n.neg()),
              x.scatterReduce(dim, index, x.neg(), "amax"),
              n.scatterReduce(dim, index, n.neg(), "amin"),
              x.indexCopy(dim, index.select(1 - dim, 0), x.neg()),
            ]),
          LOOSE,
        ),
    ),

  "softmax, norms and cross-entropy with their gradients": () =>
    each(SHAPES.slice(1), (shape) => {
      const inputs = [normal(...shape).mul(3), normal(shape[1]), normal(shape[1])].map((x) => x.requiresGrad_());
      const labels = whole(shape[1], shape[0]);
      labels.set([shape[0] - 1], shape[0] > 1 ? -100 : 0);
      return agree(
        `${shape}`,
        [...inputs, labels],
        (x, w, b, labels) => [
          ...[0, 1].flatMap((dim) => [...withGrads(x.softmax(dim), [x]), ...withGrads(x.logSoftmax(dim), [x])]),
          ...withGrads(F.layerNorm(x, [shape[1]], w, b), [x, w, b]),
          ...withGrads(F.rmsNorm(x, [shape[1]], w), [x, w]),
          ...withGrads(F.crossEntropy(x, labels), [x]),
        ],
        { rtol: 1e-3, atol: 1e-3 },
      );
    }),

  "half precision accumulates in float32": () =>
    agree(
      "half",
      [m.tensor([[800, -800]], { dtype: "float16", ...onCpu }), m.ones([5000], { dtype: "float16", ...onCpu })],
      (x, ones) => [F.layerNorm(x, [2]), x.softmax(1), ones.sum(), ones.dot(ones)],
    ),

  "optimisers take the CPU's steps": () =>
    each(["Adam", "AdamW", "SGD", "RMSprop"], (name) =>
      agree(
        name,
        [normal(33, 7).requiresGrad_(), normal(5).half().requiresGrad_()],
        (w, narrow) => {
          const optimizer = new m.Optim[name]([w], { lr: 0.01, weightDecay: 0.1 });
          const other = new m.Optim.Adam([narrow], { lr: 0.25 });
          for (let step = 0; step < 5; step++) {
            for (const one of [optimizer, other]) one.zeroGrad();
            w.sin().sum().add(narrow.sum()).backward();
            m.nn.utils.clipGradNorm_([w], 1);
            for (const one of [optimizer, other]) one.step();
          }
          return [w, narrow.float().div(100)];
        },
        { rtol: 1e-4, atol: 5e-5 },
      ),
    ),
};
