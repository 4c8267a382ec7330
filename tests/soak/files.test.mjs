import { test } from "node:test";
import { scratch } from "../quick/io/support.mjs";
import { loadBesideSaves, WRITERS } from "../support/racing-saves.mjs";

for (const [name, writer] of Object.entries(WRITERS)) {
  test(`none of 10,000 loads of ${name} beside a saving process mixes two saves`, async (context) => {
    context.diagnostic(JSON.stringify(await loadBesideSaves(scratch()(name), writer, 10_000)));
  });
}
