import assert from "node:assert/strict";
import { openTab, press, waitForText } from "./support.mjs";

/** Runs the small sizes, and asserts a time for each case on each device that the page has. */
export async function runBenchmark(page, hasGpu) {
  await openTab(page, "Benchmark");
  await page.getByLabel("Size", { exact: true }).selectOption("small");
  await press(page, "Run");
  await waitForText(page, "#benchmark-status", /^Done/);
  const [time, all] = [/^[\d.,]+ [µm]?s$/, (selector) => page.locator(selector).allTextContents()];
  const columns = {
    ".value.cpu": time,
    ...(hasGpu && { ".value.webgpu": time }),
    // In place of this, the page says so if the devices' results differ.
    ".verdict": hasGpu ? /^(CPU|WebGPU) [\d.]+× faster$/ : /^[\d.]+ (\w+ )?(operations|elements|samples)\/s$/,
  };
  for (const [selector, pattern] of Object.entries(columns)) {
    const texts = await all(selector);
    assert.equal(texts.length, 6);
    for (const text of texts) assert.match(text, pattern);
  }
  // With one device the bars share a scale, which only the slowest case fills.
  const full = await page.locator('.case .fill[style="width: 100%;"]').count();
  assert.ok(hasGpu ? full >= 6 : full >= 1 && full < 6, `${full} bars are full`);
  assert.match(await page.textContent("#benchmark-devices"), hasGpu ? /WebGPU: .*software/ : /WebGPU: not available/);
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
