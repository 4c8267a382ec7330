// What a page downloads once a bundler has left out the code that it does not use.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import * as esbuild from "esbuild";
import { build } from "vite";
import { ADD_ONS, ENTRIES } from "../../scripts/lib/bundling.mjs";
import { inRoot } from "../../scripts/lib/steps.mjs";
import { printedBy } from "./hosts/outcome.mjs";
import { newProject } from "./hosts/project.mjs";

const MOST_BYTES = 300_000;

/** The starts of some files and folders that the page below has no use for. */
const UNUSED = [
  "webgpu",
  "margay_optional",
  "io/",
  "custom/",
  "graph/jit",
  "graph/plan",
  "transforms/vmap",
  "device/images",
  "nn/layers/conv",
  "optim/schedulers",
];

const TRAINING = `import * as m from "margay";
await m.init({ device: "cpu" });
m.manualSeed(1);
const model = new m.nn.Sequential([new m.nn.Linear(2, 8), new m.nn.Tanh(), new m.nn.Linear(8, 2)]);
const optimizer = new m.Adam(model.parameters(), { lr: 0.1 });
const [x, y] = [m.tensor([[0, 0], [0, 1], [1, 0], [1, 1]]), m.tensor([0, 1, 1, 0], { dtype: "int64" })];
for (let step = 0; step < 100; step++) {
  optimizer.zeroGrad();
  m.nn.functional.crossEntropy(model.forward(x), y).backward();
  optimizer.step();
}
console.log(JSON.stringify(model.forward(x).argmax(1).val()));`;

test("a Vite page that trains on the CPU is small, and holds no feature that it does not use", async (t) => {
  const root = await newProject();
  writeFileSync(join(root, "train.js"), TRAINING);
  writeFileSync(join(root, "index.html"), '<script type="module" src="./train.js"></script>');
  const { output } = await build({ root, logLevel: "error", build: { modulePreload: false } });
  const downloaded = new Set(output.filter(({ isEntry }) => isEntry));
  for (const { imports } of downloaded)
    for (const name of imports) downloaded.add(output.find(({ fileName }) => fileName === name));

  const modules = [...downloaded].flatMap((chunk) => Object.entries(chunk.modules));
  const held = modules.filter(([, { renderedLength }]) => renderedLength > 0).map(([file]) => file);
  assert.ok(held.some((file) => file.endsWith("nn/layers/linear.js")));
  assert.deepEqual(
    held.filter((file) =>
      UNUSED.some((name) => file.includes(`/modules/${name}`) || file.includes(`/browser/${name}`)),
    ),
    [],
  );

  const bytes = [...downloaded].reduce((total, { code }) => total + gzipSync(code).length, 0);
  t.diagnostic(`${bytes} bytes gzipped`);
  assert.ok(bytes <= MOST_BYTES, `${bytes} bytes gzipped`);

  const [{ fileName }] = downloaded;
  writeFileSync(join(root, "dist/package.json"), '{ "type": "module" }');
  assert.deepEqual(await printedBy([process.execPath], join(root, "dist"), fileName), [0, 1, 1, 0]);
});

test("package.json names every module that is imported only for its side effects", async () => {
  // esbuild warns of such an import as it drops it.
  const { warnings } = await esbuild.build({
    entryPoints: Object.values({ ...ENTRIES, ...ADD_ONS }).map((source) => inRoot(`dist/modules/${source}.js`)),
    bundle: true,
    format: "esm",
    packages: "external",
    outdir: "unwritten",
    write: false,
    logLevel: "silent",
  });
  assert.deepEqual(
    warnings.map(({ text }) => text),
    [],
  );
});
