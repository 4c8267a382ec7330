// The scripts that the thread pool's workers run.
import { buildSync } from "esbuild";
import { inRoot, writeFile } from "./steps.mjs";

function textOf(source, options) {
  const common = { absWorkingDir: inRoot(), bundle: true, target: "es2022", minify: true, logLevel: "warning" };
  return buildSync({ ...common, ...options, entryPoints: [source], write: false }).outputFiles[0].text;
}

/** Gives the text of both scripts, which the library carries. The one for pages is also a file, for strict policies. */
export function buildWorkers() {
  const node = textOf("pkg-template/threads/worker.ts", { platform: "node" });
  const browser = textOf("pkg-template/threads/worker.browser.ts", { format: "iife" });
  writeFile("dist/browser/worker.js", browser);
  return { node, browser };
}
