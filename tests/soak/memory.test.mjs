// Long synchronous loops that free nothing.
import assert from "node:assert/strict";
import { test } from "node:test";
import { inChromium, rendererMemory } from "../support/browser.mjs";
import { peakOfLoop } from "../support/process.mjs";

const LIMIT_MB = 500;
const LOOPS = [
  ["large", 51_200, "50 GB of 1 MB tensors"],
  ["tiny", 20_000_000, "20 million tiny tensors"],
  ["medium", 2_000_000, "2 million 4 KB tensors"],
  ["largeValues", 10_000, "10 GB of tensors whose value is read"],
  ["tinyValues", 3_000_000, "3 million tiny tensors whose value is read"],
  ["training", 5000, "5,000 training steps"],
];

for (const [name, size, title] of LOOPS) {
  for (const reclaim of ["collect", "spill"]) {
    test(`${title}, in Node with ${reclaim}`, (t) => {
      const peak = peakOfLoop(name, size, reclaim);
      t.diagnostic(`peak ${peak} MB`);
      assert.ok(peak < LIMIT_MB);
    });
  }

  test(`${title}, in Chromium`, async (t) => {
    const measured = async (run, browser) => {
      assert.equal(await run(), "spill");
      if (process.platform !== "linux") return;
      const peak = Math.round((await rendererMemory(browser, "VmHWM")) / 2 ** 20);
      t.diagnostic(`peak ${peak} MB`);
      assert.ok(peak < 2 * LIMIT_MB);
    };
    const loop = (m, loops, [name, size]) => {
      loops[name](m, size);
      return m.info().reclaim;
    };
    await inChromium(loop, [name, size], measured);
  });
}

for (const reclaim of ["collect", "spill"]) {
  test(`5 GB of live tensors, more than wasm can address, with ${reclaim}`, () => {
    assert.ok(peakOfLoop("liveSet", 5120, reclaim) > 5120);
  });
}
