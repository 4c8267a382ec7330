import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";

const require = createRequire(import.meta.url);

test("require and import give the same library, of the manifest's version", () => {
  assert.deepEqual({ ...require("margay") }, { ...m });
  assert.equal(m.version, require("margay/package.json").version);
});

test("info tells what is in use, and init and setNumThreads refuse what cannot be", async () => {
  m.setNumThreads(4);
  const { device, simd, threads, reasons } = await m.init();
  assert.deepEqual([device, simd, threads], ["cpu", process.env.MARGAY_SIMD ?? "relaxed", 4]);
  assert.match(reasons.threads, /setNumThreads/);
  await assert.rejects(m.init({ device: "tpu" }), /init: there is no device "tpu"/);
  assertRefuses(() => m.setNumThreads(0), m.ValueError, /from 1 up/);
});
