// The tests that force each variant of the GPU's kernels, for `tests/full` and, at length, for `tests/soak`.
import assert from "node:assert/strict";
import { test } from "node:test";
import { inNode } from "../dawn.mjs";
import { FAMILIES } from "./families.mjs";

const forceEach = async (_, family, options) =>
  (await import("./tests/support/variants/force.mjs")).forceEach(family, options);

/** `amounts` has how many checks and conformance cases each variant gets. */
export function testVariants(amounts) {
  const runs = Object.keys(FAMILIES).map((family) => [`each variant of ${family}`, family, {}]);
  runs.push(["each variant of product on matrices of float32", "product", { only: "matrices", matrices: ["f32", 8] }]);
  for (const [title, family, options] of runs) {
    test(`${title} gives the CPU's and PyTorch's answers`, (t) => {
      const { counts, checkedByTint } = inNode(forceEach, {}, [family, { ...amounts, ...options }]);
      assert.ok(Object.keys(counts).length > 1);
      // Two of them are the probes at `init`.
      assert.ok(family !== "product" || checkedByTint > 2);
      for (const [variant, { checks, cases }] of Object.entries(counts))
        t.diagnostic(`${variant}: ${checks} checks, ${cases} cases`);
    });
  }
}
