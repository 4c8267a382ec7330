// A language model as callers use it: logits for ids, and text for a prompt.

import * as m from "../index.js";
import { keepOutOfProxies } from "../runtime/unproxied.js";
import { nextTask } from "./files/host.js";
import { KVCache } from "./kv-cache.js";
import type { Llama } from "./llama.js";
import { checkOptions, isRecord, rule, SIGNAL, show, wholeFrom } from "./options.js";
import { SAMPLING_OPTIONS, type SamplingOptions, sample } from "./sampling.js";
import { type ChatMessage, TextStream, type Tokenizer } from "./text/tokenizer.js";

/** Token ids, in an array or a TypedArray. */
export type TokenIds = ArrayLike<number> | ArrayLike<bigint>;

export interface GenerateOptions extends SamplingOptions {
  /** The most tokens to add; 256. Generation also ends at the model's end token, and when the context is full. */
  maxNewTokens?: number | undefined;
  /** Stops it before the next token, and the iterator rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
  /** From `createCache`. As much of it as starts the prompt is not read again, so a chat pays only for each new turn. */
  cache?: KVCache | undefined;
}

/** What the iterator of `generate` returns when it is done. */
export interface Generation {
  /** The new tokens, without the end token. */
  ids: number[];
  /** `"stop"` at an end token, and `"length"` at `maxNewTokens` or a full context. */
  reason: "stop" | "length";
}

/** A prompt is read in parts of this many tokens, which bounds the memory, and the wait for an abort. */
const PART_TOKENS = 128;

export class LanguageModel {
  readonly tokenizer: Tokenizer;
  /** The most tokens that a prompt and its reply can have together. */
  readonly contextLength: number;
  readonly #model: Llama;
  readonly #endIds: ReadonlySet<unknown>;

  /** @internal */
  constructor(model: Llama, tokenizer: Tokenizer, endIds: readonly unknown[]) {
    [this.#model, this.tokenizer, this.#endIds] = [model, tokenizer, new Set(endIds)];
    this.contextLength = model.config.contextLength;
  }

  /** The network, with frozen parameters. Hooks on its modules act in `forward` and in `generate`. */
  get model(): m.nn.Module {
    return this.#model;
  }

  /** An empty cache, for `generate` or `forward`. */
  createCache(): KVCache {
    return new KVCache(this.#model.config);
  }

  /**
   * The `[tokens, vocabulary]` float32 logits of the token after each of `ids`. It records gradients like any other
   * computation; but with a `cache` it does not, and the ids follow those in the cache, and join them.
   */
  forward(ids: TokenIds, options: { cache?: KVCache | undefined } = {}): m.Tensor {
    checkOptions("forward", options, { cache: this.#ownCache() });
    const { cache } = options;
    const list = this.#checked("forward", ids, cache?.length ?? 0);
    const run = () => this.#model.logits(this.#model.forward(list, cache));
    return m.tidy(cache === undefined ? run : () => m.noGrad(run));
  }

  /**
   * Yields the text that follows a prompt, piece by piece. A string or ids are continued as they are; messages go
   * through the model's chat template, and are answered.
   */
  async *generate(
    prompt: string | readonly ChatMessage[] | TokenIds,
    options: GenerateOptions = {},
  ): AsyncGenerator<string, Generation, void> {
    const tokens = this.#checked("generate", await this.#tokenize(prompt), 0);
    const rules = { ...SAMPLING_OPTIONS, maxNewTokens: wholeFrom(0), signal: SIGNAL, cache: this.#ownCache() };
    checkOptions("generate", options, rules);
    const { cache = this.createCache(), maxNewTokens = 256, signal } = options;
    const [start, end] = [tokens.length, Math.min(tokens.length + maxNewTokens, this.contextLength)];
    // The last token is read in any case, for its logits.
    let shared = 0;
    while (shared < start - 1 && cache.ids[shared] === tokens[shared]) shared++;
    cache.ids.length = shared;
    // A reply starts a text of its own; a continuation keeps the space before its first word.
    const text = new TextStream(this.tokenizer, isChat(prompt) ? [] : this.tokenizer.encode("a"));
    let reason: Generation["reason"] = "length";
    cache.isBusy = true;
    try {
      while (tokens.length < end) {
        signal?.throwIfAborted();
        const id = await this.#advance(tokens, cache, options);
        // Nothing above waits for the event loop on the CPU, so timers and input would starve.
        await nextTask();
        if (id === undefined) continue;
        signal?.throwIfAborted();
        if (this.#endIds.has(id)) {
          reason = "stop";
          break;
        }
        tokens.push(id);
        const piece = text.push(id);
        if (piece !== "") yield piece;
      }
      if (text.pending() !== "") yield text.pending();
      return { ids: tokens.slice(start), reason };
    } finally {
      cache.isBusy = false;
      if (cache !== options.cache) cache.dispose();
    }
  }

  /** Reads the next part of `tokens` into the cache. After the last part, it draws the token that follows. */
  async #advance(tokens: readonly number[], cache: KVCache, options: SamplingOptions): Promise<number | undefined> {
    const part = tokens.slice(cache.length, cache.length + PART_TOKENS);
    const next = m.tidy(() =>
      m.noGrad(() => {
        const states = this.#model.forward(part, cache);
        return cache.length < tokens.length
          ? undefined
          : sample(this.#model.logits(states.narrow(0, -1, 1)).view([-1]), options);
      }),
    );
    if (next === undefined) return m.synchronize().then(() => undefined);
    const [id] = await next.data().finally(() => next.dispose());
    return Number(id);
  }

  async #tokenize(prompt: unknown): Promise<unknown> {
    // A template writes the special tokens itself.
    if (isChat(prompt))
      return this.tokenizer.encodeStart(await this.tokenizer.applyChatTemplate(prompt), this.contextLength, false);
    return typeof prompt === "string" ? this.tokenizer.encodeStart(prompt, this.contextLength, true) : prompt;
  }

  #ownCache() {
    const fits = (cache: unknown) => cache instanceof KVCache && cache.config === this.#model.config && !cache.isBusy;
    return rule("from this model's createCache(), and not in use by a generate that has not finished", fits);
  }

  /** A copy of `ids`, if the model can read them after `before` others. */
  #checked(op: string, ids: unknown, before: number): number[] {
    if (!Array.isArray(ids) && !(ArrayBuffer.isView(ids) && "length" in ids)) {
      const wanted = op === "generate" ? "a string, messages or token ids" : "an array of token ids";
      throw new m.ValueError(`expected ${wanted}, not ${ids instanceof m.Tensor ? "a tensor" : show(ids)}`, op);
    }
    const [list, { vocabulary }] = [ids as ArrayLike<unknown>, this.#model.config];
    if (list.length === 0) throw new m.ValueError("the prompt has no tokens", op);
    if (before + list.length > this.contextLength) {
      const count = `${op === "generate" ? "at least " : ""}${before + list.length} tokens`;
      throw new m.ValueError(`the prompt has ${count}, which is past the context length of ${this.contextLength}`, op);
    }
    return Array.from(list, (item, at) => {
      const id = typeof item === "bigint" ? Number(item) : (item as number);
      if (Number.isInteger(id) && id >= 0 && id < vocabulary) return id;
      throw new m.IndexError(`token ${at} is ${show(item)}, but ids are whole numbers from 0 to ${vocabulary - 1}`, op);
    });
  }

  /** Frees the weights now. */
  dispose(): void {
    this.#model.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

const isChat = (prompt: unknown): prompt is ChatMessage[] => Array.isArray(prompt) && isRecord(prompt[0]);

keepOutOfProxies(LanguageModel);
