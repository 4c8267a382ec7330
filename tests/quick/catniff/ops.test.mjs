// Reductions, shapes, products, and layers as methods.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { Tensor } from "margay/catniff";
import { assertRefuses } from "../../support/assert.mjs";
import { assertIs, assertNear, gradOf, leaf, make, withFlag } from "./support.mjs";

const grid = (...shape) => Tensor.arange(Tensor.shapeToSize(shape)).reshape(shape);

test("reductions take a dim, several, none or all", () => {
  const x = make([
    [1, 3],
    [0, 4],
  ]);
  for (const [name, rows, whole, none] of [
    ["sum", [4, 4], 8],
    ["prod", [3, 0], 0],
    ["mean", [2, 2], 2],
    ["max", [3, 4], 4],
    ["min", [1, 0], 0],
    [
      "var",
      [1, 4],
      2.5,
      [
        [0, 0],
        [0, 0],
      ],
    ],
    [
      "std",
      [1, 2],
      Math.sqrt(2.5),
      [
        [0, 0],
        [0, 0],
      ],
    ],
    [
      "all",
      [1, 0],
      0,
      [
        [1, 1],
        [0, 1],
      ],
    ],
    [
      "any",
      [1, 1],
      1,
      [
        [1, 1],
        [0, 1],
      ],
    ],
  ]) {
    const dims = [-1, 0];
    assertIs(x[name](-1), rows);
    assertIs(
      x[name]([1], true),
      rows.map((value) => [value]),
    );
    assertNear(x[name](), whole);
    assertNear(x[name](dims, true), [[whole]]);
    assertIs(x[name]([]), none ?? x.val());
    assert.deepEqual([dims, make(2)[name](undefined, true).shape], [[-1, 0], []]);
    assertRefuses(() => x[name](2), m.IndexError, /dim 2/);
  }
  assertIs(
    gradOf((y) => y.max(0), [2, 2, 1]),
    [0.5, 0.5, 0],
  );
  assertIs(
    gradOf(
      (y) => y.min([0, 1]),
      [
        [1, 1],
        [1, 2],
      ],
    ).mul(3),
    [
      [1, 1],
      [1, 0],
    ],
  );
  assertIs(
    gradOf((y) => y.prod(), [2, 0, 3]),
    [0, 6, 0],
  );
});

test("reductions of integers and of long or large data", () => {
  const ints = make([3, 1], "int32");
  for (const [name, value] of Object.entries({ sum: 4, prod: 3, min: 1, max: 3, all: 1, any: 1, argmin: 1, argmax: 0 }))
    assertIs(ints[name](0), value, "int32");
  assertIs(make([-3, -1], "int8").max(), -1, "int8");
  assertIs(make([200, 100], "uint8").sum(), 300, "int32");
  assertIs(make([1, 2], "int32").mean(), 1.5);
  assertIs(make([1, 2], "int32").var(), 0.25);
  assertNear(make([10000, 10001, 10002]).var(), 2 / 3);
  assertNear(Tensor.full([2e6], 0.1).sum(), 2e5);
});

test("argmax, softmax, sorting and sampling", () => {
  const x = make([
    [1, 5, 5],
    [7, 0, 2],
  ]);
  assertIs(x.argmax(-1), [1, 0], "int32");
  assertIs(x.argmin(0, true), [[0, 1, 1]], "int32");
  assertIs(x.argmax(), 3, "int32");
  const logs = make([[1, 3]]).log();
  assertNear(logs.softmax(), [[0.25, 0.75]]);
  assertNear(logs.softmin(), [[0.75, 0.25]]);
  assertNear(logs.logSoftmax().exp(), [[0.25, 0.75]]);
  assertNear(logs.logsumexp().exp(), [[4]]);
  assertIs(make([0, 200]).softmin(), [1, 0]);
  assertIs(make([-Infinity, -Infinity]).logsumexp(), [-Infinity]);
  assert.deepEqual([make(5).softmax().val(), make(5).logSoftmax().val(), make(5).argmax(0).val()], [1, 0, 0]);
  assertIs(x.sort(), [
    [1, 5, 5],
    [0, 2, 7],
  ]);
  assertIs(x.sort(0, true), [
    [7, 5, 5],
    [1, 0, 2],
  ]);
  assertIs(x.topk(9), [
    [5, 5, 1],
    [7, 2, 0],
  ]);
  assertIs(x.topk(1, 0, false), [[1, 0, 2]]);
  assertIs(
    gradOf((y) => y.sort().mul([1, 2, 3]), [4, 4, 0]),
    [2, 3, 1],
  );
  assertIs(
    gradOf((y) => y.topk(1), [4, 9, 0]),
    [0, 1, 0],
  );
  assertIs(make([Number.NaN, 1]).sort(), [1, Number.NaN]);
  assertIs(make([1, Number.NaN, 3]).argmax(0), 1, "int32");
  m.manualSeed(2);
  assertIs(
    make([
      [0, 5, 0],
      [2, 0, 0],
    ]).multinomial(2, true),
    [
      [1, 1],
      [0, 0],
    ],
    "int32",
  );
  assertIs(make([1, 2, 3]).multinomial(3).sort(), [0, 1, 2], "int32");
  assertNear(make([1, 3]).multinomial(10_000, true).mean(), 0.75, { atol: 0.02 });
  for (const [weights, count] of [
    [[1, -1], 1],
    [[0, 0], 1],
    [[1, 1], 3],
  ])
    assertRefuses(() => make(weights).multinomial(count), m.MargayError, /^multinomial/);
});

test("views share storage", () => {
  const x = grid(2, 3);
  const transposed = [
    [0, 3],
    [1, 4],
    [2, 5],
  ];
  for (const [view, values] of [
    [
      x.view([3, -1]),
      [
        [0, 1],
        [2, 3],
        [4, 5],
      ],
    ],
    [x.reshape([6]), [0, 1, 2, 3, 4, 5]],
    [x.flatten(), [0, 1, 2, 3, 4, 5]],
    [x.transpose(0, 1), transposed],
    [x.swapaxes(-1, 0), transposed],
    [x.swapdims(0, 1), transposed],
    [x.t(), transposed],
    [x.permute([1, 0]), transposed],
    [
      x.unsqueeze(-1),
      [
        [[0], [1], [2]],
        [[3], [4], [5]],
      ],
    ],
    [x.slice([[1]]).squeeze(), [3, 4, 5]],
    [
      x
        .slice([[1]])
        .squeeze(0)
        .t(),
      [3, 4, 5],
    ],
    [
      x
        .slice([
          [0, 1],
          [1, 2],
        ])
        .expand([2, 2]),
      [
        [1, 1],
        [1, 1],
      ],
    ],
    [
      x.flatten().unfold(0, 2, 3),
      [
        [0, 1],
        [3, 4],
      ],
    ],
    [
      x.slice([[], [-2, 9]]),
      [
        [1, 2],
        [4, 5],
      ],
    ],
    [
      x.slice([undefined, [undefined, undefined, 2]]),
      [
        [0, 2],
        [3, 5],
      ],
    ],
    [x.flatten().slice([[3, 0, -1]]), [3, 2, 1]],
    [x.flatten().slice([[99, undefined, -2]]), [5, 3, 1]],
    [
      x
        .slice([[1], [2]])
        .squeeze()
        .reshape([1]),
      [5],
    ],
    [
      x.chunk(2, 1)[0],
      [
        [0, 1],
        [3, 4],
      ],
    ],
    [x.chunk(2, 1)[1], [[2], [5]]],
  ]) {
    assertIs(view, values);
    assert.equal(view.value, x.value);
  }
  assertIs(x.t().reshape([6]), [0, 3, 1, 4, 2, 5]);
  assertIs(make(2).flatten(), [2]);
  const row = x.slice([[1]]);
  assert.deepEqual(
    [row.isContiguous(), row.contiguous() === row, x.t().isContiguous(), x.t().contiguous().strides],
    [true, true, false, [2, 1]],
  );
  assertRefuses(() => x.t().view([6]), m.MargayError, /^view/);
  assertRefuses(() => x.squeeze(0), m.ShapeError, /dim 0 of \[2, 3\]/);
  assertRefuses(() => make(1).slice([[]]), m.MargayError, /^slice/);
  assertIs(
    gradOf((y) => y.squeeze([0, 2]).mul([1, 2]), [[[1], [1]]]),
    [[[1], [2]]],
  );
  assertIs(
    gradOf((y) => y.slice([[-9, 2]]), [1, 2, 3]),
    [1, 1, 0],
  );
});

test("index copies rows, by indices of any dtype", () => {
  const x = grid(3, 2);
  assertIs(x.index(1), [2, 3]);
  assertIs(x.index(make([[-1], [0]])), [[[4, 5]], [[0, 1]]]);
  assertIs(x.t().indexWithArray([1]), [[1, 3, 5]]);
  assertIs(x.slice([[0, 3, 2]]).index([1]), [[4, 5]]);
  assertIs(Tensor.arange(300).ge(257).cast("uint8").index([257]), [1], "uint8");
  assertIs(
    gradOf((y) => y.index([0, 0, 2]), [1, 2, 3]),
    [2, 0, 1],
  );
  for (const wrong of [3, -4, 0.5]) assertRefuses(() => x.index([wrong]), m.IndexError, /^index/);
});

test("cat, stack and pad", () => {
  assertIs(make([1], "int8").cat([2, 3]), [1, 2, 3], "int8");
  assertIs(make([[1]], "int8").cat(make([[0.5]]), -1), [[1, 0.5]]);
  assertIs(make([1, 2]).stack([[3, 4], make([5, 6])], -1), [
    [1, 3, 5],
    [2, 4, 6],
  ]);
  assertIs(make([[1]]).pad([1, 0, 0, 1], "constant", 9), [
    [9, 1],
    [9, 9],
  ]);
  assertIs(make([1, 2, 3]).pad([-1, 1]), [2, 3, 0]);
  assertRefuses(() => make([1]).pad([1, 1], "mirror"), m.ValueError, /no mode/);
  const [wanted, constant] = [leaf([1]), make([2])];
  wanted.cat(constant).backward();
  assert.deepEqual([wanted.grad.val(), constant.grad], [[1], undefined]);
});

test("products", () => {
  const x = grid(2, 2);
  assertIs(x.mv([1, 2]), [2, 8]);
  assertIs(x.cast("int32").mm([[1], [2]]), [[2], [8]], "int32");
  assertIs(x.unsqueeze(0).bmm([[[1], [2]]]), [[[2], [8]]]);
  assertIs(make([1, 2]).matmul(grid(2, 2, 1)), [[2], [8]]);
  assertIs(x.tensordot(x), 14);
  assertIs(x.tensordot([1, 2], 1), [2, 8]);
  assertIs(x.tensordot([1, 2], [0, [0]]), [4, 7]);
  assertIs(make([1, 2]).linear(x, [10, 20]), [12, 28]);
  assertIs(x.linear(make([[1, 2]], "float64")), [[2], [8]], "float64");
  assertRefuses(() => make([1, 2]).dot([1]), m.ShapeError, /^dot/);
  const image = grid(1, 1, 3, 3);
  assertIs(
    image.conv2d(
      [
        [
          [
            [1, 1],
            [1, 1],
          ],
        ],
      ],
      [100],
    ),
    [
      [
        [
          [108, 112],
          [120, 124],
        ],
      ],
    ],
  );
  assertIs(image.cast("int32").conv2d([[[[1, 1]]]], undefined, [2, 1], [0, 0], [1, 2]), [[[[2], [14]]]], "int32");
});

test("norms", () => {
  const [x, options] = [make([[1, 3, 10, 30]]), { atol: 1e-4 }];
  assertNear(
    x.view([2, 2]).layerNorm([2], [2, 3], [0, 1]),
    [
      [-2, 4],
      [-2, 4],
    ],
    options,
  );
  assertNear(make([3, 4]).rmsNorm([2], [1, 2]), [3 / 12.5 ** 0.5, 8 / 12.5 ** 0.5]);
  assertNear(make([1e-3]).rmsNorm([1]), [11 ** -0.5]);
  assertNear(
    x.view([1, 2, 2]).instanceNorm([1, 2], [0, 5]),
    [
      [
        [-1, 1],
        [3, 7],
      ],
    ],
    options,
  );
  assertNear(x.groupNorm(2, [1, 2, 3, 4]), [[-1, 2, -3, 4]], options);
  assertRefuses(() => x.layerNorm([2]), m.ShapeError, /^layerNorm/);
});

test("attention divides by its scale, and a 1 blocks", () => {
  const [query, key, value] = [make([[1], [1]]), [[0], [2 * Math.log(3)]], [[0], [4]]];
  const attend = (...rest) => query.scaledDotProductAttention(key, value, ...rest);
  assertNear(attend(), [[3.6], [3.6]]);
  assertNear(attend(undefined, 1, false, 2), [[3], [3]]);
  assertNear(
    attend([
      [1, 0],
      [0, 1],
    ]),
    [[4], [0]],
  );
  assertNear(
    attend(
      m.tensor([
        [true, false],
        [false, true],
      ]),
    ),
    [[4], [0]],
  );
  assertNear(
    attend(
      [
        [1, 0],
        [0, 1],
      ],
      0,
      true,
    ),
    [[0], [3.6]],
  );
  assertIs(
    withFlag("training", () => attend(undefined, 1)),
    [[0], [0]],
  );
});

test("dropout follows the global flag, and sequential chains callables", () => {
  const x = Tensor.ones([10_000]);
  assert.equal(x.dropout(0.5), x);
  m.manualSeed(3);
  const dropped = withFlag("training", () => x.dropout(0.75));
  assertNear(dropped.max().stack([dropped.eq(0).mean()]), [4, 0.75], { atol: 0.02 });
  assertIs(withFlag("training", () => x.dropout(1)).sum(), 0);
  assertIs(make(1).sequential([(y) => y.add(1), { forward: (y) => y.mul(5) }]), 10);
});
