// What classifiers of texts and of images share: the labels in `config.json`, and scores from logits.
import type * as m from "../../index.js";
import { taskOf } from "../files/configs.js";
import type { Settings } from "../files/settings.js";
import { COUNT, RECORD, rule, SIGNAL, TEXT } from "../options.js";
import { type Batcher, type Job, runJob } from "./batcher.js";
import { awaited, step } from "./steps.js";

export interface Prediction {
  label: string;
  score: number;
}

export interface ClassifyOptions {
  /** How many of the best labels to give; all. */
  topK?: number | undefined;
  /** Stops the work, which rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}

export const CLASSIFY_OPTIONS = { topK: COUNT, signal: SIGNAL };

const LABEL_COUNT = rule<number>("a whole number up to a million", (value) => COUNT[1](value) && value <= 1e6);

/** The name of each output. A model that was saved for another task than `task` has no head for it. */
export function labelsOf(json: Settings, task: string): string[] {
  if (json.values.architectures != null && taskOf(json) !== task)
    throw json.fault(`the model is a ${json.values.architectures}, which has no head for ${task}`);
  const names = json.nested("id2label");
  const count = Object.keys(json.optional("id2label", RECORD) ?? {}).length;
  if (count > 0) return Array.from({ length: count }, (_, id) => names.required(`${id}`, TEXT));
  return Array.from({ length: json.optional("num_labels", LABEL_COUNT) ?? 2 }, (_, id) => `LABEL_${id}`);
}

export type Scoring = (logits: m.Tensor) => m.Tensor;

/** As in transformers' pipelines: probabilities of one label or of each, or a regression's values as they are. */
export function scoringOf(json: Settings): Scoring {
  const [single, multiple] = ["single_label_classification", "multi_label_classification"];
  const problem = json.choice("problem_type", "problem type", [single, multiple, "regression"], single);
  if (problem === "regression") return (logits) => logits.clone();
  return (logits) => (problem === multiple || logits.shape[1] === 1 ? logits.sigmoid() : logits.softmax(1));
}

/** For each input of a job that gives logits, the `topK` best labels. */
export async function predicted<Input, Item>(
  batcher: Batcher<Item, m.Tensor>,
  job: Job<Input, Item>,
  labels: readonly string[],
  scoring: Scoring,
  topK = Infinity,
): Promise<Prediction[][]> {
  const results: Prediction[][] = [];
  await runJob(batcher, job, function* (logits) {
    const count = Math.min(topK, logits.shape[1]);
    const [values, indices] = yield* step(() => {
      const best = scoring(logits).topk(count, 1);
      return [best.values, best.indices];
    });
    const [scores, ids] = yield* awaited(Promise.all([values.data(), indices.data()]));
    // The old names say nothing about the outputs of a new head.
    const labelOf = (id: number) => (labels?.length === logits.shape[1] ? labels[id] : `LABEL_${id}`);
    const predict = (at: number) => ({ label: labelOf(Number(ids[at])), score: Number(scores[at]) });
    for (let first = 0; first < scores.length; first += count) {
      results.push(Array.from({ length: count }, (_, at) => predict(first + at)));
      yield [];
    }
  });
  return results;
}
