// Vite, webpack and esbuild, with no plugin and no setting but the entry and the target.
import assert from "node:assert/strict";
import { cpSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import * as esbuild from "esbuild";
import { inRoot } from "../../../scripts/lib/steps.mjs";
import { ISOLATED, inChromium, serve, tool } from "./browsers.mjs";
import { assertOutcome, NOT_ISOLATED, printedBy, withOrWithout } from "./outcome.mjs";
import { run, scratch, sharedProject, startServer } from "./project.mjs";

const VITE = inRoot("node_modules/vite/bin/vite.js");

/** Away from the project, so that a bundle finds nothing that it left behind. */
const newOutput = () => mkdtempSync(join(scratch, "output-"));

async function assertSite(t, folder, peers) {
  for (const outcome of await inChromium(t, await serve(t, folder, ISOLATED))) assertOutcome(outcome, { peers });
}

/** Webpack warns of an optional package that is missing, and of any script over 244 KiB. */
const EXPECTED_WARNINGS = /Can't resolve '@(huggingface|audio)\/|size limit|performance recommendations/;

async function webpack(options) {
  const stats = await promisify(tool("webpack"))({ mode: "production", ...options });
  const { errors, warnings } = stats.toJson({ all: false, errors: true, warnings: true });
  const problems = [...errors, ...warnings.filter(({ message }) => !EXPECTED_WARNINGS.test(message))];
  assert.deepEqual(
    problems.map(({ moduleName, message }) => `${moduleName}: ${message}`),
    [],
  );
}

async function bundle(options) {
  const { warnings } = await esbuild.build({ bundle: true, minify: true, logLevel: "silent", ...options });
  assert.deepEqual(warnings, []);
}

for (const peers of [false, true]) {
  test(`Vite's dev server, ${withOrWithout(peers)}`, async (t) => {
    const origin = await startServer(t, await sharedProject(peers), [VITE, "--host", "127.0.0.1", "--port", "0"]);
    for (const outcome of await inChromium(t, origin)) assertOutcome(outcome, { peers, alone: NOT_ISOLATED });
  });

  test(`Vite's build, ${withOrWithout(peers)}`, async (t) => {
    const output = newOutput();
    await run(await sharedProject(peers), process.execPath, [VITE, "build", "--outDir", output]);
    await assertSite(t, output, peers);
  });

  test(`esbuild for browsers, ${withOrWithout(peers)}`, async (t) => {
    const [project, outdir] = [await sharedProject(peers), newOutput()];
    const files = { entryPoints: ["page.mjs", "worker.mjs"], outdir, outExtension: { ".js": ".mjs" } };
    await bundle({ absWorkingDir: project, format: "esm", ...files });
    cpSync(join(project, "index.html"), join(outdir, "index.html"));
    const origin = await serve(t, outdir);
    for (const outcome of await inChromium(t, origin)) assertOutcome(outcome, { peers, alone: NOT_ISOLATED });
  });

  for (const [format, script, entry] of [
    ["cjs", "server.cjs", "required.cjs"],
    ["esm", "server.mjs", "imported.mjs"],
  ]) {
    test(`esbuild for Node as ${format}, ${withOrWithout(peers)}`, async () => {
      const [project, output] = [await sharedProject(peers), newOutput()];
      const files = { entryPoints: [entry], outfile: join(output, script) };
      await bundle({ absWorkingDir: project, platform: "node", format, ...files });
      assertOutcome(await printedBy([process.execPath], output, script), { peers });
    });
  }
}

test("esbuild for browsers gives `require` the browser build", async () => {
  const stdin = {
    contents: 'console.log(require("margay").ones([3]).sum().item());',
    resolveDir: await sharedProject(false),
  };
  const output = newOutput();
  await bundle({ stdin, format: "esm", conditions: ["worker"], outfile: join(output, "page.mjs") });
  assert.equal(await printedBy([process.execPath], output, "page.mjs"), 3);
});

// Next.js's tests run webpack with the peers.
test(`webpack for browsers, ${withOrWithout(false)}`, async (t) => {
  const [context, path] = [await sharedProject(false), newOutput()];
  await webpack({ context, entry: "./page.mjs", output: { path } });
  const page = readFileSync(join(context, "index.html"), "utf8");
  writeFileSync(join(path, "index.html"), page.replace('type="module" src="./page.mjs"', 'src="./main.js"'));
  await assertSite(t, path, false);
});

test(`webpack for Node, ${withOrWithout(false)}`, async () => {
  const [context, path] = [await sharedProject(false), newOutput()];
  await webpack({ context, entry: "./imported.mjs", target: "node", output: { path } });
  assertOutcome(await printedBy([process.execPath], path, "main.js"), { peers: false });
});

// Webpack 5.114's minifier turns `!(typeof x == "object" && x !== null)` into a test that every object fails, and
// esbuild writes that for an early return. The tests above run only a few of the library's checks.
test("no script has a form that webpack minifies wrongly", async () => {
  const dist = join(await sharedProject(false), "node_modules/margay/dist");
  const scripts = readdirSync(dist, { recursive: true }).filter((file) => /\.c?js$/.test(file));
  const form =
    /!\((typeof([\w.$]+)[=!]="object"(&&|\|\|)\2[=!]==null|([\w.$]+)[=!]==null(&&|\|\|)typeof\4[=!]="object")/g;
  const found = scripts.flatMap((file) => readFileSync(join(dist, file), "utf8").replace(/\s/g, "").match(form) ?? []);
  assert.deepEqual(found, []);
});
