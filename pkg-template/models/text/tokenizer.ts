// Text to token ids and back, and chat templates.

import { ValueError } from "../../index.js";
import { keepOutOfProxies } from "../../runtime/unproxied.js";
import type { Settings } from "../files/settings.js";
import { type Files, type ModelSource, SOURCE_OPTIONS, type SourceOptions, withFiles } from "../files/source.js";
import { checkOptions, isRecord, messageOf, RECORD, SWITCH, show } from "../options.js";
import { namedTokens, readDefinition } from "./definition.js";
import { type Codec, type CodecClass, codecClass, jinjaPackage } from "./peers.js";
import { compileTemplate } from "./template.js";

export interface ChatMessage {
  /** `"system"`, `"user"`, `"assistant"`, or another that the model's template knows. */
  role: string;
  content: string;
}

/** Tokens near the cut of a text may differ from those of the whole. No word gives more tokens than this. */
const CUT_MARGIN = 128;

/** Runs of white space, and words, past their first 128 characters; each with a sample of its characters. */
const LONG_RUNS = [
  [/([ \t\r\n]{128})[ \t\r\n]+/g, " \t\r\n"],
  [/([a-zA-Z\d]{128})[a-zA-Z\d]+/g, "eZ09"],
] as const;

export interface ChatTemplateOptions {
  /** Whether the text ends where the assistant's next reply starts; true. */
  addGenerationPrompt?: boolean | undefined;
  /** More variables for the template, by its own names, such as `tools` or `enable_thinking`. */
  variables?: Readonly<Record<string, unknown>> | undefined;
}

export class Tokenizer {
  /** @internal What `tokenizer_config.json` says, such as `model_max_length` and `truncation_side`. */
  readonly settings: Settings;
  readonly #codec: Codec;
  readonly #chatTemplate: unknown;
  /** `bos_token` and its like, as templates name them. */
  readonly #specials: Record<string, string>;
  #template: ReturnType<typeof compileTemplate> | undefined;
  #idleRuns: RegExp[] | undefined;

  /** @internal From what `tokenizer.json` and `tokenizer_config.json` hold. */
  constructor(Class: CodecClass, definition: Settings, config: Settings, template?: string) {
    [this.settings, this.#specials] = [config, namedTokens(config)];
    try {
      // The library would apply some other settings again, although the definition holds them.
      this.#codec = new Class(definition.values, this.#specials);
    } catch (error) {
      throw definition.fault(`the tokenizer cannot be read: ${messageOf(error)}`);
    }
    // It has built tables of its own from these lists, which would hold as many megabytes again.
    for (const holder of [definition.values.model, this.#codec.model]) Reflect.set(holder as object, "merges", []);
    Reflect.set(definition.values.model as object, "vocab", {});
    const given = template ?? config.values.chat_template;
    this.#chatTemplate = Array.isArray(given) ? given.find((named) => named?.name === "default")?.template : given;
  }

  /** @internal */
  static async from(files: Files, wantsChat: boolean): Promise<Tokenizer> {
    const Class = await codecClass();
    const [definition, config] = await readDefinition(files);
    return new Tokenizer(Class, definition, config, wantsChat ? await files.text("chat_template.jinja") : undefined);
  }

  /** The ids of a text, with the special tokens that the model expects around it unless told otherwise. */
  encode(text: string, options: { addSpecialTokens?: boolean | undefined } = {}): number[] {
    if (typeof text !== "string") throw new ValueError(`expected a string, not ${show(text)}`, "encode");
    checkOptions("encode", options, { addSpecialTokens: SWITCH });
    return this.#codec.encode(text, { add_special_tokens: options.addSpecialTokens ?? true }).ids;
  }

  /**
   * @internal All the ids, or more than `limit` of which the first `limit` are right, or with `fromEnd` the last. A
   * huge text costs no more.
   */
  encodeStart(text: string, limit: number, addSpecialTokens: boolean, fromEnd = false): number[] {
    for (let length = 4 * (limit + CUT_MARGIN); ; length *= 2) {
      const part = fromEnd ? text.slice(-length) : text.slice(0, length);
      const ids = this.encode(part.length > 8192 ? this.#shortened(part) : part, { addSpecialTokens });
      if (length >= text.length || ids.length > limit + CUT_MARGIN) return ids;
    }
  }

  /** Cuts the long runs whose length makes no difference to this tokenizer, which would still read all of them. */
  #shortened(text: string): string {
    this.#idleRuns ??= LONG_RUNS.flatMap(([pattern, sample]) =>
      `${this.encode(sample.repeat(32))}` === `${this.encode(sample.repeat(64))}` ? pattern : [],
    );
    return this.#idleRuns.reduce((rest, pattern) => rest.replace(pattern, "$1"), text);
  }

  /** @internal Puts the special tokens round the ids of a text or of a pair, and tells each token's segment. */
  frame(first: readonly number[], second?: readonly number[]): { ids: number[]; typeIds: number[] } {
    const framed = this.#codec.post_processor?.([...first], second ? [...second] : null, true);
    const tokens = framed?.tokens ?? [...first, ...(second ?? [])];
    return {
      ids: tokens.map((token) => (typeof token === "number" ? token : (this.idOf(token) as number))),
      typeIds: framed?.token_type_ids ?? tokens.map((_, at) => Number(framed === undefined && at >= first.length)),
    };
  }

  /** The id of a token of the vocabulary, such as `"<|im_end|>"`. */
  idOf(token: string): number | undefined {
    return this.#codec.token_to_id(token);
  }

  decode(ids: ArrayLike<number>, options: { skipSpecialTokens?: boolean | undefined } = {}): string {
    checkOptions("decode", options, { skipSpecialTokens: SWITCH });
    const refuse = (): never => {
      throw new ValueError("expected an array of whole numbers from 0 up", "decode");
    };
    if (!Array.isArray(ids) && !(ArrayBuffer.isView(ids) && "length" in ids)) refuse();
    const list: number[] = [];
    for (let at = 0; at < ids.length; at++) {
      const id = typeof ids[at] === "bigint" ? Number(ids[at]) : ids[at];
      list.push(Number.isInteger(id) && id >= 0 ? id : refuse());
    }
    // A model's table may have spare rows past the last token.
    const known = list.filter((id) => this.#codec.model.vocab[id] !== undefined);
    const settings = { skip_special_tokens: options.skipSpecialTokens ?? false, clean_up_tokenization_spaces: false };
    return known.length === 0 ? "" : this.#codec.decode(known, settings);
  }

  /** @internal The id of the token that ends a reply, if there is one. */
  get endId(): number | undefined {
    return this.idOf(this.#specials.eos_token);
  }

  /** A conversation as the text that the model was trained on, ending where the assistant's next reply starts. */
  async applyChatTemplate(messages: readonly ChatMessage[], options: ChatTemplateOptions = {}): Promise<string> {
    const op = "applyChatTemplate";
    checkOptions(op, options, { addGenerationPrompt: SWITCH, variables: RECORD });
    const isMessage = (item: unknown) =>
      isRecord(item) && typeof item.role === "string" && typeof item.content === "string";
    if (!Array.isArray(messages) || messages.length === 0 || messages.findIndex((item) => !isMessage(item)) >= 0) {
      throw new ValueError("expected an array of one or more { role, content }, both strings", op);
    }
    if (typeof this.#chatTemplate !== "string")
      throw new ValueError("this model has no chat template; give it a string", op);
    const jinja = await jinjaPackage();
    try {
      this.#template ??= compileTemplate(jinja, this.#chatTemplate);
      const prompts = options.addGenerationPrompt ?? true;
      return this.#template({ ...this.#specials, ...options.variables, messages, add_generation_prompt: prompts });
    } catch (cause) {
      throw new ValueError(`the model's chat template failed: ${messageOf(cause)}`, op, { cause });
    }
  }
}

/** Loads the tokenizer and the chat template of a repository or a folder, without the model's weights. */
export async function tokenizer(source: ModelSource, options: SourceOptions = {}): Promise<Tokenizer> {
  checkOptions("tokenizer", options, SOURCE_OPTIONS);
  return withFiles("tokenizer", source, options, (files) => Tokenizer.from(files, true));
}

/** Turns tokens into text as they come. A character whose bytes span several tokens comes whole, with the last. */
export class TextStream {
  /** Tokens whose text is out, then those whose text is not. The former decide whether a word keeps its space. */
  private ids: number[];
  private shown: number;

  constructor(
    private readonly tokenizer: Tokenizer,
    before: readonly number[],
  ) {
    this.ids = [...before];
    this.shown = before.length;
  }

  push(id: number): string {
    this.ids.push(id);
    const text = this.pending();
    // A character has four bytes at most, so a longer wait would be for bytes that are no text.
    if (text === "" || (text.endsWith("\uFFFD") && this.ids.length - this.shown < 16)) return "";
    this.ids = this.ids.slice(this.shown);
    this.shown = this.ids.length;
    return text;
  }

  /** The text that has not been given out. */
  pending(): string {
    const decode = (ids: number[]) => this.tokenizer.decode(ids, { skipSpecialTokens: true });
    return decode(this.ids).slice(decode(this.ids.slice(0, this.shown)).length);
  }
}

keepOutOfProxies(Tokenizer);

keepOutOfProxies(TextStream);
