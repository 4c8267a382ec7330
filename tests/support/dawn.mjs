// WebGPU in Node, through the `webgpu` package on Chromium's software Vulkan driver.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { inRoot } from "../../scripts/lib/steps.mjs";
import { vulkanEnvironment } from "./vulkan.mjs";

/** What `body(m, ...args)` gives in a process of its own, which has to end by itself. */
export function inNode(body, env = {}, args = []) {
  const script = `import * as m from "margay";
    console.log(JSON.stringify((await (${body})(m, ...${JSON.stringify(args)})) ?? null));`;
  const options = {
    cwd: inRoot(),
    encoding: "utf8",
    stdio: "pipe",
    timeout: 600_000,
    env: { ...process.env, ...vulkanEnvironment(), ...env },
  };
  return JSON.parse(execFileSync(process.execPath, ["--input-type=module", "--eval", script], options));
}

async function runChecks(_, name, asHardware, only) {
  const gpu = (await import("webgpu")).create([]);
  Object.defineProperty(globalThis, "navigator", { value: { gpu }, configurable: true });
  await (await import("./tests/full/webgpu/support.mjs")).setUp(asHardware);
  const outcomes = [];
  for (const [title, check] of Object.entries((await import(`./tests/full/webgpu/${name}.mjs`)).default)) {
    if (!title.includes(only)) continue;
    const failure = await check().catch((error) => String(error.stack));
    outcomes.push([title, failure ?? null]);
  }
  return outcomes;
}

/** As `testInPage`, in Node, where nothing can be read synchronously. */
export function testInNode(title, name, { asHardware = false } = {}) {
  test(title, async (t) => {
    for (const [check, failure] of inNode(runChecks, {}, [name, asHardware, process.env.MARGAY_CHECK ?? ""]))
      await t.test(check, () => assert.ok(failure === null, failure));
  });
}
