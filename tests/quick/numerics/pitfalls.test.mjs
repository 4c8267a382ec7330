// The kinds of numerical fault that tensor libraries are prone to, each checked across the paths that could hide one.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const F = m.nn.functional;
const range = (length) => Array.from({ length }, (_, at) => at);
const around = (...sizes) => [...new Set(sizes.flatMap((size) => [size - 1, size, size + 1]))];
/** Both sides of the vector widths, of the unrolled loops and of the 1024-element block. */
const LENGTHS = around(2, 4, 8, 16, 32, 64, 1024, 2048);
const FLOATS = ["float32", "float64", "float16", "bfloat16"];
const HALVES = ["float16", "bfloat16"];
const flat = (tensor) => [tensor.val()].flat(Infinity);
const nanPlaces = (tensor) => flat(tensor).flatMap((value, at) => (Number.isNaN(value) ? [at] : []));
const leaf = (data, dtype = "float32") => m.tensor(data, { dtype, requiresGrad: true });
const gradsOf = (result, ...inputs) => m.autograd.grad([result.sum()], inputs);

/** Calls `check` with a NaN at the ends and in the middle of every length, dense and strided. */
function forEachNaN(check) {
  for (const dtype of FLOATS) {
    for (const length of LENGTHS) {
      for (const at of new Set([0, length >> 1, length - 1])) {
        m.tidy(() => {
          const values = range(length).map((index) => (index === at ? Number.NaN : (index % 7) - 3));
          const dense = m.tensor(values, { dtype });
          const strided = m.stack([dense, dense], 1).select(1, 1);
          for (const x of [dense, strided]) check(x, at, `${dtype}, NaN at ${at} of ${length}, stride ${x.strides}`);
        });
      }
    }
  }
}

test("pointwise ops keep a NaN, and only that one, wherever it lies", () => {
  const ops = {
    relu: (x) => x.relu(),
    relu_: (x) => x.clone().relu_(),
    clamp: (x) => x.clamp(-1, 1),
    clampBelow: (x) => x.clamp({ min: 0 }),
    clampAbove: (x) => x.clamp({ max: 0 }),
    clampBound: (x) => m.zerosLike(x).clamp(x, 9),
    maximumLeft: (x) => x.maximum(m.zerosLike(x)),
    maximumRight: (x) => m.zerosLike(x).maximum(x),
    minimumLeft: (x) => x.minimum(m.zerosLike(x)),
    minimumRight: (x) => m.zerosLike(x).minimum(x),
    ...Object.fromEntries(
      ["relu6", "hardsigmoid", "leakyRelu", "elu", "gelu", "softplus", "softshrink", "tanh", "sigmoid", "exp"].map(
        (name) => [name, (x) => x[name]()],
      ),
    ),
  };
  forEachNaN((x, at, label) => {
    for (const [name, op] of Object.entries(ops)) {
      const isNaN_ = op(x).isnan();
      assert.deepEqual([isNaN_.sum().item(), isNaN_.argmax().item()], [1, at], `${name}: ${label}`);
    }
  });
});

test("reductions keep a NaN, wherever it lies", () => {
  forEachNaN((x, at, label) => {
    const columns = x.unsqueeze(1).expand(-1, 9).contiguous();
    const rows = columns.t().contiguous();
    for (const name of ["max", "min", "sum", "mean", "prod"])
      assert.ok(Number.isNaN(x[name]().item()), `${name}: ${label}`);
    for (const name of ["amax", "amin"]) {
      assert.equal(nanPlaces(columns[name](0)).length, 9, `${name} of columns: ${label}`);
      assert.deepEqual(nanPlaces(rows[name](0)), [at], `${name} across rows: ${label}`);
    }
    const pooled = x.unsqueeze(0).maxPool1d(x.numel, { returnIndices: true });
    for (const { values, indices } of [x.max(0), x.min(0), pooled]) {
      assert.deepEqual([values.item(), indices.item()], [Number.NaN, at], label);
    }
    assert.equal(x.softmax(0).isnan().sum().item(), x.numel, label);
  });
});

test("matrix products are exact, and confine a NaN to its row and column, on both sides of every tile size", () => {
  const small = around(2, 4, 6, 8, 12, 16);
  const shapes = [
    ...small.flatMap((rows) => [...small, 31, 32, 33].map((columns) => [rows, 5, columns])),
    ...around(32, 48, 64, 96, 128, 256, 512, 1024).flatMap((size) => [
      [size, 3, 9],
      [7, size, 9],
      [7, 3, size],
      [1, size, 5],
      [5, size, 1],
    ]),
  ];
  const matrix = (rows, columns, seed) =>
    range(rows).map((i) => range(columns).map((j) => ((i * seed + j * 3 + ((i * j) % 5)) % 9) - 4));
  for (const [rows, inner, columns] of shapes) {
    const [a, b] = [matrix(rows, inner, 5), matrix(inner, columns, 7)];
    for (const poisoned of [false, true]) {
      if (poisoned) a[rows - 1][inner - 1] = b[0][columns - 1] = Number.NaN;
      const expected = a.map((row) => range(columns).map((j) => row.reduce((sum, x, k) => sum + x * b[k][j], 0)));
      for (const dtype of ["float32", "float64"]) {
        m.tidy(() => {
          const [left, right] = [m.tensor(a, { dtype }), m.tensor(b, { dtype })];
          const exact = { rtol: 0, atol: 0, label: `${dtype} ${rows}x${inner}x${columns}` };
          assertClose(left.matmul(right), expected, exact);
          assertClose(left.t().contiguous().t().matmul(right.t().contiguous().t()), expected, exact);
        });
      }
    }
  }
});

test("edge cases follow IEEE 754 and PyTorch, not JavaScript or Rust", () => {
  const cases = [
    ["pow", 1, Number.NaN, 1],
    ["pow", 1, Infinity, 1],
    ["pow", -1, -Infinity, 1],
    ["pow", Number.NaN, 0, 1],
    ["pow", 0, -1, Infinity],
    ["pow", -8, 0.5, Number.NaN],
    ["maximum", Number.NaN, 1, Number.NaN],
    ["minimum", 1, Number.NaN, Number.NaN],
    ["remainder", -7, 2, 1],
    ["fmod", -7, 2, -1],
    ["hypot", Infinity, Number.NaN, Infinity],
    ["xlogy", 0, 0, 0],
    ["logaddexp", -Infinity, -Infinity, -Infinity],
  ];
  for (const dtype of FLOATS) {
    for (const length of [1, 3, 4, 5, 1025]) {
      for (const [name, a, b, expected] of cases) {
        const [x, y] = [m.full([length], a, dtype), m.full([length], b, dtype)];
        for (const result of [m[name](x, y), m[name](x, b)]) {
          assert.deepEqual([...new Set(flat(result))], [expected], `${name}(${a}, ${b}) in ${dtype}`);
        }
      }
    }
    assert.deepEqual(m.tensor([0.5, 1.5, 2.5, -2.5], { dtype }).round().val(), [0, 2, 2, -2]);
  }
});

test("integers that no float holds survive every op that moves them", () => {
  const moves = {
    slice: (x) => x.slice([[0, null, 1]]).clone(),
    flip: (x) => x.flip(0).flip(0),
    cat: (x) => m.cat([x, x]).narrow(0, x.numel, x.numel),
    transpose: (x) => m.stack([x, x]).t().contiguous().select(1, 1),
    gather: (x) => x.gather(0, m.arange(x.numel)),
    scatter: (x) => m.zerosLike(x).scatter(0, m.arange(x.numel), x),
    embedding: (x) => F.embedding(m.arange(x.numel), x.unsqueeze(1)).squeeze(1),
    where: (x) => m.where(m.ones(x.shape, "bool"), x, 0),
    pad: (x) => x.pad([1, 2]).pad([-1, -2]),
    replicate: (x) => x.pad([1, 0], "replicate").narrow(0, 1, x.numel),
    maxPool: (x) => x.unsqueeze(0).maxPool1d(1).squeeze(0),
    windowMax: (x) => x.pad([1, 0], "replicate").unsqueeze(0).maxPool1d(2, 1).squeeze(0),
    sort: (x) => x.flip(0).sort().values,
    relu: (x) => x.relu(),
    clamp: (x) => x.clamp({ min: 0 }),
    arithmetic: (x) => x.add(1).mul(1).sub(1),
  };
  for (const length of LENGTHS) {
    const arrays = [
      Int32Array.from(range(length), (at) => 17378479 + 2 * at),
      BigInt64Array.from(range(length), (at) => 2n ** 62n + 1n + BigInt(at)),
    ];
    for (const array of arrays) {
      for (const [name, move] of Object.entries(moves)) {
        m.tidy(() => assert.deepEqual(move(m.tensor(array)).val(), [...array], `${name}, length ${length}`));
      }
    }
  }
});

test("integer sums and products are exact, and overflow wraps", () => {
  for (const length of LENGTHS) {
    const x = m.full([length], 17378479, "int32");
    assert.equal(x.sum().item(), 17378479 * length);
    assert.equal(x.cumsum(0).val().at(-1), 17378479 * length);
    const large = 2n ** 53n + 1n;
    const total = m.full([length], large, "int64").sum();
    assert.equal(BigInt(total.item()), BigInt.asIntN(64, large * BigInt(length)));
    const wide = x.cast("int64");
    assert.equal(BigInt(wide.dot(wide).item()), 17378479n ** 2n * BigInt(length));
  }
  for (const bits of [8, 16, 32, 64]) {
    for (const [dtype, wrap] of [
      [`int${bits}`, BigInt.asIntN],
      [`uint${bits}`, BigInt.asUintN],
    ]) {
      const top = 2n ** BigInt(dtype.startsWith("u") ? bits : bits - 1) - 1n;
      for (const length of [1, 5, 1025]) {
        const x = m.full([length], top, dtype);
        for (const [result, exact] of [
          [x.add(1), top + 1n],
          [x.add(x), 2n * top],
          [x.mul(x), top * top],
          [x.mul(3), 3n * top],
        ]) {
          assert.deepEqual([...new Set(flat(result).map(BigInt))], [wrap(bits, exact)], dtype);
        }
      }
    }
  }
});

test("empty tensors pass through ops and their gradients", () => {
  const cases = [
    [[0, 3], (x) => m.cat([x, m.ones([2, 3]), x]), [2, 3]],
    [[2, 0], (x) => m.stack([x, x], 1), [2, 2, 0]],
    [[4, 3], (x) => x.slice([[2, 2]]), [0, 3]],
    [[0, 3], (x) => x.slice([[], [1]]), [0, 2]],
    [[2, 0], (x) => x.pad([1, 2]), [2, 3]],
    [[2, 3], (x) => x.pad([-1, -2]), [2, 0]],
    ...["reflect", "replicate", "circular"].map((mode) => [[0, 2, 3], (x) => x.pad([1, 1], mode), [0, 2, 5]]),
    [[2, 0], (x) => x.matmul(m.ones([0, 3])), [2, 3]],
    [[0, 2], (x) => x.matmul(m.ones([2, 3])), [0, 3]],
    [[2, 3], (x) => m.ones([0, 4, 2]).matmul(x), [0, 4, 3]],
    [[3], (x) => x.mul(m.ones([0, 3])), [0, 3]],
    [[2, 0], (x) => x.sum(1), [2]],
    [[0, 3], (x) => x.amax(1), [0]],
    [[2, 0], (x) => x.softmax(1), [2, 0]],
    [[4, 3], (x) => F.embedding(m.zeros([2, 0], "int64"), x), [2, 0, 3]],
    [[0, 2, 4, 4], (x) => x.conv2d(m.ones([3, 2, 3, 3])).maxPool2d(2), [0, 3, 1, 1]],
    [[3, 2, 3], (x) => m.ones([0, 2, 4]).conv1d(x), [0, 3, 2]],
    [[0, 2, 4], (x) => x.convTranspose1d(m.ones([2, 3, 2])).avgPool1d(2), [0, 3, 2]],
    [[0, 2, 5], (x) => x.adaptiveAvgPool1d(3).adaptiveMaxPool1d(2), [0, 2, 2]],
    [[0, 2, 3, 3], (x) => F.unfold(x, 2).fold(3, 2).interpolate(4, { mode: "bicubic" }), [0, 2, 4, 4]],
    [[0, 4, 3], (x) => x.layerNorm([3]).groupNorm(2).instanceNorm().batchNorm({ training: true }), [0, 4, 3]],
    [[0, 3], (x) => x.dropout().crossEntropy(m.zeros([0], "int64"), { reduction: "none" }), [0]],
    [[2, 4], (x) => x.scaledDotProductAttention(m.ones([0, 4]), m.ones([0, 3])), [2, 3]],
  ];
  for (const [shape, op, expected] of cases) {
    const x = m.ones(shape, { requiresGrad: true });
    assert.deepEqual(op(x).shape, expected, String(op));
    assertClose(gradsOf(op(x), x)[0], m.zeros(shape), { label: String(op) });
  }
  const none = m.zeros([2, 0]);
  assert.deepEqual([none.sum().item(), none.prod().item(), none.mean().item()], [0, 1, Number.NaN]);
  assertClose(none.matmul(none.t()), m.zeros([2, 2]));
  assert.deepEqual(none.pad([1, 0], "constant", 7).val(), [[7], [7]]);
  for (const name of ["max", "min", "amax", "amin", "argmax", "argmin"]) {
    for (const dim of [undefined, 1]) assertRefuses(() => none[name](dim), m.MargayError, new RegExp(`^${name}: `));
  }
});

test("activations and their gradients reach their limits without overflow", () => {
  const likeRelu = (x) => [0, x, 0, 1];
  /** The values at -x and x, then the slopes there. */
  const limits = {
    tanh: () => [-1, 1, 0, 0],
    sigmoid: () => [0, 1, 0, 0],
    erf: () => [-1, 1, 0, 0],
    logsigmoid: (x) => [-x, 0, 1, 0],
    elu: (x) => [-1, x, 0, 1],
    gelu: likeRelu,
    geluTanh: likeRelu,
    silu: likeRelu,
    mish: likeRelu,
    softplus: likeRelu,
    hardswish: likeRelu,
  };
  for (const dtype of FLOATS) {
    for (const size of [20, 100, 1000, 2 ** 15]) {
      for (const [name, limit] of Object.entries(limits)) {
        const x = leaf([-size, size, -size, size, -size, size], dtype);
        const y = name === "geluTanh" ? x.gelu("tanh") : x[name]();
        const [low, high, lowSlope, highSlope] = limit(size);
        const label = `${name}(±${size}) in ${dtype}`;
        assertClose(y, new Array(3).fill([low, high]), { label });
        assertClose(gradsOf(y, x)[0], new Array(3).fill([lowSlope, highSlope]), { label: `slope of ${label}` });
      }
    }
  }
});

test("softmax, norms and losses are right on values whose exponentials or squares overflow", () => {
  for (const dtype of FLOATS) {
    const x = m.tensor([[800, -800]], { dtype });
    const close = (actual, expected) => {
      assert.equal(actual.dtype, dtype);
      assertClose(actual, expected, { rtol: HALVES.includes(dtype) ? 2 ** -7 : 1e-5, label: dtype });
    };
    close(x.layerNorm([2]), [1, -1]);
    close(x.rmsNorm([2]), [1, -1]);
    close(x.groupNorm(1), [1, -1]);
    close(x.unsqueeze(0).instanceNorm(), [1, -1]);
    close(x.t().batchNorm({ training: true }), [1, -1]);
    close(x.normalize(), [Math.SQRT1_2, -Math.SQRT1_2]);
    close(x.cosineSimilarity(x.neg()), -1);
    close(x.norm(), 800 * Math.SQRT2);
    close(x.std(), 800 * Math.SQRT2);
    close(x.softmax(1), [1, 0]);
    close(x.softmin(1), [0, 1]);
    close(x.logSoftmax(1), [0, -1600]);
    close(x.logsumexp(1), 800);
    close(x.crossEntropy([1]), 1600);
    close(x.binaryCrossEntropyWithLogits([[0, 0]], { reduction: "none" }), [800, 0]);
    close(x.pad([0, 30]).mseLoss(m.zeros([1, 32], dtype)), 40_000);
    close(x.scaledDotProductAttention(m.cat([x, x.neg()]), m.tensor([[3], [5]], { dtype })), 3);
  }
  const offset = m.tensor([[1e6 + 1], [1e6 - 1]]);
  assertClose(offset.batchNorm({ training: true, eps: 0 }), [1, -1]);
  assertClose(offset.t().layerNorm([2], { eps: 0 }), [1, -1]);
});

test("half precision accumulates in float32", () => {
  for (const dtype of HALVES) {
    // A running total in either dtype would stall at 2048 or sooner.
    const [length, rtol] = [8192, 2 ** -7];
    const ones = m.ones([length], dtype);
    const plane = ones.view(1, 1, length);
    const table = m.ones([1, 1], { dtype, requiresGrad: true });
    const totals = [
      ones.sum(),
      ones.dot(ones),
      ones.cumsum(0).select(0, -1),
      ones.expand(5, -1).matmul(ones.expand(9, -1).t()).amin(),
      plane.conv1d(plane),
      gradsOf(F.embedding(m.zeros([length], "int64"), table), table)[0],
    ];
    for (const [at, total] of totals.entries()) assert.equal(total.item(), length, `${dtype} total ${at}`);
    const means = [
      ones.mean(),
      plane.avgPool1d(length),
      plane.adaptiveAvgPool1d(3).amin(),
      plane.mT.meanPooling(ones.view(1, -1)),
    ];
    for (const mean of means) assertClose(mean, 1, { rtol });
    assertClose(ones.softmax(0).amax(), 1 / length, { rtol, atol: 0 });
    assertClose(m.zeros([length, 2], dtype).crossEntropy(m.zeros([length], "int64")), Math.LN2, { rtol });
  }
});

test("gradients are right at zeros, ties, masks and extremes", () => {
  for (const dtype of ["float32", "float64"]) {
    const check = (op, inputs, expected) => {
      const leaves = inputs.map((data) => leaf(data, dtype));
      const grads = gradsOf(op(...leaves), ...leaves);
      for (const [at, grad] of grads.entries()) assertClose(grad, expected[at], { label: `${op}, input ${at}` });
    };
    check(
      m.pow,
      [
        [0, 0, 0, 2],
        [2, 1, 0, 0],
      ],
      [
        [0, 1, 0, 0],
        [0, 0, 0, Math.LN2],
      ],
    );
    check((x) => x.pow(2).add(x.pow(0)).add(x.pow(2.5)), [[0]], [[0]]);
    check((x) => x.abs().add(x.relu()), [[0]], [[0]]);
    check((x) => x.norm(), [[0, 0]], [[0, 0]]);
    check(
      (x) => x.prod(1),
      [
        [
          [2, 0, 3],
          [0, 0, 3],
        ],
      ],
      [[0, 6, 0, 0, 0, 0]],
    );
    check((x) => x.amax(), [[1, 3, 3]], [[0, 0.5, 0.5]]);
    check(m.maximum, [[1], [1]], [[0.5], [0.5]]);
    check((x) => x.clamp(0, 6), [[0, 6, 7]], [[1, 1, 0]]);
    check((x) => x.relu6(), [[0, 3, 6]], [[0, 1, 0]]);
    check((x) => x.logsumexp(0), [[1000, 1000, -Infinity]], [[0.5, 0.5, 0]]);
    check((x) => x.crossEntropy([1]), [[[1000, -1000, -Infinity]]], [[1, -1, 0]]);
    check(
      (x) => x.crossEntropy([-100, 0]),
      [
        [
          [Number.NaN, 1],
          [0, 0],
        ],
      ],
      [[0, 0, -0.5, 0.5]],
    );
    check((x) => x.binaryCrossEntropy([0, 1]), [[0, 1]], [[0, 0]]);
    check((x) => x.binaryCrossEntropyWithLogits([1, 0, 1], { reduction: "sum" }), [[0, 1000, -1000]], [[-0.5, 1, -1]]);
    check((x) => x.huberLoss([0], { delta: 2 }), [[Infinity]], [[2]]);
    check((x) => x.layerNorm([2]), [[5, 5]], [[0, 0]]);
    check((x) => x.normalize(2, 0, 0.5), [[0, 0]], [[2, 2]]);
    const blocked = m.zeros([1, 1], "bool");
    check((q, k, v) => q.scaledDotProductAttention(k, v, blocked), [[[1]], [[2]], [[3]]], [0, 0, 0]);
  }
});

test("every gradient has its input's shape and dtype", () => {
  const shapes = [[], [1], [3], [2, 1], [1, 3], [2, 3], [4, 1, 1], [1, 2, 1], [4, 2, 3], [0, 1, 1]];
  for (const first of shapes) {
    for (const second of shapes.filter((shape) => shape[0] + first[0] !== 4 || shape.length + first.length < 6)) {
      const [a, b] = [m.ones(first, { requiresGrad: true }), m.ones(second, { dtype: "float64", requiresGrad: true })];
      const product = a.mul(b);
      for (const [at, grad] of gradsOf(product, a, b).entries()) {
        const { shape, dtype, numel } = [a, b][at];
        assert.equal(grad.dtype, dtype);
        assertClose(grad, m.full(shape, numel === 0 ? 0 : product.numel / numel, dtype));
      }
    }
  }
  const x = m.arange(24, { dtype: "float32" }).view(2, 3, 4).requiresGrad_();
  const alongMiddle = (values) => m.tensor(values).view(1, 3, 1).expand(2, 3, 4);
  const picks = m.tensor([2, 0, 2], { dtype: "int32" });
  assertClose(gradsOf(x.indexSelect(1, picks), x)[0], alongMiddle([1, 0, 2]));
  assertClose(gradsOf(x.gather(1, picks.view(1, 3, 1).expand(2, 3, 4)), x)[0], alongMiddle([1, 0, 2]));
  const weights = m.arange(8, { dtype: "float32" }).view(2, 1, 4);
  for (const keepdim of [false, true]) {
    const reductions = [
      [x.sum(1, keepdim), [1, 1, 1]],
      [x.mean(1, keepdim), [1 / 3, 1 / 3, 1 / 3]],
      [x.amax(1, keepdim), [0, 0, 1]],
      [x.min(1, keepdim).values, [1, 0, 0]],
      [x.var(1, { keepdim }), [-4, 0, 4]],
    ];
    for (const [result, slopes] of reductions) {
      assertClose(gradsOf(result.mul(weights.view(result.shape)), x)[0], alongMiddle(slopes).mul(weights));
    }
  }
});
