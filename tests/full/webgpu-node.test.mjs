// WebGPU in Node, through the `webgpu` package on Chromium's software Vulkan driver.
import assert from "node:assert/strict";
import { test } from "node:test";
import { inRoot } from "../../scripts/lib/steps.mjs";
import { inNode } from "../support/dawn.mjs";

test("a model trains, is read with data(), and lets the process end", () => {
  const { chosen, loss, fallbacks, refusals, text, peak } = inNode(async (m) => {
    const chosen = (await m.init()).device;
    await m.init({ device: "webgpu" });
    const [x, y] = [
      m.tensor([
        [0, 0],
        [0, 1],
        [1, 0],
        [1, 1],
      ]),
      m.tensor([[0], [1], [1], [0]]),
    ];
    m.manualSeed(1);
    const model = new m.nn.Sequential(
      new m.nn.Linear(2, 8),
      new m.nn.Tanh(),
      new m.nn.Linear(8, 1),
      new m.nn.Sigmoid(),
    );
    const optimizer = new m.Optim.Adam(model.parameters(), { lr: 0.1 });
    let [loss, peak] = [null, 0];
    for (let step = 0; step < 150; step++) {
      optimizer.zeroGrad();
      loss = m.nn.functional.binaryCrossEntropy(model.forward(x), y).mul(0.5);
      loss.backward();
      optimizer.step();
      m.empty([2 ** 21]);
      const { live, cached } = m.memory({ collect: false }).gpu;
      peak = Math.max(peak, live + cached);
    }
    const refusals = [() => x.val(), () => loss.item(), () => x.nonzero(), () => x.equal(x), () => x.unique()].map(
      (read) => {
        try {
          return read();
        } catch (error) {
          return String(error);
        }
      },
    );
    return {
      chosen,
      loss: (await loss.data())[0],
      fallbacks: m.info().gpu.cpuFallbacks,
      refusals,
      text: String(x),
      peak,
    };
  });
  assert.deepEqual([chosen, fallbacks, text], ["cpu", 0, "tensor(..., size=(4, 2), device=webgpu)"]);
  assert.ok(loss < 0.01, `the loss is ${loss}`);
  assert.ok(peak < 200 * 2 ** 20, `a loop that dropped 1.2 GB held ${peak} bytes`);
  for (const refusal of refusals) assert.match(refusal, /^DeviceError: \w+: .*data\(\)/);
});

test("without a driver init says why, and the CPU works", () => {
  const [refusal, sum] = inNode(
    async (m) => [await m.init({ device: "webgpu" }).catch(String), m.ones([3]).sum().item()],
    { VK_ICD_FILENAMES: inRoot("no-such-driver.json") },
  );
  assert.match(refusal, /^DeviceError: init: WebGPU offers no adapter/);
  assert.equal(sum, 3);
});
