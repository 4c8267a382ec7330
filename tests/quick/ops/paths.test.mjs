// Kernels that pick a path by shape and layout, on both sides of each threshold, against plain loops.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose } from "../../support/assert.mjs";

const F = m.nn.functional;
const EXACT = { rtol: 0, atol: 0 };
const range = (length, each = (at) => at) => Array.from({ length }, (_, at) => each(at));
const sum = (values) => values.reduce((a, b) => a + b, 0);
const bytesOf = (values) => new Uint8Array(Float32Array.from(values).buffer);
const columnsOf = (rows) => rows[0].map((_, at) => rows.map((row) => row[at]));
/** Whole numbers from 0 to 22, with no short period. */
const matrix = (rows, columns) =>
  range(rows, (row) => range(columns, (at) => (Math.imul(row * columns + at + 1, 0x9e3779b1) >>> 9) % 23));

/** Ways to hold the same matrix. */
const LAYOUTS = {
  plain: (x) => x,
  transposed: (x) => x.t().contiguous().t(),
  sliced: (x) => m.cat([x, x], 1).narrow(1, x.shape[1], x.shape[1]),
  "every other": (x) => m.stack([m.zerosLike(x), x], 2).select(2, 1),
  "every third": (x) => m.stack([x, m.zerosLike(x), x], 2).select(2, 2),
};

function eachLayout(shapes, dtypes, check) {
  for (const [height, width] of shapes) {
    const rows = matrix(height, width);
    for (const dtype of dtypes) {
      for (const [name, lay] of Object.entries(LAYOUTS)) {
        m.tidy(() => void check(lay(m.tensor(rows).cast(dtype)), rows, `${name} ${dtype} ${height} by ${width}`));
      }
    }
  }
}

const both = (shapes) =>
  shapes.flatMap(([a, b]) => [
    [a, b],
    [b, a],
  ]);

test("copies and sums of two layouts, for narrow, small and buffered planes", () => {
  const shapes = both([
    [2, 4],
    [2, 5],
    [3, 4],
    [3, 8],
    [3, 9],
    [2, 515],
    [3, 343],
    [4, 5],
    [31, 64],
    [32, 63],
    [33, 65],
    [129, 131],
  ]);
  eachLayout(shapes, ["float32", "float64", "uint8"], (x, rows, label) => {
    const flat = rows.flat();
    const check = (got, wanted) => assert.deepEqual(got.float().toBytes(), bytesOf(wanted), label);
    check(x.contiguous(), flat);
    check(x.cast("int16"), flat);
    check(
      x.flip(1),
      rows.flatMap((row) => row.toReversed()),
    );
    check(
      x.add(LAYOUTS.transposed(x)),
      flat.map((value) => 2 * value),
    );
    check(
      x.add(x.narrow(1, 0, 1)),
      rows.flatMap((row) => row.map((value) => value + row[0])),
    );
    check(
      x.add(x.narrow(0, 0, 1)),
      rows.flatMap((row) => row.map((value, at) => value + rows[0][at])),
    );
  });
});

test("reductions of short runs and of short rows", () => {
  const shapes = [
    [2, 2],
    [3, 3],
    [5, 4],
    [7, 5],
    [1027, 3],
    [1366, 3],
    [9, 127],
    [31, 128],
    [33, 128],
    [33, 129],
    [259, 16],
  ];
  eachLayout(shapes, ["float32", "float64", "float16", "int32"], (x, rows, label) => {
    for (const [dim, lines] of [columnsOf(rows), rows].entries()) {
      const wide = x.dtype === "float16" ? "float32" : undefined;
      assertClose(x.sum(dim, false, wide).double(), lines.map(sum), { ...EXACT, label });
      assertClose(
        x.amin(dim),
        lines.map((line) => Math.min(...line)),
        { ...EXACT, label },
      );
      assertClose(
        x.sub(30).amax(dim),
        lines.map((line) => Math.max(...line) - 30),
        { ...EXACT, label },
      );
      assertClose(
        x.argmax(dim).int(),
        lines.map((line) => line.indexOf(Math.max(...line))),
        { ...EXACT, label },
      );
      assertClose(
        x.argmin(dim).int(),
        lines.map((line) => line.indexOf(Math.min(...line))),
        { ...EXACT, label },
      );
      if (x.dtype === "float32")
        assertClose(
          x.mean(dim),
          lines.map((line) => sum(line) / line.length),
          { label },
        );
    }
  });
  const x = m.tensor(matrix(70 * 5, 3)).view(70, 5, 3);
  assertClose(x.sum([0, 2]), x.sum(0).sum(1), EXACT);
  assertClose(m.full([9, 3], 2).prod(1), Array(9).fill(8), EXACT);
});

test("sums of int32 do not wrap", () => {
  for (const value of [2 ** 31 - 1, -(2 ** 31), -1]) {
    const x = m.full([7, 1030], value, "int32");
    assertClose(x.sum().double(), 7210 * value, EXACT);
    assertClose(x.sum(0).double(), Array(1030).fill(7 * value), EXACT);
  }
});

test("a NaN reaches its own row alone, from any place", () => {
  for (const length of [2, 3, 4, 5, 9, 64, 65, 67, 129]) {
    for (const dtype of ["float32", "float64"]) {
      // Each even row has a NaN, one place further on.
      const rows = range(2 * length, (row) => range(length, (at) => (row === 2 * at ? Number.NaN : at)));
      const [x, spoilt] = [m.tensor(rows, { dtype }), rows.map((_, row) => row % 2 === 0)];
      const normalised = [x.softmax(1), x.logSoftmax(1), F.layerNorm(x, [length])];
      for (const result of [x.sum(1), x.amax(1), x.amin(1), ...normalised.map((y) => y.select(1, -1))]) {
        assert.deepEqual(result.val().map(Number.isNaN), spoilt, `${length} of ${dtype}`);
      }
      assertClose(
        x.argmax(1).int(),
        rows.map((_, row) => (spoilt[row] ? row / 2 : length - 1)),
        EXACT,
      );
    }
  }
});

test("argmax tells 64-bit integers apart", () => {
  const signed = m.tensor(BigInt64Array.of(-(2n ** 63n), 2n ** 62n, 2n ** 62n + 1n, 2n ** 62n + 1n));
  assert.deepEqual(
    [signed.argmax(), signed.argmin()].map((index) => Number(index.item())),
    [2, 0],
  );
  const unsigned = m.frombuffer(signed.toBytes(), "uint64");
  assert.deepEqual(
    [unsigned.argmax(), unsigned.argmin()].map((index) => Number(index.item())),
    [0, 1],
  );
});

test("fused row ops and their gradients match their definitions, for woven and long rows", () => {
  const logSoftmax = (x) => x.sub(x.exp().sum(1, true).log());
  const unit = (x) => x.div(x.square().mean(1, true).add(1e-5).sqrt());
  const shapes = [
    [1, 1],
    [5, 2],
    [3, 3],
    [4, 3],
    [340, 3],
    [341, 3],
    [683, 3],
    [7, 4],
    [205, 5],
    [17, 63],
    [16, 64],
    [5, 65],
    [2800, 6],
  ];
  for (const [height, width] of shapes) {
    const labels = m.tensor(range(height, (row) => (row % 4 === 1 ? -100 : row % width))).long();
    const picks = F.oneHot(labels.clamp(0), width).mul(labels.ge(0).unsqueeze(1));
    const pairs = [
      [(x) => x.softmax(1), (x) => logSoftmax(x).exp()],
      [(x) => x.logSoftmax(1), logSoftmax],
      [(x) => F.crossEntropy(x, labels, { reduction: "none" }), (x) => logSoftmax(x).mul(picks).sum(1).neg()],
      [
        (x, w, b) => F.layerNorm(x, [width], w, b),
        (x, w, b) =>
          unit(x.sub(x.mean(1, true)))
            .mul(w)
            .add(b),
      ],
      [(x, w) => F.rmsNorm(x, [width], w, 1e-5), (x, w) => unit(x).mul(w)],
    ];
    const evaluate = (op, dtype) => {
      const data = [matrix(height, width), ...matrix(2, width)].slice(0, op.length);
      const leaves = data.map((values) => m.tensor(values, { dtype }).div(4).requiresGrad_());
      const result = op(...leaves);
      const weights = m.arange(result.numel).cast(dtype).cos().view(result.shape);
      return [result, ...m.autograd.grad(result.mul(weights).sum(), leaves)];
    };
    for (const [fused, defined] of pairs) {
      const wanted = evaluate(defined, "float64");
      for (const [dtype, error] of Object.entries({ float32: 2e-4, float64: 1e-10 })) {
        const tolerance = { rtol: error, atol: error, label: `${fused} on ${height} by ${width} of ${dtype}` };
        for (const [at, got] of evaluate(fused, dtype).entries()) assertClose(got, wanted[at], tolerance);
      }
    }
  }
});

test("layerNorm gives 0 for a constant row, and its padding spoils no gradient", () => {
  for (const length of [3, 7, 100]) {
    assertClose(F.layerNorm(m.full([2, length], 1e6 + 0.1), [length]), Array(2 * length).fill(0), EXACT);
  }
  const weight = m.ones([2]).requiresGrad_();
  F.layerNorm(m.tensor([[1, 3]]), [2], weight, null, 0)
    .sum()
    .backward();
  assertClose(weight.grad, [-1, 1]);
});

test("index ops move slices of each size, and name a bad index in any place", () => {
  for (const width of [1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 33, 1023, 1025]) {
    const [rows, order] = [matrix(3, width), m.tensor([2, 0, 1]).long()];
    const x = m.tensor(rows).cast("uint8");
    assert.deepEqual(x.indexSelect(0, order).val(), [rows[2], rows[0], rows[1]]);
    assert.deepEqual(m.zerosLike(x).indexCopy(0, order, x).val(), [rows[1], rows[2], rows[0]]);
    const backwards = m.tensor(range(3, () => range(width).reverse())).long();
    assert.deepEqual(
      x.gather(1, backwards).val(),
      rows.map((row) => row.toReversed()),
    );
    assert.throws(() => x.gather(1, backwards.add(1)), new RegExp(`index ${width} is out of range`));
    assert.throws(() => x.gather(1, backwards.sub(1)), /index -1 is out of range/);
  }
});

test("a longer draw starts with the shorter one", () => {
  const draws = [
    (n) => m.rand([n]),
    (n) => m.randn([n]),
    (n) => m.randn([n], "float64"),
    (n) => m.randint(0, 1e9, [n]),
  ];
  for (const draw of draws) {
    const [longest, ...others] = [70, 1, 15, 16, 17, 31, 32, 33].map((length) => {
      m.manualSeed(5);
      return draw(length).val();
    });
    assert.equal(new Set(longest).size, 70);
    for (const values of others) assert.deepEqual(values, longest.slice(0, values.length));
  }
});

test("sums that are read as several streams miss no element", () => {
  for (const [height, width] of [
    [1, 129],
    [1, 8191],
    [3, 8195],
    [63, 131],
    [64, 144],
    [67, 1043],
    [7, 300],
    [8, 300],
    [71, 300],
  ]) {
    const rows = matrix(height, width);
    for (const dtype of ["float32", "float64"]) {
      const x = m.tensor(rows, { dtype });
      assertClose(x.sum(1), rows.map(sum), EXACT);
      assertClose(x.sum(0), columnsOf(rows).map(sum), EXACT);
      assertClose(
        m.stack([x, x]).sum([0, 2]),
        rows.map((row) => 2 * sum(row)),
        EXACT,
      );
    }
  }
});

test("long dense ops and casts, which take their halves in turn, reach each element once", () => {
  for (const length of [2 ** 19 - 1, 2 ** 19, 2 ** 19 + 259]) {
    const x = m.arange(length).float();
    const results = [x.clone().add_(x).div_(2), x.clone().add_(1).sub_(1), x.int()];
    for (const result of results) assert.ok(result.eq(x).all().item(), `${length} elements`);
  }
});

test("ops on bytes and masks that are not widened give what the widened ones do", () => {
  for (const [height, width] of [
    [1, 1],
    [1, 3],
    [3, 5],
    [4, 16],
    [5, 67],
    [67, 65],
  ]) {
    const [a, b] = [matrix(height, width), matrix(width, height)].map((rows) => m.tensor(rows).int().sub(9).mul(19));
    for (const dtype of ["bool", "uint8", "int8"]) {
      const [x, y] = [a, b.t()].map((values) => (dtype === "bool" ? values.gt(0) : values.cast(dtype)));
      for (const name of [
        "add",
        "mul",
        "logicalAnd",
        "logicalOr",
        "bitwiseAnd",
        "bitwiseOr",
        ...(dtype === "bool" ? [] : ["sub"]),
      ]) {
        for (const other of [y, y.t().contiguous().t(), y.select(0, 0)]) {
          const got = x[name](other);
          assert.deepEqual(got.toBytes(), x.int()[name](other.int()).cast(got.dtype).toBytes(), `${name} of ${dtype}`);
        }
      }
      assert.deepEqual(x.logicalNot().toBytes(), x.int().eq(0).toBytes());
    }
  }
});

test("pooling lists no window where there is no channel", () => {
  assert.deepEqual(F.adaptiveAvgPool2d(m.zeros([0, 1, 32_768, 32_768]), 1).shape, [0, 1, 1, 1]);
});
