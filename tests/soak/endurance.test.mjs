// Memory stays flat through a long run of training and inference that disposes nothing, in Node and in Chromium at once.
// `MARGAY_SOAK_MINUTES` sets the length, and `MARGAY_SOAK_LOG` prints each sample.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { withChromium, withNode } from "./endurance/hosts.mjs";

const MINUTES = Number(process.env.MARGAY_SOAK_MINUTES ?? 30);
assert.ok(MINUTES > 0, "MARGAY_SOAK_MINUTES must be a positive number");
const MB = 2 ** 20;
/** The seconds between two samples, in turn. The workload may not yield for that long. */
const STRETCHES = [0.5, 1, 0.2, 2, 1, 0.5, 8];

const quantile = (share) => (values) => values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1))];

/** What is compared between two parts of the run: its name, its sample, its summary, and the megabytes of noise. */
const MEASURES = [
  ["median resident memory", "resident", quantile(0.5), 48],
  ["high resident memory", "resident", quantile(0.9), 96],
  // It never shrinks, so this is the worst moment of all the time before.
  ["wasm memory", "wasm", quantile(1), 64],
  ["median JavaScript heap", "heap", quantile(0.5), 32],
  ["JavaScript heap after a collection", "keptHeap", quantile(1), 2],
  ["tensors after a collection", "keptTensors", quantile(1), 8],
];
/** The growth that is allowed beyond the noise. */
const SHARE = 0.1;

/**
 * Runs a host for six equal parts, and compares the second, when the caches have filled, with the last. The test itself
 * collects garbage only at the end of those two. Gives a line for each measure, and the names of those that grew.
 */
async function endure(name, host, seconds) {
  const [start, parts] = [performance.now(), []];
  const elapsed = () => (performance.now() - start) / 1000;
  for (let turn = 0; parts.length < 6; ) {
    const samples = [];
    do {
      const sample = await host.work(Math.min(STRETCHES[turn++ % STRETCHES.length], seconds / 60));
      if (process.env.MARGAY_SOAK_LOG) console.log(name, Math.round(elapsed()), JSON.stringify(sample));
      samples.push(sample);
    } while (elapsed() < ((parts.length + 1) * seconds) / 6);
    if ([2, 6].includes(parts.push(samples))) samples.push(await host.retained());
  }
  const [lines, grown] = [[`${parts[5].at(-2).tasks} tasks in ${Math.round(elapsed())} s`], []];
  for (const [title, key, summary, noise] of MEASURES) {
    const [early, late] = [parts[1], parts[5]].map((part) => summary(part.flatMap((sample) => sample[key] ?? [])) / MB);
    lines.push(`${title}: ${early.toFixed(1)} MB early, ${late.toFixed(1)} MB late`);
    if (!(late <= early * (1 + SHARE) + noise)) grown.push(title);
  }
  return { lines, grown };
}

describe(`${MINUTES} minutes of changing shapes hold memory flat`, { concurrency: true }, () => {
  for (const [name, withHost] of Object.entries({ Node: withNode, Chromium: withChromium })) {
    test(`in ${name}`, (t) =>
      withHost(async (host) => {
        const { lines, grown } = await endure(name, host, 60 * MINUTES);
        for (const line of lines) t.diagnostic(line);
        assert.deepEqual(grown, [], lines.join("\n"));
        await host.conclude();
      }));
  }
});

describe("a planted leak is noticed", { concurrency: true }, () => {
  for (const [leak, measure] of [
    ["tensors", "tensors after a collection"],
    ["objects", "JavaScript heap after a collection"],
  ]) {
    test(`of ${leak}`, async () => {
      const { lines, grown } = await withNode((host) => endure(leak, host, 30), leak);
      assert.ok(grown.includes(measure), lines.join("\n"));
    });
  }
});
