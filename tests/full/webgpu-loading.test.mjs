// The WebGPU backend is a file of its own, which a page downloads only when `init` has a GPU to use.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { inRoot } from "../../scripts/lib/steps.mjs";
import { withGpuPage } from "../support/webgpu.mjs";

/** Text that only a shader or its runner has. */
const GPU_CODE = /@compute|createBindGroup|copyBufferToBuffer/;

/** The files of the package that a page has fetched. */
async function fetchedBy(page) {
  const urls = await page.evaluate(() => performance.getEntriesByType("resource").map(({ name }) => name));
  return urls.filter((url) => url.includes("/dist/")).map((url) => new URL(url).pathname);
}

/** Calls `init`, takes a training step, and gives the device of the gradient, or the error of `init`. */
const train = (page, options) =>
  page.evaluate(async (options) => {
    const m = globalThis.margay;
    const refusal = await m.init(options).then(() => undefined, String);
    const layer = new m.nn.Linear(2, 1);
    const ones = m.ones([3, 2]);
    m.jit((x) => layer.forward(x).sum().backward())(ones);
    return [refusal ?? layer.bias.grad.device, ...(await layer.bias.grad.data())];
  }, options);

test("a page that stays on the CPU downloads nothing of the GPU's", () =>
  withGpuPage(async (page) => {
    // The only adapter is a software one, which `init` passes over.
    assert.deepEqual(await train(page, {}), ["cpu", 3]);
    const before = await fetchedBy(page);
    assert.ok(before.includes("/dist/modules/index.js"));
    for (const file of before) assert.doesNotMatch(readFileSync(inRoot(file), "utf8"), GPU_CODE, file);
    assert.doesNotMatch(readFileSync(inRoot("dist/node/margay.wasm"), "latin1"), GPU_CODE);

    assert.deepEqual(await train(page, { device: "webgpu" }), ["webgpu", 3]);
    assert.deepEqual((await fetchedBy(page)).slice(before.length), ["/dist/browser/webgpu.js"]);
  }));

// A bundler may turn such an import into one of the application's entry, which may be waiting for `init`.
test("the backend's file imports nothing", () => {
  assert.doesNotMatch(readFileSync(inRoot("dist/browser/webgpu.js"), "utf8"), /\b(import|from) ?["{*]/);
});

test("if the backend's file fails to load, init says so and the CPU works", () =>
  withGpuPage(async (page) => {
    const broken = { contentType: "text/javascript", body: 'throw new Error("cut short");' };
    await page.route(/\/dist\/browser\/webgpu\.js/, (route) => route.fulfill(broken));
    const refusal = "DeviceError: init: margay's WebGPU code did not load (cut short)";
    assert.deepEqual(await train(page, { device: "webgpu" }), [refusal, 3]);
  }));
