import { test } from "node:test";
import { withDevServer, withPage } from "../support/browser.mjs";
import { testInPage } from "../support/webgpu.mjs";

testInPage("random programs agree with the reference", "programs");
testInPage("random programs agree with the reference, in the kernels for hardware", "programs", { asHardware: true });

test("tensors above the 2 GiB address go to the GPU and come back", () => {
  const check = (page) => page.evaluate(async () => (await import("/tests/full/webgpu/above.mjs")).copyAbove());
  return withDevServer(".", (url) => withPage(`${url}tests/full/webgpu/above.html`, check, { gpu: true }));
});
