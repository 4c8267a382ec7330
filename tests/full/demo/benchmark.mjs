import assert from "node:assert/strict";
import { openTab, press, waitForText } from "./support.mjs";

/** Runs the small sizes, and asserts a time for each case on each device that the page has. */
export async function runBenchmark(page, hasGpu) {
  await openTab(page, "Benchmark");
  await page.getByLabel("Size").selectOption("small");
  await press(page, "Run");
  await waitForText(page, "#benchmark-status", /^Done/);
  const [time, all] = [/^[\d.,]+ [µm]?s$/, (selector) => page.locator(selector).allTextContents()];
  const columns = {
    ".value.cpu": time,
    ".value.webgpu": hasGpu ? time : /^–$/,
    // In place of this, the page says so if the devices' results differ.
    ".verdict": hasGpu ? /^(CPU|WebGPU) [\d.]+× faster$/ : /^$/,
  };
  for (const [selector, pattern] of Object.entries(columns)) {
    const texts = await all(selector);
    assert.equal(texts.length, 6);
    for (const text of texts) assert.match(text, pattern);
  }
  assert.equal(await page.locator('.case .fill[style="width: 100%;"]').count(), 6);
  assert.match(await page.textContent("#benchmark-devices"), hasGpu ? /WebGPU: .*software/ : /WebGPU: unavailable/);
}

export default async function (t, page, device) {
  // One run covers both devices.
  if (device !== "webgpu") return;
  await t.test("the benchmark can be stopped, and charts both devices, whose results agree", async () => {
    await openTab(page, "Benchmark");
    await press(page, "Run");
    await waitForText(page, "#benchmark-status", / on /);
    await press(page, "Stop");
    await waitForText(page, "#benchmark-status", /^Stopped/);
    await runBenchmark(page, true);
  });
}
