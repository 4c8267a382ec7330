// The page on a small phone, by touch.
import assert from "node:assert/strict";
import { openTab, press, waitForText } from "./support.mjs";

export default async function (t, page) {
  const session = await page.context().newCDPSession(page);
  await session.send("Emulation.setTouchEmulationEnabled", { enabled: true, maxTouchPoints: 2 });
  await page.setViewportSize({ width: 320, height: 568 });
  const touch = (type, ...points) =>
    session.send("Input.dispatchTouchEvent", { type, touchPoints: points.map(([x, y], id) => ({ x, y, id })) });
  /** Gives the place on the screen of a point of an element, from its shares of the element's sides. */
  async function placesIn(selector) {
    const { x, y, width, height } = await page.locator(selector).boundingBox();
    return (across, down) => [x + across * width, y + down * height];
  }
  const inkAt = (across, down) =>
    page
      .locator("#pad")
      .evaluate((pad, [x, y]) => pad.getContext("2d").getImageData(280 * x, 280 * y, 1, 1).data[3], [across, down]);

  await t.test("every panel fits, with the device always in view and its name on one line", async () => {
    await page
      .locator("#device-detail")
      .evaluate((line) => line.append(" Qualcomm Adreno (TM) 740, by way of Vulkan 1.3"));
    assert.ok((await page.locator("#device-detail").boundingBox()).height < 20);
    assert.ok((await page.locator("#tabs").boundingBox()).height < 100, "the tabs take more than two rows");
    assert.ok(await page.locator("#intro-code").evaluate((code) => code.scrollWidth <= code.clientWidth));
    for (const name of ["Playground", "Text", "Images", "Speech", "ONNX", "Benchmark", "Train"]) {
      await openTab(page, name);
      await page.locator("footer").scrollIntoViewIfNeeded();
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 320, name);
      assert.ok((await page.locator("#device").boundingBox()).y >= 0, name);
    }
  });

  await t.test("a second finger draws nothing, and a tap on Clear straight after a stroke clears", async () => {
    await page.locator("#pad").evaluate((pad) => pad.scrollIntoView({ block: "center" }));
    const [onPad, onClear] = [await placesIn("#pad"), await placesIn("#pad-clear")];
    await touch("touchStart", onPad(0.2, 0.1));
    await touch("touchStart", onPad(0.2, 0.1), onPad(0.8, 0.1));
    for (const down of [0.3, 0.5, 0.7, 0.9]) await touch("touchMove", onPad(0.2, down), onPad(0.8, down));
    await touch("touchEnd");
    assert.deepEqual([await inkAt(0.2, 0.4), await inkAt(0.5, 0.5), await inkAt(0.8, 0.5)], [255, 0, 0]);

    await touch("touchStart", onPad(0.5, 0.05));
    await Promise.all([0.3, 0.6, 0.95].map((down) => touch("touchMove", onPad(0.5, down))));
    await Promise.all([touch("touchEnd"), touch("touchStart", onClear(0.5, 0.5)), touch("touchEnd")]);
    await page.locator("#pad-hint").waitFor();
    assert.equal(await inkAt(0.2, 0.4), 0);
  });

  await t.test("Run brings its output on to the screen, and leaves Stop there", async () => {
    await openTab(page, "Playground");
    await page.evaluate(() => scrollTo(0, 0));
    await press(page, "Run");
    await waitForText(page, "#playground-status", /^Finished/);
    const [header, stop, output] = await Promise.all(
      ["header", "#playground-stop", "#output"].map((selector) => page.locator(selector).boundingBox()),
    );
    assert.ok(stop.y >= header.height && output.y < 568 - 100, `Stop is at ${stop.y}, and the output at ${output.y}`);
  });

  await t.test("the manual fits, and its menu leads on", async () => {
    const demo = page.url();
    for (const path of ["index", "api/margay", "migrating"]) {
      await page.goto(new URL(`manual/${path}.html`, demo).href);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 320, path);
    }
    await page.waitForFunction(() => document.getElementById("app").__vue_app__);
    await page.locator(".VPLocalNav").getByRole("button", { name: "Menu" }).click();
    await page.locator(".VPSidebar").getByRole("link", { name: "Guide" }).click();
    await page.getByRole("heading", { name: "Guide", level: 1 }).waitFor();
  });
}
