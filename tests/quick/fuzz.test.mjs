import assert from "node:assert/strict";
import { test } from "node:test";
import { fuzz } from "../fuzz/lib/runner.mjs";
import { testTargets } from "../fuzz/lib/tier.mjs";

testTargets("quick", 1);

test("the runner reports an error, a death and a hang, each with its case", async () => {
  let output = "";
  const print = (text) => {
    output += text;
  };
  const { findings, report } = await fuzz("lib/faulty", { tier: "quick", keepGoing: true, print });
  assert.equal(findings, 3);
  assert.match(report, /seed 1, 5 cases/);
  assert.match(output, /case 1: planted.*--from 2 --cases 1.*a hang.*--from 3 --cases 1/s);
});
