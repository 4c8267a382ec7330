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

test("a page that yields stops spilling its dead tensors, also after its collections have come too late", async () => {
  const spilled = await inChromium(async (m) => {
    async function frames(count, after = () => {}) {
      for (let frame = 0; frame < count; frame++) {
        await new Promise(requestAnimationFrame);
        m.ones([1_000_000]).add(1).add(1).add(1).add(1).add(1);
        after();
      }
      return m.memory().spilled;
    }
    // Asking for the figures looks at every block, which saves it from a collection in progress.
    const figures = [await frames(30, m.memory)];
    while (figures.length < 20 && figures.at(-1) > 0) figures.push(await frames(40));
    return figures;
  });
  assert.equal(spilled.at(-1), 0, `spilled bytes: ${spilled}`);
});

test("a page whose every task drops 240 MB stops spilling, in bounded memory, and keeps its live tensors", async () => {
  const { spilled, heap, kept } = await inChromium(async (m) => {
    const kept = [];
    for (let frame = 0; frame < 100; frame++) {
      await new Promise(requestAnimationFrame);
      const result = m.full([10_000_000], frame).add(1).add(1).add(1).add(1).add(1);
      kept.push(result.narrow(0, 0, 10_000).clone());
    }
    const { spilled, live, cached } = m.memory();
    return { spilled, heap: live + cached, kept: kept.map((part) => part.mean().item()) };
  });
  assert.ok(spilled < 2 ** 20, `${spilled} bytes are spilled`);
  assert.ok(heap < 2 ** 30, `${heap} bytes of wasm memory`);
  assert.deepEqual(
    kept,
    Array.from({ length: 100 }, (_, frame) => frame + 5),
  );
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

test("a canvas that is read often gives the same pixels each time, and a blank one is given no context", async () => {
  const { reads, hasBitmapContext } = await inChromium(async (m) => {
    const [drawn, blank] = [new OffscreenCanvas(2, 1), new OffscreenCanvas(2, 1)];
    const pen = drawn.getContext("2d", { willReadFrequently: true });
    const reads = ["rgb(255 0 0 / 60%)", "rgb(255 0 0 / 60%)", "blue"].map((fillStyle) => {
      pen.clearRect(0, 0, 2, 1);
      Object.assign(pen, { fillStyle }).fillRect(0, 0, 1, 1);
      return m.fromImage(drawn).flatten().val().join();
    });
    m.fromImage(blank);
    return { reads, hasBitmapContext: blank.getContext("bitmaprenderer") !== null };
  });
  assert.deepEqual(reads, ["255,0,0,153,0,0,0,0", "255,0,0,153,0,0,0,0", "0,0,255,255,0,0,0,0"]);
  assert.ok(hasBitmapContext);
});
