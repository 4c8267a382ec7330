import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import * as m from "margay";
import { inRoot } from "../../../scripts/lib/steps.mjs";
import { assertClose } from "../../support/assert.mjs";
import { assertShownAsText, chooseDevice, MARKUP, NAMES, openTab, press, waitForText } from "./support.mjs";

export const number = async (page, selector) => Number.parseFloat((await page.textContent(selector)).replace(",", ""));

async function trainPast(page, steps) {
  await page.locator("#train-toggle").click();
  await page.waitForFunction((least) => document.getElementById("step").textContent.replace(",", "") >= least, steps);
  await press(page, "Pause");
  await waitForText(page, "#train-status", /^Paused/);
}

export async function save(page) {
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Save")]);
  assert.equal(download.suggestedFilename(), "mnist.safetensors");
  return readFileSync(await download.path());
}

export async function load(page, name, bytes) {
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), press(page, "Load")]);
  await chooser.setFiles({ name, mimeType: "application/octet-stream", buffer: Buffer.from(bytes) });
}

async function reset(page) {
  await press(page, "Reset");
  await waitForText(page, "#step", /^0$/);
}

async function clearPad(page) {
  await press(page, "Clear");
  await waitForText(page, "#guess", /–/);
}

/** Drags the mouse through points of the pad, given as shares of its side. */
export async function draw(page, points) {
  await clearPad(page);
  const { x, y, width } = await page.locator("#pad").boundingBox();
  for (const [at, [across, down]] of points.entries()) {
    await page.mouse.move(x + across * width, y + down * width);
    if (at === 0) await page.mouse.down();
  }
  await page.mouse.up();
}

const lossesOf = (file) => m.load(file).losses.toFlatArray();
/** A checkpoint of the panel's own network after 150 steps in Node, which the page's steps are compared with. */
async function trainInNode() {
  const outfile = inRoot(`target/www-session-${process.pid}.mjs`);
  // Without `tsconfigRaw`, the demo's `paths` would lead to declarations.
  const options = { bundle: true, format: "esm", packages: "external", tsconfigRaw: {}, outfile };
  await build({ entryPoints: [inRoot("www/train/session.ts")], ...options });
  const { Session } = await import(pathToFileURL(outfile)).finally(() => rmSync(outfile));
  const session = new Session();
  for (const [at, steps] of [100, 50].entries())
    await session.train(m.load(inRoot(`www/public/mnist/train-${at}.npz`)), steps);
  return session.save();
}

let training;

export function trainedInNode() {
  training ??= trainInNode();
  return training;
}

export default async function (t, page, device) {
  const trained = await trainedInNode();
  await openTab(page, "Train");
  await waitForText(page, "#train-status", /untrained/);
  assert.ok((await page.locator("#gallery .wrong").count()) > 12);

  await t.test("training plots its losses and shows its speed, and a checkpoint resumes it", async () => {
    await trainPast(page, 3);
    const steps = await number(page, "#step");
    assert.equal((await page.getAttribute("#loss-plot .line", "points")).split(" ").length, steps);
    assert.equal(await page.textContent("#speed-note"), `images/s on ${NAMES[device]}`);
    assert.ok((await number(page, "#speed")) > 0);
    const [accuracy, file] = [await page.textContent("#accuracy"), await save(page)];

    await reset(page);
    await load(page, `${MARKUP}.safetensors`, file);
    await waitForText(page, "#train-status", /^Loaded/);
    await assertShownAsText(page, "#train-status");
    assert.deepEqual([await number(page, "#step"), await page.textContent("#accuracy")], [steps, accuracy]);
    await trainPast(page, steps + 2);
    const losses = lossesOf(await save(page)).slice(0, 20);
    assertClose(losses, lossesOf(trained).slice(0, losses.length), { atol: 0.02 });
  });

  if (device === "webgpu") {
    await t.test("a switch of device in mid-run carries on from the same step", async () => {
      const steps = await number(page, "#step");
      await press(page, "Resume");
      await chooseDevice(page, "cpu");
      await waitForText(page, "#speed-note", /CPU/);
      await press(page, "Pause");
      await waitForText(page, "#train-status", /^Paused/);
      const losses = lossesOf(await save(page)).slice(0, steps + 5);
      await chooseDevice(page, "webgpu");
      assert.ok(losses.length > steps);
      assertClose(losses, lossesOf(trained).slice(0, losses.length), { atol: 0.02 });
    });
  }

  await t.test("a trained network reads digits drawn by mouse and by keyboard", async () => {
    await load(page, "trained.safetensors", trained);
    await waitForText(page, "#train-status", /^Loaded trained/);
    assert.ok((await number(page, "#accuracy")) > 93);
    assert.ok((await page.locator("#gallery .right").count()) > 20);
    const ring = Array.from({ length: 17 }, (_, at) => (at * Math.PI) / 8);
    // Small and in a corner, so that it is read only if it is scaled and centred.
    await draw(
      page,
      ring.map((angle) => [0.25 + 0.16 * Math.cos(angle), 0.3 + 0.23 * Math.sin(angle)]),
    );
    await waitForText(page, "#probabilities li:first-child", /^0 ([6-9]\d|100)%$/);
    assert.equal(await page.textContent("#guess"), "0");

    await clearPad(page);
    await page.locator("#pad").focus();
    for (let at = 0; at < 12; at++) await page.keyboard.press("Shift+ArrowDown");
    await waitForText(page, "#guess", /1/);
    await press(page, "Sample");
    await waitForText(page, "#guess", /7/);
  });

  await t.test("a file that is no checkpoint is refused, and the network stays", async () => {
    const whole = m.load(trained);
    const [key, foreign] = [Object.keys(whole.model)[0], /^That file is not a checkpoint that this page saved/];
    const files = [
      [readFileSync(inRoot("docs/demo.png")), foreign],
      [m.save({ weight: m.ones([2]) }), foreign],
      [trained.subarray(0, 20_000), foreign],
      [m.save({ ...whole, model: { ...whole.model, extra: m.ones([1]) } }), foreign],
      [
        m.save({ ...whole, model: { ...whole.model, [key]: whole.model[key].mul(Number.NaN) } }),
        /^The checkpoint holds NaN/,
      ],
    ];
    for (const [bytes, pattern] of files) {
      await load(page, "bad.safetensors", bytes);
      await waitForText(page, "#train-status", pattern);
      await press(page, "Dismiss");
      assert.equal(await page.textContent("#train-status"), "");
    }
    assert.ok((await number(page, "#accuracy")) > 93);
    assert.deepEqual(lossesOf(await save(page)), lossesOf(trained));
  });

  if (device !== "cpu") return;

  await t.test("a run ends with the whole test set, and can start again", async () => {
    await load(page, "late.safetensors", m.save({ ...m.load(trained), losses: m.ones([995]) }));
    await waitForText(page, "#train-status", /^Loaded late/);
    await press(page, "Resume");
    await waitForText(page, "#train-status", /^Done/);
    assert.deepEqual(
      [await number(page, "#step"), await page.textContent("#accuracy-note")],
      [1000, "accuracy on 10,000 test images"],
    );
    assert.ok((await number(page, "#accuracy")) > 93);
    await press(page, "Train again");
    await waitForText(page, "#step", /^\d\d?\d?$/);
    await press(page, "Pause");
    await waitForText(page, "#train-status", /^Paused/);
  });
}
