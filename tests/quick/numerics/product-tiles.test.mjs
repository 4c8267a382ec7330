// The kernels that only some products take: a right side of at most 4 by 4, and the tile for 256-bit vectors.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose } from "../../support/assert.mjs";
import { runScript } from "../../support/process.mjs";

test("a right side of at most 4 by 4, with any left side and bias", () => {
  m.manualSeed(0);
  for (const depth of [1, 2, 3, 4]) {
    for (const columns of [1, 2, 3, 4]) {
      const lefts = [
        m.randn([depth]),
        m.randn([1, depth]),
        m.randn([depth, 7]).t(),
        m.randn([5, 9, depth + 2]).at("..., 2:"),
        m.randn([200, 300, depth]),
      ];
      const [weight, bias] = [m.randn([columns, depth]), m.randn([2 * columns]).at("::2")];
      for (const x of lefts) {
        const exact = x.double().matmul(weight.double().t());
        assertClose(x.matmul(weight.t().contiguous()), exact.float(), { atol: 1e-5 });
        assertClose(m.nn.functional.linear(x, weight, bias), exact.add(bias).float(), { atol: 1e-5 });
      }
    }
  }
});

test("the wide tile gives the same bits as the others", { skip: m.info().simd !== "relaxed" }, () => {
  const results = (simd) =>
    runScript(`
      process.env.MARGAY_SIMD = "${simd}";
      const [m, { createHash }] = [await import("margay"), await import("node:crypto")];
      m.manualSeed(0);
      const hash = createHash("sha1");
      for (const [rows, depth, columns] of [[2, 9, 16], [5, 300, 47], [7, 64, 200], [33, 600, 530], [131, 257, 131], [32, 256, 1024]])
        for (const b of [m.randn([depth, columns]), m.randn([columns, depth]).t()])
          for (const a of [m.randn([rows, depth]), m.randn([depth, rows]).t()]) hash.update(m.addmm(m.randn([columns]), a, b).toBytes());
      for (const size of [1, 3, 5]) hash.update(m.nn.functional.conv2d(m.randn([2, 20, 19, 21]), m.randn([35, 20, size, size])).toBytes());
      for (const columns of [5, 12, 43]) hash.update(m.nn.functional.linear(m.randn([9, 96]), m.randn([columns, 96]).quantize("q4_0")).toBytes());
      for (const x of [m.randn([2, 45, 20]), m.randn([2, 150, 64])]) hash.update(m.nn.functional.scaledDotProductAttention(x, x, x).toBytes());
      console.log(hash.digest("hex"), m.info().reasons.simd.includes("256-bit"));`)
      .trim()
      .split(" ");
  const [wide, usual] = [results("wide"), results("relaxed")];
  assert.deepEqual([wide, usual[1]], [[usual[0], "true"], "false"]);
});

test("pixels are rounded and clamped for each number of channels, whatever the width", async () => {
  for (const channels of [1, 3, 4]) {
    for (const width of [1, 3, 4, 9, 40_001]) {
      const image = m.rand([2, width, channels]).mul(1.4).sub(0.2);
      image.set([1, 0, 0], Number.NaN);
      const levels = image.mul(255).clamp(0, 255).round().nanToNum(0);
      const expected = channels === 4 ? levels : m.cat([levels.expand(2, width, 3), m.full([2, width, 1], 255)], 2);
      assert.deepEqual(Buffer.from((await m.toImageData(image)).data), Buffer.from(expected.cast("uint8").toBytes()));
    }
  }
});
