// The Train panel on a connection that is slow, or that fails.
import assert from "node:assert/strict";
import * as m from "margay";
import { press, waitForText } from "./support.mjs";
import { draw, load, number, save, trainedInNode } from "./train.mjs";

const NO_DIGITS = /^The digits could not be downloaded/;

/** Opens the page afresh, with the downloads of some pieces left to `handle`. */
async function reopen(page, pieces, handle) {
  await page.unrouteAll({ behavior: "ignoreErrors" });
  await page.route(pieces, handle);
  await page.reload();
}

/** As a hotel's network answers. A refused connection would show as a console error. */
const answerWithPage = (route) => route.fulfill({ contentType: "text/html", body: "<!doctype html>Sign in" });

export default async function (t, page) {
  const trained = m.load(await trainedInNode());

  await t.test("while digits download it says so, and Pause, Save and the pad work", async () => {
    const held = [];
    await reopen(page, /\.npz$/, (route) => held.push(route));
    await waitForText(page, "#train-status", /^Downloading/);
    await press(page, "Train");
    await waitForText(page, "#train-status", /^Downloading/);
    assert.equal(m.load(await save(page)).losses.numel, 0);
    await draw(page, [
      [0.5, 0.2],
      [0.5, 0.8],
    ]);
    await waitForText(page, "#guess", /\d/);
    await press(page, "Pause");
    await waitForText(page, "#train-status", /^Paused/);

    await Promise.all(held.map((route) => route.continue()));
    await page.unrouteAll();
    await page.locator("#gallery li").first().waitFor();
    assert.deepEqual([await page.textContent("#train-status"), await number(page, "#step")], ["Paused.", 0]);
    await press(page, "Train");
    await waitForText(page, "#step", /[1-9]/);
    assert.equal(await page.textContent("#train-status"), "Training…");
  });

  await t.test("a checkpoint that cannot be tested leaves the network as it was", async () => {
    await reopen(page, /t10k-0/, answerWithPage);
    await waitForText(page, "#train-status", /untrained|could not/);
    await page.getByRole("button", { name: "Dismiss" }).click();
    await load(page, "trained.safetensors", m.save(trained));
    await waitForText(page, "#train-status", NO_DIGITS);
    assert.equal(m.load(await save(page)).losses.numel, 0);
  });

  await t.test("when the last download of the test set fails, Resume tries again", async () => {
    await reopen(page, /t10k-9/, answerWithPage);
    await waitForText(page, "#train-status", /untrained/);
    await load(page, "late.safetensors", m.save({ ...trained, losses: m.ones([998]) }));
    await waitForText(page, "#train-status", /^Loaded/);
    await press(page, "Resume");
    await waitForText(page, "#train-status", NO_DIGITS);
    assert.equal(await page.textContent("#accuracy-note"), "accuracy on 1,000 test images");
    await page.unrouteAll();
    await press(page, "Resume");
    await waitForText(page, "#train-status", /^Done/);
    assert.equal(await page.textContent("#accuracy-note"), "accuracy on 10,000 test images");
  });
}
