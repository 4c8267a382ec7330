import { test } from "node:test";
import { CACHE } from "../files.mjs";
import { check, NAMES } from "./checks.mjs";
import { testOnGpu } from "./on-gpu.mjs";

for (const name of NAMES) {
  test(`${name} gives transformers' answers on the CPU`, async (t) => {
    t.diagnostic(`the largest difference is ${(await check(name, name, { cacheDir: CACHE })).largest}`);
  });
}

// The slower models are in `tests/soak`.
testOnGpu("cross-encoder/ms-marco-MiniLM-L6-v2");
testOnGpu("microsoft/resnet-50");
