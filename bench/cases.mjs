// The workloads. `op` names what an adapter implements; inputs are seeded, row-major float32.

const M4 = 4 * 1024 * 1024;
export const rand = (shape, scale = 1) => ({ shape, scale });
const fixed = (shape, values) => ({ shape, values });
const labels = (count, classes) => ({ shape: [count], classes });
export const weight = (shape, fanIn) => rand(shape, 1 / Math.sqrt(fanIn));
const indices = (shape, bound) => ({ shape, classes: bound });
/** A norm's gain and bias; the query, key, value and output weights; another norm; the two feed-forward layers. */
const transformerLayer = (width) => [
  rand([width]),
  rand([width]),
  ...Array(4).fill(weight([width, width], width)),
  rand([width]),
  rand([width]),
  weight([width, 4 * width], width),
  weight([4 * width], width),
  weight([4 * width, width], 4 * width),
  weight([width], 4 * width),
];
/** A square matrix with a heavy diagonal, so that every method's float32 answer is close. */
const regular = (n, symmetric = false) => ({ shape: [n, n], scale: 1 / Math.sqrt(n), diagonal: 2, symmetric });
const matmul = (n) => ({ op: "matmul", inputs: [rand([n, n]), rand([n, n])], flops: 2 * n ** 3 });

/** Dependent adds per timed call of `opOverhead`; the figure is divided by this. */
export const CHAIN = 100;
/** Training cases are checked on the losses of this many first steps. */
export const CHECK_STEPS = 4;

/** Two pre-norm layers (attention; ReLU feed-forward) on embedded tokens, then dense to 10, mean cross-entropy. */
export function transformerStep(width, sequences) {
  const tokens = sequences.batch * sequences.length;
  const parameters = [
    ...transformerLayer(width),
    ...transformerLayer(width),
    weight([width, 10], width),
    weight([10], width),
  ];
  return { op: "transformer", lr: 1e-3, sequences, inputs: [rand([tokens, width]), labels(tokens, 10), ...parameters] };
}

// Training inputs are [x, target, ...parameters]; dense weights are [in, out]; Adam with defaults.
export const CASES = {
  matmul128: matmul(128),
  matmul512: matmul(512),
  matmul1024: matmul(1024),
  matvec4096: { op: "matmul", inputs: [rand([4096, 4096]), rand([4096])], flops: 2 * 4096 ** 2 },
  add4M: { op: "add", inputs: [rand([M4]), rand([M4])] },
  exp4M: { op: "exp", inputs: [rand([M4], 3)] },
  // 0.5 x (1 + tanh(0.79788 (x + 0.044715 x^3))), spelled out in nine primitive ops.
  geluChain4M: { op: "geluChain", inputs: [rand([M4], 3)] },
  // The library's own exact (erf) GELU.
  gelu4M: { op: "gelu", inputs: [rand([M4], 3)] },
  sumAll: { op: "sumAll", inputs: [rand([2048, 2048])] },
  sumDim0: { op: "sumDim0", inputs: [rand([2048, 2048])] },
  sumDim1: { op: "sumDim1", inputs: [rand([2048, 2048])] },
  softmax: { op: "softmax", inputs: [rand([1024, 1024], 3)] },
  layerNorm: { op: "layerNorm", inputs: [rand([1024, 768], 3), rand([768]), rand([768])] },
  transpose: { op: "transpose", inputs: [rand([2048, 2048])] },
  // NCHW, OIHW, stride 1, padding 1, no bias.
  conv2d: {
    op: "conv2d",
    inputs: [rand([8, 64, 56, 56]), weight([64, 64, 3, 3], 576)],
    flops: 2 * 8 * 64 * 56 * 56 * 576,
  },
  opOverhead: { op: "addChain", inputs: [rand([4]), rand([4])], per: CHAIN },
  // tanh hidden layer, sigmoid output, mean squared error.
  xorStep: {
    op: "xor",
    lr: 0.05,
    inputs: [
      fixed([4, 2], [0, 0, 0, 1, 1, 0, 1, 1]),
      fixed([4, 1], [0, 1, 1, 0]),
      rand([2, 4]),
      rand([4]),
      rand([4, 1]),
      rand([1]),
    ],
  },
  // ReLU hidden layer, mean cross-entropy.
  mlpStep: {
    op: "mlp",
    lr: 1e-3,
    inputs: [
      rand([64, 784]),
      labels(64, 10),
      weight([784, 256], 784),
      weight([256], 784),
      weight([256, 10], 256),
      weight([10], 256),
    ],
  },
  // Twice (conv 3x3 padding 1, ReLU, max-pool 2) with 8 and 16 channels, dense 784 -> 10, mean cross-entropy.
  cnnStep: {
    op: "cnn",
    lr: 1e-3,
    inputs: [
      rand([64, 1, 28, 28]),
      labels(64, 10),
      weight([8, 1, 3, 3], 9),
      weight([8], 9),
      weight([16, 8, 3, 3], 72),
      weight([16], 72),
      weight([784, 10], 784),
      weight([10], 784),
    ],
  },
  transformerStep: transformerStep(128, { batch: 8, length: 64, heads: 4 }),
  // Rows picked by a list of indices.
  index: { op: "index", inputs: [rand([4096, 256]), indices([4096], 4096)] },
  // One index for each element, along dim 1.
  gather: { op: "gather", inputs: [rand([1024, 1024]), indices([1024, 1024], 1024)] },
  // Rows added into a table of zeros at repeating indices, as an embedding's gradient is.
  scatter: { op: "scatter", inputs: [rand([4096, 256]), indices([4096], 4096)] },
  cat: { op: "cat", inputs: [rand([1024, 1024]), rand([1024, 1024])] },
  // float32 to int32.
  cast: { op: "cast", inputs: [rand([M4], 1000)] },
  // Each row, largest first.
  sort: { op: "sort", inputs: [rand([256, 1024])] },
  embedding: { op: "embedding", inputs: [rand([30000, 128]), indices([32, 128], 30000)] },
  // Training mode: the statistics come from the batch.
  batchNorm: { op: "batchNorm", inputs: [rand([32, 32, 32, 32], 3), rand([32]), rand([32])] },
  // Rate 0.1 on ones. A random result is checked by its mean and its mean square.
  dropout: { op: "dropout", inputs: [{ shape: [M4], fill: 1 }], random: true },
  solve512: { op: "solve", inputs: [regular(512), rand([512])], flops: (2 * 512 ** 3) / 3 },
  cholesky512: { op: "cholesky", inputs: [regular(512, true)], flops: 512 ** 3 / 3 },
  // With both sets of vectors.
  svd256: { op: "svd", inputs: [regular(256)] },
  // 2²⁰ complex numbers, as real pairs.
  fft1M: { op: "fft", inputs: [rand([2 ** 20, 2])], flops: 5 * 20 * 2 ** 20 },
  // Query, key and value as [batch, heads, length, size], with no mask.
  attention: { op: "attention", inputs: Array(3).fill(rand([4, 8, 128, 64])) },
};

/** A seeded stream of numbers in [0, 1). */
export function stream(seed) {
  let s = Math.imul(seed + 1, 0x9e3779b1);
  return () => {
    s ^= s << 13;
    s ^= s >>> 17;
    s ^= s << 5;
    return (s >>> 8) / 2 ** 24;
  };
}

/** The inputs of a case as `{ data, shape }`; labels are an Int32Array. */
export function makeInputs(spec) {
  return spec.inputs.map(({ shape, scale, values, classes, fill, diagonal, symmetric }, index) => {
    if (fill) return { shape, data: new Float32Array(shape[0]).fill(fill) };
    if (values) return { shape, data: Float32Array.from(values) };
    const next = stream(index);
    const data = new (classes ? Int32Array : Float32Array)(shape.reduce((a, b) => a * b));
    for (let i = 0; i < data.length; i++) data[i] = classes ? next() * classes : (2 * next() - 1) * scale;
    for (let i = 0, [n] = shape; diagonal && i < n; i++) {
      data[i * n + i] += diagonal;
      if (symmetric) for (let j = 0; j < i; j++) data[j * n + i] = data[i * n + j];
    }
    return { shape, data };
  });
}

export function oneHot({ data }, classes = 10) {
  const out = new Float32Array(data.length * classes);
  for (const [row, label] of data.entries()) out[row * classes + label] = 1;
  return { data: out, shape: [data.length, classes] };
}
