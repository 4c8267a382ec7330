// Opens `page.html` in a Chromium of its own, isolated so that libraries may use threads, and passes requests to it.
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { findChromium, QUIET_FLAGS, SOFTWARE_WEBGPU } from "../tests/support/browser.mjs";

const ROOT = new URL("..", import.meta.url);
const TYPES = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".wasm": "application/wasm",
};
const HARDWARE_WEBGPU = [
  "--enable-gpu",
  "--enable-unsafe-webgpu",
  "--enable-dawn-features=vulkan_enable_f16_on_nvidia",
  ...(process.platform === "linux" ? ["--enable-features=Vulkan", "--use-angle=vulkan"] : []),
];

/** Serves the scripts under `bench` and `dist`, and the models, on the loopback address. */
async function serve() {
  const server = createServer(async (request, response) => {
    const { pathname } = new URL(request.url, "http://localhost");
    const type = pathname.startsWith("/target/models/")
      ? "application/octet-stream"
      : /^\/(bench|dist|node_modules\/@huggingface)\//.test(pathname) && TYPES[extname(pathname)];
    const body = type && (await readFile(new URL(`.${pathname}`, ROOT)).catch(() => null));
    if (!body) return response.writeHead(404).end();
    const isolation = { "cross-origin-opener-policy": "same-origin", "cross-origin-embedder-policy": "require-corp" };
    response.writeHead(200, { "content-type": type, ...isolation }).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}/bench/page.html`;
}

async function launch(url, flags) {
  const browser = await chromium.launch({ executablePath: findChromium(), args: [...flags, ...QUIET_FLAGS] });
  const page = await browser.newPage();
  await page.goto(url);
  return { browser, page };
}

/** With a real GPU if there is one, and else with the software adapter. */
async function launchWithGpu(url) {
  for (const flags of [HARDWARE_WEBGPU, SOFTWARE_WEBGPU]) {
    const opened = await launch(url, flags);
    const gpu = await opened.page.evaluate(describeAdapter);
    if (gpu) return { ...opened, gpu };
    await opened.browser.close();
  }
  throw new Error("Chromium offers no WebGPU adapter");
}

/** Runs in the page. */
async function describeAdapter() {
  const info = (await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" }))?.info;
  if (!info) return null;
  const name = [info.vendor, info.architecture, info.device, info.description].filter(Boolean).join(" ");
  return { name, software: info.isFallbackAdapter || /swiftshader|llvmpipe|lavapipe|basic render/i.test(name) };
}

/** A browser that shows a page, and has WebGPU only if that is the device. */
export const launchFor = (device, url) => (device === "webgpu" ? launchWithGpu(url) : launch(url, ["--disable-gpu"]));

export async function openPage(device) {
  const url = await serve();
  const { browser, page, gpu } = await launchFor(device, url);
  const [whole, own] = [await browser.newBrowserCDPSession(), await page.context().newCDPSession(page)];
  await own.send("Performance.enable", { timeDomain: "threadTicks" });

  /** The CPU time of the page's thread, which leaves out its waits for the GPU. */
  async function pageMs() {
    const { metrics } = await own.send("Performance.getMetrics");
    return 1000 * metrics.find(({ name }) => name === "ThreadTime").value;
  }
  async function cpuMs() {
    const { processInfo } = await whole.send("SystemInfo.getProcessInfo");
    return 1000 * processInfo.reduce((sum, { cpuTime }) => sum + cpuTime, 0);
  }
  async function ask(request) {
    const served = (file) => new URL(file.replace(ROOT.href, "/"), url).href;
    const files = Object.entries(request.spec?.files ?? {}).map(([key, path]) => [
      key,
      served(pathToFileURL(path).href),
    ]);
    const spec = { ...request.spec, files: Object.fromEntries(files) };
    const adapter = request.adapter && served(request.adapter);
    const before = await pageMs();
    const reply = await page.evaluate((request) => globalThis.answer(request), { ...request, adapter, spec });
    return { ...reply, hostMs: (await pageMs()) - before, engine: `Chromium ${browser.version()}`, gpu };
  }
  return { ask, cpuMs };
}
