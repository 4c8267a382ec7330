// What the examples of `margay/models` share.

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { MargayError } from "margay";

/** A path as the user meant it: npm runs a script in the package's folder, wherever the command was typed. */
export const asTyped = (path: string): string => resolve(process.env.INIT_CWD ?? ".", path);

/** A model's source: a path if there is something there, or else a name or a URL. */
export const sourceOf = (given: string): string => (existsSync(asTyped(given)) ? asTyped(given) : given);

export function fail(message: string): never {
  console.error(message);
  process.exit(1);
}

/** Ends the process with the message alone where the fault is in its arguments or its files. */
export function reportErrors(): void {
  process.on("uncaughtException", (error) =>
    fail(error instanceof MargayError || "code" in error ? error.message : `${error.stack}`),
  );
}
