import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { inRoot } from "../../scripts/lib/steps.mjs";

test("npm start trains on all of MNIST to 98%", () => {
  const output = execFileSync("npm", ["start"], { cwd: inRoot(), encoding: "utf8", stdio: "pipe" });
  assert.match(output, /60000 training images, 10000 test images/);
  assert.match(output, /\d+ images\/s/);
  assert.ok(Number(output.match(/test accuracy ([\d.]+)%/)[1]) >= 98, output);
});
