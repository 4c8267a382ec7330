// The packed tarball, installed in projects outside the repository.
import assert from "node:assert/strict";
import { execFile, execFileSync, spawn } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify, stripVTControlCharacters } from "node:util";
import { inRoot } from "../../../scripts/lib/steps.mjs";

export const inHosts = (...parts) => inRoot("tests/full/hosts", ...parts);

export const scratch = realpathSync(mkdtempSync(join(tmpdir(), "margay-hosts-")));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

/** npm and the test runner hand their own settings down, which would lead a child back to this repository. */
const INHERITED = /^(npm_(config_local_prefix|package_)|NODE_TEST_CONTEXT|NODE_PATH|MARGAY_)/;

export const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !INHERITED.test(name))),
  MARGAY_CACHE: join(scratch, "models"),
  NO_COLOR: "1",
  DENO_DIR: join(scratch, "deno"),
  // No tool reports to its makers, or looks for an update.
  DENO_NO_UPDATE_CHECK: "1",
  DO_NOT_TRACK: "1",
  NEXT_IGNORE_INCORRECT_LOCKFILE: "1",
  NEXT_TELEMETRY_DISABLED: "1",
  npm_config_audit: "false",
  npm_config_fund: "false",
  npm_config_update_notifier: "false",
};

/** Runs a command to its end, and gives its `stdout` and `stderr`. A failure's message holds both. */
export function run(cwd, command, args, options = {}) {
  return promisify(execFile)(command, args, { cwd, env, timeout: 600_000, ...options }).catch((error) =>
    assert.fail(`${error.message}${error.stdout ?? ""}`),
  );
}

/** The command line of one version of Node, up to the script. */
export async function node(major) {
  if (process.versions.node.startsWith(`${major}.`)) return [process.execPath];
  const path = process.env[`NODE_${major}`] ?? inRoot(`target/node${major}/bin/node`);
  assert.ok(existsSync(path), `These tests need Node ${major}: set NODE_${major} to its path`);
  assert.match((await run(inRoot(), path, ["--version"])).stdout, new RegExp(`^v${major}\\.`));
  return [path];
}

/** Starts a Node server that lasts as long as the test, and gives the loopback URL that it prints. */
export function startServer(t, cwd, args) {
  const child = spawn(process.execPath, args, { cwd, env });
  t.after(() => child.kill());
  let output = "";
  return new Promise((found, failed) => {
    child.on("exit", () => failed(new Error(`the server ended: ${output}`)));
    for (const stream of [child.stdout, child.stderr])
      stream.on("data", (chunk) => {
        output += chunk;
        const url = stripVTControlCharacters(output).match(/(http:\/\/127\.0\.0\.1:\d+)\D/)?.[1];
        if (url !== undefined) found(url);
      });
  });
}

function pack() {
  const options = { cwd: inRoot(), env, encoding: "utf8", stdio: "pipe" };
  return join(scratch, execFileSync("npm", ["pack", "--pack-destination", scratch], options).trim().split("\n").at(-1));
}

let packed;

/** The tarball that `MARGAY_TARBALL` names, or else this repository's, packed once. */
export function tarball() {
  packed ??= process.env.MARGAY_TARBALL ? resolve(process.env.MARGAY_TARBALL) : pack();
  return packed;
}

/** A new project with the files of `app`, and margay installed from `source`. `peers` adds those of `margay/models`. */
export async function newProject({ peers = false, source = tarball(), options } = {}) {
  const project = mkdtempSync(join(scratch, "project-"));
  writeFileSync(join(project, "package.json"), '{ "private": true }\n');
  await run(project, "npm", ["install", "--prefer-offline", source], options);
  cpSync(inHosts("app"), project, { recursive: true });
  for (const scope of peers ? ["node_modules/@huggingface", "node_modules/@audio"] : [])
    cpSync(inRoot(scope), join(project, scope), { recursive: true });
  return project;
}

const projects = new Map();

/** As `newProject`, but shared by the tests that only add files to it. */
export function sharedProject(peers) {
  if (!projects.has(peers)) projects.set(peers, newProject({ peers }));
  return projects.get(peers);
}
