// Checks for Node and Rust, and installs the rest: the wasm target and the npm packages.
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { capture, fail, inRoot, runSetUp, say } from "./steps.mjs";

export const WASM_TARGET = "wasm32-unknown-unknown";

export function requireNode() {
  if (Number.parseInt(process.versions.node, 10) < 20) {
    fail(`margay needs Node 20 or later, and this is ${process.version}: get it from https://nodejs.org`);
  }
}

export function requireRust() {
  // A shell that was open while rustup was installed does not have it on its path yet.
  if (capture("cargo", ["--version"]) === undefined) {
    process.env.PATH += delimiter + join(process.env.CARGO_HOME ?? join(homedir(), ".cargo"), "bin");
  }
  const found = capture("rustc", ["--version"])?.match(/ 1\.(\d+)/);
  if (!found) {
    const hasRustup = capture("rustup", ["--version"]) !== undefined;
    fail(
      `Building margay needs Rust: ${hasRustup ? "run `rustup default stable`" : "install rustup from https://rustup.rs"}`,
    );
  }
  const [, needed] = readFileSync(inRoot("Cargo.toml"), "utf8").match(/rust-version = "1\.(\d+)/);
  if (Number(found[1]) < Number(needed))
    fail(`Building margay needs Rust 1.${needed} or later: run \`rustup update stable\``);
  if (process.platform !== "win32" && capture("cc", ["--version"]) === undefined) {
    fail("Rust needs a C linker: run `apt install gcc`, `xcode-select --install` or your system's equivalent");
  }
  const libraries = capture("rustc", ["--print", "target-libdir", "--target", WASM_TARGET])?.trim();
  if (!libraries || !existsSync(libraries)) {
    say("… Rust's wasm target");
    runSetUp("rustup", ["target", "add", WASM_TARGET]);
  }
}

const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

/**
 * Installs a folder's npm packages, unless each is there at the version in its lock file. `npm ci` refuses a lock file
 * that lacks some platform's optional package, so such a one is not `complete`.
 */
export function installPackages(folder, title, { complete = true } = {}) {
  const { packages } = readJson(inRoot(folder, "package-lock.json"));
  const isInstalled = (name) => {
    const manifest = inRoot(folder, "node_modules", name, "package.json");
    return existsSync(manifest) && readJson(manifest).version === packages[`node_modules/${name}`].version;
  };
  if (Object.keys({ ...packages[""].dependencies, ...packages[""].devDependencies }).every(isInstalled)) {
    return say(`✓ ${title}: up to date`);
  }
  say(`… ${title}`);
  // Inside `npm pack --dry-run` or `npm install --global`, npm would hand those settings down.
  const flags = ["--ignore-scripts", "--include=dev", "--no-audit", "--no-fund", "--dry-run=false", "--global=false"];
  runSetUp("npm", [...(complete ? ["ci"] : ["install", "--no-save"]), ...flags], { cwd: inRoot(folder) });
}
