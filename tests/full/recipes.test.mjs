// The recipe that needs a browser. `tests/quick/docs.test.mjs` runs the others.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { inRoot, writeFile } from "../../scripts/lib/steps.mjs";
import { withDevServer, withPage } from "../support/browser.mjs";

test("a model that is kept in a browser trains on from one visit to the next", async () => {
  const [, source] = readFileSync(inRoot("docs/recipes.md"), "utf8").match(/```ts nocheck\n([\s\S]*?)```/);
  writeFile("target/recipes/visit.ts", source.replace(/console\.log\((.*)\);/, "export default $1;"));
  const weights = await withDevServer(".", (url) =>
    withPage(`${url}tests/support/page.html`, async (page) => {
      const found = [];
      for (let visit = 0; visit < 3; visit++) {
        await page.reload();
        found.push(await page.evaluate(async () => (await import("/target/recipes/visit.ts")).default));
      }
      return found;
    }),
  );
  // A visit moves the weight by nearly 1, from a start between -1 and 1.
  for (const visit of [1, 2]) assert.ok(Math.abs(weights[visit] - weights[visit - 1] - 0.85) < 0.15, String(weights));
});
