import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose } from "../../support/assert.mjs";

test("float32 sums stay accurate over 100 million elements, along any dim", () => {
  const [x, tenth, exact] = [m.full([100_000_000], 0.1), Math.fround(0.1), { rtol: 1e-6, atol: 0 }];
  assertClose(x.sum(), 1e8 * tenth, exact);
  assertClose(x.mean(), tenth, exact);
  assertClose(x.view(-1, 2).sum(0), Array(2).fill(5e7 * tenth), exact);
  assertClose(x.view(-1, 100).sum(0), Array(100).fill(1e6 * tenth), exact);
  assertClose(x.view(1000, 4, -1).sum([0, 2]), Array(4).fill(2.5e7 * tenth), exact);
});

const EXACT = { rtol: 0, atol: 0 };
m.manualSeed(3);

test("reductions down wide rows, which are read whole, agree with those along rows", () => {
  for (const shape of [
    [511, 1025],
    [515, 4099],
    [2, 512, 2050],
    [9, 65_541],
  ]) {
    const whole = m.randint(-9, 10, shape);
    for (const dtype of ["float32", "float64", "int32", "int64"]) {
      m.tidy(() => {
        const x = whole.cast(dtype).narrow(-1, 1, shape.at(-1) - 1);
        const turned = x.mT.contiguous();
        for (const name of ["sum", "amax"]) assert.ok(x[name](-2).equal(turned[name](-1)), `${name} ${dtype} ${shape}`);
        assert.ok(x.sum(-2, { dtype: "float16" }).equal(turned.sum(-1).half()), `to float16 ${dtype} ${shape}`);
      });
    }
  }
});

test("sums of bytes and masks do not overflow, and a mask counts any byte but 0 once", () => {
  for (const length of [1, 255, 256, 257, 1025, 70_001]) {
    const bytes = Uint8Array.from({ length }, (_, at) => (at % 300 === 7 ? 0 : 255));
    const count = bytes.filter(Boolean).length;
    assertClose(m.tensor(bytes).sum(), 255 * count, EXACT);
    assertClose(m.frombuffer(bytes, { dtype: "bool" }).sum(), count, EXACT);
    const everyOther = m.stack([m.tensor(bytes), m.zeros([length], "uint8")], 1).select(1, 0);
    assertClose(everyOther.sum(), 255 * count, EXACT);
  }
});

test("an int64 extremum is found at each place of a run", () => {
  const far = m.eye(70, { dtype: "int64" }).mul(2 ** 40);
  assertClose(far.amax(1), Array(70).fill(2 ** 40), EXACT);
  assertClose(far.neg().amin(1), Array(70).fill(-(2 ** 40)), EXACT);
});
