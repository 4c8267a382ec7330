// What the tests of the demo page share.
import assert from "node:assert/strict";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { serveFolder } from "../../quick/models/support.mjs";
import { hubFile } from "../models/files.mjs";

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

/**
 * Drops files on an element, and asserts that the browser is kept from opening them. A file is a name and its bytes,
 * or a name and a number of megabytes.
 */
export async function drop(page, selector, ...files) {
  const sent = files.map(([name, data]) => [
    name,
    typeof data === "number" ? data : Buffer.from(data).toString("base64"),
  ]);
  const isHandled = await page.locator(selector).evaluate((target, files) => {
    const [dataTransfer, megabyte] = [new DataTransfer(), new Blob([new Uint8Array(1e6)])];
    const partsOf = (data) =>
      typeof data === "number"
        ? Array(data).fill(megabyte)
        : [Uint8Array.from(atob(data), (byte) => byte.charCodeAt(0))];
    for (const [name, data] of files) dataTransfer.items.add(new File(partsOf(data), name));
    const send = (type) => target.dispatchEvent(new DragEvent(type, { dataTransfer, bubbles: true, cancelable: true }));
    return !send("dragover") && !send("drop");
  }, sent);
  assert.ok(isHandled);
}

/** Asserts that a panel refuses each file with a message, and that what it showed is as it was. */
export async function assertRefused(page, panel, cases) {
  const shown = () =>
    page.locator(`#${panel}-panel :is(.drop, ol)`).evaluateAll((parts) => parts.map((part) => part.innerHTML));
  const before = await shown();
  for (const [file, pattern] of cases) {
    await drop(page, `#${panel}-panel .drop`, file);
    await page.locator(`#${panel}-panel .error`).waitFor();
    assert.match(await page.textContent(`#${panel}-panel .error`), pattern);
    assert.equal(await page.locator("#parsed").count(), 0);
    await press(page, "Dismiss");
    assert.deepEqual(await shown(), before);
  }
}

/** Serves a folder, and names it under a panel's Settings. */
export async function useModel(t, page, panel, folder, file = "") {
  const hub = await serveFolder(t, folder);
  await page.locator(`#${panel}-panel details`).evaluate((settings) => settings.toggleAttribute("open", true));
  await page.fill(`#${panel}-model`, `${hub.url}/${file}`);
  return hub;
}

/** The folder of a real model, with its weights and some JSON files. */
export async function realModel(name, settings) {
  for (const file of settings) await hubFile(name, `${file}.json`);
  return dirname(await hubFile(name, "model.safetensors"));
}
