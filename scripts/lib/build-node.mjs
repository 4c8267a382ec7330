// `dist/node`: one CommonJS bundle behind thin wrappers, so that `require` and `import` share one instance on any Node 20.
import { createHash } from "node:crypto";
import { appendFileSync, copyFileSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import { build } from "esbuild";
import { LINALG_FILE } from "./build-linalg.mjs";
import { WASM_FILE } from "./build-wasm.mjs";
import { common, ENTRIES } from "./bundling.mjs";
import { inRoot, writeFile } from "./steps.mjs";

const BUNDLE = "dist/node/margay.cjs";

/** Serves `entry:<name>`, whose default export is a plain object of that entry's exports: getters would be slower to set up. */
const entryObjects = (exportsOf) => ({
  name: "entry-objects",
  setup(plugin) {
    plugin.onResolve({ filter: /^entry:/ }, ({ path }) => ({ path: path.slice(6), namespace: "entry" }));
    plugin.onLoad({ filter: /./, namespace: "entry" }, ({ path: name }) => {
      const [source, fields] = [`"./${ENTRIES[name]}.js"`, exportsOf[name].map((key) => `${key}: all.${key}`)];
      const contents = `import ${source}; import * as all from ${source}; export default { ${fields.join(", ")} };`;
      return { contents, resolveDir: inRoot("pkg-template"), loader: "ts" };
    });
  },
});

const besideBundle = {
  name: "beside-bundle",
  setup(plugin) {
    plugin.onResolve({ filter: /\.wasm$/ }, ({ path }) => ({ path: `./${basename(path)}.cjs`, external: true }));
    plugin.onResolve({ filter: /\/node-loader\.js$/ }, () => ({ path: "./loader.cjs", external: true }));
  },
};

/**
 * Takes Node's own modules from `process` where it has them. An application that is bundled as an ES module has no
 * `require`, and its bundler cannot turn ours into imports.
 */
export const builtIns = {
  name: "built-ins",
  setup(plugin) {
    plugin.onResolve({ filter: /^node:/ }, ({ path, namespace, kind }) =>
      namespace === "built-in" || kind === "dynamic-import"
        ? { path, external: true }
        : { path, namespace: "built-in" },
    );
    plugin.onLoad({ filter: /^/, namespace: "built-in" }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule?.("${path}") ?? require("${path}");`,
    }));
  },
};

async function buildLoader() {
  const hash = createHash("sha256")
    .update(readFileSync(inRoot(BUNDLE)))
    .digest("hex")
    .slice(0, 12);
  appendFileSync(inRoot(BUNDLE), `//${hash}\n`);
  await build({
    ...common,
    entryPoints: ["pkg-template/runtime/node-loader.ts"],
    define: { MARGAY_BUNDLE_HASH: JSON.stringify(hash) },
    // Minifying would drop the comment that tells bundlers to leave `import()` alone.
    minifyWhitespace: false,
    external: ["./margay.cjs"],
    plugins: [builtIns],
    platform: "node",
    outfile: "dist/node/loader.cjs",
  });
}

/** The ES module that hands on what `<name>.cjs` exports. */
export function writeModuleFace(name, names) {
  const [bindings, exports] = [names.map((key) => `${key}: $${key}`), names.map((key) => `$${key} as ${key}`)];
  writeFile(
    `dist/node/${name}.mjs`,
    `import entry from "./${name}.cjs";\nconst { ${bindings.join(", ")} } = entry;\nexport { ${exports.join(", ")} };\n`,
  );
}

/** `exportsOf` has each entry point's names, and `packed` each wasm file's text. An entry's code runs when it is first loaded. */
export async function bundleForNode(exportsOf, worker, packed) {
  const lines = Object.keys(ENTRIES).map((name) => `export const ${name} = () => require("entry:${name}").default;`);
  const plugins = [entryObjects(exportsOf), besideBundle, builtIns];
  await build({
    ...common,
    define: { ...common.define, MARGAY_WORKER: JSON.stringify(worker) },
    stdin: { contents: lines.join("\n") },
    platform: "node",
    format: "cjs",
    plugins,
    outfile: BUNDLE,
  });
  await buildLoader();
  copyFileSync(inRoot(WASM_FILE), inRoot("dist/node/margay.wasm"));
  copyFileSync(inRoot(LINALG_FILE), inRoot("dist/node/linalg.wasm"));
  for (const [name, text] of Object.entries(packed))
    writeFile(`dist/node/${name}.cjs`, `module.exports = "${text}";\n`);
  for (const name of Object.keys(ENTRIES)) {
    // Node scans a CommonJS module that is imported for its exports, and follows a `require` in `module.exports`.
    // Neither wrapper leads it to the bundle, whose scan would triple the start-up time.
    writeFile(
      `dist/node/${name}.cjs`,
      `const { entries } = require("./loader.cjs");\nmodule.exports = entries.${name}();\n`,
    );
    writeModuleFace(name, exportsOf[name]);
  }
}
