// The TypeScript, joined with the wasm, as the published `dist` folder.

import { copyFileSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { build } from "esbuild";
import { generateOps } from "../generate/ops.mjs";
import { generatePrimitives } from "../generate/primitives.mjs";
import { LINALG_FILE } from "./build-linalg.mjs";
import { WASM_FILE } from "./build-wasm.mjs";
import { buildWorkers } from "./build-workers.mjs";
import { inlineWasm } from "./inline-wasm.mjs";
import { inRoot, runSetUp, writeFile } from "./steps.mjs";

/** Each entry point's name in `dist`, and its source. `package.json` lists them under `exports`. */
const ENTRIES = { index: "index", core: "core/index", catniff: "catniff/index", linalg: "linalg/index" };
/** The entry points that use only the main one's exports. Each is a bundle of its own, and adds nothing to that one. */
const ADD_ONS = { models: "models/index" };

const { version } = JSON.parse(readFileSync(inRoot("package.json"), "utf8"));
const common = {
  absWorkingDir: inRoot(),
  bundle: true,
  target: "es2022",
  define: { MARGAY_VERSION: JSON.stringify(version) },
  // Names stay, for stack traces; lines stay short, as Node prints the one that threw.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  logLevel: "warning",
};

/**
 * One CommonJS bundle behind thin wrappers, so that `require` and `import` share one instance on any Node 20. Each entry
 * point's code runs only when that entry is first loaded.
 */
async function bundleForNode() {
  const contents = Object.entries(ENTRIES).map(
    ([name, source]) => `export const ${name} = () => require("./${source}.js");`,
  );
  await build({
    ...common,
    stdin: { contents: contents.join("\n"), resolveDir: inRoot("pkg-template"), loader: "ts" },
    platform: "node",
    format: "cjs",
    outfile: "dist/node/margay.cjs",
  });
  copyFileSync(inRoot(WASM_FILE), inRoot("dist/node/margay.wasm"));
  copyFileSync(inRoot(LINALG_FILE), inRoot("dist/node/linalg.wasm"));
  const bundle = createRequire(import.meta.url)(inRoot("dist/node/margay.cjs"));
  for (const name of Object.keys(ENTRIES)) {
    // Node scans a CommonJS module that is imported for its exports, and follows a `require` in `module.exports`.
    // Neither wrapper leads it to the bundle, whose scan would triple the start-up time.
    writeFile(
      `dist/node/${name}.cjs`,
      `const bundle = require("./margay.cjs");\nmodule.exports = { ...bundle.${name}() };\n`,
    );
    writeModuleFace(name, bundle[name]());
  }
}

/** The ES module that hands on what `<name>.cjs` exports. */
function writeModuleFace(name, entry) {
  const names = Object.keys(entry);
  const [bindings, exports] = [names.map((key) => `${key}: $${key}`), names.map((key) => `$${key} as ${key}`)];
  writeFile(
    `dist/node/${name}.mjs`,
    `import entry from "./${name}.cjs";\nconst { ${bindings.join(", ")} } = entry;\nexport { ${exports.join(", ")} };\n`,
  );
}

/** Each `host.ts` has a `host.browser.ts` beside it. */
const browserHost = {
  name: "browser-host",
  setup: (plugin) =>
    plugin.onResolve({ filter: /\/host\.js$/ }, ({ path, resolveDir }) => ({
      path: join(resolveDir, path.replace(/js$/, "browser.ts")),
    })),
};

async function bundleForBrowsers(worker) {
  await build({
    ...common,
    entryPoints: Object.fromEntries(
      Object.entries(ENTRIES).map(([name, source]) => [name, `pkg-template/${source}.ts`]),
    ),
    define: { ...common.define, MARGAY_WORKER: JSON.stringify(worker) },
    platform: "browser",
    format: "esm",
    splitting: true,
    // Breaks in the wasm's text would spoil its compression.
    lineLimit: 0,
    plugins: [browserHost, inlineWasm],
    outdir: "dist/browser",
  });
}

/** Leaves imports of the main entry's source as imports of its built `file`. */
const mainEntryAs = (file) => ({
  name: "main-entry",
  setup: (plugin) =>
    plugin.onResolve({ filter: /\/index\.js$/ }, ({ path, resolveDir }) =>
      join(resolveDir, path) === inRoot("pkg-template/index.js") ? { path: file, external: true } : undefined,
    ),
});

async function bundleAddOn(name, source) {
  const own = { ...common, entryPoints: [`pkg-template/${source}.ts`], packages: "external" };
  await build({ ...own, platform: "node", plugins: [mainEntryAs("./index.cjs")], outfile: `dist/node/${name}.cjs` });
  const plugins = [browserHost, mainEntryAs("./index.js")];
  await build({ ...own, format: "esm", plugins, outfile: `dist/browser/${name}.js` });
  writeModuleFace(name, createRequire(import.meta.url)(inRoot(`dist/node/${name}.cjs`)));
}

/** Checks the source, and writes declarations: CommonJS ones like the Node bundle, with an ES module face. */
function emitTypes() {
  runSetUp(process.execPath, [inRoot("node_modules/typescript/bin/tsc")]);
  copyFileSync(inRoot("pkg-template/generated/margay.d.ts"), inRoot("dist/types/generated/margay.d.ts"));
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
  await generatePrimitives();
  generateOps();
  if (!quick) emitTypes();
  await bundleForNode();
  await bundleForBrowsers(buildWorkers());
  for (const [name, source] of Object.entries(ADD_ONS)) await bundleAddOn(name, source);
}
