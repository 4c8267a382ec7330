// Runs each `ts` and `js` block of the README and the docs as a module of its own, against the built package.
// A block marked `nocheck` is a fragment. In the others, `console.log(x); // => text` also checks what is printed.
import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { afterEach, test } from "node:test";
import { pathToFileURL } from "node:url";
import { transformSync } from "esbuild";
import * as m from "margay";
import { filesUnder, inRoot, writeFile } from "../../scripts/lib/steps.mjs";

/** Inside the package, so that a block can import it by name. */
const FOLDER = "target/docs";
const pages = ["README.md", ...filesUnder("docs")].filter((page) => page.endsWith(".md") && existsSync(inRoot(page)));

function blocksOf(page) {
  const text = readFileSync(inRoot(page), "utf8");
  return [...text.matchAll(/^( *)```(\w*)(.*)\n([\s\S]*?)^\1```/gm)]
    .filter(([, , language, marks]) => /^(ts|js|typescript|javascript)$/.test(language) && !/\bnocheck\b/.test(marks))
    .map(({ 4: source, index }) => ({ page, source, line: text.slice(0, index).split("\n").length }));
}

/** The block's own `console`, which prints nothing. Spacing does not count in a comparison. */
const PRELUDE = `import $assert from "node:assert/strict";
import { format as $format } from "node:util";
const console = { ...globalThis.console, log() {} };
const $prints = (expected, ...values) => $assert.equal($format(...values).replace(/\\s/g, ""), expected.replace(/\\s/g, ""));
`;

const withChecks = (source) =>
  source.replace(
    /console\.log\((.*)\); \/\/ => (.*)$/gm,
    (_, values, text) => `$prints(${JSON.stringify(text)}, ${values});`,
  );

const blocks = pages.flatMap(blocksOf);
rmSync(inRoot(FOLDER), { recursive: true, force: true });
afterEach(() => m.setPrintoptions({ profile: "default" }));

test("the docs have blocks to run", () => assert.ok(blocks.length >= 10));

for (const { page, line, source } of blocks) {
  test(`${page}, line ${line}`, async () => {
    const file = `${FOLDER}/${page.replaceAll("/", "-")}-${line}.mjs`;
    writeFile(file, transformSync(PRELUDE + withChecks(source), { loader: "ts", target: "node20" }).code);
    m.manualSeed(0);
    await import(pathToFileURL(inRoot(file)));
  });
}

test("links between pages lead somewhere", () => {
  const broken = pages.flatMap((page) => {
    const text = readFileSync(inRoot(page), "utf8").replace(/```[\s\S]*?```|`.*?`/g, "");
    const targets = [...text.matchAll(/\]\(([^):#]+)(#[^)]*)?\)/g)].map(([, target]) => target);
    return targets.filter((target) => !existsSync(inRoot(page, "..", target))).map((target) => `${page}: ${target}`);
  });
  assert.deepEqual(broken, []);
});
