import assert from "node:assert/strict";
import { test } from "node:test";
import { inChromium } from "../support/browser.mjs";

test("a page that frees nothing spills, and keeps wasm memory small and its tensors whole", async () => {
  const { reclaim, heap } = await inChromium((m, loops) => {
    loops.large(m, 2000);
    loops.tiny(m, 500_000);
    loops.largeValues(m, 500);
    loops.training(m, 100);
    const { live, cached } = m.memory();
    return { reclaim: m.info().reclaim, heap: live + cached };
  });
  assert.equal(reclaim, "spill");
  assert.ok(heap < 400 * 2 ** 20, `${heap} bytes of wasm memory`);
});

test("in a page, value is zero-copy and survives growth, and data is a plain copy", async () => {
  const result = await inChromium(async (m) => {
    const x = m.zeros([10_000]);
    const { value } = x;
    m.zeros([30_000_000]);
    value[1] = 4;
    const text = new TextDecoder().decode(await m.tensor([104, 105], { dtype: "uint8" }).data());
    return [x.sum().item(), text, m.rand([2]).sum().item() > 0];
  });
  assert.deepEqual(result, [4, "hi", true]);
});
