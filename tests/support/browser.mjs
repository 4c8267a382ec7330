// Pages served by Vite, with no configuration, on the loopback address, and opened in Chromium.
import { existsSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { createServer } from "vite";
import { inRoot } from "../../scripts/lib/steps.mjs";

export function findChromium() {
  const candidates = process.env.PATH.split(delimiter).flatMap((folder) =>
    ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)),
  );
  const path = process.env.CHROMIUM ?? candidates.find(existsSync);
  if (path === undefined) throw new Error("These tests need Chromium: install it, or set CHROMIUM to its path");
  return path;
}

/** WebGPU on Chromium's software adapter. Without the Vulkan flags, a WebGPU canvas loses the device. */
export const SOFTWARE_WEBGPU = [
  "--enable-unsafe-webgpu",
  "--enable-features=Vulkan",
  "--use-vulkan=swiftshader",
  "--use-angle=swiftshader",
  "--use-webgpu-adapter=swiftshader",
];

/** Keeps the browser off the network. */
export const QUIET_FLAGS = [
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

/** Opens a URL, and gives the page to `use`. With `gpu` it has WebGPU. A console error or an uncaught one fails the test. */
export async function withPage(url, use, { gpu = false } = {}) {
  const args = [...(gpu ? SOFTWARE_WEBGPU : ["--disable-gpu"]), ...QUIET_FLAGS];
  const browser = await chromium.launch({ executablePath: findChromium(), args });
  try {
    const [page, errors] = [await browser.newPage(), []];
    page.on("pageerror", (error) => errors.push(error.message));
    // The browser logs each 404, also for the optional files that a model's loader asks another server for.
    const isOptionalFile = (message, { url: file } = message.location()) =>
      /\b404\b/.test(message.text()) && /\.(json|jinja)$/.test(file) && !file.startsWith(new URL(url).origin);
    page.on(
      "console",
      (message) => message.type() === "error" && !isOptionalFile(message) && errors.push(message.text()),
    );
    await page.goto(url);
    const result = await use(page, browser);
    if (errors.length > 0) throw new Error(`the page reported errors: ${errors.join("; ")}`);
    return result;
  } finally {
    await browser.close();
  }
}

/** Serves a folder of the repository with Vite's dev server while `use` runs. */
export async function withDevServer(folder, use) {
  const server = await createServer({
    root: inRoot(folder),
    logLevel: "error",
    server: { host: "127.0.0.1", port: 0, watch: null },
  });
  try {
    await server.listen();
    return await use(server.resolvedUrls.local[0]);
  } finally {
    await server.close();
  }
}

/** Runs `body(margay, loops, argument)` in a page, where `loops` is `loops.mjs`. `body` is sent as text. */
export function inChromium(body, argument, around = (run) => run()) {
  return withDevServer(".", (url) =>
    withPage(`${url}tests/support/page.html`, (page, browser) => {
      const call = `(${body})(globalThis.margay, globalThis.loops, ${JSON.stringify(argument)})`;
      return around(() => page.evaluate(call), browser);
    }),
  );
}

/** The largest renderer's resident bytes, on Linux: `VmRSS` for now, and `VmHWM` for its peak. */
export async function rendererMemory(browser, field) {
  const session = await browser.newBrowserCDPSession();
  const { processInfo } = await session.send("SystemInfo.getProcessInfo");
  await session.detach();
  const bytesOf = ({ id }) => 1024 * readFileSync(`/proc/${id}/status`, "utf8").match(`${field}:\\s*(\\d+)`)[1];
  return Math.max(...processInfo.filter(({ type }) => type === "renderer").map(bytesOf));
}
