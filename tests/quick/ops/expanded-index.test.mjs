// An index that is expanded along whole rows takes kernels of its own.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";

test("gathers and scatters give what they give for a copy of the index", () => {
  m.manualSeed(0);
  for (const dtype of ["float32", "float16", "float64", "int32"]) {
    const [target, source] = [m.randint(-9, 9, [5, 3, 7]).cast(dtype), m.randint(-9, 9, [14, 4, 7]).cast(dtype)];
    if (dtype !== "int32") for (const x of [target, source]) x.set([1, 1, 1], Number.NaN);
    const index = m.randint(5, [24]).at("::2").view(12, 1, 1).expand(12, 3, 7);
    const reduce = (how) => (i) => target.scatterReduce(0, i, source, how);
    const ops = [
      (i) => target.gather(0, i),
      (i) => target.scatter(0, i, source),
      ...["sum", "amax", "amin", "prod"].map(reduce),
    ];
    for (const op of ops) {
      assert.deepEqual(op(index).val(), op(index.clone()).val());
      assertRefuses(() => op(m.full([1, 1, 1], 5, "int64").expand(12, 3, 7)), m.IndexError, /index 5/);
    }
  }
});
