import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { transcriber } from "margay/models";
import { pathOf } from "../../quick/media/support.mjs";
import { saved, soundOf } from "../../quick/models/saved/saved.mjs";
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

const tiny = saved("whisper");
const WHISPER = ["config", "generation_config", "preprocessor_config", "tokenizer", "tokenizer_config"];

/** A WAV file of float samples, whose channels are interleaved. */
function wav(samples, rate, channels) {
  const words = (...values) => Buffer.from(Uint32Array.from(values).buffer);
  const format = words(16, 3 + (channels << 16), rate, 4 * channels * rate, 4 * channels + (32 << 16));
  const parts = [
    "RIFF",
    words(36 + samples.byteLength),
    "WAVEfmt ",
    format,
    "data",
    words(samples.byteLength),
    samples.buffer,
  ];
  return Buffer.concat(parts.map((part) => Buffer.from(part)));
}

export default async function (t, page, device) {
  await openTab(page, "Speech");
  const done = (length) =>
    waitForText(page, "#speech-status", new RegExp(`^Transcribed ${length} .* on ${NAMES[device]}`));
  const lines = () => page.locator("#transcript p").allTextContents();

  await t.test("a dropped sound gets Node's transcript of both its channels, and its name stays text", async () => {
    const file = wav(soundOf(16_000).samples, 16_000, 2);
    await useModel(t, page, "speech", tiny);
    await drop(page, "h1", [`${MARKUP}.wav`, file]);
    await done("500 ms");
    const { segments } = await (await transcriber(tiny)).transcribe(file, { timestamps: true });
    assert.ok(segments.length > 0);
    assert.deepEqual(
      await lines(),
      segments.map(({ text }) => text.trim()),
    );
    await assertShownAsText(page, "#speech-name");
  });

  if (device !== "cpu") return;

  await t.test("what is no sound, silent, too large or too long is refused, and the last one stays", () =>
    assertRefused(page, "speech", [
      [[`${MARKUP}.wav`, readFileSync(pathOf("rgb.png"))], /^<b id.*wav is not a sound that this browser can read/],
      [["empty.wav", wav(new Float32Array(), 16_000, 1)], /^empty.wav is not a sound/],
      [["nan.wav", wav(new Float32Array(8000).fill(NaN), 16_000, 1)], /^nan.wav is not a sound/],
      [["silent.wav", wav(new Float32Array(8000), 16_000, 1)], /^silent.wav is silent\.$/],
      [["huge.mp3", 250], /^huge.mp3 is too large: it has 250 MB, and the limit is 200 MB\.$/],
      [["long.wav", wav(new Float32Array(3000 * 901), 3000, 1)], /it lasts 15:01, and the limit is 15 minutes/],
    ]),
  );

  await t.test("Whisper can be stopped, writes the sample down, and a time plays from there", async () => {
    await useModel(t, page, "speech", await realModel("openai/whisper-tiny", WHISPER));
    // From inside the page, as a fast machine could finish before a click from outside.
    await page.locator("#speech-status").evaluate((status) => {
      const stop = (_, observer) => {
        if (status.textContent !== "Listening…") return;
        observer.disconnect();
        document.getElementById("speech-stop").click();
      };
      new MutationObserver(stop).observe(status, { childList: true });
    });
    await press(page, "Try a sample");
    await waitForText(page, "#speech-status", /^Stopped/);
    await press(page, "Transcribe");
    await done("[\\d.]+ s of English");
    assert.match((await lines()).join(" "), /^This recording never leaves your computer.* neural network/);
    await page.locator("#transcript button").last().click();
    await page.waitForFunction(() => document.getElementById("player").currentTime > 1);
  });
}
