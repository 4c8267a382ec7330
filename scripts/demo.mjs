// `npm run demo [-- --build | --dev] [--port N]`: builds the demo page into `www/dist`, and serves it on this machine.
// `--build` stops after building. `--dev` serves the sources instead, and reloads the page when they change.
import { parseArgs } from "node:util";
import { build } from "./lib/build.mjs";
import { prepareDemo } from "./lib/demo.mjs";
import { fail, inRoot, say } from "./lib/steps.mjs";

const USAGE = "Usage: npm run demo -- [--build | --dev] [--port N]";

function readOptions() {
  const options = { build: { type: "boolean" }, dev: { type: "boolean" }, port: { type: "string", default: "4173" } };
  try {
    const { values } = parseArgs({ options });
    if (values.build && values.dev) throw new Error("Choose --build or --dev");
    if (!/^\d+$/.test(values.port) || values.port > 65535) throw new Error(`There is no port ${values.port}`);
    return { ...values, port: Number(values.port) };
  } catch (error) {
    fail(`${error.message}\n${USAGE}`);
  }
}

const options = readOptions();
await build();
await prepareDemo();

// Imported late, as it needs the npm packages.
const vite = await import("vite");
const address = { host: "127.0.0.1", port: options.port };
const config = { root: inRoot("www"), logLevel: "warn", server: address, preview: address };
if (!options.dev) {
  say("… The demo page");
  await vite.build(config);
  say("✓ The demo page is in www/dist");
}
if (!options.build) {
  const server = options.dev ? await (await vite.createServer(config)).listen() : await vite.preview(config);
  console.log(`Open ${server.resolvedUrls.local[0]}`);
}
