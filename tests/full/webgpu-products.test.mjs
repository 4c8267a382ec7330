import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { ggufBytes } from "../quick/models/support.mjs";
import { asGguf, llamaFiles } from "../quick/models/tiny.mjs";
import { assertClose } from "../support/assert.mjs";
import { testInPage, withGpuPage } from "../support/webgpu.mjs";

testInPage("products agree with the CPU", "products");
testInPage("products agree with the CPU, in the kernels for hardware", "products", { asHardware: true });

test("a quantised Llama decodes with nothing on the CPU, and with the CPU's logits", async () => {
  const [metadata, tensors] = asGguf(llamaFiles());
  const file = (change) => {
    const changed = Object.entries(tensors).map(([name, tensor]) => {
      const dtype = name.startsWith("token") ? "q8_0" : "q4_0";
      return [name, tensor.ndim === 2 ? change(m.quantize(tensor, dtype)) : tensor];
    });
    return [...ggufBytes(metadata, Object.fromEntries(changed))];
  };
  const ids = Array.from({ length: 14 }, (_, at) => (at * at + 3) % 269);
  await withGpuPage(async (page) => {
    const decode = (bytes, device) =>
      page.evaluate(async (all) => (await import("/tests/full/webgpu/llama.mjs")).decode(...all), [bytes, ids, device]);
    // The CPU would round activations to 8 bits beside blocks.
    const expected = await decode(file(m.dequantize), "cpu");
    for (const kernels of ["software", "hardware"]) {
      const { logits, device, greedy, fallbacks } = await decode(
        file((blocks) => blocks),
        kernels,
      );
      assert.deepEqual([device, fallbacks, greedy], ["webgpu", {}, expected.greedy]);
      assertClose(m.tensor(logits), expected.logits, { rtol: 0, atol: 1e-4 });
    }
  });
});
