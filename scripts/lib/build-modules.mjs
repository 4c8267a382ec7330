// `dist/modules`: the build for bundlers, with one ES module for each source file. An application's bundler leaves out
// every file whose exports are not used, unless `sideEffects` in `package.json` names it.
import { dirname, posix, relative } from "node:path";
import { build } from "esbuild";
import { common } from "./bundling.mjs";
import { inRoot, writeFile } from "./steps.mjs";

/** Where a source file goes. Each `host.browser.ts` takes the place of its `host.ts`. */
const outputOf = (source) => source.replace(/^pkg-template\/|(\.browser)?\.[jt]s$/g, "");

/** `sources` are the files that the build for pages holds. The wasm is not copied, but imported from that build. */
export async function buildModules(sources, worker) {
  // `build-on-demand.mjs` writes the loader of the WebGPU backend.
  const scripts = sources.filter(
    (source) => !source.endsWith("/load-webgpu.ts") && /^pkg-template\/.*\.[jt]s$/.test(source),
  );
  const { outputFiles } = await build({
    ...common,
    entryPoints: scripts.map((source) => ({ in: source, out: outputOf(source) })),
    define: { ...common.define, MARGAY_WORKER: JSON.stringify(worker) },
    bundle: false,
    // Minifying would drop the comments that mark calls as pure.
    minifyWhitespace: false,
    lineLimit: 0,
    outdir: "dist/modules",
    write: false,
  });
  for (const { path, text } of outputFiles) {
    const browser = relative(dirname(path), inRoot("dist/browser")).replaceAll("\\", "/");
    const linked = text.replace(
      /from "[./]+generated\/(\w+\.wasm)"/,
      (_, file) => `from "${posix.join(browser, file)}.js"`,
    );
    writeFile(relative(inRoot(), path), linked);
  }
  writeFile("dist/modules/runtime/worker.js", worker);
}
