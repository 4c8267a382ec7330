// Sentence embeddings: tokenise, encode in padded batches, pool and normalise.

import * as m from "../index.js";
import { keepOutOfProxies } from "../runtime/unproxied.js";
import { Bert, bertConfig, bertName } from "./bert.js";
import { nextTask } from "./files/host.js";
import { Settings } from "./files/settings.js";
import { type Files, type ModelSource, SOURCE_OPTIONS, type SourceOptions, withFiles } from "./files/source.js";
import { COUNT, checkOptions, isRecord, SIGNAL, SWITCH, show, TEXT } from "./options.js";
import { Tokenizer } from "./text/tokenizer.js";
import { Weights } from "./weights.js";

export interface EmbedOptions {
  /** Whether a text of more than `maxTokens` is cut, as sentence-transformers does, or refused; true. */
  truncate?: boolean | undefined;
  /** Stops the work between two batches. */
  signal?: AbortSignal | undefined;
}

/** What sentence-transformers does around the encoder. */
interface Recipe {
  pooling: "mean" | "cls";
  normalizes: boolean;
  lowersCase: boolean;
  maxTokens: number;
}

/** Padded tokens in a batch. Larger products are no faster, and their operands leave the processor's cache. */
const BATCH_TOKENS = 512;

/** Texts by their places, longest first, in batches that waste at most an eighth of a row on padding. */
function batchesOf(rows: readonly number[][]): number[][] {
  const batches: number[][] = [];
  for (const at of [...rows.keys()].sort((a, b) => rows[b].length - rows[a].length)) {
    const batch = batches.at(-1) ?? [];
    const length = rows[batch[0]]?.length ?? Infinity;
    const fits = (batch.length + 1) * length <= BATCH_TOKENS && length - rows[at].length <= Math.max(length / 8, 4);
    if (fits) batch.push(at);
    else batches.push([at]);
  }
  return batches;
}

export class Embedder {
  readonly tokenizer: Tokenizer;
  /** The size of an embedding. */
  readonly dimensions: number;
  /** The most tokens of a text that count, the special ones included. */
  readonly maxTokens: number;
  readonly #model: Bert;
  readonly #recipe: Recipe;

  /** @internal */
  constructor(model: Bert, tokenizer: Tokenizer, recipe: Recipe) {
    [this.#model, this.tokenizer, this.#recipe] = [model, tokenizer, recipe];
    [this.dimensions, this.maxTokens] = [model.config.width, recipe.maxTokens];
  }

  /** The encoder, with frozen parameters. */
  get model(): m.nn.Module {
    return this.#model;
  }

  /** An `[n, dimensions]` float32 tensor with a row for each text. One string counts as a list of one. */
  async embed(texts: string | readonly string[], options: EmbedOptions = {}): Promise<m.Tensor> {
    checkOptions("embed", options, { truncate: SWITCH, signal: SIGNAL });
    const list: unknown = typeof texts === "string" ? [texts] : texts;
    if (!Array.isArray(list))
      throw new m.ValueError(`expected a string or an array of them, not ${show(texts)}`, "embed");
    const rows = Array.from(list, (text, at) => this.#tokenize(text, at, options.truncate ?? true));
    const { device } = this.#model.words.weight;
    const result = m.empty([rows.length, this.dimensions], { device });
    try {
      for (const [count, batch] of batchesOf(rows).entries()) {
        if (count > 0) await m.synchronize().then(() => nextTask());
        options.signal?.throwIfAborted();
        m.tidy(() =>
          m.noGrad(() => {
            const places = m.tensor(Int32Array.from(batch), { device });
            result.indexCopy_(0, places, this.#encode(batch.map((at) => rows[at])));
          }),
        );
      }
      return result;
    } catch (error) {
      result.dispose();
      throw error;
    }
  }

  #tokenize(text: unknown, at: number, truncate: boolean): number[] {
    if (typeof text !== "string") throw new m.ValueError(`text ${at} must be a string, not ${show(text)}`, "embed");
    const { maxTokens, lowersCase } = this.#recipe;
    const ids = this.tokenizer.encodeStart((lowersCase ? text.toLowerCase() : text).trim(), maxTokens, true);
    if (ids.length <= maxTokens) return ids;
    if (!truncate) throw new m.ValueError(`text ${at} is longer than the model's ${maxTokens} tokens`, "embed");
    // The last token is the separator, which stays.
    return [...ids.slice(0, maxTokens - 1), ...ids.slice(-1)];
  }

  /** One batch, of which the first row is the longest. */
  #encode(rows: readonly number[][]): m.Tensor {
    const [length, { device }] = [rows[0].length, this.#model.words.weight];
    const padded = new Int32Array(rows.length * length);
    for (const [at, row] of rows.entries()) padded.set(row, at * length);
    const lengths = rows.map((row) => [row.length]);
    const mask = lengths.every(([size]) => size === length)
      ? undefined
      : m.arange(length, { device }).lt(m.tensor(lengths, { dtype: "int64", device }));
    const states = this.#model.forward(m.tensor(padded, { shape: [rows.length, length], device }), mask);
    const { pooling, normalizes } = this.#recipe;
    const pooled = pooling === "cls" ? states.select(1, 0) : mask ? states.meanPooling(mask) : states.mean(1);
    return normalizes ? pooled.normalize(2, 1) : pooled;
  }

  /** Frees the weights now. */
  dispose(): void {
    this.#model.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

/** A plain encoder, which has no `modules.json`, is mean-pooled and normalised. */
async function readRecipe(files: Files, positions: number): Promise<Recipe> {
  const modules = await files.settings("modules.json", true);
  const steps = Object.values(modules.values).filter(isRecord);
  const recipe: Recipe = { pooling: "mean", normalizes: steps.length === 0, lowersCase: false, maxTokens: positions };
  for (const step of steps.map((values) => new Settings(modules.file, values))) {
    const type = step.required("type", TEXT);
    const kind = type.split(".").at(-1);
    if (kind === "Normalize") {
      recipe.normalizes = true;
    } else if (kind === "Transformer") {
      const json = await files.settings("sentence_bert_config.json", true);
      recipe.maxTokens = Math.min(json.optional("max_seq_length", COUNT) ?? positions, positions);
      recipe.lowersCase = json.optional("do_lower_case", SWITCH) ?? false;
    } else if (kind === "Pooling") {
      const json = await files.settings(`${step.required("path", TEXT)}/config.json`);
      const switches = Object.keys(json.values).filter((key) => key.startsWith("pooling_mode_") && json.values[key]);
      const mode =
        json.values.pooling_mode ?? switches.map((key) => key.replace(/^pooling_mode_|_tokens?$/g, "")).join("+");
      if (mode !== "mean" && mode !== "cls")
        throw json.fault(`unknown pooling ${show(mode)}; the known ones are mean, cls`);
      recipe.pooling = mode;
    } else {
      throw modules.fault(`unknown module ${show(type)}; the known ones are Transformer, Pooling, Normalize`);
    }
  }
  return recipe;
}

/**
 * Loads a sentence-embedding model of the BERT family onto the default device.
 *
 * @throws {FileError} If a file is missing, corrupt or cannot be downloaded, or the architecture is unknown.
 */
export async function embedder(source: ModelSource, options: SourceOptions = {}): Promise<Embedder> {
  checkOptions("embedder", options, SOURCE_OPTIONS);
  return withFiles("embedder", source, options, async (files) => {
    const wrongFormat = (format: string) =>
      new m.FileError(`${files.weights} is ${format}, but an embedder needs safetensors`);
    if (/\.gguf$/i.test(files.weights ?? "")) throw wrongFormat("GGUF");
    const config = bertConfig(await files.settings("config.json"));
    const recipe = await readRecipe(files, config.positions - config.firstPosition);
    const tokenizer = await Tokenizer.from(files, false);
    const weights = new Weights(files);
    try {
      await weights.read({ onHeader() {}, rename: bertName, convert: (tensor) => tensor.cast("float32") });
      const model = new Bert(weights, config).eval();
      weights.requireAllTaken();
      return new Embedder(model, tokenizer, recipe);
    } catch (error) {
      weights.dispose();
      throw error;
    }
  });
}

keepOutOfProxies(Embedder);
