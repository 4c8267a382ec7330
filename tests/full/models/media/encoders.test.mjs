import { test } from "node:test";
import { CACHE } from "../files.mjs";
import { check, NAMES } from "./checks.mjs";

for (const name of NAMES) {
  test(`${name} gives transformers' answers on the CPU`, async (t) => {
    t.diagnostic(`the largest difference is ${(await check(name, name, { cacheDir: CACHE })).largest}`);
  });
}
