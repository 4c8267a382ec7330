import assert from "node:assert/strict";
import { test } from "node:test";
import { assertClose } from "../support/assert.mjs";
import { withDevServer, withPage } from "../support/browser.mjs";

/** It runs in the page. The default device stays the CPU, so each transform has to follow its arguments. */
async function onBothDevices() {
  const m = globalThis.margay;
  await m.init({ device: "webgpu" });
  await m.init({ device: "cpu" });
  m.manualSeed(0);
  const inputs = [m.randn([2, 1, 3]), m.randn([4, 1, 5]), m.randn([2])];
  const features = (w, x) => m.cat([m.nn.functional.conv1d(x, w).tanh().flatten(), x.flatten()]);
  const loss = (w, x) => features(w, x).square().sum();
  m.defineOp("twice", {
    forward: ([x], output) => output.set(x.map((value) => 2 * value)),
    backward: (grad) => grad.mul(2),
  });
  const calls = [
    (w, x, unused) => m.grad(loss, [0, 2])(w, x.select(0, 0), unused),
    (w, x) => m.vmap(m.grad(loss), [null, 0], { chunkSize: 3 })(w, x),
    (w, x) => m.grad((w) => m.vmap(loss, [null, 0])(w, x).sum())(w),
    (w, x) => m.jvp(m.vmap(features, [null, 0]), [w, x], [w, x]),
    (w, x) => m.hessian(loss)(w, x.select(0, 0)),
    (_, x) => m.vmap(m.grad((row) => m.customOp("twice", row).square().sum()))(x),
  ];
  const on = (device) => calls.flatMap((call) => call(...inputs.map((x) => x.to(device))));
  const [expected, profile] = [on("cpu"), await m.profile(async () => on("webgpu"))];
  const read = (tensors) => Promise.all(tensors.map(async (x) => [...(await x.data())]));
  return {
    expected: await read(expected),
    actual: await read(profile.result),
    devices: [...profile.result, profile.ops.find(({ name }) => name === "conv")].map(({ device }) => device),
  };
}

test("the transforms give the CPU's answers on WebGPU", async () => {
  const { actual, expected, devices } = await withDevServer(".", (url) =>
    withPage(`${url}tests/support/page.html`, (page) => page.evaluate(onBothDevices), { gpu: true }),
  );
  assert.deepEqual(new Set(devices), new Set(["webgpu"]));
  assertClose(actual, expected, { rtol: 1e-3, atol: 1e-3 });
});
