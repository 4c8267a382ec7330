// `dist/browser/webgpu.js`, which a page downloads when `init()` needs it.
//
// The file imports nothing. It exports one function, to which the main entry passes the values that the backend's sources
// import from the rest of margay. An ordinary chunk would import those, and Rollup 4.55, for one, then has it import the
// application's entry. A top-level `await init()` there would wait for the chunk, which waits for the entry, for ever.
import { join, sep } from "node:path";
import { build } from "esbuild";
import { inRoot, writeFile } from "./steps.mjs";

/** The backend's own modules: its folder, and its wasm with the bindings. */
const OWN = ["pkg-template/webgpu/", "pkg-template/generated/webgpu"].map((start) => inRoot(start));
const SHARED = "shared:";

/**
 * How a bundler's copy of margay loads the file. Vite 7 refuses to build a worker that has a second chunk, so a Vite
 * build, which sets `import.meta.env.PROD`, takes the file as an asset instead.
 */
const BUNDLED_IMPORT = `(import.meta.env?.PROD
  ? import(/* @vite-ignore */ /* webpackIgnore: true */ new URL("../../browser/webgpu.js", import.meta.url).href)
  : import("../../browser/webgpu.js"))`;

/** Gives each import that leaves the backend to `resolve`, as an absolute path. */
const redirecting = (resolve) => ({
  name: "shared-modules",
  setup: (plugin) =>
    plugin.onResolve({ filter: /^\.\.\// }, ({ path, resolveDir }) => {
      const file = join(resolveDir, path);
      return OWN.some((start) => file.startsWith(start)) ? undefined : resolve(file.replaceAll(sep, "/"));
    }),
});

/** The names that the backend imports from each other module. */
async function importsOf(options) {
  const external = redirecting((file) => ({ path: SHARED + file, external: true, sideEffects: false }));
  const plugins = [external, ...options.plugins];
  const [{ text }] = (await build({ ...options, format: "esm", plugins, write: false })).outputFiles;
  const imports = new Map();
  for (const [, list, file] of text.matchAll(new RegExp(`import\\{([^}]*)\\}from"${SHARED}([^"]+)"`, "g"))) {
    const names = list.split(",").map((name) => name.split(" as ")[0]);
    imports.set(file, [...new Set([...(imports.get(file) ?? []), ...names])]);
  }
  return [...imports];
}

/**
 * Writes the file, and the `loadWebgpu` of `dist/modules`, which calls it with what it needs. Returns the plugin that
 * gives `dist/browser` the same function.
 */
export async function bundleWebgpu(browserOptions) {
  const options = {
    ...browserOptions,
    entryPoints: ["pkg-template/webgpu/index.ts"],
    outfile: "dist/browser/webgpu.js",
  };
  const imports = await importsOf(options);
  const standIns = {
    name: "stand-ins",
    setup: (plugin) =>
      plugin.onLoad({ filter: /^/, namespace: "shared" }, ({ path }) => ({
        contents: path in imports ? `export const [${imports[path][1]}] = $shared[${path}];` : "",
      })),
  };
  const numbered = (file) => ({ path: String(imports.findIndex(([known]) => known === file)), namespace: "shared" });
  await build({
    ...options,
    format: "iife",
    globalName: "backend",
    banner: { js: "export default function ($shared) {" },
    footer: { js: "return backend;\n}" },
    // A namespace import has no names to pass.
    logOverride: { "import-is-undefined": "error" },
    plugins: [redirecting(numbered), standIns, ...options.plugins],
  });

  const local = (at, name) => `${name}$${at}`;
  const values = imports.map(([, names], at) => `[${names.map((name) => local(at, name))}]`);
  const contents = [
    ...imports.map(
      ([file, names], at) => `import { ${names.map((name) => `${name} as ${local(at, name)}`)} } from "${file}";`,
    ),
    `export const loadWebgpu = async () => (await import("./webgpu.js")).default([${values}]);`,
  ].join("\n");
  const unbundled = contents.replaceAll(inRoot("pkg-template").replaceAll(sep, "/"), "..");
  writeFile("dist/modules/device/load-webgpu.js", unbundled.replace('import("./webgpu.js")', BUNDLED_IMPORT));
  return {
    name: "load-webgpu",
    setup(plugin) {
      plugin.onLoad({ filter: /[\\/]load-webgpu\.ts$/ }, () => ({ contents }));
      plugin.onResolve({ filter: /^\.\/webgpu\.js$/ }, ({ path }) => ({ path, external: true }));
    },
  };
}
