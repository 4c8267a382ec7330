// Static servers on the loopback address, and the two browsers that visit them.
import assert from "node:assert/strict";
import { existsSync, readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { delimiter, extname, join } from "node:path";
import { listen, serveFolder } from "../../quick/models/support.mjs";
import { withPage } from "../../support/browser.mjs";
import { modelFolder } from "./outcome.mjs";
import { env } from "./project.mjs";

/** One of the packages in this folder's manifest, which are installed only once the tests have started. */
export const tool = createRequire(import.meta.url);

export const ISOLATED = { "cross-origin-opener-policy": "same-origin", "cross-origin-embedder-policy": "require-corp" };

const TYPES = { ".html": "text/html", ".js": "text/javascript", ".mjs": "text/javascript" };

/** Serves a folder with some `headers` until the test ends, and gives its origin. `edit` may change a file's text. */
export async function serve(t, folder, headers = {}, edit = (text) => text) {
  const server = createServer((request, response) => {
    const { pathname } = new URL(request.url, "http://127.0.0.1");
    const file = join(folder, pathname === "/" ? "index.html" : pathname);
    if (!statSync(file, { throwIfNoEntry: false })?.isFile()) return response.writeHead(404).end();
    response.writeHead(200, { ...headers, "content-type": TYPES[extname(file)] ?? "text/plain" });
    response.end(edit(readFileSync(file, "utf8"), pathname));
  });
  return `http://127.0.0.1:${await listen(t, server)}`;
}

/** The page's outcome. Both drivers' pages have these methods. */
async function outcomeOf(page) {
  await page.waitForFunction(() => "outcome" in globalThis);
  return page.evaluate(() => globalThis.outcome);
}

/** The URLs that run the work in a site's page and, unless `worker` is off, in its worker. */
async function urlsOf(t, origin, worker) {
  const url = `${origin}/?model=${encodeURIComponent((await serveFolder(t, modelFolder)).url)}`;
  return worker ? [url, `${url}&worker`] : [url];
}

async function visitAll(page, urls) {
  const outcomes = [];
  for (const url of urls) {
    await page.goto(url);
    outcomes.push(await outcomeOf(page));
  }
  return outcomes;
}

/** The outcomes of a site in Chromium, which must report no error. */
export async function inChromium(t, origin, { worker = true } = {}) {
  const urls = await urlsOf(t, origin, worker);
  return withPage("about:blank", (page) => {
    const crashed = new Promise((_, reject) => page.on("pageerror", reject));
    page.setDefaultTimeout(120_000);
    return Promise.race([visitAll(page, urls), crashed]);
  });
}

function findFirefox() {
  const candidates = process.env.PATH.split(delimiter).flatMap((folder) =>
    ["firefox-esr", "firefox"].map((name) => join(folder, name)),
  );
  const path = process.env.FIREFOX ?? candidates.find(existsSync);
  assert.ok(path, "These tests need Firefox: install it, or set FIREFOX to its path");
  return path;
}

/** Puppeteer's profile turns updates and telemetry off. With no names resolved, the rest stays on this machine too. */
const FIREFOX_PREFERENCES = {
  "network.dns.disabled": true,
  "network.captive-portal-service.enabled": false,
  "network.connectivity-service.enabled": false,
  "network.proxy.type": 0,
};

/** As `inChromium`. */
export async function inFirefox(t, origin, { worker = true } = {}) {
  const urls = await urlsOf(t, origin, worker);
  const options = { executablePath: findFirefox(), extraPrefsFirefox: FIREFOX_PREFERENCES, env, timeout: 120_000 };
  const browser = await tool("puppeteer-core").launch({ browser: "firefox", ...options });
  try {
    const page = await browser.newPage();
    // Firefox reports a worker that it refuses as an error of the page, though the page handles it.
    const isCrash = ({ message }) => !/^(Security Error|Content-Security-Policy)/.test(message);
    const crashed = new Promise((_, reject) => page.on("pageerror", (error) => isCrash(error) && reject(error)));
    page.setDefaultTimeout(120_000);
    return await Promise.race([visitAll(page, urls), crashed]);
  } finally {
    await browser.close();
  }
}
