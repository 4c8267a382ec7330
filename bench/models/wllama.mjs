// wllama, which is llama.cpp on wasm. It needs a browser, so it runs in Chromium, on an isolated page that allows threads.
import { once } from "node:events";
import { createReadStream } from "node:fs";
import { createServer } from "node:http";
import { withPage } from "../../tests/support/browser.mjs";
import { codes } from "../checksum.mjs";
import { CONTEXT } from "./cases.mjs";

const inPackage = (path) => new URL(`../node_modules/@wllama/wllama/esm/${path}`, import.meta.url);

async function serve(model) {
  const files = {
    "/wllama.js": [inPackage("index.js"), "text/javascript"],
    "/wllama.wasm": [inPackage("wasm/wllama.wasm"), "application/wasm"],
    "/model.gguf": [model, "application/octet-stream"],
  };
  const server = createServer((request, response) => {
    const [path, type = "text/html"] = files[request.url] ?? [];
    response.writeHead(200, {
      "content-type": type,
      "cross-origin-opener-policy": "same-origin",
      "cross-origin-embedder-policy": "require-corp",
    });
    if (path === undefined) response.end("<!doctype html><title>wllama</title>");
    else createReadStream(path).pipe(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}

async function loadInPage({ threads, context }) {
  const { Wllama } = await import("/wllama.js");
  const logger = { debug() {}, log() {}, warn() {}, error() {} };
  const wllama = new Wllama({ default: "/wllama.wasm" }, { logger, suppressNativeLog: true });
  // Its fallback for older browsers comes from a CDN.
  wllama.setCompat(null);
  const model = await (await fetch("/model.gguf")).blob();
  await wllama.loadModel([model], { n_threads: threads, n_ctx: context, n_gpu_layers: 0, n_parallel: 1 });
  if (wllama.getNumThreads() !== threads) throw new Error(`wllama runs on ${wllama.getNumThreads()} threads`);
  globalThis.wllama = wllama;
}

export async function open({ versionOf, threads }) {
  async function prepare({ op, prompt, newTokens, files }) {
    if (op === "embed") return null;
    const server = await serve(files.model);
    // The page stays open until the job is closed.
    let finish, closed;
    const page = await new Promise((resolve, reject) => {
      closed = withPage(`http://127.0.0.1:${server.address().port}/`, (opened) => {
        resolve(opened);
        return new Promise((done) => {
          finish = done;
        });
      }).catch(reject);
    });
    await page.evaluate(loadInPage, { threads, context: CONTEXT });
    const request = { prompt, max_tokens: newTokens, temperature: 0, cache_prompt: op === "decode" };
    const complete = async (options) => (await globalThis.wllama.createCompletion(options)).choices[0].text;
    const run = async () => codes(await page.evaluate(complete, request));
    async function close() {
      finish();
      await closed;
      server.close();
    }
    return { run, result: run, close };
  }
  return { version: versionOf("@wllama/wllama"), prepare };
}
