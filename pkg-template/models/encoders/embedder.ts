// Sentence embeddings, as sentence-transformers gives them.
import * as m from "../../index.js";
import { keepOutOfProxies } from "../../runtime/unproxied.js";
import { taskOf } from "../files/configs.js";
import { loading, type ModelSource, SOURCE_OPTIONS, type SourceOptions, withFiles } from "../files/source.js";
import { COUNT, checkOptions, SIGNAL, SWITCH, TEXT } from "../options.js";
import { Batcher, gathered } from "../serving/batcher.js";
import { Served } from "../serving/served.js";
import { call, type Steps, step } from "../serving/steps.js";
import type { Tokenizer } from "../text/tokenizer.js";
import { loadNetwork } from "../weights.js";
import type { TextNetwork } from "./encoder.js";
import { type Counted, loadRecipe, plainRecipe, pool, type Recipe } from "./pooling.js";
import { openTextModel, type Prompts } from "./text-files.js";
import { batchesOf, inputsOf, listed, type Row, TEXT_WINDOW, type TextReader } from "./text-reader.js";

export interface EmbedOptions {
  /** Whether a text of more than `maxTokens` is cut, as sentence-transformers does, or refused; true. */
  truncate?: boolean | undefined;
  /** Goes before each text, in place of the model's default prompt. */
  prompt?: string | undefined;
  /** Chooses one of the prompts that the model was saved with, such as `"query"`. */
  promptName?: string | undefined;
  /** Keeps only this many of each embedding's first elements. They are not normalised again. */
  dimensions?: number | undefined;
  /** Stops the work, which rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}

const EMBED_OPTIONS = { truncate: SWITCH, prompt: TEXT, promptName: TEXT, dimensions: COUNT, signal: SIGNAL };

type PooledRow = Row & { readonly counted: Counted };

export class Embedder extends Served<TextNetwork> {
  readonly tokenizer: Tokenizer;
  /** The size of an embedding. */
  readonly dimensions: number;
  /** The most tokens of a text that count, the special ones included. */
  readonly maxTokens: number;
  readonly #reader: TextReader;
  readonly #recipe: Recipe;
  readonly #prompts: Prompts;
  readonly #batcher = new Batcher<PooledRow, m.Tensor>({ group: batchesOf, run: (rows) => this.#encode(rows) });

  /** @internal */
  constructor(model: TextNetwork, reader: TextReader, recipe: Recipe, prompts: Prompts, dimensions: number) {
    super(model);
    [this.#reader, this.#recipe, this.#prompts] = [reader, recipe, prompts];
    [this.tokenizer, this.maxTokens, this.dimensions] = [reader.tokenizer, reader.settings.maxTokens, dimensions];
  }

  /** An `[n, dimensions]` float32 tensor with a row for each text. One string counts as a list of one. */
  embed(texts: string | readonly string[], options: EmbedOptions = {}): Promise<m.Tensor> {
    return loading("embed", () => {
      checkOptions("embed", options, EMBED_OPTIONS);
      const { truncate, promptName, dimensions = this.dimensions, signal } = options;
      const [reader, { width, countsPrompt }] = [this.#reader, this.#recipe];
      if (dimensions > width) throw new m.ValueError(`dimensions must be at most ${width}, not ${dimensions}`);
      const prompt =
        options.prompt ?? (promptName === undefined ? this.#prompts.usual : this.#prompts.named(promptName));
      const skipped = countsPrompt ? 0 : reader.promptLength(prompt);
      const prepare = (text: unknown, at: number) =>
        step((): PooledRow => {
          const row = reader.read([typeof text === "string" ? prompt + text : text], `text ${at}`, truncate);
          return { ...row, counted: [Math.min(skipped, row.ids.length - 1), row.ids.length] };
        });
      const job = { inputs: listed(texts), window: TEXT_WINDOW, prepare, signal };
      return gathered(this.#batcher, job, [dimensions], this.device);
    });
  }

  *#encode(rows: readonly PooledRow[]): Steps<m.Tensor[]> {
    const [{ device }, { modes, head }] = [this, this.#recipe];
    const states = yield* call(this.model, ...(yield* step(() => inputsOf(rows, device))));
    // The layers after the pooling follow the encoder when it is moved.
    for (const layer of head) if (layer instanceof m.nn.Module) layer.to(device);
    const counted = rows.map((row) => row.counted);
    return yield* step(() => head.forward(pool(states, modes, counted)).unbind(0));
  }

  override dispose(): void {
    super.dispose();
    this.#recipe.head.dispose();
  }
}

/** The tasks whose heads were trained on an encoder without changing what its states are for. */
const PRETRAINING = [undefined, "MaskedLM", "PreTraining"];

/**
 * Loads a sentence-embedding model onto the default device.
 *
 * @throws {FileError} If a file is missing, corrupt or cannot be downloaded, or the model is of another kind.
 */
export async function embedder(source: ModelSource, options: SourceOptions = {}): Promise<Embedder> {
  checkOptions("embedder", options, SOURCE_OPTIONS);
  return withFiles("embedder", source, options, async (root) => {
    const { files, json, body, list, general, prompts, modules, reader } = await openTextModel(
      root,
      "feature-extraction",
    );
    if (modules === undefined && !PRETRAINING.includes(taskOf(json))) {
      const remedy = taskOf(json) === "SequenceClassification" ? "; load it with classifier or reranker" : "";
      throw json.fault(
        `the model is a ${json.values.architectures}, which was not trained to give embeddings${remedy}`,
      );
    }
    const recipe = modules ? await loadRecipe(root, list, modules, body.width) : plainRecipe(body.width);
    try {
      const dimensions = Math.min(general.optional("truncate_dim", COUNT) ?? Infinity, recipe.width);
      const texts = await reader();
      return new Embedder(await loadNetwork(files, body), texts, recipe, prompts, dimensions);
    } catch (error) {
      recipe.head.dispose();
      throw error;
    }
  });
}

keepOutOfProxies(Embedder);
