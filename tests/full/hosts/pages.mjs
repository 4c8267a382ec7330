// Plain module scripts, with no bundler.
import { join } from "node:path";
import { test } from "node:test";
import { ISOLATED, inChromium, inFirefox, serve } from "./browsers.mjs";
import { assertOutcome, NOT_ISOLATED } from "./outcome.mjs";
import { sharedProject } from "./project.mjs";

const IN_PROJECT = "/node_modules/margay";

/** The least that margay needs, with room for the test's own model server and blank icon. */
const policy = (...sources) => ({
  "content-security-policy": [
    "default-src 'none'",
    ["script-src 'self' 'wasm-unsafe-eval'", ...sources].join(" "),
    "connect-src http://127.0.0.1:*",
    "img-src data:",
  ].join("; "),
});

/** Has the application import the browser build by its URL under `base`. */
const importingFrom = (base) => (text, path) =>
  path === "/work.mjs"
    ? text.replace(/"margay(?:\/(\w+))?"/g, (_, entry = "index") => `"${base}/dist/browser/${entry}.js"`)
    : text;

async function ownOrigin(t, headers) {
  return serve(t, await sharedProject(false), headers, importingFrom(IN_PROJECT));
}

async function fromCdn(t, headersFor) {
  const project = await sharedProject(false);
  const cdn = await serve(t, join(project, IN_PROJECT), { "access-control-allow-origin": "*" });
  return serve(t, project, headersFor(cdn), importingFrom(cdn));
}

/** Each site, with the reason why it runs on one thread if it does. */
const SITES = {
  "without isolation, under a strict policy": [(t) => ownOrigin(t, policy()), NOT_ISOLATED],
  "isolated, under a strict policy": [(t) => ownOrigin(t, { ...ISOLATED, ...policy() })],
  "from another origin": [(t) => fromCdn(t, () => ({})), NOT_ISOLATED],
  "isolated, from another origin": [(t) => fromCdn(t, () => ISOLATED)],
};

for (const [browser, visit] of Object.entries({ Chromium: inChromium, Firefox: inFirefox })) {
  for (const [name, [start, alone]] of Object.entries(SITES)) {
    // Firefox is slow to start, and the test below has it load from another origin.
    if (browser === "Firefox" && name.includes("origin")) continue;
    test(`${browser}: a module script and a worker, ${name}`, async (t) => {
      for (const outcome of await visit(t, await start(t))) assertOutcome(outcome, { peers: false, alone });
    });
  }
}

test("Firefox: a policy that refuses every worker leaves one thread, and says so", async (t) => {
  const origin = await fromCdn(t, (cdn) => ({ ...ISOLATED, ...policy(cdn) }));
  const [outcome] = await inFirefox(t, origin, { worker: false });
  assertOutcome(outcome, { peers: false, alone: /a worker failed/ });
});

test("Chromium: an import map gives a module script the optional peers", async (t) => {
  const imports = {
    "@huggingface/jinja": "/node_modules/@huggingface/jinja/dist/index.js",
    "@huggingface/tokenizers": "/node_modules/@huggingface/tokenizers/dist/tokenizers.mjs",
  };
  const map = `<script type="importmap">${JSON.stringify({ imports })}</script>`;
  const edit = (text, path) =>
    path === "/" ? text.replace("<script", `${map}$&`) : importingFrom(IN_PROJECT)(text, path);
  const [outcome] = await inChromium(t, await serve(t, await sharedProject(true), {}, edit), { worker: false });
  assertOutcome(outcome, { peers: true, alone: NOT_ISOLATED });
});
