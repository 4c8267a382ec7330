import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { imageClassifier } from "margay/models";
import sharp from "sharp";
import { pathOf } from "../../quick/media/support.mjs";
import { modelsWith, saved } from "../../quick/models/saved/saved.mjs";
import { assertClose } from "../../support/assert.mjs";
import {
  assertRefused,
  assertShownAsText,
  drop,
  MARKUP,
  NAMES,
  openTab,
  press,
  realModel,
  useModel,
  waitForText,
} from "./support.mjs";

const [[NAME, { logits }]] = modelsWith("logits");
const id2label = Object.fromEntries(logits[0].map((_, at) => [at, `${MARKUP} ${at}`]));
const tiny = saved(NAME, { "config.json": { id2label } });
const png = readFileSync(pathOf("rgb.png"));
const blank = (width, height, background = "red") =>
  sharp({ create: { width, height, channels: 3, background } })
    .png()
    .toBuffer();

export default async function (t, page, device) {
  await openTab(page, "Images");
  const done = () => waitForText(page, "#images-status", new RegExp(`^Classified in .* on ${NAMES[device]}`));
  const all = (selector) => page.locator(`#labels ${selector}`).allTextContents();

  await t.test("a dropped picture gets Node's labels, and markup in its name and theirs stays text", async () => {
    await useModel(t, page, "images", tiny);
    await drop(page, "h1", [`${MARKUP}.png`, png]);
    await done();
    const [expected] = await (await imageClassifier(tiny)).classify([png], { topK: 5 });
    assert.deepEqual(
      await all("p"),
      expected.map(({ label }) => label),
    );
    assertClose(
      (await all(".value")).map(Number.parseFloat),
      expected.map(({ score }) => 100 * score),
      { atol: 0.06 },
    );
    for (const selector of ["#images-name", "#labels"]) await assertShownAsText(page, selector);
  });

  if (device !== "cpu") return;

  await t.test("what is no picture, or too large, is refused, and the last one stays", async () =>
    assertRefused(page, "images", [
      [[`${MARKUP}.png`, "words"], /^<b id.*png is not a picture that this browser can read/],
      [["empty.jpg", ""], /^empty.jpg is not a picture/],
      [["damaged.png", Buffer.from(png).fill(0, 60, 90)], /^damaged.png is not a picture/],
      [["cut.png", png.subarray(0, png.length / 2)], /^cut.png is not a picture/],
      [["strip.png", await blank(1, 3000)], /^strip.png is too narrow/],
      [["huge.png", 60], /^huge.png is too large: it has 60 MB, and the limit is 50 MB\.$/],
      [["wide.png", await blank(13_000, 5000)], /65,000,000 pixels, and the limit is 64,000,000/],
    ]),
  );

  await t.test("a picture that is dropped during a download takes the last one's place", async () => {
    const hub = await useModel(t, page, "images", tiny);
    const asked = new Promise((resolve) => {
      hub.intercept = ({ name }) => name === "model.safetensors" && !resolve();
    });
    await press(page, "Classify");
    await asked;
    hub.intercept = () => false;
    await drop(page, "h1", ["long.png", await blank(3000, 60)]);
    await waitForText(page, "#images-name", /^long.png$/);
    await done();
    assert.deepEqual(await page.locator("#picture").evaluate(({ width, height }) => [width, height]), [1024, 20]);
  });

  await t.test("a photograph of 48 million pixels is taken, and turned upright", async () => {
    const left = { input: await blank(4000, 6000, "blue"), left: 0, top: 0 };
    const sideways = sharp(await blank(8000, 6000))
      .composite([left])
      .withMetadata({ orientation: 6 });
    await drop(page, "h1", ["large.jpg", await sideways.jpeg().toBuffer()]);
    await waitForText(page, "#images-name", /^large.jpg$/);
    await done();
    const shown = await page.locator("#picture").evaluate((canvas) => {
      const isBlue = (x, y) => canvas.getContext("2d").getImageData(x, y, 1, 1).data[2] > 128;
      return [canvas.width, canvas.height, isBlue(760, 500), isBlue(8, 524)];
    });
    assert.deepEqual(shown, [768, 1024, true, false]);
  });

  await t.test("ResNet-50 sees a cat in the sample", async () => {
    await useModel(t, page, "images", await realModel("microsoft/resnet-50", ["config", "preprocessor_config"]));
    await press(page, "Try a sample");
    await waitForText(page, "#images-name", /^cat.jpg$/);
    await done();
    assert.match((await all("p"))[0], /cat/);
  });
}
