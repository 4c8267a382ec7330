import assert from "node:assert/strict";
import { test } from "node:test";
import { inNode } from "../support/dawn.mjs";
import { testInPage } from "../support/webgpu.mjs";

testInPage("the queue", "queue");
testInPage("temporaries that nobody disposes", "eviction");

test("in Node, a long wait for the GPU sleeps", () => {
  const { sleeps, value } = inNode(async (m) => {
    await m.init({ device: "webgpu" });
    const [x, { wait }] = [m.ones([512, 512]), Atomics];
    let sleeps = 0;
    Atomics.wait = (...args) => {
      sleeps++;
      return wait(...args);
    };
    const [value] = await x.matmul(x).matmul(x).data();
    return { sleeps, value };
  });
  assert.equal(value, 512 * 512);
  assert.ok(sleeps > 0);
});
