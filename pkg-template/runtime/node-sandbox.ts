// jest runs each test file in a realm of its own, with a new instance of margay. Node's own modules stay in the main realm.

const modules: typeof import("node:module") = require("node:module");

/** Whether margay runs in such a realm. */
export const isSandboxed = (): boolean => !(modules.createRequire instanceof Function);

/** The global object of Node's main realm. */
export function mainRealm(): typeof globalThis {
  const { runInThisContext }: typeof import("node:vm") = require("node:vm");
  return runInThisContext("globalThis");
}

/** `import()` through Node's own loader, as if `from` had called it. The sandbox's loader takes no ES module. */
export function importInMainRealm(name: string, from: string): Promise<unknown> {
  const importer = new modules.Module(from) as NodeJS.Module & { _compile(code: string, filename: string): void };
  importer._compile("module.exports = (name) => import(name);", from);
  return importer.exports(name);
}

const WORKERS = Symbol.for("margay.sandboxedWorkers");
const ownWorkers: { terminate(): unknown }[] = [];

/**
 * Nothing tells an instance that its test file has ended, and its workers would hold its memory for good. So each
 * instance that starts a worker stops those of the instance before it.
 */
export function supersedeWorkers(worker: { terminate(): unknown }): void {
  const realm = mainRealm() as { [WORKERS]?: typeof ownWorkers };
  if (realm[WORKERS] !== ownWorkers) for (const earlier of realm[WORKERS] ?? []) earlier.terminate();
  realm[WORKERS] = ownWorkers;
  ownWorkers.push(worker);
}
