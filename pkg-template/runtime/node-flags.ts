// V8's flags, which hold for every thread of the process.
import { commandLine } from "./node-system.js";

/** V8 cannot be asked whether its flags are frozen. Node and Electron leave them open unless told to, and NW.js does not. */
export function areFrozen(): boolean {
  const freezes = (argument: string): boolean => /^--?freeze[-_]flags[-_]after[-_]init$/.test(argument);
  return "nw" in process.versions || [...process.execArgv, ...commandLine()].some(freezes);
}

/** Sets a flag, and tells whether it could. Setting a frozen one would abort the process, past any `catch`. */
export function setFlag(flag: string): boolean {
  if (areFrozen()) return false;
  // Loaded only now, as it would slow every start.
  const v8: typeof import("node:v8") = require("node:v8");
  v8.setFlagsFromString(flag);
  return true;
}

/** Calls `run` with some boolean flags set, which must not be frozen. Those that this changed are then set back. */
export function withFlags(names: readonly string[], run: () => void): void {
  // The tag is a hash of the flags.
  const { cachedDataVersionTag, setFlagsFromString }: typeof import("node:v8") = require("node:v8");
  const changed = names.filter((name) => {
    const before = cachedDataVersionTag();
    setFlagsFromString(`--${name}`);
    return cachedDataVersionTag() !== before;
  });
  try {
    run();
  } finally {
    for (const name of changed) setFlagsFromString(`--no-${name}`);
  }
}
