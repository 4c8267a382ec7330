// `init` loads the WebGPU backend from a file of its own, which each bundler has to carry along and each page to find.
import assert from "node:assert/strict";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import * as esbuild from "esbuild";
import { inRoot } from "../../../scripts/lib/steps.mjs";
import { withPage } from "../../support/browser.mjs";
import { vulkanEnvironment } from "../../support/vulkan.mjs";
import { serve, tool } from "./browsers.mjs";
import { env, run, scratch, sharedProject, startServer } from "./project.mjs";

const VITE = inRoot("node_modules/vite/bin/vite.js");
const VITE_7 = inRoot("tests/full/hosts/node_modules/vite-7/bin/vite.js");
const ANSWER = ["webgpu", 12];

const IN_WORKER = `import * as m from "margay";
m.init({ device: "webgpu" }).then(async () => {
  const sum = m.arange(4).float().mul(2).sum();
  postMessage([sum.device, ...(await sum.data())]);
});`;
const STARTS_WORKER = `const worker = new Worker(new URL("./worker.mjs", import.meta.url), { type: "module" });
worker.onmessage = ({ data }) => (globalThis.outcome = data);`;

const newOutput = () => mkdtempSync(join(scratch, "output-"));

function writePage(folder, attributes) {
  writeFileSync(join(folder, "index.html"), `<link rel="icon" href="data:,"><script ${attributes}></script>`);
}

/** A folder inside the project, with a page that runs `app/gpu.mjs`. */
async function newSite() {
  const project = await sharedProject(false);
  const site = mkdtempSync(join(project, "site-"));
  cpSync(join(project, "gpu.mjs"), join(site, "gpu.mjs"));
  writePage(site, 'type="module" src="./gpu.mjs"');
  return site;
}

async function assertRuns(origin) {
  const outcome = async (page) => (await page.waitForFunction(() => globalThis.outcome)).jsonValue();
  assert.deepEqual(await withPage(origin, outcome, { gpu: true }), ANSWER);
}

test("WebGPU loads in Vite's dev server", async (t) => {
  await assertRuns(await startServer(t, await newSite(), [VITE, "--host", "127.0.0.1", "--port", "0"]));
});

test("WebGPU loads in Vite's build", async (t) => {
  const site = await newSite();
  await run(site, process.execPath, [VITE, "build"]);
  await assertRuns(await serve(t, join(site, "dist")));
});

test("WebGPU loads in a worker that Vite 7 has built", async (t) => {
  const site = await newSite();
  writeFileSync(join(site, "worker.mjs"), IN_WORKER);
  writeFileSync(join(site, "gpu.mjs"), STARTS_WORKER);
  await run(site, process.execPath, [VITE_7, "build"]);
  await assertRuns(await serve(t, join(site, "dist")));
});

test("WebGPU loads in webpack's build", async (t) => {
  const [context, path] = [await newSite(), newOutput()];
  await promisify(tool("webpack"))({ mode: "production", context, entry: "./gpu.mjs", output: { path } });
  writePage(path, 'src="./main.js"');
  await assertRuns(await serve(t, path));
});

for (const splitting of [false, true]) {
  test(`WebGPU loads in esbuild's build, ${splitting ? "with" : "without"} splitting`, async (t) => {
    const [absWorkingDir, outdir] = [await newSite(), newOutput()];
    const options = { bundle: true, minify: true, format: "esm", splitting };
    await esbuild.build({ ...options, absWorkingDir, entryPoints: ["gpu.mjs"], outdir });
    writePage(outdir, 'type="module" src="./gpu.js"');
    await assertRuns(await serve(t, outdir));
  });
}

test("WebGPU loads from another origin, with no bundler, under a strict policy", async (t) => {
  const [project, site] = [await sharedProject(false), await newSite()];
  const cdn = await serve(t, join(project, "node_modules/margay"), { "access-control-allow-origin": "*" });
  const script = readFileSync(join(site, "gpu.mjs"), "utf8").replace('"margay"', `"${cdn}/dist/browser/index.js"`);
  writeFileSync(join(site, "gpu.mjs"), script);
  await assertRuns(await serve(t, site, { "content-security-policy": `script-src 'self' 'wasm-unsafe-eval' ${cdn}` }));
});

test("WebGPU loads in a server's bundle, which has left the wasm file behind", async () => {
  const [absWorkingDir, output] = [await newSite(), newOutput()];
  const files = { absWorkingDir, entryPoints: ["gpu.mjs"], outfile: join(output, "server.mjs") };
  await esbuild.build({ ...files, bundle: true, platform: "node", format: "esm" });
  mkdirSync(join(output, "node_modules"));
  symlinkSync(inRoot("node_modules/webgpu"), join(output, "node_modules/webgpu"));
  const { stdout } = await run(output, process.execPath, ["server.mjs"], { env: { ...env, ...vulkanEnvironment() } });
  assert.deepEqual(JSON.parse(stdout), ANSWER);
});
