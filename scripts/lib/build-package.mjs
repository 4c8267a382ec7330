// The TypeScript, joined with the wasm, as the published `dist` folder.

import { readFileSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { build } from "esbuild";
import { generateOps } from "../generate/ops.mjs";
import { generatePrimitives } from "../generate/primitives.mjs";
import { generateProtobuf } from "../generate/protobuf.mjs";
import { LINALG_FILE } from "./build-linalg.mjs";
import { buildModules } from "./build-modules.mjs";
import { bundleForNode } from "./build-node.mjs";
import { bundleWebgpu } from "./build-on-demand.mjs";
import { FORMATS_FILE, PARTS, WASM_FILE, WEBGPU_FILE } from "./build-wasm.mjs";
import { buildWorkers } from "./build-workers.mjs";
import { ADD_ONS, common, ENTRIES } from "./bundling.mjs";
import { packedWasm } from "./pack-wasm.mjs";
import { inRoot, runSetUp, writeFile } from "./steps.mjs";

/** Each `host.ts` has a `host.browser.ts` beside it. */
const browserHost = {
  name: "browser-host",
  setup: (plugin) =>
    plugin.onResolve({ filter: /\/host\.js$/ }, ({ path, resolveDir }) => ({
      path: join(resolveDir, path.replace(/js$/, "browser.ts")),
    })),
};

/** The packed modules, but for some files. */
const without = (packed, files) =>
  Object.fromEntries(Object.entries(packed).filter(([name]) => !files.some((file) => basename(file) === name)));

const exportsIn = ({ metafile }, name) => metafile.outputs[`dist/browser/${name}.js`].exports;

/** Gives the names that each entry point exports, and adds the files that were bundled to `sources`. */
async function bundleForBrowsers(worker, packed, sources) {
  const inlineWasm = {
    name: "inline-wasm",
    setup: (plugin) =>
      plugin.onLoad({ filter: /\.wasm$/ }, ({ path }) => ({ contents: packed[basename(path)], loader: "text" })),
  };
  const options = {
    ...common,
    define: { ...common.define, MARGAY_WORKER: JSON.stringify(worker) },
    platform: "browser",
    external: ["@audio/decode-wav"],
    // Breaks in the wasm's text would spoil its compression.
    lineLimit: 0,
    plugins: [browserHost, inlineWasm],
  };
  // `dist/modules` imports the wasm from here. The WebGPU backend holds its own, and the whole core is for Node.
  const imported = Object.keys(without(packed, [WEBGPU_FILE, WASM_FILE]));
  const loadWebgpu = await bundleWebgpu(options);
  const built = await build({
    ...options,
    entryPoints: Object.fromEntries([
      ...Object.entries(ENTRIES).map(([name, source]) => [name, `pkg-template/${source}.ts`]),
      ...imported.map((file) => [file, `pkg-template/generated/${file}`]),
    ]),
    format: "esm",
    splitting: true,
    plugins: [...options.plugins, loadWebgpu],
    outdir: "dist/browser",
    metafile: true,
  });
  sources.push(...Object.keys(built.metafile.inputs));
  return Object.fromEntries(Object.keys(ENTRIES).map((name) => [name, exportsIn(built, name)]));
}

/** Leaves each import of an entry point's source as an import of its built file. */
const builtEntries = {
  name: "built-entries",
  setup: (plugin) =>
    plugin.onResolve({ filter: /\/index\.js$/ }, ({ path, resolveDir }) => {
      const isImported = (name) => join(resolveDir, path) === inRoot(`pkg-template/${ENTRIES[name]}.js`);
      const name = Object.keys(ENTRIES).find(isImported);
      return name && { path: `./${name}.js`, external: true };
    }),
};

/** Gives the names that it exports, and adds the files that were bundled to `sources`. */
async function bundleAddOn(name, source, sources) {
  const built = await build({
    ...common,
    entryPoints: [`pkg-template/${source}.ts`],
    packages: "external",
    format: "esm",
    plugins: [browserHost, builtEntries],
    metafile: true,
    outfile: `dist/browser/${name}.js`,
  });
  sources.push(...Object.keys(built.metafile.inputs));
  return exportsIn(built, name);
}

/**
 * What `require` finds on a host that is not Node. That is a bundler, which takes the ES module, or the jsdom environment
 * of an older jest, which cannot. jest gives each module a variable `jest`, and no bundler follows `requireActual`.
 */
function writeRequired([name, source]) {
  const value = `typeof jest === "object" ? jest.requireActual("../node/${name}.cjs") : require("../modules/${source}.js")`;
  writeFile(`dist/browser/${name}.cjs`, `module.exports = ${value};\n`);
}

/** Checks the source, and writes declarations: CommonJS ones like the Node bundle, with an ES module face. */
function emitTypes() {
  runSetUp(process.execPath, [inRoot("node_modules/typescript/bin/tsc")]);
  // The bindings end with the types of their loader, which need the DOM's and are no part of the API.
  const bindings = readFileSync(inRoot("pkg-template/generated/margay.d.ts"), "utf8");
  writeFile("dist/types/generated/margay.d.ts", bindings.split("export type InitInput")[0]);
  // Tensors have `[Symbol.dispose]`, which a project's own `lib` may not know.
  for (const file of ["tensor/tensor", "generated/margay"].map((name) => `dist/types/${name}.d.ts`)) {
    writeFile(file, `/// <reference lib="esnext.disposable" />\n${readFileSync(inRoot(file), "utf8")}`);
  }
  writeFile("dist/types/package.json", '{ "type": "commonjs" }\n');
  for (const [name, source] of Object.entries({ ...ENTRIES, ...ADD_ONS }))
    writeFile(`dist/types/${name}.d.mts`, `export * from "./${source}.js";\n`);
}

/** `quick` leaves out the type check and the declarations. */
export async function buildPackage({ quick }) {
  rmSync(inRoot("dist"), { recursive: true, force: true });
  generatePrimitives();
  generateOps();
  generateProtobuf();
  if (!quick) emitTypes();
  const packed = {};
  for (const file of [WASM_FILE, ...PARTS, WEBGPU_FILE, FORMATS_FILE, LINALG_FILE])
    packed[basename(file)] = await packedWasm(file, { quick });
  const workers = buildWorkers();
  const sources = [];
  const exportsOf = await bundleForBrowsers(workers.browser, packed, sources);
  for (const [name, source] of Object.entries(ADD_ONS)) exportsOf[name] = await bundleAddOn(name, source, sources);
  await buildModules([...new Set(sources)], workers.browser);
  Object.entries({ ...ENTRIES, ...ADD_ONS }).forEach(writeRequired);
  await bundleForNode({ ...ENTRIES, ...ADD_ONS }, exportsOf, workers.node, without(packed, PARTS));
}
