import assert from "node:assert/strict";
import { test } from "node:test";
import { runScript } from "../../support/process.mjs";

/** Runs ops at each depth on the way back from a stack overflow, so that each of their calls overflows in turn. */
async function scenario() {
  const m = await import("margay");
  const [inputs, held, errors] = [[600, 5000, 70_000, 900].map((length) => m.ones([length])), [], []];
  let [count, left] = [0, 0];
  function op() {
    held.push(inputs[count++ % inputs.length].add(1));
    if (held.length > 20) held.splice((7 * count) % 20, 1)[0].dispose();
  }
  function dive() {
    try {
      dive();
    } catch {}
    try {
      if (left > 0) op();
      left--;
    } catch (error) {
      // A call could overflow here too.
      errors[count] = error;
    }
  }
  while (count < 200) op();
  // Spare arguments shift the depths.
  for (let round = 0; round < 200; round++) {
    left = 60;
    dive(...Array(round % 16));
  }
  const names = [...new Set(Object.values(errors).map(({ name }) => name))];
  console.log(JSON.stringify([names, held.every((sum) => sum.amin().item() === 2 && sum.amax().item() === 2)]));
}

test("a stack that overflows inside an op is a RangeError, and leaves the allocator whole", () => {
  assert.deepEqual(JSON.parse(runScript(`await (${scenario})()`, ["--stack-size=200"])), [["RangeError"], true]);
});
