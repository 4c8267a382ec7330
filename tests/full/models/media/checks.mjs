// The real encoders, image classifiers and Whisper against `record.json`. It runs on the default device.
import { readFileSync } from "node:fs";
import { readAudioWithRate } from "margay/media";
import * as models from "margay/models";

const beside = (name) => new URL(name, import.meta.url);
const record = JSON.parse(readFileSync(beside("record.json"), "utf8"));
const { query, texts } = record;

function same(actual, expected) {
  const [ours, theirs] = [actual, expected].map((value) => JSON.stringify(value));
  if (ours !== theirs) throw new Error(`got ${ours}, expected ${theirs}`);
}

/** Gives the largest difference, which must be at most 1e-3. */
function close(actual, expected) {
  const [ours, theirs] = [[...actual].flat(), expected.flat()];
  same(ours.length, theirs.length);
  const largest = Math.max(...ours.map((value, at) => Math.abs(value - theirs[at])));
  if (!(largest <= 1e-3)) throw new Error(`off by ${largest}: got ${ours}, expected ${theirs}`);
  return largest;
}

function sameRanking(predictions, expected) {
  same(
    predictions.map(({ label }) => label),
    expected.map(([label]) => label),
  );
  return close(
    predictions.map(({ score }) => score),
    expected.map(([, score]) => score),
  );
}

async function imageCheck(model, { best, logits }) {
  const [predictions] = await model.classify(beside("clock.jpg"), { topK: 5 });
  const ours = model.model.forward(await model.preprocess(beside("clock.jpg")));
  return Math.max(sameRanking(predictions, best), close(await ours.at("0, ::25").data(), logits));
}

async function speechCheck(model, cases) {
  async function check({ file, repeats, options, language, text, words, times }) {
    const { samples, sampleRate } = await readAudioWithRate(beside(file));
    const result = await model.transcribe(
      repeats > 1 ? { samples: samples.repeat(1, repeats), sampleRate } : beside(file),
      options,
    );
    const end = model.tokenizer.idOf("<|endoftext|>");
    same(
      result.segments.flatMap(({ ids }) => ids.filter((id) => id < end)),
      words,
    );
    same([result.text, result.language], [text, language]);
    return times === null
      ? 0
      : close(
          result.segments.map(({ start, end }) => [start, end]),
          times,
        );
  }
  return Math.max(...(await Promise.all(cases.map(check))));
}

/** By model: its loader, and what compares it with its answers. */
const CHECKS = {
  "cross-encoder/ms-marco-MiniLM-L6-v2": [
    "reranker",
    async (model, logits) => close(await (await model.score(query, texts)).data(), logits),
  ],
  "distilbert/distilbert-base-uncased-finetuned-sst-2-english": [
    "classifier",
    async (model, rows) => Math.max(...(await model.classify(texts)).map((row, at) => sameRanking(row, rows[at]))),
  ],
  "sentence-transformers/all-mpnet-base-v2": [
    "embedder",
    async (model, rows) => close(await (await model.embed(texts)).at(":, ::16").data(), rows),
  ],
  "microsoft/resnet-50": ["imageClassifier", imageCheck],
  "google/vit-base-patch16-224": ["imageClassifier", imageCheck],
  "openai/whisper-tiny": ["transcriber", speechCheck],
};

export const NAMES = Object.keys(CHECKS);

/** Loads a model from `source` and checks it. `cases` picks some of Whisper's. Gives the largest difference and the device. */
export async function check(name, source, options, cases) {
  const [loader, compare] = CHECKS[name];
  const model = await models[loader](source, options);
  try {
    const answers = cases?.map((at) => record[name][at]) ?? record[name];
    return { largest: await compare(model, answers), device: model.model.parameters()[0].device };
  } finally {
    model.dispose();
  }
}
