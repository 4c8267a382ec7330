import assert from "node:assert/strict";
import { test } from "node:test";
import { fuzz, TARGETS } from "./runner.mjs";

/** Declares a test for each target, which runs it with a fixed seed on its budget for `tier`. */
export function testTargets(tier, seed) {
  for (const name of TARGETS) {
    test(`fuzzing ${name} finds nothing`, async (context) => {
      const output = [];
      const { findings, report } = await fuzz(name, { tier, seed, print: (text) => output.push(text) });
      context.diagnostic(report);
      assert.equal(findings, 0, output.join(""));
    });
  }
}
