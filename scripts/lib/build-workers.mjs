// The scripts that the thread pool's workers run.
import { readFileSync } from "node:fs";
import { buildSync } from "esbuild";
import { inRoot } from "./steps.mjs";

/** Writes both scripts, and gives the text of the one for pages, which the library also carries. */
export function buildWorkers() {
  const common = { absWorkingDir: inRoot(), bundle: true, target: "es2022", minify: true, logLevel: "warning" };
  const [forNode, forPages] = ["dist/node/worker.cjs", "dist/browser/worker.js"];
  buildSync({ ...common, entryPoints: ["pkg-template/threads/worker.ts"], platform: "node", outfile: forNode });
  buildSync({ ...common, entryPoints: ["pkg-template/threads/worker.browser.ts"], format: "iife", outfile: forPages });
  return readFileSync(inRoot(forPages), "utf8");
}
