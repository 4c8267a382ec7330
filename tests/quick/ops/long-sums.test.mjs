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
