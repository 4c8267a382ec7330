// What the tests of the demo page share.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

export const NAMES = { cpu: "CPU", webgpu: "WebGPU" };
/** The software adapter is slow, and slower still on a busy machine. */
export const PATIENCE = 150_000;
/** If a page parsed this, it would gain an element with that id. */
export const MARKUP = '<b id="parsed">bold</b><img id="parsed" alt="">';

/** Waits until an element's text matches, and gives the match. An error on its line ends the wait. */
export async function waitForText(page, selector, pattern) {
  const read = (element) => [element.textContent, element.classList.contains("error")];
  for (const end = Date.now() + PATIENCE; ; await sleep(50)) {
    const [text, isError] = await page.locator(selector).evaluate(read);
    if (pattern.test(text)) return pattern.exec(text);
    assert.ok(!isError && Date.now() < end, `${selector} reads ${JSON.stringify(text)}, not ${pattern}`);
  }
}

export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

export async function openTab(page, name) {
  await page.getByRole("tab", { name }).click();
  await page.locator("[role=tabpanel]:not([hidden]):not([inert])").waitFor();
}

export async function chooseDevice(page, device) {
  await waitForText(page, "#device-detail", /SIMD|software/);
  await page.getByRole("radio", { name: NAMES[device] }).check();
  await waitForText(page, "#device-detail", device === "cpu" ? /thread.*SIMD/ : /software/);
}

export async function assertShownAsText(page, selector) {
  const text = (await page.locator(selector).allTextContents()).join("");
  assert.ok(text.includes(MARKUP), `${selector} reads ${JSON.stringify(text)}`);
  assert.equal(await page.locator("#parsed").count(), 0);
}
