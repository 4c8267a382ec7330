import assert from "node:assert/strict";
import { test } from "node:test";
import { inChromium } from "../support/browser.mjs";
import { testInPage } from "../support/webgpu.mjs";

testInPage("devices, reading and sharing", "devices");
testInPage("elements agree with the CPU", "elements");
testInPage("functions agree with the CPU, in the formulas for hardware", "elements", {
  asHardware: true,
  only: "functions",
});
testInPage("ops along dims agree with the CPU", "dims");
testInPage("ops along dims agree with the CPU, in the kernels for hardware", "dims", { asHardware: true });
testInPage("kernels withstand the liberties that a GPU may take", "liberties");
testInPage("the known answers", "answers");
testInPage("faults", "faults");
testInPage("bad indices and failed checks", "spoilt");
testInPage("synchronous reads through canvases", "canvases");
testInPage("images whose pixels differ from their stated size", "images");
testInPage("memory", "memory");
testInPage("jit and lazy tensors", "graphs");

test("a browser with no adapter gets the CPU, and the reason", async () => {
  const [device, reason, refusal] = await inChromium(async (m) => {
    const { device, reasons } = await m.init();
    return [device, reasons.device, await m.init({ device: "webgpu" }).catch(String)];
  });
  assert.equal(device, "cpu");
  assert.match(reason, /no adapter|no WebGPU/);
  assert.match(refusal, /^DeviceError: init: .*(no adapter|no WebGPU)/);
});
