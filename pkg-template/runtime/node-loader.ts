// Loads the bundle in Node, through V8's code cache: parsing it would be most of the time that an import takes.
// The first process to import it writes the cache as it ends, beside the bundle, if it may write there.
import { accessSync, constants, readFileSync, renameSync, writeFileSync } from "node:fs";
import { Script } from "node:vm";

/** A hash of the bundle. V8 itself checks only its length. */
declare const MARGAY_BUNDLE_HASH: string;

function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

const addedFlags: string[] = [];

function setFlags(flags: readonly string[], prefix: string): void {
  for (const flag of flags) (require("node:v8") as typeof import("node:v8")).setFlagsFromString(prefix + flag);
}

/** Turns one of V8's flags on for good. */
export function turnOnFlag(flag: string): void {
  addedFlags.push(flag);
  setFlags([flag], "--");
}

/** Runs `body` with one of V8's flags on, if `node:v8` has been loaded for another: loading it costs what a flag saves. */
export function withFlag<T>(flag: string, body: () => T): T {
  const flags = addedFlags.length > 0 ? [flag] : [];
  setFlags(flags, "--");
  try {
    return body();
  } finally {
    setFlags(flags, "--no-");
  }
}

/** A cache holds only under the flags that it was made with, so those are the ones that the next process starts with. */
function cacheOf(script: Script): Buffer {
  setFlags(addedFlags, "--no-");
  try {
    return script.createCachedData();
  } finally {
    setFlags(addedFlags, "--");
  }
}

function loadThroughCache(): object | undefined {
  // A test runner's sandbox has a realm of its own, and a bundler leaves no file to read.
  const isPlainNode = !("Bun" in globalThis || "Deno" in globalThis) && readFileSync instanceof Function;
  if (!isPlainNode || process.env.NODE_DISABLE_COMPILE_CACHE || process.env.NODE_V8_COVERAGE) return undefined;
  const filename = attempt(() => `${__dirname}/margay.cjs`) ?? "";
  const source = attempt(() => readFileSync(filename, "latin1"));
  if (!source?.endsWith(`//${MARGAY_BUNDLE_HASH}\n`)) return undefined;
  const file = `${__dirname}/${MARGAY_BUNDLE_HASH}-${process.versions.v8}-${process.arch}.cache`;
  const cachedData = attempt(() => readFileSync(file));
  const script = new Script(`(function (module, require, __dirname) {${source}})`, { filename, cachedData });
  if (cachedData === undefined || script.cachedDataRejected) {
    const write = (): void => {
      accessSync(__dirname, constants.W_OK);
      // Renamed into place, so that no other process or thread reads half of it.
      const partial = `${file}.${Math.random()}.cache`;
      writeFileSync(partial, cacheOf(script), { flush: true });
      renameSync(partial, file);
    };
    process.once("exit", () => attempt(write));
  }
  const bundle = { exports: {} };
  script.runInThisContext()(bundle, module.require.bind(module), __dirname);
  return bundle.exports;
}

/** A function for each entry point, which runs it and gives its exports. */
export const entries: object = loadThroughCache() ?? require("./margay.cjs");

/** `import()`, which code from the cache cannot call. */
export const importModule = (name: string): Promise<unknown> => import(/* webpackIgnore: true */ name);

/** `require` of an optional package, in a form that bundlers neither follow nor warn of. */
export function requireModule(name: string): unknown {
  const { createRequire }: typeof import("node:module") = require("node:module");
  return createRequire(attempt(() => __filename) ?? process.argv[1])(name);
}
