// Node, Bun and Deno, on the package as it is installed.
import assert from "node:assert/strict";
import { mkdtempSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { inRoot } from "../../../scripts/lib/steps.mjs";
import { vulkanEnvironment } from "../../support/vulkan.mjs";
import { assertOutcome, printedBy, withOrWithout } from "./outcome.mjs";
import { env, inHosts, node, run, scratch, sharedProject } from "./project.mjs";

/** The makers' launchers need an install script, so the binary is taken from the package for this platform. */
function binary(scope, file) {
  const names = readdirSync(inHosts("node_modules", scope)).filter((name) => !name.includes("musl"));
  return inHosts("node_modules", scope, names[0], file);
}

/** The command line of each, up to the script. */
const RUNTIMES = {
  "Node 20": () => node(20),
  "Node 24": () => node(24),
  Bun: () => [binary("@oven", "bin/bun"), "--no-install"],
  Deno: () => [binary("@deno", "deno"), "run", "--cached-only", "--allow-read", "--allow-env"],
};

for (const [name, find] of Object.entries(RUNTIMES)) {
  for (const [way, script, peers] of [
    ["import", "imported.mjs", false],
    ["import", "imported.mjs", true],
    ["require", "required.cjs", true],
    ["a worker thread", "threaded.mjs", true],
  ]) {
    test(`${name}: ${way}, ${withOrWithout(peers)}`, async () => {
      assertOutcome(await printedBy(await find(), await sharedProject(peers), script), { peers });
    });
  }

  test(`${name}: two ranks`, async () => {
    assert.deepEqual(await printedBy(await find(), await sharedProject(false), "ranks.mjs"), [3, 30]);
  });
}

test("Node 24: the bundle goes into Node's compile cache, and damage to that does no harm", async () => {
  const [[path], project, TMPDIR] = [await node(24), await sharedProject(false), mkdtempSync(join(scratch, "tmp-"))];
  const printed = async () => (await run(project, path, ["least.mjs"], { env: { TMPDIR } })).stdout;
  assert.equal(await printed(), "11\n");
  const files = readdirSync(TMPDIR, { recursive: true }).map((name) => join(TMPDIR, name));
  const cache = files.find((file) => statSync(file).size > 100_000);
  assert.ok(cache, `nothing large is among ${files}`);
  const whole = readFileSync(cache);
  for (const damaged of [whole.subarray(0, 1000), Buffer.from(whole).fill(0, 50_000, 60_000)]) {
    writeFileSync(cache, damaged);
    assert.equal(await printed(), "11\n");
  }
});

for (const flags of [[], ["--experimental-wasm-revectorize"]]) {
  test(`${["Node 24", ...flags].join(" ")}: the products, whose kernels depend on the engine`, async () => {
    const [path] = await node(24);
    const settings = { env: { NODE_TEST_CONTEXT: undefined, MARGAY_SIMD: flags.length > 0 ? "wide" : "relaxed" } };
    const { stdout } = await run(inRoot("tests/quick"), path, [...flags, "quantized/products.test.mjs"], settings);
    assert.match(stdout, /pass [1-9]\d+\n. fail 0/);
  });
}

test("Deno: the main entry needs no permission", async () => {
  const [deno] = RUNTIMES.Deno();
  assert.equal(await printedBy([deno, "run", "--cached-only"], await sharedProject(false), "least.mjs"), 11);
});

test("Deno: WebGPU works on wgpu, whose compiler, which is Firefox's, accepts every kernel", async () => {
  const [deno, ...flags] = RUNTIMES.Deno();
  const args = [...flags, "--no-lock", "--unstable-webgpu", "tests/full/webgpu/in-deno.mjs"];
  const { stdout } = await run(inRoot(), deno, args, { env: { ...env, ...vulkanEnvironment() } });
  const { product, refusal, shaders, complaints } = JSON.parse(stdout);
  assert.deepEqual(product, [5, 14, 14, 50]);
  assert.match(refusal, /^DeviceError: val: .*data\(\)/);
  assert.ok(shaders > 600, `only ${shaders} shaders were made`);
  assert.equal(complaints.length, 1, complaints.join("\n"));
  assert.match(complaints[0], /this_is_no_shader/);
});

test("Node without the webgpu package says how to get it", async () => {
  const script = `require("margay").init({ device: "webgpu" }).catch((error) => console.log(error.message))`;
  const { stdout } = await run(await sharedProject(false), process.execPath, ["--eval", script]);
  assert.match(stdout, /npm install webgpu/);
});
