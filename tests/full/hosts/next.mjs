// Next.js with no setting for margay, under each of its bundlers.
import assert from "node:assert/strict";
import { copyFileSync, cpSync, linkSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { inChromium } from "./browsers.mjs";
import { assertOutcome, modelFolder, NOT_ISOLATED, withOrWithout } from "./outcome.mjs";
import { inHosts, newProject, run, startServer } from "./project.mjs";

const NEXT = "node_modules/next/dist/bin/next";

/** Turbopack follows no symbolic link out of a project, so it gets hard links, or copies on another disk. */
function mirror(from, to) {
  mkdirSync(to, { recursive: true });
  for (const entry of readdirSync(from, { withFileTypes: true })) {
    const [source, target] = [join(from, entry.name), join(to, entry.name)];
    if (entry.isDirectory()) mirror(source, target);
    else if (entry.isFile() && entry.name !== ".package-lock.json") {
      try {
        linkSync(source, target);
      } catch {
        copyFileSync(source, target);
      }
    }
  }
}

for (const [bundler, peers] of [
  ["turbopack", false],
  ["turbopack", true],
  ["webpack", true],
]) {
  test(`Next.js on ${bundler}: components and a route, ${withOrWithout(peers)}`, async (t) => {
    const project = await newProject({ peers });
    mirror(inHosts("node_modules"), join(project, "node_modules"));
    cpSync(inHosts("next"), project, { recursive: true });
    const { stdout, stderr } = await run(project, process.execPath, [NEXT, "build", `--${bundler}`]);
    if (peers) assert.doesNotMatch(stdout + stderr, /node_modules\/margay/, `the build warned: ${stdout}${stderr}`);
    const origin = await startServer(t, project, [NEXT, "start", "--hostname", "127.0.0.1", "--port", "0"]);

    assert.match(await (await fetch(origin)).text(), /<p id="server">11<\/p><p id="client">83<\/p>/);
    const response = await fetch(`${origin}/api?model=${encodeURIComponent(modelFolder)}`);
    assertOutcome(await response.json(), { peers });
    const [outcome] = await inChromium(t, origin, { worker: false });
    assertOutcome(outcome, { peers, alone: NOT_ISOLATED });
  });
}
