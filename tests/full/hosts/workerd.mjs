// Cloudflare's runtime, on a bundle that is made under the export conditions of their own bundler.
import assert from "node:assert/strict";
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import { tool } from "./browsers.mjs";
import { assertOutcome } from "./outcome.mjs";
import { run, scratch, sharedProject } from "./project.mjs";

/** What the `test` handler of `app/cloudflare.mjs` prints. The Worker listens on no socket, and has no network. */
async function inWorkerd(compatibilityDate) {
  const folder = mkdtempSync(join(scratch, "workerd-"));
  await build({
    absWorkingDir: await sharedProject(false),
    entryPoints: ["cloudflare.mjs"],
    outfile: join(folder, "worker.js"),
    bundle: true,
    format: "esm",
    conditions: ["workerd", "worker", "browser"],
  });
  const config = `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (services = [
      (name = "internet", network = (allow = [])),
      (name = "main", worker = (
        modules = [(name = "worker.js", esModule = embed "worker.js")],
        compatibilityDate = "${compatibilityDate}",
      )),
    ]);`;
  writeFileSync(join(folder, "config.capnp"), config);
  const { stdout, stderr } = await run(folder, tool("workerd").default, ["test", "config.capnp"]);
  return JSON.parse(/^outcome (.*)/m.exec(stdout + stderr)[1]);
}

for (const date of ["2025-06-01", "2026-12-01"]) {
  test(`workerd, with a compatibility date of ${date}`, async () => {
    assertOutcome(await inWorkerd(date), { hasModel: false, alone: /no Worker/ });
  });
}

test("workerd, with a compatibility date that forbids compiling, names the date that is needed", async () => {
  await assert.rejects(inWorkerd("2025-01-01"), /MargayError: .*compatibility date of 2025-06-01 or later/);
});
