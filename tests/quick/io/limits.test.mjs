import assert from "node:assert/strict";
import { test } from "node:test";
import { runScript } from "../../support/process.mjs";

test("input past each parser's limits is refused in 128 MB of heap and 256 MB of wasm memory", () => {
  const flags = ["--max-old-space-size=128", "--wasm-max-mem-pages=4096"];
  const megabytes = Number(runScript('await import("./tests/quick/io/past-limits.mjs");', flags));
  assert.ok(megabytes < 700, `the peak was ${megabytes} MB`);
});
