import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose } from "../../support/assert.mjs";

test("a seed repeats the stream, and an element does not depend on the tensor's length", () => {
  const draws = (length) => {
    m.manualSeed(7);
    return [m.rand([length]), m.randn([length]), m.rand([length])].map((draw) => draw.narrow(0, 0, 5).val());
  };
  assert.deepEqual(draws(5), draws(1031));
  assert.notDeepEqual(draws(5)[0], draws(5)[2]);
});

test("the stream is Threefry-2x32, whose first block under a zero key is published", () => {
  m.manualSeed(0);
  assert.deepEqual(m.rand([2]).val(), [0x6b2001 / 2 ** 24, 0x99ba4e / 2 ** 24]);
});

test("draws have the right moments and ranges", () => {
  m.manualSeed(1);
  for (const dtype of ["float32", "float64", "float16", "bfloat16"]) {
    const [uniform, normal] = [m.rand([200_001], dtype).cast("float64"), m.randn([200_001], dtype).cast("float64")];
    assert.ok(uniform.min().item() >= 0 && uniform.max().item() < 1);
    const moments = [
      uniform.mean(),
      uniform.square().mean(),
      normal.mean(),
      normal.square().mean(),
      normal.pow(4).mean().div(10),
    ];
    assertClose(
      moments.map((moment) => moment.item()),
      [1 / 2, 1 / 3, 0, 1, 0.3],
      { atol: 0.01, label: dtype },
    );
  }
  assert.deepEqual(new Set(m.randint(-2, 3, [500]).val()), new Set([-2, -1, 0, 1, 2]));
});
