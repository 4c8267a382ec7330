import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { transcriber } from "margay/models";
import { assertClose } from "../../support/assert.mjs";
import { record, saved, soundOf } from "./saved/saved.mjs";
import { assertRejects } from "./support.mjs";

const model = await transcriber(saved("whisper"));
const { transcripts } = record.models.whisper;
const END = model.tokenizer.idOf("<|endoftext|>");

for (const { samples, options, words, times } of transcripts) {
  test(`Whisper gives transformers' tokens for ${samples} samples with ${JSON.stringify(options)}`, async () => {
    const { text, segments } = await model.transcribe(soundOf(samples), options);
    assert.deepEqual(
      segments.flatMap(({ ids }) => ids.filter((id) => id < END)),
      words,
    );
    assert.equal(text, model.tokenizer.decode(words));
    if (options.timestamps || samples > 16000)
      assertClose(
        segments.map(({ start, end }) => [start, end]),
        times,
      );
    else
      assert.deepEqual(
        segments.map(({ start, end, text }) => [start, end, text]),
        [[0, samples / 16000, text]],
      );
  });
}

test("concurrent transcriptions share their steps, and each gives its own text", async () => {
  const rows = [];
  const hook = model.model.decoder.layerNorm.registerForwardHook((_, [states]) => rows.push(states.shape[0]));
  const results = await Promise.all(
    transcripts.map(({ samples, options }) => model.transcribe(soundOf(samples), options)),
  );
  hook.remove();
  assert.deepEqual(
    results.map(({ text }) => text),
    transcripts.map(({ words }) => model.tokenizer.decode(words)),
  );
  assert.ok(Math.max(...rows) > 1);
  assert.deepEqual([results[1].language, results[5].language], ["fr", "de"]);
});

test("channels are mixed, and no sound is no text", async () => {
  const { samples } = soundOf(9000);
  const stereo = { samples: [samples.map((value) => 2 * value), samples.map(() => 0)], sampleRate: 16000 };
  assert.deepEqual(await model.transcribe(stereo), await model.transcribe(soundOf(9000)));
  assert.deepEqual((await model.transcribe(soundOf(0))).segments, []);
});

test("generation_config.json is followed, or refused by name", async () => {
  const edited = (keys) => transcriber(saved("whisper", { "generation_config.json": keys }));
  for (const keys of [
    { language: "<|fr|>" },
    {
      forced_decoder_ids: [
        [1, 36],
        [2, 38],
        [3, 39],
      ],
    },
  ]) {
    const { text, language } = await (await edited(keys)).transcribe(soundOf(9000));
    assert.deepEqual([text, language], [model.tokenizer.decode(transcripts[1].words), "fr"]);
  }
  const english = await edited({ lang_to_id: null, task_to_id: null, is_multilingual: false });
  assert.deepEqual(await english.transcribe(soundOf(900), { language: "en" }), await english.transcribe(soundOf(900)));
  for (const key of ["num_beams", "no_speech_threshold", "no_repeat_ngram_size"])
    await assertRejects(edited({ [key]: 3 }), m.FileError, new RegExp(`${key} is 3`));
  await assertRejects(
    model.transcribe(soundOf(9), { language: "Latin" }),
    m.ValueError,
    /^transcribe: .*"Latin"; it knows/,
  );
  await assertRejects(model.transcribe({ samples: [0, NaN], sampleRate: 16000 }), m.ValueError, /not finite/);
});
