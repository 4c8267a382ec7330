// Loads the main bundle and the optional packages in Node, Bun and Deno.
import { importInMainRealm, isSandboxed } from "./node-sandbox.js";

const modules: typeof import("node:module") & { enableCompileCache?(): unknown } = require("node:module");

// Parsing the bundle is much of the time that an import takes. Node has a cache for that from version 22.8 on.
modules.enableCompileCache?.();

/** The main bundle's exports: see `scripts/lib/build-node.mjs`. */
export const bundle: object = require("./margay.cjs");

/** An application that is bundled as an ES module has no `__filename`. */
const thisFile = (): string => (typeof __filename === "string" ? __filename : process.argv[1]);

/** `import()` of an optional package, in a form that bundlers neither follow nor warn of. */
export function importModule(name: string): Promise<unknown> {
  return isSandboxed() ? importInMainRealm(name, thisFile()) : import(/* webpackIgnore: true */ name);
}

/** `require` of an optional package, in a form that bundlers neither follow nor warn of. */
export function requireModule(name: string): unknown {
  return modules.createRequire(thisFile())(name);
}
