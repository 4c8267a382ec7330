// Hosts one library, in this process or in a browser of its own, and answers the runner's requests.
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import { handlersFor } from "./handlers.mjs";

/** Answers a request, and tells the CPU time so far. */
let host;

function inThisProcess() {
  const handlers = handlersFor(createRequire(import.meta.url));
  function cpuMs() {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1000;
  }
  return { ask: (request) => handlers[request.type](request), cpuMs };
}

/** Waits, 20 s at most, for background compilation to end: it would slow whichever library runs next. */
async function settle() {
  for (let i = 0; i < 500; i++) {
    const before = await host.cpuMs();
    await sleep(40);
    if ((await host.cpuMs()) - before < 10) return;
  }
}

function installedVersions() {
  const manifest = (folder) => new URL(`${folder}/package.json`, import.meta.url);
  const read = (folder) => (existsSync(manifest(folder)) ? JSON.parse(readFileSync(manifest(folder))) : {});
  const names = Object.keys(read(".").dependencies);
  return Object.fromEntries(names.map((name) => [name, read(`node_modules/${name}`).version]));
}

async function answer(request) {
  if (request.type === "open") {
    host = request.inPage ? await (await import("./chromium.mjs")).openPage(request.device) : inThisProcess();
    return host.ask({ ...request, versions: installedVersions() });
  }
  const before = await host.cpuMs();
  const reply = await host.ask(request);
  if (request.type === "warm") await settle();
  if (request.type === "round") reply.cores = ((await host.cpuMs()) - before) / reply.wallMs;
  return reply;
}

process.on("message", (request) =>
  answer(request).then(
    (reply) => process.send(reply),
    (error) => process.send({ error: String(error?.message ?? error).split("\n")[0] }),
  ),
);
process.on("disconnect", () => process.exit());
