// How Whisper's tokens are chosen, as `generation_config.json` says: the prompt, the forbidden tokens and the timestamps.
import * as m from "../../index.js";
import type { Settings } from "../files/settings.js";
import { COUNT, listOf, type Rule, rule, SWITCH, show, TEXT, wholeFrom } from "../options.js";
import type { WhisperConfig } from "./whisper.js";

/** The settings that would change the tokens, each with the values that do not. */
const UNSUPPORTED: Record<string, unknown[]> = {
  num_beams: [1],
  repetition_penalty: [1],
  encoder_repetition_penalty: [1],
  guidance_scale: [1],
};
const OTHER_SEARCHES =
  /^do_sample|_threshold$|ngram|^condition_on|^min_(length|new)|^forced_[be]os|words_ids|bias|penalty_alpha|decay|^stop_|^max_time|watermark/;

/** The place of the largest logit from `start` to before `end`. */
function best(logits: Float32Array, start: number, end: number): number {
  let found = start;
  for (let id = start + 1; id < end; id++) if (logits[id] > logits[found]) found = id;
  return found;
}

export class Rules {
  readonly endId: number;
  /** The id of the timestamp 0.00. All later ids are timestamps too. */
  readonly firstTimestamp: number;
  /** Whether the model gives timestamps unless it is told otherwise. */
  readonly usesTimestamps: boolean;
  readonly #startId: number;
  readonly #noTimestamps: number | undefined;
  /** By code, such as `"en"`. */
  readonly #languages = new Map<string, number>();
  readonly #tasks = new Map<string, number>();
  readonly #usual: { language: string | undefined; task: string | undefined; forced: (number | null)[] };
  readonly #suppressed: readonly number[];
  readonly #suppressedFirst: readonly number[];
  readonly #latestStart: number;
  readonly #limits: { newTokens: number; positions: number };

  /** `json` is `generation_config.json`, or for a model without one, `config.json`, which `model` always is. */
  constructor(json: Settings, model: Settings, { vocabulary, decoder }: WhisperConfig) {
    const id: Rule<number> = rule(
      `a token's id, below ${vocabulary}`,
      (value) => wholeFrom(0)[1](value) && value < vocabulary,
    );
    const ids = listOf("ids", wholeFrom(0));
    const [startId, endId] = ["decoder_start_token_id", "eos_token_id"].map(
      (key) => json.optional(key, id) ?? model.required(key, id),
    );
    [this.#startId, this.endId] = [startId, endId];
    this.#noTimestamps = json.optional("no_timestamps_token_id", id);
    this.firstTimestamp = (this.#noTimestamps ?? vocabulary) + 1;
    this.usesTimestamps = json.optional("return_timestamps", SWITCH) ?? false;
    for (const [key, table] of [
      ["lang_to_id", this.#languages],
      ["task_to_id", this.#tasks],
    ] as const) {
      const given = json.nested(key);
      for (const name of Object.keys(given.values)) table.set(name.replace(/^<\||\|>$/g, ""), given.required(name, id));
    }
    const isForced = (pairs: unknown) =>
      Array.isArray(pairs) && pairs.every((pair, at) => pair?.[0] === at + 1 && (pair[1] === null || id[1](pair[1])));
    const forcedRule = rule<[number, number | null][]>("a list of [place, id] for the places from 1 on", isForced);
    const forced =
      json.optional("forced_decoder_ids", forcedRule) ?? model.optional("forced_decoder_ids", forcedRule) ?? [];
    this.#usual = {
      language: json.optional("language", TEXT),
      task: json.optional("task", TEXT),
      forced: forced.map(([, one]) => one),
    };
    this.#suppressed = json.optional("suppress_tokens", ids) ?? [];
    this.#suppressedFirst = json.optional("begin_suppress_tokens", ids) ?? [];
    this.#latestStart = json.optional("max_initial_timestamp_index", wholeFrom(0)) ?? Infinity;
    // For Whisper, transformers does not count the prompt towards `max_length`.
    const newTokens = json.optional("max_new_tokens", COUNT) ?? json.optional("max_length", COUNT) ?? Infinity;
    this.#limits = { newTokens, positions: decoder.positions };
    for (const [key, neutral] of Object.entries(UNSUPPORTED)) json.only(key, ...neutral);
    json.refuseUnknown(OTHER_SEARCHES);
  }

  /** A language's id, from its code or its English name. */
  #languageId(language: string): number {
    const [wanted, names] = [
      language.toLowerCase().replace(/^<\||\|>$/g, ""),
      new Intl.DisplayNames("en", { type: "language" }),
    ];
    const isNamed = (code: string) => /^[a-z]{2,3}$/.test(code) && names.of(code)?.toLowerCase() === wanted;
    const id = this.#languages.get(wanted) ?? [...this.#languages].find(([code]) => isNamed(code))?.[1];
    if (id !== undefined) return id;
    const known = [...this.#languages.keys()].join(", ") || "en";
    throw new m.ValueError(`the model does not know the language ${show(language)}; it knows ${known}`);
  }

  /** The tokens that start each window. A `null` stands for the language, if that is to be detected. */
  prompt(
    options: { language?: string | undefined; task?: string | undefined },
    timestamps: boolean,
  ): (number | null)[] {
    let { language = this.#usual.language, task = this.#usual.task } = options;
    if (this.#languages.size === 0) {
      // A model of English alone has no tokens for what it always does.
      if (/^(en|english)$/i.test(language ?? "")) language = undefined;
      if (task === "transcribe") task = undefined;
    }
    let rest = this.#usual.forced;
    if (language !== undefined || task !== undefined) {
      const taskId = this.#tasks.get(task ?? "transcribe");
      if (taskId === undefined && task !== undefined) throw new m.ValueError(`the model has no task ${show(task)}`);
      rest = [language === undefined ? null : this.#languageId(language), taskId ?? null];
    }
    const detects = this.#languages.size > 0 && (rest[0] ?? null) === null;
    const tokens = [
      this.#startId,
      ...(detects ? [null] : []),
      ...rest.filter((id) => id !== null && id !== this.#noTimestamps),
    ];
    if (this.#noTimestamps !== undefined) return timestamps ? tokens : [...tokens, this.#noTimestamps];
    if (!timestamps) return tokens;
    throw new m.ValueError(
      "timestamps, and so sound of more than one window, need no_timestamps_token_id in generation_config.json",
    );
  }

  /** The id of the likeliest language, given the logits after the first token. */
  detectLanguage(logits: Float32Array): number {
    return [...this.#languages.values()].reduce((found, id) => (logits[id] > logits[found] ? id : found));
  }

  /** The code of the language in a prompt. */
  languageOf(prompt: readonly (number | null)[]): string | undefined {
    return [...this.#languages].find(([, id]) => id === prompt[1])?.[0];
  }

  /** The most tokens that follow a prompt of this length. */
  mostTokens(promptLength: number): number {
    return Math.min(this.#limits.newTokens, this.#limits.positions - promptLength);
  }

  /** The likeliest token that may follow `tokens`, which leave out the prompt. It overwrites some of the logits. */
  choose(logits: Float32Array, tokens: readonly number[], timestamps: boolean): number {
    for (const id of this.#suppressed) logits[id] = -Infinity;
    for (const id of tokens.length === 0 ? this.#suppressedFirst : []) logits[id] = -Infinity;
    if (!timestamps) return best(logits, 0, logits.length);
    const { firstTimestamp: first } = this;
    if (tokens.length === 0) return best(logits, first, Math.min(first + this.#latestStart + 1, logits.length));
    // Between two segments are two timestamps, an end and a start, and time does not run backwards.
    const [last, before = first] = tokens.slice(-2).reverse();
    const [isAfterEnd, isAfterStart] = [last >= first && before < first, last >= first && before >= first];
    const earliest = (tokens.findLast((id) => id >= first) as number) + Number(!isAfterEnd);
    const word = best(logits, isAfterEnd ? this.endId : 0, first - 1);
    if (isAfterStart || earliest >= logits.length) return word;
    // A timestamp comes next if all of them together are likelier than the likeliest word.
    const time = best(logits, earliest, logits.length);
    let total = 0;
    for (let id = earliest; id < logits.length; id++) total += Math.exp(logits[id] - logits[time]);
    return logits[time] + Math.log(total) > logits[word] ? time : word;
  }
}
