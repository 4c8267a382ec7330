// What the API's reference and its report share.
import { existsSync, readFileSync } from "node:fs";
import { ADD_ONS, ENTRIES } from "./bundling.mjs";
import { fail, inRoot, writeFile } from "./steps.mjs";

/** Each entry point as users import it, with its source under `pkg-template`. The main one is first. */
export const entryPoints = Object.entries({ ...ENTRIES, ...ADD_ONS }).map(([name, source]) => ({
  name: name === "index" ? "margay" : `margay/${name}`,
  source,
}));

export const byName = (a, b) => (a.name < b.name ? -1 : Number(a.name > b.name));

/** TypeScript without its comments and its layout. */
export const oneLine = (text) =>
  text
    .replace(/\/\*[\s\S]*?\*\/|import\("[^"]*"\)\./g, "")
    .replace(/\s+/g, " ")
    .replace(/([([<]) /g, "$1")
    .replace(/[,;]? ([)\]])/g, "$1")
    .replace(/[,;] }/g, " }")
    .replace(/([=:]) \|/g, "$1")
    .trim();

/** Writes a generated file that is checked in; with `--check`, fails if it differs. */
export function publish(path, text) {
  if (!process.argv.includes("--check")) return writeFile(path, text);
  const stored = existsSync(inRoot(path)) ? readFileSync(inRoot(path), "utf8") : "";
  if (stored === text) return;
  const only = (sign, ours, theirs) => {
    const known = new Set(theirs.split("\n"));
    return ours.split("\n").flatMap((line) => (known.has(line) ? [] : `${sign} ${line}`));
  };
  const changes = [...only("-", stored, text).slice(0, 20), ...only("+", text, stored).slice(0, 20)];
  fail([...changes, `${path} is stale. If the change is meant, run npm run lint -- --fix`].join("\n"));
}
