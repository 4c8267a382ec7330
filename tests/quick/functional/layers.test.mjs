// Values of convolutions, pools, norms, embeddings, dropout and attention, against definitions and against each other.
import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const F = m.nn.functional;
const randn = (...shape) => m.randn(shape, "float64");
const ramp = (...shape) =>
  m
    .arange(
      shape.reduce((a, b) => a * b),
      { dtype: "float32" },
    )
    .view(shape);
beforeEach(() => m.manualSeed(0));

test("a convolution is a matrix product with the unfolded patches", () => {
  const [x, w, b] = [randn(2, 3, 6, 7), randn(4, 3, 2, 3), randn(4)];
  const expected = w
    .view(4, -1)
    .matmul(F.unfold(x, [2, 3], [1, 2], 1, [2, 1]))
    .add(b.view(4, 1));
  assertClose(x.conv2d(w, b, [2, 1], 1, [1, 2]), expected.view(2, 4, 4, 5));
  assertClose(m.conv1d([[1, 2, 3]], [[[1, 10]]], { padding: "same" }), [[21, 32, 3]]);
});

test("transposed convolutions and fold are adjoints", () => {
  for (const rank of [1, 2, 3]) {
    for (const [stride, outputPadding, dilation] of [
      [1, 0, 1],
      [3, 2, 1],
      [1, 2, 3],
      [2, 2, 3],
    ]) {
      const [y, w] = [randn(2, 4, ...new Array(rank).fill(3)), randn(4, 3, ...new Array(rank).fill(2))];
      const settings = { stride, padding: 1, groups: 2, dilation };
      const spread = F[`convTranspose${rank}d`](y, w, { ...settings, outputPadding });
      assert.equal(spread.size(-1), 2 * stride + dilation + outputPadding - 1);
      const x = m.randnLike(spread);
      const windows = F[`conv${rank}d`](x, w, settings).slice([[], [], ...new Array(rank).fill([0, 3])]);
      assertClose(spread.mul(x).sum(), windows.mul(y).sum());
    }
  }
  const [image, columns] = [randn(2, 5, 6), randn(8, 18)];
  const settings = [2, [1, 2], 1, [2, 1]];
  assertClose(
    F.fold(columns, [5, 6], ...settings)
      .mul(image)
      .sum(),
    F.unfold(image, ...settings)
      .mul(columns)
      .sum(),
  );
});

test("adaptive pools cover the windows of their definition", () => {
  for (let size = 1; size <= 9; size++) {
    for (let count = 1; count <= 11; count++) {
      const x = randn(2, size);
      const starts = Array.from({ length: count }, (_, at) => Math.floor((at * size) / count));
      const windows = starts.map((start, at) => x.slice([[], [start, Math.ceil(((at + 1) * size) / count)]]));
      const joined = (reduce) => m.stack(windows.map(reduce), 1);
      assertClose(
        x.adaptiveAvgPool1d(count),
        joined((window) => window.mean(1)),
      );
      const { values, indices } = x.adaptiveMaxPool1d(count, true);
      assertClose(
        values,
        joined((window) => window.amax(1)),
      );
      assertClose(
        indices,
        joined((window, at) => window.argmax(1).add(starts[at])),
      );
    }
  }
  const volume = randn(2, 5, 3, 7);
  const { values, indices } = volume.adaptiveMaxPool3d([2, null, 3], true);
  assertClose(values.flatten(1), volume.flatten(1).gather(1, indices.flatten(1)));
  assertClose(values, volume.maxPool3d([3, 1, 3], [2, 1, 2]));
  assertClose(volume.adaptiveAvgPool3d([2, null, 3]), volume.avgPool3d([3, 1, 3], [2, 1, 2]));
  assertClose(m.tensor([[1, 2, 3, 4, Infinity]]).adaptiveAvgPool1d(3), [1.5, 3, Infinity]);
  assert.deepEqual(volume.adaptiveAvgPool3d([2, 0, 1]).shape, [2, 2, 0, 1]);
});

test("pad fills, mirrors, repeats, wraps and crops", () => {
  const x = m.tensor([1, 2, 3]);
  assert.deepEqual(x.pad([2, -1], "constant", 9).val(), [9, 9, 1, 2]);
  assert.deepEqual(x.pad([2, 1], "reflect").val(), [3, 2, 1, 2, 3, 2]);
  assert.deepEqual(x.pad([-1, 4], "replicate").val(), [2, 3, 3, 3, 3, 3]);
  assert.deepEqual(x.pad([2, 1], "circular").val(), [2, 3, 1, 2, 3, 1]);
  assert.deepEqual(x.pad([-1, 1], "circular").val(), [2, 3, 2]);
  for (const mode of ["constant", "reflect"]) x.pad([0, 0], mode).zero_();
  assert.deepEqual(x.val(), [1, 2, 3]);
});

test("interpolate and gridSample place their samples as PyTorch does", () => {
  const line = m.tensor([[[0, 4, 8]]]);
  assertClose(line.interpolate(5), [0, 0, 4, 4, 8]);
  assertClose(line.interpolate(5, { mode: "nearest-exact" }), [0, 0, 4, 8, 8]);
  assertClose(line.interpolate({ scaleFactor: 2, mode: "linear" }), [0, 1, 3, 5, 7, 8]);
  assertClose(line.interpolate(5, { mode: "linear", alignCorners: true }), [0, 2, 4, 6, 8]);
  assertClose(line.interpolate({ scaleFactor: 0.8, mode: "linear" }), [0.5, 5.5]);
  assertClose(line.interpolate({ scaleFactor: 0.8, mode: "linear", recomputeScaleFactor: true }), [1, 7]);
  // A triangle two elements wide has the weights 1, 3, 3, 1, and the first of them falls outside.
  assertClose(ramp(1, 1, 1, 4).interpolate([1, 2], { mode: "bilinear", antialias: true }), [5 / 7, 16 / 7]);
  const shrunk = ramp(1, 1, 1, 16).interpolate([1, 8], { mode: "bicubic", antialias: true });
  assertClose(shrunk.narrow(3, 2, 4), [4.5, 6.5, 8.5, 10.5]);

  const image = randn(1, 2, 3, 4);
  const steps = (count) => m.linspace(-1, 1, count, "float64");
  const grid = m.stack([steps(7).expand(1, 5, 7), steps(5).view(5, 1).expand(1, 5, 7)], -1);
  for (const mode of ["bilinear", "bicubic"]) {
    assertClose(image.gridSample(grid, mode, "border", true), image.interpolate([5, 7], { mode, alignCorners: true }));
  }
  assertClose(ramp(1, 4, 1, 2).pixelShuffle(2), [0, 2, 1, 3, 4, 6, 5, 7]);
  assertClose(ramp(1, 4, 1, 2).pixelShuffle(2).pixelUnshuffle(2), ramp(1, 4, 1, 2));
});

test("batchNorm and instanceNorm track the unbiased variance, and normalise with what they tracked", () => {
  const x = m.tensor([[[1, 3]], [[5, 11]]], { requiresGrad: true });
  for (const [name, flag, variance] of [
    ["batchNorm", "training", 56 / 3],
    ["instanceNorm", "useInputStats", 10],
  ]) {
    const running = [m.zeros([1]), m.ones([1])];
    F[name](x, ...running, { [flag]: true, momentum: 0.5 });
    assertClose(m.cat(running), [2.5, (1 + variance) / 2]);
    assert.ok(!running[0].requiresGrad && !running[1].requiresGrad);
    const expected = x
      .sub(2.5)
      .div(Math.sqrt((1 + variance) / 2))
      .mul(2)
      .add(1);
    assertClose(F[name](x, ...running, [2], [1], { [flag]: false, eps: 0 }), expected);
  }
});

test("embedding leaves out the padding row's gradient, averages repeats, and caps norms in place", () => {
  const weight = m.tensor(
    [
      [3, 4],
      [0.3, 0.4],
      [6, 8],
    ],
    { requiresGrad: true },
  );
  const gradWith = (options) =>
    m.autograd.grad(
      [
        F.embedding(
          [
            [0, 1],
            [1, 1],
          ],
          weight,
          options,
        ).sum(),
      ],
      [weight],
    )[0];
  assertClose(gradWith({}), [1, 1, 3, 3, 0, 0]);
  assertClose(gradWith({ paddingIdx: 0 }), [0, 0, 3, 3, 0, 0]);
  assertClose(gradWith({ scaleGradByFreq: true }), [1, 1, 1, 1, 0, 0]);
  assertClose(F.embedding([0, 0, 1], weight, { maxNorm: 1 }), [0.6, 0.8, 0.6, 0.8, 0.3, 0.4]);
  assertClose(weight, [0.6, 0.8, 0.3, 0.4, 6, 8]);
  assert.deepEqual(F.oneHot([2, 0]).val(), [
    [0, 0, 1],
    [1, 0, 0],
  ]);
});

test("dropout drops at its rate, keeps the mean, and drops channels whole", () => {
  const ones = m.ones([100_000]);
  const dropped = ones.dropout(0.2);
  assert.deepEqual([...new Set(dropped.val())].sort(), [0, 1.25]);
  assertClose(dropped.mean(), 1, { atol: 0.01 });
  assert.equal(ones.dropout(0.2, false), ones);
  assert.equal(ones.dropout(1).abs().sum().item(), 0);
  for (const rank of [1, 2, 3]) {
    const channels = F[`dropout${rank}d`](m.ones([20, 50, ...new Array(rank).fill(2)])).flatten(2);
    assertClose(channels.amin(2), channels.amax(2));
    assertClose(channels.mean(), 1, { atol: 0.15 });
    assert.ok(channels.std(0).mean().item() > 0.8 && channels.std(1).mean().item() > 0.8);
  }
});

test("activations give their values, and write into their input when asked to", () => {
  const values = [-2, -0.25, 0.5, 7];
  const x = m.tensor(values);
  assertClose(x.hardshrink(), [-2, 0, 0, 7]);
  assertClose(x.softshrink(), [-1.5, 0, 0, 6.5]);
  assertClose(x.threshold(0.5, 9), [9, 9, 9, 7]);
  assertClose(
    x.tanhshrink(),
    values.map((value) => value - Math.tanh(value)),
  );
  assertClose(
    x.swish(),
    values.map((value) => value / (1 + Math.exp(-value))),
  );
  const names = "relu relu6 leakyRelu elu celu selu hardtanh silu mish hardsigmoid hardswish dropout".split(" ");
  for (const name of names) {
    const target = x.clone();
    m.manualSeed(1);
    assert.equal(F[name](target, { inplace: true }), target, name);
    m.manualSeed(1);
    assertClose(target, F[name](x), { label: name });
  }
});

test("attention follows its formula under every kind of mask", () => {
  const [q, k, v] = [randn(4, 3, 5), randn(4, 6, 5), randn(4, 6, 2)];
  const plain = (bias, scale = 5 ** -0.5) => q.matmul(k.mT).mul(scale).add(bias).softmax(-1).matmul(v);
  const [allowed, bias] = [m.ones([3, 6], "bool").tril(), randn(4, 1, 6)];
  const causal = plain(m.where(allowed, 0, -Infinity));
  assertClose(q.scaledDotProductAttention(k, v, { isCausal: true }), causal);
  assertClose(q.scaledDotProductAttention(k, v, allowed), causal);
  assertClose(q.scaledDotProductAttention(k, v, bias, { scale: 2 }), plain(bias, 2));
  assertClose(q.scaledDotProductAttention(k, v, allowed.tril(-1)).select(1, 0), m.zeros([4, 2]));
  const shared = [k, v].map((x) => x.narrow(0, 0, 2));
  assertClose(
    q.scaledDotProductAttention(...shared, { enableGqa: true }),
    q.scaledDotProductAttention(...shared.map((x) => x.indexSelect(0, [0, 0, 1, 1]))),
  );
});

test("meanPooling ignores what is masked, and gives zeros for an empty row", () => {
  const hidden = m.tensor([
    [[1], [Number.NaN], [4]],
    [[5], [6], [7]],
  ]);
  assertClose(
    hidden.meanPooling(
      m.tensor(
        [
          [1, 0, 1],
          [0, 0, 0],
        ],
        { dtype: "int64" },
      ),
    ),
    [2.5, 0],
  );
  assertClose(
    m.cosineSimilarity(
      [
        [0, 0],
        [3, 4],
      ],
      [[4, 3]],
    ),
    [0, 0.96],
  );
});

test("bad input gets a typed error with its cause", () => {
  const x = m.ones([2, 3, 4, 4]);
  const refusals = [
    [() => x.conv2d(m.ones([1, 2, 3, 3])), m.ShapeError, /^conv2d: .*2 input channels/],
    [() => x.conv2d(m.ones([1, 3, 3, 3]), { padding: "same", stride: 2 }), m.ValueError, /stride 1/],
    [() => x.conv1d(m.ones([1, 3, 3])), m.ShapeError, /\[2, 3, 4, 4\]/],
    [() => x.convTranspose2d(m.ones([3, 1, 2, 2]), { outputPadding: 1 }), m.ValueError, /outputPadding/],
    [() => x.adaptiveAvgPool2d([1, 2, 3]), m.ValueError, /outputSize/],
    [() => x.adaptiveMaxPool2d(1.5), m.ValueError, /outputSize/],
    [() => x.pad([4, 0], "reflect"), m.ShapeError, /too short/],
    [() => x.pad([-3, -2]), m.ShapeError, /cannot pad/],
    [() => x.pad([1]), m.ValueError, /pairs/],
    [() => x.layerNorm([3]), m.ShapeError, /last dims/],
    [() => x.batchNorm(), m.ValueError, /runningMean/],
    [() => m.ones([1, 3]).batchNorm({ training: true }), m.ShapeError, /more than one value/],
    [() => x.dropout(1.5), m.ValueError, /between 0 and 1/],
    [() => x.interpolate(2, 2), m.ValueError, /one of size and scaleFactor/],
    [() => x.interpolate(2, { mode: "linear" }), m.ShapeError, /3 dims/],
    [() => x.gridSample(x), m.ShapeError, /grid/],
    [() => x.pixelShuffle(2), m.ShapeError, /factor of 2/],
    [() => F.fold(m.ones([4, 5]), 3, 2), m.ShapeError, /4 columns/],
    [() => F.embedding([3], m.ones([3, 2])), m.IndexError, /3/],
    [() => F.embedding([-1], m.ones([3, 2])), m.IndexError, /-1/],
    [() => F.oneHot([-1], 3), m.IndexError, /-1/],
    [() => x.scaledDotProductAttention(x, x, x, { isCausal: true }), m.ValueError, /not both/],
  ];
  for (const refusal of refusals) assertRefuses(...refusal);
});
