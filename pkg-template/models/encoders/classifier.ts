// Encoders with a classification head: classifiers of texts and of pairs, and rerankers.
import * as m from "../../index.js";
import { keepOutOfProxies } from "../../runtime/unproxied.js";
import {
  type Files,
  loading,
  type ModelSource,
  SOURCE_OPTIONS,
  type SourceOptions,
  withFiles,
} from "../files/source.js";
import { checkOptions, SIGNAL, SWITCH, show } from "../options.js";
import { Batcher, gathered, type Job } from "../serving/batcher.js";
import {
  CLASSIFY_OPTIONS,
  type ClassifyOptions,
  labelsOf,
  type Prediction,
  predicted,
  type Scoring,
  scoringOf,
} from "../serving/labels.js";
import { Served } from "../serving/served.js";
import { call, type Steps, step } from "../serving/steps.js";
import type { Tokenizer } from "../text/tokenizer.js";
import { loadNetwork } from "../weights.js";
import { type TextNetwork, withHead } from "./encoder.js";
import { openTextModel } from "./text-files.js";
import { batchesOf, inputsOf, listed, type Row, TEXT_WINDOW, type TextReader } from "./text-reader.js";

export interface ScoreOptions {
  /** Whether an input of more than `maxTokens` is cut, the longer text of a pair first, or refused; true. */
  truncate?: boolean | undefined;
  /** Stops the work, which rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}

/** @internal */
export interface Loaded {
  readonly model: TextNetwork;
  readonly reader: TextReader;
  /** Goes before the first text of each input. */
  readonly prompt: string;
  readonly labels: string[];
  readonly scoring: Scoring;
}

/** What gives the logits of texts and of pairs. */
export abstract class TextScorer extends Served<TextNetwork> {
  readonly tokenizer: Tokenizer;
  /** The most tokens of a text or a pair that count, the special ones included. */
  readonly maxTokens: number;
  /** @internal */
  protected readonly batcher = new Batcher<Row, m.Tensor>({ group: batchesOf, run: (rows) => this.#logits(rows) });
  readonly #loaded: Loaded;

  /** @internal */
  constructor(loaded: Loaded) {
    super(loaded.model);
    [this.#loaded, this.tokenizer, this.maxTokens] = [
      loaded,
      loaded.reader.tokenizer,
      loaded.reader.settings.maxTokens,
    ];
  }

  *#logits(rows: readonly Row[]): Steps<m.Tensor[]> {
    const logits = yield* call(this.model, ...(yield* step(() => inputsOf(rows, this.device))));
    return yield* step(() => logits.unbind(0));
  }

  /** @internal `textsOf` gives the one or two texts of an input. */
  protected jobFor(
    inputs: unknown,
    options: ScoreOptions,
    textsOf: (input: unknown, at: number) => unknown[],
  ): Job<unknown, Row> {
    const [{ reader, prompt }, { truncate, signal }] = [this.#loaded, options];
    const prepare = (input: unknown, at: number) =>
      step(() => {
        const [first, ...second] = textsOf(input, at);
        return reader.read([typeof first === "string" ? prompt + first : first, ...second], `text ${at}`, truncate);
      });
    return { inputs: listed(inputs), window: TEXT_WINDOW, prepare, signal };
  }
}

export class Classifier extends TextScorer {
  /** The name of each of the model's outputs. Set them after you replace its head. */
  labels: readonly string[];
  readonly #scoring: Scoring;

  /** @internal */
  constructor(loaded: Loaded) {
    super(loaded);
    [this.labels, this.#scoring] = [loaded.labels, loaded.scoring];
  }

  /** For each text, or each `[first, second]` pair, the labels with their scores, best first. */
  classify(
    textsOrPairs: string | readonly (string | readonly string[])[],
    options: ClassifyOptions & ScoreOptions = {},
  ): Promise<Prediction[][]> {
    return loading("classify", () => {
      checkOptions("classify", options, { ...CLASSIFY_OPTIONS, truncate: SWITCH });
      const job = this.jobFor(textsOrPairs, options, (input, at) => {
        if (!Array.isArray(input)) return [input];
        if (input.length !== 2) throw new m.ValueError(`pair ${at} has ${input.length} texts`);
        return input;
      });
      return predicted(this.batcher, job, this.labels, this.#scoring, options.topK);
    });
  }
}

export class Reranker extends TextScorer {
  /** An `[n]` float32 tensor with a logit for each text. A higher one answers the query better. */
  score(query: string, texts: string | readonly string[], options: ScoreOptions = {}): Promise<m.Tensor> {
    return loading("score", () => {
      checkOptions("score", options, { truncate: SWITCH, signal: SIGNAL });
      if (typeof query !== "string") throw new m.ValueError(`the query must be a string, not ${show(query)}`);
      const job = this.jobFor(texts, options, (text) => [query, text]);
      return gathered(this.batcher, job, [], this.device);
    });
  }
}

async function load(root: Files, needsOneOutput: boolean): Promise<Loaded> {
  const opened = await openTextModel(root, "sequence-classification");
  const { files, json, body, list, prompts, modules = [] } = opened;
  if (modules[0]?.kind === "Pooling")
    throw list.fault("the model pools its states into an embedding; load it with embedder");
  if (modules.length > 0) throw list.fault(`the module ${show(modules[0].kind)} after a classifier is not supported`);
  const labels = labelsOf(json, "SequenceClassification");
  if (body.head === undefined) throw json.fault("this architecture has no head for classifying");
  if (needsOneOutput && labels.length !== 1)
    throw json.fault(`the model has ${labels.length} labels, and a reranker has one; load it with classifier`);
  const [scoring, reader] = [scoringOf(json), await opened.reader()];
  const model = await loadNetwork(files, withHead(body, body.head, labels.length));
  return { model, reader, prompt: prompts.usual, labels, scoring };
}

/**
 * Loads a classifier of texts, or of pairs of texts, onto the default device.
 *
 * @throws {FileError} If a file is missing, corrupt or cannot be downloaded, or the model is of another kind.
 */
export async function classifier(source: ModelSource, options: SourceOptions = {}): Promise<Classifier> {
  checkOptions("classifier", options, SOURCE_OPTIONS);
  return withFiles("classifier", source, options, async (files) => new Classifier(await load(files, false)));
}

/**
 * Loads a cross-encoder, which scores how well a text answers a query, onto the default device.
 *
 * @throws {FileError} If a file is missing, corrupt or cannot be downloaded, or the model is of another kind.
 */
export async function reranker(source: ModelSource, options: SourceOptions = {}): Promise<Reranker> {
  checkOptions("reranker", options, SOURCE_OPTIONS);
  return withFiles("reranker", source, options, async (files) => new Reranker(await load(files, true)));
}

keepOutOfProxies(TextScorer);
