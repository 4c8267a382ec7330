import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { disagreements } from "../../support/stateful-programs.mjs";

test("random functions with changing state, lengths and reads give eager's bits under jit", async () => {
  assert.deepEqual(await disagreements(m, 400), []);
});
