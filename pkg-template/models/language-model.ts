// A language model as callers use it: logits for ids, and text for a prompt.

import type * as m from "../index.js";
import { keepOutOfProxies } from "../runtime/unproxied.js";
import type { DecoderModule } from "./generation/decoder.js";
import { type GenerationDefaults, STOP } from "./generation/defaults.js";
import { KVCache } from "./generation/kv-cache.js";
import { checkedIds, logitsAfter, prepare, type TokenIds } from "./generation/next-logits.js";
import { SAMPLING_OPTIONS, type SamplingOptions } from "./generation/sampling.js";
import { Scheduler } from "./generation/scheduler.js";
import { generateTokens } from "./generation/tokens.js";
import { checkOptions, isRecord, rule, SIGNAL, wholeFrom } from "./options.js";
import { encodeInPieces } from "./text/long-text.js";
import { StopStrings } from "./text/stop-strings.js";
import { type ChatMessage, TextStream, type Tokenizer } from "./text/tokenizer.js";

/** What is left out comes from the model's `generation_config.json`, if that has it. */
export interface GenerateOptions extends SamplingOptions {
  /** The most tokens to add; 256. Generation also ends at the model's end token, and when the context is full. */
  maxNewTokens?: number | undefined;
  /** Ends the text before the first of these strings. */
  stop?: string | readonly string[] | undefined;
  /** Stops the work, in the middle of a prompt too, and the iterator rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
  /** From `createCache`. As much of it as starts the prompt is not read again, so a chat pays only for each new turn. */
  cache?: KVCache | undefined;
}

/** What the iterator of `generate` returns when it is done. */
export interface Generation {
  /** The new tokens, without the end token, but with those of a stop string. */
  ids: number[];
  /** `"stop"` at an end token or a stop string, and `"length"` at `maxNewTokens` or a full context. */
  reason: "stop" | "length";
}

export class LanguageModel {
  readonly tokenizer: Tokenizer;
  /** The most tokens that a prompt and its reply can have together. */
  readonly contextLength: number;
  readonly #model: DecoderModule;
  readonly #defaults: GenerationDefaults;
  readonly #scheduler: Scheduler;
  readonly #caches = new WeakSet<KVCache>();

  /** @internal */
  constructor(model: DecoderModule, tokenizer: Tokenizer, defaults: GenerationDefaults) {
    [this.#model, this.tokenizer, this.#defaults] = [model, tokenizer, defaults];
    this.contextLength = model.contextLength;
    this.#scheduler = new Scheduler(model, model.parameters());
  }

  /** The network, with frozen parameters. Hooks on its layers act in `forward` and in `generate`. */
  get model(): m.nn.Module {
    return this.#model;
  }

  /** An empty cache, for `generate` or `forward`. Its tokens are read again if the weights have changed. */
  createCache(): KVCache {
    const cache = new KVCache();
    this.#caches.add(cache);
    return cache;
  }

  /**
   * The `[tokens, vocabulary]` float32 logits of the token after each of `ids`. It records gradients like any other
   * computation; but with a `cache` it does not, and the ids follow those in the cache, and join them.
   */
  forward(ids: TokenIds, options: { cache?: KVCache | undefined } = {}): m.Tensor {
    checkOptions("forward", options, { cache: this.#ownCache() });
    return logitsAfter("forward", this.#model, ids, options.cache);
  }

  /**
   * Yields the text that follows a prompt, piece by piece. A string or ids are continued as they are; messages go
   * through the model's chat template, and are answered. Calls that run at the same time decode as one batch.
   */
  async *generate(
    prompt: string | readonly ChatMessage[] | TokenIds,
    options: GenerateOptions = {},
  ): AsyncGenerator<string, Generation, void> {
    const rules = { maxNewTokens: wholeFrom(0), stop: STOP, signal: SIGNAL, cache: this.#ownCache() };
    checkOptions("generate", options, { ...SAMPLING_OPTIONS, ...rules });
    const tokens = checkedIds("generate", this.#model, await this.#tokenize(prompt, options.signal), 0);
    // Another call may have taken the cache in the meantime.
    checkOptions("generate", { cache: options.cache }, rules);
    const defaults = this.#defaults;
    const { cache, signal, maxNewTokens, stop = defaults.stop ?? [], ...sampling } = options;
    const stream = generateTokens(this.#scheduler, {
      prompt: tokens,
      maxNewTokens: maxNewTokens ?? defaults.maxNewTokens(tokens.length),
      // A model that was tuned for chat may have told only its tokenizer of the token that ends a turn.
      endIds: isChat(prompt) ? new Set([...defaults.endIds, this.tokenizer.endId]) : defaults.endIds,
      sampling: defaults.sampling(sampling),
      adjust: defaults.bans(tokens.length),
      device: prepare(this.#model, cache),
      cache,
      signal,
    });
    // A reply starts a text of its own; a continuation keeps the space before its first word.
    const text = new TextStream(this.tokenizer, isChat(prompt) ? [] : this.tokenizer.encode("a"));
    const [stops, ids] = [new StopStrings([stop].flat()), [] as number[]];
    try {
      for (;;) {
        const step = await stream.next();
        if (!step.done) ids.push(step.value);
        const piece = step.done ? stops.push(text.pending()) + stops.held : stops.push(text.push(step.value));
        if (piece !== "") yield piece;
        if (stops.isFound) return { ids, reason: "stop" };
        if (step.done) return { ids, reason: step.value };
      }
    } finally {
      await stream.return("stop");
    }
  }

  async #tokenize(prompt: unknown, signal: AbortSignal | undefined): Promise<unknown> {
    const { tokenizer, contextLength } = this;
    const encode = (text: string) => encodeInPieces(tokenizer, text, contextLength, signal);
    // A template writes the special tokens itself.
    if (isChat(prompt)) return encode(await tokenizer.applyChatTemplate(prompt));
    return typeof prompt === "string" ? tokenizer.frame(await encode(prompt)).ids : prompt;
  }

  #ownCache() {
    const fits = (cache: unknown) => cache instanceof KVCache && this.#caches.has(cache) && !cache.isBusy;
    return rule("from this model's createCache(), and not in use by a generate that has not finished", fits);
  }

  /** Frees the weights now. */
  dispose(): void {
    this.#model.dispose();
    this.#scheduler.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

const isChat = (prompt: unknown): prompt is ChatMessage[] => Array.isArray(prompt) && isRecord(prompt[0]);

keepOutOfProxies(LanguageModel);
