// Loads the bundle in Node, through V8's code cache: parsing it would be most of the time that an import takes.
// The first process to import it writes the cache as it ends, beside the bundle, if it may write there.
import { accessSync, closeSync, constants, openSync, readSync, renameSync, writeFileSync } from "node:fs";
import { Script } from "node:vm";

/** A hash of the bundle. V8 itself checks only its length. */
declare const MARGAY_BUNDLE_HASH: string;
declare const MARGAY_BUNDLE_BYTES: number;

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

/** Each of the large files of start-up is read here in turn, as touching fresh memory costs more than the reading. */
let scratch: Buffer<ArrayBuffer> | undefined;
const SCRATCH_BYTES = 2 ** 22;

/** A file's bytes between two texts. They last until the next call. */
function readBriefly(filename: string, head = "", tail = ""): Buffer<ArrayBuffer> {
  scratch ??= Buffer.allocUnsafe(SCRATCH_BYTES);
  const file = openSync(filename, "r");
  let end = scratch.write(head);
  try {
    for (let count = 1; count > 0; end += count) count = readSync(file, scratch, end, SCRATCH_BYTES - end, null);
  } finally {
    closeSync(file);
  }
  if (end + tail.length >= SCRATCH_BYTES) throw new RangeError(`${filename} is too large`);
  return scratch.subarray(0, end + scratch.write(tail, end));
}

/** The bytes of a wasm file, which is the last that start-up reads. */
export function readLast(filename: string): Uint8Array<ArrayBuffer> {
  const bytes = readBriefly(filename);
  scratch = undefined;
  return bytes;
}

/** The bundle's text as a function, if the file is still the one that was built. Joining strings would copy it again. */
function readAsFunction(filename: string): string | undefined {
  const [head, tail] = ["(function (module, require, __dirname) {", "})"];
  const source = readBriefly(filename, head, tail).toString("latin1");
  const isWhole = source.length === head.length + MARGAY_BUNDLE_BYTES + tail.length;
  return isWhole && source.endsWith(`//${MARGAY_BUNDLE_HASH}\n${tail}`) ? source : undefined;
}

function loadThroughCache(): object | undefined {
  // A test runner's sandbox has a realm of its own, and a bundler leaves no file to read.
  const isPlainNode = !("Bun" in globalThis || "Deno" in globalThis) && readSync instanceof Function;
  if (!isPlainNode || process.env.NODE_DISABLE_COMPILE_CACHE || process.env.NODE_V8_COVERAGE) return undefined;
  const filename = attempt(() => `${__dirname}/margay.cjs`) ?? "";
  const source = attempt(() => readAsFunction(filename));
  if (source === undefined) return undefined;
  const file = `${__dirname}/${MARGAY_BUNDLE_HASH}-${process.versions.v8}-${process.arch}.cache`;
  const cachedData = attempt(() => readBriefly(file));
  const script = new Script(source, { filename, cachedData });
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
  const loaded = { exports: {} };
  script.runInThisContext()(loaded, module.require.bind(module), __dirname);
  return loaded.exports;
}

/** The main bundle's exports: see `scripts/lib/build-node.mjs`. */
export const bundle: object = loadThroughCache() ?? require("./margay.cjs");

/** `import()`, which code from the cache cannot call. */
export const importModule = (name: string): Promise<unknown> => import(/* webpackIgnore: true */ name);

/** `require` of an optional package, in a form that bundlers neither follow nor warn of. */
export function requireModule(name: string): unknown {
  const { createRequire }: typeof import("node:module") = require("node:module");
  return createRequire(attempt(() => __filename) ?? process.argv[1])(name);
}
