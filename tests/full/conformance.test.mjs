// PyTorch's answers and gradients. The cases are not part of the repository: MARGAY_CONFORMANCE names their folder.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { gunzipSync } from "node:zlib";
import * as m from "margay";
import { inRoot } from "../../scripts/lib/steps.mjs";

const folder = process.env.MARGAY_CONFORMANCE ?? inRoot("../shared/conformance");
const skip = !existsSync(folder) && !process.env.CI && "set MARGAY_CONFORMANCE to the folder of the cases";
/** Cases that are wrong, or that contradict the documented API: each id with its reason. */
const disputed = JSON.parse(readFileSync(new URL("conformance-disputed.json", import.meta.url), "utf8"));

for (const group of ["core", "nn", "linalg", "fft", "special"]) {
  test(`the ${group} cases`, { skip }, async (t) => {
    const { parseCases, report, runCases } = await import(pathToFileURL(join(folder, "run.mjs")));
    const cases = parseCases(gunzipSync(readFileSync(join(folder, "cases.jsonl.gz"))).toString());
    const outcome = await runCases(
      m,
      cases.filter(({ id }) => !(id in disputed)),
      { group },
    );
    t.diagnostic(`${outcome.passed} cases pass`);
    assert.ok(outcome.passed > 0 && outcome.failed === 0, report(outcome));
    const settled = await runCases(
      m,
      cases.filter(({ id }) => id in disputed),
      { group },
    );
    assert.equal(settled.passed, 0, "a disputed case passes: take it off the list");
  });
}
