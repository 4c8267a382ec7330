// A table of quantised rows that is searched, cut down and added to.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";

const same = (a, b) => assert.deepEqual([a.dtype, a.shape, a.toBytes()], [b.dtype, b.shape, b.toBytes()]);

test("picked and appended rows stay blocks", () => {
  m.manualSeed(0);
  const [floats, extra, ids] = [m.randn([6, 64]), m.randn([2, 64]), m.tensor([4, 1, 4], { dtype: "int64" })];
  for (const dtype of ["q8_0", "q4_0"]) {
    const table = floats.quantize(dtype);
    const ops = [
      (x) => x.indexSelect(0, ids),
      (x) => x.at(ids),
      (x) => x.at(m.arange(6).gt(2)),
      (x) => x.at(m.arange(6).gt(9)),
      (x) => x.at("::2", "32:").at([2, 0]),
      (x) => m.cat([x, extra]),
      (x) => m.cat([m.zeros([0, 64]), x]),
    ];
    for (const op of ops) for (const run of [op, m.jit(op)]) same(run(table), op(floats).quantize(dtype));
    same(table.indexSelect(1, ids), table.dequantize().indexSelect(1, ids));
    same(table.t().indexSelect(0, ids), table.dequantize().t().indexSelect(0, ids));
    assert.ok(m.cat([table, extra.clone().requiresGrad_()]).requiresGrad);
    assertRefuses(() => table.at([6]), m.IndexError, /6/);
  }
});

test("intMm sums in int32, for any size and layout", () => {
  m.manualSeed(1);
  const bytes = (...shape) => m.randint(-128, 128, shape).cast("int8");
  for (const [rows, depth, columns] of [
    [1, 70, 9],
    [9, 70, 1],
    [1, 8, 1],
    [5, 3, 6],
    [7, 1100, 131],
    [131, 2051, 6],
    [2, 0, 3],
  ]) {
    for (const [a, b] of [
      [bytes(rows, depth), bytes(depth, columns)],
      [
        bytes(depth, rows).t(),
        bytes(columns + 1, depth)
          .at("1:")
          .t(),
      ],
    ])
      same(m.intMm(a, b), a.cast("int32").matmul(b.cast("int32")));
  }
  assert.equal(m.intMm(m.full([1, 5000], -128, "int8"), m.full([5000, 1], -128, "int8")).item(), 5000 * 2 ** 14);
  assertRefuses(() => m.intMm(m.ones([2, 2]), bytes(2, 2)), m.DTypeError, /int8/);
});
