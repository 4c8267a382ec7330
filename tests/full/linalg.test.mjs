import assert from "node:assert/strict";
import { test } from "node:test";
import { inChromium } from "../support/browser.mjs";

test("a page has complex tensors at once, and linalg, fft and special once it imports margay/linalg", async () => {
  const { square, message, results } = await inChromium(async (m) => {
    const square = m.complex(m.zeros([]), m.ones([])).square().val();
    const message = await (async () => m.linalg.det(m.eye(2)))().catch(String);
    await import("/dist/modules/linalg/index.js");
    const results = [
      m.linalg.solve(
        [
          [2, 0],
          [0, 4],
        ],
        [2, 2],
      ),
      m.fft.rfft([1, 2]).real(),
      m.special.zeta([1], 1).isinf(),
    ];
    return { square, message, results: results.map((result) => result.val()) };
  });
  assert.deepEqual(square, [-1, 0]);
  assert.match(message, /det: .*import "margay\/linalg"/);
  assert.deepEqual(results, [[1, 0.5], [3, -1], [1]]);
});
