// What `init` asks of Dawn, and adapters in compatibility mode.
import assert from "node:assert/strict";
import { test } from "node:test";
import { inNode } from "../support/dawn.mjs";

test("Dawn is asked for shader-f16, and for its unsafe features only on request", () => {
  const flagsGiven = async (m) => {
    const { createRequire } = await import("node:module");
    const require = createRequire(`${process.cwd()}/`);
    // The package takes `create` from its native addon, so the spy goes on the addon before the package is loaded.
    const [load, given] = [require.extensions[".node"], []];
    require.extensions[".node"] = (addon, file) => {
      load(addon, file);
      const { create, globals } = addon.exports;
      addon.exports = { globals, create: (flags) => given.push(...flags) && create(flags) };
    };
    await m.init({ device: "webgpu" });
    return given;
  };
  assert.deepEqual(inNode(flagsGiven, { MARGAY_DAWN_FEATURES: "" }), [
    "enable-dawn-features=vulkan_enable_f16_on_nvidia",
  ]);
  assert.deepEqual(inNode(flagsGiven, { MARGAY_DAWN_FEATURES: "allow_unsafe_apis" }), [
    "enable-dawn-features=vulkan_enable_f16_on_nvidia,allow_unsafe_apis",
  ]);
});

/** Runs some kernels of each family on a host whose only adapter is in compatibility mode. */
async function inCompatibilityMode(m) {
  const gpu = (await import("webgpu")).create([]);
  const requestAdapter = async (options) =>
    options.featureLevel === "compatibility" ? gpu.requestAdapter(options) : null;
  Object.defineProperty(globalThis, "navigator", { value: { gpu: { requestAdapter } }, configurable: true });
  await m.init({ device: "webgpu" });
  const { agree, onCpu } = await import("./tests/full/webgpu/support.mjs");
  const F = m.nn.functional;
  const [long, square, images] = [[2 ** 20], [96, 96], [2, 4, 40, 16]].map((shape) => m.randn(shape, onCpu));
  const near = { rtol: 1e-4, atol: 1e-3 };
  await agree("a long row", [long], (x) => [x.mean(), x.amax(), x.softmax(0).sum(), x.argmax()], near);
  await agree("matrices", [square], (x) => [x.matmul(x), x.sort(1)[0], x.cumsum(1), F.layerNorm(x, [96])], near);
  await agree("attention", [images], (x) => F.scaledDotProductAttention(x, x, x), near);
  await agree("convolution", [images], (x) => F.conv2d(x, x.narrow(2, 0, 3).narrow(3, 0, 3)), near);
  return m.gpuDevice().features.has("core-features-and-limits");
}

test("an adapter in compatibility mode is taken where there is no other", () => {
  assert.equal(inNode(inCompatibilityMode), false);
});
