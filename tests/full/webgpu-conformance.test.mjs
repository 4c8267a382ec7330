// The core and nn cases of `conformance.test.mjs`, on WebGPU in Chromium.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import { inRoot } from "../../scripts/lib/steps.mjs";
import { withGpuPage } from "../support/webgpu.mjs";

const folder = process.env.MARGAY_CONFORMANCE ?? inRoot("../shared/conformance");
const skip = !existsSync(folder) && !process.env.CI && "set MARGAY_CONFORMANCE to the folder of the cases";
const disputed = JSON.parse(readFileSync(new URL("conformance-disputed.json", import.meta.url), "utf8"));

async function runInPage([runner, text]) {
  const m = globalThis.margay;
  const { parseCases, runCases } = await import(URL.createObjectURL(new Blob([runner], { type: "text/javascript" })));
  await m.init({ device: "webgpu" });
  const outcome = { passed: 0, narrow: 0, failures: [] };
  for (const testCase of parseCases(text)) {
    const before = m.info().gpu.cpuFallbacks;
    const [{ failure }] = (await runCases({ ...m, init() {} }, [testCase], { device: "webgpu" })).results;
    const isNarrow = !/"(float64|complex128)"/.test(JSON.stringify(testCase));
    if (failure !== undefined) outcome.failures.push(`${testCase.id} ${failure}`);
    else if (isNarrow && m.info().gpu.cpuFallbacks > before)
      outcome.failures.push(`${testCase.id} computed on the CPU`);
    else [outcome.passed, outcome.narrow] = [outcome.passed + 1, outcome.narrow + Number(isNarrow)];
  }
  return outcome;
}

for (const group of ["core", "nn"]) {
  test(`the ${group} cases on WebGPU`, { skip }, async (t) => {
    const lines = gunzipSync(readFileSync(join(folder, "cases.jsonl.gz")))
      .toString()
      .trim()
      .split("\n");
    const chosen = lines.filter((line) => {
      const testCase = JSON.parse(line);
      return testCase.group === group && !(testCase.id in disputed);
    });
    const runner = readFileSync(join(folder, "run.mjs"), "utf8");
    const { passed, narrow, failures } = await withGpuPage((page) =>
      page.evaluate(runInPage, [runner, chosen.join("\n")]),
    );
    t.diagnostic(`${passed} cases pass; the ${narrow} without float64 computed nothing on the CPU`);
    assert.deepEqual(failures, []);
    assert.ok(narrow > 0);
  });
}
