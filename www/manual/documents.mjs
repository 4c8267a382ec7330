// The repository's documents, which the manual is made of.
import { readFileSync } from "node:fs";
import { filesUnder, inRoot } from "../../scripts/lib/steps.mjs";

export const ABOUT = ["CONTRIBUTING.md", "CHANGELOG.md"];
export const REFERENCE = "docs/api.md";

export const read = (path) => readFileSync(inRoot(path), "utf8").replaceAll("\r\n", "\n");

/** The README, then the pages of `docs` in the order of its table of them, then any that it leaves out. */
export function documents() {
  const readme = read("README.md");
  const place = (path) => readme.lastIndexOf(`(${path})`) + 1 || readme.length;
  const docs = filesUnder("docs").filter((path) => path.endsWith(".md"));
  return ["README.md", ...docs.sort((a, b) => place(a) - place(b)), ...ABOUT];
}

/** A document's path in the manual, without an extension. */
export const pageOf = (path) => (path === "README.md" ? "index" : path.replace(/^docs\/|\.md$/g, ""));

export const titleOf = (text) => text.match(/^# (.*)/m)?.[1].replaceAll("`", "");
