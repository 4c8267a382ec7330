// `dist/node`: CommonJS behind thin wrappers, so that `require` and `import` share one instance on any Node 20.
// The main entry is one bundle. Each other entry has its own, and takes the modules that they share from the main one.
// Rolldown's own CommonJS chunks are not used, since they made the import a fifth slower and a small op twice as slow.
import { copyFileSync } from "node:fs";
import { basename, relative } from "node:path";
import { build } from "esbuild";
import { LINALG_FILE } from "./build-linalg.mjs";
import { FORMATS_FILE, WASM_FILE, WEBGPU_FILE } from "./build-wasm.mjs";
import { common } from "./bundling.mjs";
import { fail, inRoot, writeFile } from "./steps.mjs";

const BUNDLE = "dist/node/margay.cjs";
const MAIN = "pkg-template/index.ts";

const besideBundle = {
  name: "beside-bundle",
  setup(plugin) {
    plugin.onResolve({ filter: /\.wasm$/ }, ({ path }) => ({ path: `./${basename(path)}.cjs`, external: true }));
    plugin.onResolve({ filter: /\/(node-loader\.js|loader\.cjs)$/ }, () => ({ path: "./loader.cjs", external: true }));
    plugin.onResolve({ filter: /\/media\/index\.js$/ }, () => ({ path: "./media.cjs", external: true }));
    plugin.onResolve({ filter: /^\.\/(linalg|webgpu)\.cjs$/ }, ({ path }) => ({ path, external: true }));
  },
};

/** Stands in for each module that `namesIn` lists, with the main bundle's instance of it. */
const fromMainBundle = (namesIn) => ({
  name: "from-main-bundle",
  setup: (plugin) =>
    plugin.onLoad({ filter: /\.[jt]s$/ }, ({ path }) => {
      const file = relative(inRoot(), path).replaceAll("\\", "/");
      if (!(file in namesIn)) return undefined;
      const instance = `require("./loader.cjs").bundle.modules["${file}"]()`;
      return { contents: unpacking(`const $ = ${instance};`, namesIn[file]) };
    }),
});

/**
 * Takes Node's own modules from `process` where it has them. An application that is bundled as an ES module has no
 * `require`, and its bundler cannot turn ours into imports. An `import` gets the names that are used alone, since copying
 * all of `node:fs` for each importer would slow start-up. An `import()` is served the same way, since jest refuses one.
 */
const builtIns = {
  name: "built-ins",
  setup(plugin) {
    plugin.onResolve({ filter: /^node:/ }, ({ path, namespace, kind }) =>
      namespace === "built-in"
        ? { path, external: true }
        : { path, namespace: "built-in", suffix: kind === "import-statement" ? "?names" : "" },
    );
    plugin.onLoad({ filter: /^/, namespace: "built-in" }, async ({ path, suffix }) => {
      const module = `process.getBuiltinModule?.("${path}") ?? require("${path}")`;
      if (!suffix) return { contents: `module.exports = ${module};` };
      const names = Object.keys(await import(path)).filter((name) => !RESERVED.has(name));
      const lines = names.map((name) => `export const ${name} = /* @__PURE__ */ $pick("${name}");`);
      return { contents: `const $ = ${module}, $pick = (name) => $[name];\n${lines.join("\n")}` };
    });
  },
};

async function buildLoader() {
  await build({
    ...common,
    entryPoints: ["pkg-template/runtime/node-loader.ts"],
    // Minifying would drop the comment that tells bundlers to leave `import()` alone.
    minifyWhitespace: false,
    external: ["./margay.cjs"],
    plugins: [builtIns],
    platform: "node",
    outfile: "dist/node/loader.cjs",
  });
}

/** Words that can name an export, but not a variable. */
const RESERVED = new Set(["default", "delete", "eval", "function", "in", "new", "switch", "var"]);

/** A module that exports these properties of the `$` that its preamble declares. */
function unpacking(preamble, names) {
  const [plain, reserved] = [false, true].map((wanted) => names.filter((name) => RESERVED.has(name) === wanted));
  const renamed = reserved.map((name) => `const $${name} = $.${name};\nexport { $${name} as ${name} };\n`);
  return `${preamble}\nexport const { ${plain.join(", ")} } = $;\n${renamed.join("")}`;
}

/** A plain object of a module's exports: getters would be slower to set up. */
const objectOf = (namespace, names) => `{ ${names.map((name) => `${name}: ${namespace}.${name}`).join(", ")} }`;

/** The exports of each module that the main entry holds and another entry imports. */
async function sharedModules(options, sources) {
  const survey = { ...options, outdir: "dist/node", write: false, metafile: true };
  const { inputs } = (await build({ ...survey, entryPoints: [MAIN, ...sources] })).metafile;
  const reach = (start, stops) => {
    const found = new Set([start]);
    for (const file of found)
      if (!stops.has(file)) for (const { path, external } of inputs[file].imports) if (!external) found.add(path);
    return [...found].filter((file) => file.startsWith("pkg-template/"));
  };
  const inMain = new Set(reach(MAIN, new Set()));
  const reached = sources.flatMap((source) => reach(source, inMain));
  const holdsState = (file) => !/^pkg-template\/(peers\/|models\/(files\/|options\.ts))/.test(file);
  const twice = reached.find((file, at) => !inMain.has(file) && holdsState(file) && reached.indexOf(file) !== at);
  if (twice) fail(`${twice} would have two instances in Node, as two entry points import it and the main one does not`);
  const entryPoints = [...new Set([MAIN, ...reached.filter((file) => inMain.has(file))])];
  const { outputs } = (await build({ ...survey, entryPoints, format: "esm", splitting: true })).metafile;
  const modules = Object.values(outputs).filter(({ entryPoint }) => entryPoints.includes(entryPoint));
  return Object.fromEntries(modules.map(({ entryPoint, exports }) => [entryPoint, exports]).sort());
}

/** `entries` has each entry point's source, `exportsOf` its names, and `packed` each wasm file's text. */
export async function bundleForNode(entries, exportsOf, worker, packed) {
  const options = {
    ...common,
    define: { ...common.define, MARGAY_WORKER: JSON.stringify(worker) },
    platform: "node",
    format: "cjs",
    // As the ES modules for browsers are.
    banner: { js: '"use strict";' },
    packages: "external",
    inject: ["pkg-template/runtime/node-globals.ts"],
    plugins: [besideBundle, builtIns],
  };
  // The WebGPU backend is no entry point of the package, but it is a bundle of its own too, which `init` requires.
  const others = Object.entries({ ...entries, webgpu: "webgpu/index" }).filter(([name]) => name !== "index");
  const shared = await sharedModules(
    options,
    others.map(([, source]) => `pkg-template/${source}.ts`),
  );
  const files = Object.keys(shared).sort((a, b) => (b === MAIN) - (a === MAIN));
  const lines = [
    ...files.map((file, at) => `import * as m${at} from "./${file}";`),
    `export const modules = { ${files.map((file, at) => `"${file}": () => (${objectOf(`m${at}`, shared[file])})`)} };`,
  ];
  await build({ ...options, stdin: { contents: lines.join("\n"), resolveDir: inRoot() }, outfile: BUNDLE });
  await buildLoader();
  // Node scans a CommonJS module that is imported for its exports, and follows a `require` in `module.exports`.
  // No wrapper leads it to a bundle, whose scan would triple the start-up time.
  const wrap = (name, file, value) =>
    writeFile(`dist/node/${name}.cjs`, `const { bundle } = require("./${file}");\nmodule.exports = ${value};\n`);
  wrap("index", "loader.cjs", `bundle.modules["${MAIN}"]()`);
  for (const [name, source] of others) {
    const from = `"./pkg-template/${source}.ts"`;
    const exported = name in exportsOf ? objectOf("all", exportsOf[name]) : "all";
    const contents = `import ${from}; import * as all from ${from}; export const bundle = ${exported};`;
    const plugins = [...options.plugins, fromMainBundle(shared)];
    await build({
      ...options,
      stdin: { contents, resolveDir: inRoot() },
      plugins,
      outfile: `dist/node/margay-${name}.cjs`,
    });
    wrap(name, `margay-${name}.cjs`, "bundle");
  }
  // If a CommonJS module throws under a static import, Node 20 ends the process even where `import()` has a `catch`. So
  // the ES module imports a function that cannot throw yet, and calls it.
  for (const name of Object.keys(entries)) {
    writeFile(`dist/node/load-${name}.cjs`, `module.exports = () => require("./${name}.cjs");\n`);
    const preamble = `import $load from "./load-${name}.cjs";\nconst $ = $load();`;
    writeFile(`dist/node/${name}.mjs`, unpacking(preamble, exportsOf[name]));
  }
  copyFileSync(inRoot(WASM_FILE), inRoot("dist/node/margay.wasm"));
  copyFileSync(inRoot(WEBGPU_FILE), inRoot("dist/node/webgpu.wasm"));
  copyFileSync(inRoot(FORMATS_FILE), inRoot("dist/node/formats.wasm"));
  copyFileSync(inRoot(LINALG_FILE), inRoot("dist/node/linalg.wasm"));
  for (const [name, text] of Object.entries(packed))
    writeFile(`dist/node/${name}.cjs`, `module.exports = "${text}";\n`);
}
