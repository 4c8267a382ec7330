// `fft`, `special` and small factorisations on WebGPU in Node, where nothing can take a detour through the CPU.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { inRoot } from "../../scripts/lib/steps.mjs";
import { inNode, testInNode } from "../support/dawn.mjs";

testInNode("numerical kernels agree with the CPU", "numerical");
testInNode("numerical kernels agree with the CPU, in the forms for hardware", "numerical", { asHardware: true });

const folder = process.env.MARGAY_CONFORMANCE ?? inRoot("../shared/conformance");
const skip = !existsSync(folder) && !process.env.CI && "set MARGAY_CONFORMANCE to the folder of the cases";

async function runNarrowCases(m, folder) {
  const [{ readFileSync }, { gunzipSync }] = [await import("node:fs"), await import("node:zlib")];
  const { parseCases, runCases } = await import(`${folder}/run.mjs`);
  const cases = parseCases(gunzipSync(readFileSync(`${folder}/cases.jsonl.gz`)).toString()).filter(
    (testCase) =>
      (/fft|special/.test(testCase.group) || /^linalg\.(cholesky|det|inv|lu|slogdet|solve)/.test(testCase.op)) &&
      !/"(float64|complex128)"/.test(JSON.stringify(testCase)),
  );
  const { passed, results } = await runCases(m, cases, { device: "webgpu" });
  const failures = results.flatMap(({ id, failure }) => (failure === undefined ? [] : `${id} ${failure}`));
  return { passed, failures, fallbacks: m.info().gpu.cpuFallbacksByOp };
}

test("their conformance cases without float64", { skip }, (t) => {
  const { passed, failures, fallbacks } = inNode(runNarrowCases, {}, [folder]);
  t.diagnostic(`${passed} cases pass`);
  assert.deepEqual([failures, fallbacks], [[], {}]);
  assert.ok(passed > 0);
});
