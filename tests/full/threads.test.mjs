// The thread pool in Chromium, under the headers and bundlers that decide how its workers can start.
import assert from "node:assert/strict";
import { cpSync, rmSync } from "node:fs";
import { before, test } from "node:test";
import { buildSync } from "esbuild";
import { build, preview } from "vite";
import { inRoot } from "../../scripts/lib/steps.mjs";
import { withPage } from "../support/browser.mjs";

const ISOLATED = { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" };
const STRICT = { "Content-Security-Policy": "script-src 'self' 'wasm-unsafe-eval'" };
const UP = { differing: [], threads: 2, reason: "setNumThreads asked for it" };
const root = inRoot("tests/full/threads");
const [byVite, byEsbuild] = ["vite", "esbuild"].map((name) => inRoot("target/threads", name));

before(async () => {
  await build({ root, logLevel: "error", worker: { format: "es" }, build: { outDir: byVite, emptyOutDir: true } });
  // This bundler leaves the worker's file behind.
  rmSync(byEsbuild, { recursive: true, force: true });
  buildSync({ entryPoints: [`${root}/page.js`], bundle: true, format: "esm", outdir: byEsbuild });
  cpSync(`${root}/index.html`, `${byEsbuild}/index.html`);
});

async function served(outDir, headers, use) {
  const options = { host: "127.0.0.1", port: 0, headers };
  const server = await preview({ root, logLevel: "error", build: { outDir }, preview: options });
  try {
    return await withPage(server.resolvedUrls.local[0], (page) => {
      // The browser itself reports the missing file.
      if (outDir === byEsbuild) page.removeAllListeners("console");
      return use(page);
    });
  } finally {
    await server.close();
  }
}

test("an isolated page, and a worker in it, have threads under a strict content security policy", () =>
  served(byVite, { ...ISOLATED, ...STRICT }, async (page) => {
    assert.deepEqual(await page.evaluate(() => globalThis.check()), UP);
    assert.deepEqual(await page.evaluate(() => globalThis.checkInWorker()), UP);
  }));

test("a page that is not isolated has one thread, and names the headers", async () => {
  const { threads, reason } = await served(byVite, {}, (page) => page.evaluate(() => globalThis.check()));
  assert.equal(threads, 1);
  assert.match(reason, /Cross-Origin-Opener-Policy: same-origin/);
});

test("where a bundler has lost the worker's file, a blob stands in", async () => {
  assert.deepEqual(await served(byEsbuild, ISOLATED, (page) => page.evaluate(() => globalThis.check())), UP);
});

test("with neither the file nor blobs, one thread runs and says why", async () => {
  const headers = { ...ISOLATED, ...STRICT };
  const { threads, reason } = await served(byEsbuild, headers, (page) => page.evaluate(() => globalThis.check()));
  assert.equal(threads, 1);
  assert.match(reason, /a worker failed/);
});
