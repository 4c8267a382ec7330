import * as m from "margay";
import { indices, input, notDifferentiable, positive, sample } from "../../../support/records.mjs";

const F = m.nn.functional;
const REDUCTIONS = ["none", "mean", "sum"];

const activation = (name, ...settings) => [sample([input([2, 5], -7, 7)], (x) => F[name](x, ...settings))];
const withInPlace = (name, ...settings) => [
  ...activation(name, ...settings),
  sample([input([2, 5], -7, 7)], (x) => {
    const copy = x.clone();
    F[name](copy, ...settings, { inplace: true });
    return copy;
  }),
];
const cube = (rank, size) => new Array(rank).fill(size);
const constant = (values, like) => m.tensor(values, { dtype: like.dtype });

/** The records of `name1d`, `name2d` and `name3d`. */
const inEachRank = (name, samples) =>
  Object.fromEntries([1, 2, 3].map((rank) => [`${name}${rank}d`, samples(F[`${name}${rank}d`], rank)]));

/** float64 takes more random bits than float32, so the draws are made in one dtype. */
const seeded = (op, shape) => [
  sample([shape], (x) => {
    m.manualSeed(3);
    return op(x.cast("float64"), 0.4).cast(x.dtype);
  }),
];

const elementwiseLoss = (name, inputs, options = {}) =>
  REDUCTIONS.map((reduction) => sample(inputs, (x, y, weight) => F[name](x, y, { ...options, weight, reduction })));
const probability = (shape) => input(shape, 0.1, 0.9);

const classLoss = (name, options = {}) => [
  sample([[4]], (x) => F[name](x, indices(2), options)),
  sample([[3, 4]], (x) => F[name](x, indices([1, -100, 3]), options)),
  ...REDUCTIONS.map((reduction) =>
    sample([[2, 3, 2]], (x) =>
      F[name](x, indices([0, 1, 2, 2]).view(2, 2), constant([0.5, 1, 2], x), { ...options, ignoreIndex: 1, reduction }),
    ),
  ),
];

const running = (x) => [constant([0.5, -1, 0], x), constant([1, 2, 0.5], x)];

export default {
  gelu: [...activation("gelu"), ...activation("gelu", "tanh")],
  leakyRelu: withInPlace("leakyRelu", 0.2),
  elu: withInPlace("elu", 1.5),
  celu: withInPlace("celu", 1.5),
  selu: withInPlace("selu"),
  hardtanh: withInPlace("hardtanh", -2, 3),
  relu6: withInPlace("relu6"),
  threshold: withInPlace("threshold", 1, -4),
  softplus: activation("softplus", 2, 6),
  softsign: activation("softsign"),
  hardshrink: activation("hardshrink", 2),
  softshrink: activation("softshrink", 2),
  tanhshrink: activation("tanhshrink"),
  softmin: activation("softmin", 0),
  glu: activation("glu", 0),
  prelu: [sample([[2, 3, 2], [3]], F.prelu), sample([[5], [1]], F.prelu)],

  pad: ["constant", "reflect", "replicate", "circular"].flatMap((mode) => [
    sample([[2, 3, 3]], (x) => F.pad(x, [1, 2, 2, 0], mode)),
    sample([[2, 4]], (x) => F.pad(x, [-1, 2], mode)),
  ]),

  ...inEachRank("conv", (conv, rank) => [
    sample([[1, 2, ...cube(rank, 3)], [2, 1, ...cube(rank, 2)], [2]], (x, w, b) => conv(x, w, b, 2, 1, 2, 2)),
    sample(
      [
        [1, ...cube(rank, 2)],
        [2, 1, ...cube(rank, 2)],
      ],
      (x, w) => conv(x, w, { padding: "same" }),
    ),
  ]),
  ...inEachRank("convTranspose", (conv, rank) => [
    sample([[1, 2, ...cube(rank, 2)], [2, 1, ...cube(rank, 2)], [2]], (x, w, b) => conv(x, w, b, 2, 1, 1, 2)),
    sample(
      [
        [1, ...cube(rank, 2)],
        [1, 1, ...cube(rank, 2)],
      ],
      (x, w) => conv(x, w, null, 1, 1, 1, 1, 2),
    ),
  ]),
  ...inEachRank("maxPool", (pool, rank) => [sample([[2, ...cube(rank, 3)]], (x) => pool(x, 2, 1, 1, 1, true, true))]),
  ...inEachRank("avgPool", (pool, rank) => [sample([[2, ...cube(rank, 3)]], (x) => pool(x, 2, 2, 1, true, false))]),
  ...inEachRank("adaptiveAvgPool", (pool, rank) =>
    [1, 2, 3].map((size) => sample([[1, ...cube(rank - 1, 2), 4]], (x) => pool(x, size))),
  ),
  ...inEachRank("adaptiveMaxPool", (pool, rank) =>
    [2, 3].map((size) => sample([[1, ...cube(rank - 1, 2), 4]], (x) => pool(x, size, true))),
  ),

  dropout: seeded(F.dropout, [3, 4]),
  ...inEachRank("dropout", (drop, rank) => seeded(drop, [2, 3, ...cube(rank - 1, 1), 2])),

  layerNorm: [
    sample([[2, 5], [5], [5]], (x, w, b) => F.layerNorm(x, [5], w, b)),
    sample(
      [
        [2, 2, 3],
        [2, 3],
      ],
      (x, b) => F.layerNorm(x, [2, 3], null, b),
    ),
  ],
  rmsNorm: [
    sample(
      [
        [2, 2, 3],
        [2, 3],
      ],
      (x, w) => F.rmsNorm(x, [2, 3], w),
    ),
  ],
  groupNorm: [sample([[2, 4, 3], [4], [4]], (x, w, b) => F.groupNorm(x, 2, w, b))],
  instanceNorm: [true, false].map((own) =>
    sample([[2, 3, 4], [3], [3]], (x, w, b) => F.instanceNorm(x, ...running(x), w, b, own)),
  ),
  batchNorm: [true, false].flatMap((training) => [
    sample([[2, 3, 2, 2], [3], [3]], (x, w, b) => F.batchNorm(x, ...running(x), w, b, training)),
    sample([[4, 3]], (x) => F.batchNorm(x, ...running(x), { training })),
  ]),

  embedding: [
    sample([[4, 3]], (w) => F.embedding(indices([1, 3, 1, 0]).view(2, 2), w)),
    sample([[4, 3]], (w) => F.embedding(indices([1, 3, 0]), w, { paddingIdx: -2, scaleGradByFreq: true })),
  ],
  oneHot: notDifferentiable,

  scaledDotProductAttention: [
    sample(
      [
        [2, 2],
        [3, 2],
        [3, 2],
        [2, 3],
      ],
      F.scaledDotProductAttention,
    ),
    sample(
      [
        [4, 2, 2],
        [2, 3, 2],
        [2, 3, 1],
      ],
      (q, k, v) => F.scaledDotProductAttention(q, k, v, { isCausal: true, enableGqa: true }),
    ),
    sample(
      [
        [2, 2],
        [2, 2],
        [2, 2],
      ],
      (q, k, v) => F.scaledDotProductAttention(q, k, v, m.tensor([[1], [0]], { dtype: "bool" })),
    ),
  ],

  nllLoss: classLoss("nllLoss"),
  crossEntropy: [
    ...classLoss("crossEntropy"),
    ...classLoss("crossEntropy", { labelSmoothing: 0.2 }),
    ...elementwiseLoss("crossEntropy", [[2, 3], probability([2, 3]), positive([3])], { labelSmoothing: 0.1 }),
  ],
  mseLoss: elementwiseLoss("mseLoss", [[2, 3], [3], positive([2, 3])]),
  l1Loss: elementwiseLoss("l1Loss", [[2, 3], [3]]),
  smoothL1Loss: [sample([[2, 3], [3]], (x, y) => F.smoothL1Loss(x, y, { beta: 0.7 }))],
  huberLoss: elementwiseLoss("huberLoss", [[2, 3], [3], positive([2, 3])], { delta: 0.7 }),
  binaryCrossEntropy: elementwiseLoss("binaryCrossEntropy", [probability([2, 3]), probability([2, 3]), [3]]),
  binaryCrossEntropyWithLogits: [
    sample([[2, 3], probability([2, 3]), [3], positive([3])], (x, y, weight, posWeight) =>
      F.binaryCrossEntropyWithLogits(x, y, { weight, posWeight }),
    ),
  ],
  klDiv: [false, true].map((logTarget) =>
    sample([[2, 3], probability([2, 3])], (x, y) => F.klDiv(x, y, { reduction: "batchmean", logTarget })),
  ),
  marginRankingLoss: [sample([[5], [5]], (a, b) => F.marginRankingLoss(a, b, [1, -1, 1, -1, 1], 0.3))],
  cosineEmbeddingLoss: [
    sample(
      [
        [3, 2],
        [3, 2],
      ],
      (a, b) => F.cosineEmbeddingLoss(a, b, [1, -1, -1], -0.5),
    ),
  ],
  tripletMarginLoss: [false, true].map((swap) =>
    sample(
      [
        [3, 2],
        [3, 2],
        [3, 2],
      ],
      (a, p, n) => F.tripletMarginLoss(a, p, n, { swap, margin: 2 }),
    ),
  ),
  ctcLoss: [
    sample([[4, 2, 3]], (x) =>
      F.ctcLoss(
        x.logSoftmax(-1),
        [
          [1, 1],
          [2, 0],
        ],
        [4, 3],
        [2, 1],
      ),
    ),
    sample([[3, 3, 3]], (x) => F.ctcLoss(x.logSoftmax(-1), [0, 1, 1, 1], [3, 2, 2], [2, 0, 2], 2, "none", true)),
  ],

  normalize: [1, 2, 3].map((p) => sample([[2, 3]], (x) => x.normalize(p))),
  cosineSimilarity: [
    sample(
      [
        [2, 1, 3],
        [2, 3],
      ],
      (a, b) => F.cosineSimilarity(a, b, -1),
    ),
  ],
  pairwiseDistance: [sample([[2, 3], [3]], F.pairwiseDistance)],
  meanPooling: [
    sample([[2, 3, 2]], (x) =>
      x.meanPooling([
        [1, 0, 1],
        [0, 0, 0],
      ]),
    ),
  ],

  unfold: [0, 1].map((padding) => sample([[1, 2, 3, 4]], (x) => F.unfold(x, 2, [1, 2], padding, [2, 1]))),
  fold: [sample([[4, 8]], (x) => F.fold(x, [3, 4], 2, [1, 2], 1, [2, 1]))],
  pixelShuffle: [sample([[4, 1, 2]], (x) => x.pixelShuffle(2))],
  pixelUnshuffle: [sample([[1, 2, 4]], (x) => x.pixelUnshuffle(2))],
  interpolate: [
    ...["nearest", "nearest-exact", "area", "bilinear", "bicubic"].map((mode) =>
      sample([[1, 1, 4, 3]], (x) => F.interpolate(x, [3, 5], { mode })),
    ),
    sample([[1, 1, 5, 3]], (x) => F.interpolate(x, [2, 4], { mode: "bicubic", antialias: true })),
    sample([[1, 1, 2, 2, 2]], (x) => F.interpolate(x, { scaleFactor: 1.5, mode: "trilinear", alignCorners: true })),
  ],
  gridSample: [
    ...[
      ["bilinear", "zeros"],
      ["bilinear", "reflection"],
      ["bicubic", "border"],
      ["nearest", "zeros"],
    ].map((modes) =>
      sample([[1, 2, 2, 3], input([1, 2, 2, 2], -1.4, 1.3)], (x, grid) => F.gridSample(x, grid, ...modes)),
    ),
    sample([[1, 1, 2, 2, 2], input([1, 1, 1, 2, 3], -1, 1)], F.gridSample),
  ],
};
