// What the scripts share: running commands, and skipping steps whose inputs have not changed.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const root = resolve(dirname(fileURLToPath(import.meta.url)), "../..");
export const inRoot = (...parts) => join(root, ...parts);

/** Progress goes to stderr, so that stdout holds only what was asked for: `npm pack` prints a file name there. */
export const say = (message) => console.error(message);

export function fail(message) {
  say(message);
  process.exit(1);
}

/** Runs a command in the repository, and ends the script if it fails. */
export function run(command, args, options = {}) {
  const shell = process.platform === "win32" && command === "npm";
  const { status, error } = spawnSync(command, args, { cwd: root, stdio: "inherit", shell, ...options });
  if (status !== 0) fail(`${[command, ...args].join(" ").slice(0, 200)} failed${error ? `: ${error.message}` : ""}`);
}

/** As `run`, for a set-up command, whose output is progress. */
export const runSetUp = (command, args, options) => run(command, args, { stdio: ["ignore", 2, 2], ...options });

/** A command's output, or `undefined` if it cannot be run or fails. */
export function capture(command, args) {
  const { status, stdout } = spawnSync(command, args, { cwd: root, encoding: "utf8" });
  return status === 0 ? stdout : undefined;
}

/** Every file at or under a path of the repository, as a sorted list of such paths. */
export function filesUnder(path) {
  if (!statSync(inRoot(path)).isDirectory()) return [path];
  const names = readdirSync(inRoot(path)).filter((name) => name !== "node_modules");
  return names.sort().flatMap((name) => filesUnder(`${path}/${name}`));
}

export function writeFile(path, contents) {
  mkdirSync(dirname(inRoot(path)), { recursive: true });
  writeFileSync(inRoot(path), contents);
}

/** Runs `work`, unless its outputs exist and it last ran on the same inputs, as `variant` or as `orVariant`. */
export async function step(title, { inputs, outputs, variant = "", orVariant = variant }, work) {
  const hash = createHash("sha256");
  for (const file of inputs.flatMap(filesUnder)) hash.update(file).update(readFileSync(inRoot(file)));
  const digests = [variant, orVariant].map((name) => hash.copy().update(name).digest("hex"));
  const stamp = `target/stamps/${title.replace(/\W+/g, "-")}`;
  const isDone = [stamp, ...outputs].every((path) => existsSync(inRoot(path)));
  if (isDone && digests.includes(readFileSync(inRoot(stamp), "utf8"))) return say(`✓ ${title}: up to date`);
  say(`… ${title}`);
  rmSync(inRoot(stamp), { force: true });
  const start = performance.now();
  await work();
  writeFile(stamp, digests[0]);
  say(`✓ ${title}: ${((performance.now() - start) / 1000).toFixed(1)} s`);
}
