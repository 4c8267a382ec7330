// wllama, which is llama.cpp on wasm or WebGPU. It needs a browser, so it runs in Chromium, on an isolated page that allows threads.
import { once } from "node:events";
import { createReadStream } from "node:fs";
import { createServer } from "node:http";
import { codes } from "../checksum.mjs";
import { launchFor } from "../chromium.mjs";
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

/** Tells whether any weights went to the GPU. */
async function loadInPage({ threads, context, gpuLayers }) {
  const { Wllama } = await import("/wllama.js");
  const lines = [];
  const note = (...words) => lines.push(words.join(" "));
  const logger = { debug: note, log: note, warn: note, error: note };
  const wllama = new Wllama({ default: "/wllama.wasm" }, { logger, suppressNativeLog: gpuLayers === 0 });
  // Its fallback for older browsers comes from a CDN.
  wllama.setCompat(null);
  const model = await (await fetch("/model.gguf")).blob();
  await wllama.loadModel([model], { n_threads: threads, n_ctx: context, n_gpu_layers: gpuLayers, n_parallel: 1 });
  if (wllama.getNumThreads() !== threads) throw new Error(`wllama runs on ${wllama.getNumThreads()} threads`);
  globalThis.wllama = wllama;
  return lines.some((line) => /WebGPU.* model buffer size/.test(line));
}

export async function open({ versionOf, threads, device }) {
  async function prepare({ op, prompt, newTokens, files }) {
    if (op === "embed") return null;
    const server = await serve(files.model);
    const { browser, page } = await launchFor(device, `http://127.0.0.1:${server.address().port}/`);
    async function close() {
      await browser.close();
      server.close();
    }
    const isOnGpu = await page.evaluate(loadInPage, {
      threads,
      context: CONTEXT,
      gpuLayers: device === "webgpu" ? 999 : 0,
    });
    // It takes the CPU in silence on an adapter that lacks what it needs.
    if (device === "webgpu" && !isOnGpu) return close().then(() => null);
    const request = { prompt, max_tokens: newTokens, temperature: 0, cache_prompt: op === "decode" };
    const complete = async (options) => (await globalThis.wllama.createCompletion(options)).choices[0].text;
    const run = async () => codes(await page.evaluate(complete, request));
    return { run, result: run, close };
  }
  return { version: versionOf("@wllama/wllama"), prepare };
}
