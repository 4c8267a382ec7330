// The demo page in Chromium. The checks of each panel are in `demo/`, and any console error fails them.
import assert from "node:assert/strict";
import { before, test } from "node:test";
import { build, preview } from "vite";
import { prepareDemo } from "../../scripts/lib/demo.mjs";
import { inRoot } from "../../scripts/lib/steps.mjs";
import { withDevServer, withPage } from "../support/browser.mjs";
import benchmark, { runBenchmark } from "./demo/benchmark.mjs";
import connection from "./demo/connection.mjs";
import images from "./demo/images.mjs";
import manual from "./demo/manual.mjs";
import models from "./demo/models.mjs";
import onnx from "./demo/onnx.mjs";
import phone from "./demo/phone.mjs";
import playground from "./demo/playground.mjs";
import speech from "./demo/speech.mjs";
import { chooseDevice, NAMES, PATIENCE, press, waitForText } from "./demo/support.mjs";
import train from "./demo/train.mjs";

const config = { root: inRoot("www"), logLevel: "error", build: { outDir: inRoot("target/www"), emptyOutDir: true } };
const STRICT = "script-src 'self' 'wasm-unsafe-eval'";

before(async () => {
  await prepareDemo();
  await build(config);
});

/** Serves the static build, under a folder, with more headers, and opens it. */
async function withBuild(headers, gpu, use) {
  const server = await preview({ ...config, base: "/some/folder/", preview: { host: "127.0.0.1", port: 0, headers } });
  const patiently = (page) => {
    page.setDefaultTimeout(PATIENCE);
    return use(page);
  };
  await withPage(server.resolvedUrls.local[0], patiently, { gpu }).finally(() => server.close());
}

for (const device of ["cpu", "webgpu"]) {
  test(`the demo's panels on ${NAMES[device]}`, (t) =>
    // The playground imports the visitor's script from a blob.
    withBuild({ "Content-Security-Policy": `${STRICT} blob:` }, device === "webgpu", async (page) => {
      assert.equal(await page.evaluate(() => crossOriginIsolated), true);
      await chooseDevice(page, device);
      for (const panel of [train, playground, models, images, speech, onnx, benchmark]) await panel(t, page, device);
    }));
}

test("the demo with no WebGPU, no isolation and a strict content security policy", (t) =>
  withBuild({ "Content-Security-Policy": STRICT, "Cross-Origin-Opener-Policy": "unsafe-none" }, false, async (page) => {
    await t.test("choosing WebGPU gives the reason, and stays on one thread of the CPU", async () => {
      await waitForText(page, "#device-detail", /^1 thread/);
      await page.getByRole("radio", { name: "WebGPU" }).click();
      await waitForText(page, "#device-problem", /^WebGPU is not available in this browser/);
      await press(page, "Dismiss");
      assert.equal(await page.textContent("#device-problem"), "");
      assert.ok(await page.getByRole("radio", { name: "CPU" }).isChecked());
    });
    await t.test("the benchmark pauses training, and charts the CPU alone", async () => {
      await press(page, "Train");
      await waitForText(page, "#step", /[1-9]/);
      await runBenchmark(page, false);
      assert.equal(await page.textContent("#train-status"), "Paused.");
    });
  }));

test("the first screen and the manual", (t) =>
  withBuild({ "Content-Security-Policy": `${STRICT} blob:` }, false, (page) => manual(t, page, config.build.outDir)));
test("the demo on a bad connection", (t) => withBuild({}, false, (page) => connection(t, page)));
test("the demo on a phone", (t) => withBuild({}, false, (page) => phone(t, page)));

test("the demo under the dev server", (t) =>
  withDevServer("www", (url) =>
    withPage(url, async (page) => {
      page.setDefaultTimeout(PATIENCE);
      const { keyboard } = page;
      const focused = () => page.evaluate(() => document.activeElement.id);

      await t.test("works by keyboard alone", async () => {
        await waitForText(page, "#train-status", /untrained/);
        // The header's three controls, the introduction's two, the tabs, and Train.
        for (const key of [...Array(7).fill("Tab"), "Enter"]) await keyboard.press(key);
        await waitForText(page, "#step", /[1-9]/);
        for (const key of ["Enter", "Shift+Tab", "ArrowRight"]) await keyboard.press(key);
        await waitForText(page, "#playground-status", /^Finished/);
        assert.deepEqual([await focused(), new URL(page.url()).hash], ["playground-tab", "#playground"]);
        // Run, the examples, the editor, and out of it again.
        for (let stop = 0; stop < 4; stop++) await keyboard.press("Tab");
        assert.equal(await focused(), "output");
      });

      await t.test("follows the system's colours, until the button is pressed, and remembers that", async () => {
        const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
        const light = await background();
        await page.emulateMedia({ colorScheme: "dark" });
        await page.getByRole("button", { name: "Dark colours", pressed: true }).waitFor();
        assert.notEqual(await background(), light);
        await press(page, "Dark colours");
        assert.equal(await background(), light);
        await page.reload();
        await page.getByRole("button", { name: "Dark colours", pressed: false }).waitFor();
        await page.locator('html[data-theme="light"]').waitFor();
      });
    }),
  ));
