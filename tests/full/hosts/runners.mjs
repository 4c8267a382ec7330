// jest and vitest, with no setting but the environment. The tests that they run are in `suite`.
import assert from "node:assert/strict";
import { cpSync, mkdtempSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import { inRoot } from "../../../scripts/lib/steps.mjs";
import { serveFolder } from "../../quick/models/support.mjs";
import { vulkanEnvironment } from "../../support/vulkan.mjs";
import { assertOutcome, modelFolder } from "./outcome.mjs";
import { env, inHosts, newProject, node, run, scratch } from "./project.mjs";

async function suiteProject() {
  const project = await newProject({ peers: true });
  cpSync(inHosts("suite"), project, { recursive: true });
  symlinkSync(inRoot("node_modules/webgpu"), join(project, "node_modules/webgpu"));
  symlinkSync(inHosts("node_modules/vitest"), join(project, "node_modules/vitest"));
  // jest takes no ES module.
  await build({ absWorkingDir: project, entryPoints: ["exercise.mjs"], format: "cjs", outfile: "exercise.cjs" });
  return project;
}

/** The command line of a version of jest, and of an environment for it. */
const jest = (name, environment) => [
  inHosts("node_modules", name, "bin/jest.js"),
  ...["--no-cache", "--runInBand", "--testRegex=\\.test\\.cjs$"],
  ...(environment ? [`--env=${inHosts("node_modules", environment, "build/index.js")}`] : []),
];
const VITEST = [inHosts("node_modules/vitest/vitest.mjs"), "run", "vitest.spec.mjs"];

let project;

for (const [name, major, args] of [
  ["jest", 20, jest("jest")],
  ["jest, with margay among its set-up files", 24, [...jest("jest"), "--setupFiles=margay"]],
  ["jest with jsdom", 20, jest("jest", "jest-environment-jsdom")],
  ["jest 29 with jsdom", 20, jest("jest-29", "jest-29-jsdom")],
  ["jest with jsdom", 24, jest("jest", "jest-environment-jsdom")],
  ["vitest", 24, VITEST],
  ["vitest with jsdom", 24, [...VITEST, "--environment=jsdom"]],
]) {
  test(`${name}, in Node ${major}`, async (t) => {
    project ??= suiteProject();
    const [[path], { url }] = [await node(major), await serveFolder(t, modelFolder)];
    const suite = { modelFolder, modelUrl: url, scratch: mkdtempSync(join(scratch, "suite-")) };
    const options = { env: { ...env, ...vulkanEnvironment(), SUITE: JSON.stringify(suite) } };
    const { stdout, stderr } = await run(await project, path, args, options);
    assert.doesNotMatch(stdout + stderr, /Warning: |did not exit/);
    assertOutcome(JSON.parse(readFileSync(join(suite.scratch, "outcome.json"))), { peers: true });
  });
}

for (const [name, args] of [
  ["jest", [inHosts("node_modules/jest/bin/jest.js"), "--no-cache", "--testRegex=failing"]],
  ["vitest", [VITEST[0], "run", "--globals", "failing"]],
]) {
  test(`${name} shows how two tensors differ`, async () => {
    project ??= suiteProject();
    const failure = await run(await project, (await node(24))[0], args).then(() => "it passed", String);
    for (const difference of [
      /- +4\.25,\s+\+ +4\.5,/,
      /- +7,\s+\+ +3,/,
      /- +"dtype": "int32",\s+\+ +"dtype": "float32",/,
    ])
      assert.match(failure, difference);
    assert.doesNotMatch(failure, /ShapeError|TypeError/);
  });
}
