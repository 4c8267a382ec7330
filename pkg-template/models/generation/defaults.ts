// What a model's `generation_config.json` asks of generation.
import type * as m from "../../index.js";
import type { Settings } from "../files/settings.js";
import { listOf, rule, STRINGS, SWITCH, TEXT, wholeFrom } from "../options.js";
import { isRandom, maskOf, SAMPLING_OPTIONS, type SamplingOptions } from "./sampling.js";
import type { Continuation } from "./tokens.js";

const WHOLE = wholeFrom(0);
const IDS = listOf("token ids", WHOLE);
export const STOP = rule<string | string[]>("a string or an array of strings, none of them empty", (value) =>
  TEXT[1](value) ? value !== "" : STRINGS[1](value) && !value.includes(""),
);

/** The settings that we do not follow, with the values at which they change nothing. */
const UNSUPPORTED = {
  num_beams: [1],
  penalty_alpha: [0],
  dola_layers: [],
  guidance_scale: [1],
  sequence_bias: [],
  force_words_ids: [],
  constraints: [],
  forced_bos_token_id: [],
  forced_eos_token_id: [],
  exponential_decay_length_penalty: [],
  encoder_repetition_penalty: [1],
  encoder_no_repeat_ngram_size: [0],
  token_healing: [false],
  watermarking_config: [],
};
/** Those that act only where tokens are drawn at random. */
const UNSUPPORTED_DRAWS = { typical_p: [1], epsilon_cutoff: [0], eta_cutoff: [0], top_h: [] };

const withoutUndefined = <T extends object>(options: T): T =>
  Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)) as T;

/** The tokens that would repeat a run of `size` tokens. */
function repeating(tokens: readonly number[], size: number): number[] {
  const start = tokens.length - size + 1;
  const found: number[] = [];
  for (let at = 0; size > 0 && at < start; at++) {
    let same = 0;
    while (same < size - 1 && tokens[at + same] === tokens[start + same]) same++;
    if (same === size - 1) found.push(tokens[at + same]);
  }
  return found;
}

/** Its settings are read when a generation starts, so that one that is refused does not stand in the way of `forward`. */
export class GenerationDefaults {
  constructor(
    private readonly json: Settings,
    readonly endIds: ReadonlySet<unknown>,
  ) {}

  get stop(): string | string[] | undefined {
    return this.json.optional("stop_strings", STOP);
  }

  maxNewTokens(promptLength: number): number {
    const total = this.json.optional("max_length", WHOLE) ?? 0;
    // Older versions of transformers wrote their own default of 20 into the file.
    const rest = total > Math.max(promptLength, 20) ? total - promptLength : undefined;
    return this.json.optional("max_new_tokens", WHOLE) ?? rest ?? 256;
  }

  /** The caller's options over the file's. Without `do_sample`, the file's ways of drawing do not count. */
  sampling(given: SamplingOptions): SamplingOptions {
    const { json } = this;
    for (const [key, neutral] of Object.entries(UNSUPPORTED)) json.only(key, ...neutral);
    const drawing = json.optional("do_sample", SWITCH) && {
      temperature: json.optional("temperature", SAMPLING_OPTIONS.temperature) ?? 1,
      // transformers' default is 50, and files switch it off with 0 or -1.
      topK: Math.max(json.optional("top_k", wholeFrom(-1)) ?? 50, 0) || Infinity,
      topP: json.optional("top_p", SAMPLING_OPTIONS.topP),
      minP: json.optional("min_p", SAMPLING_OPTIONS.minP),
    };
    const repetitionPenalty = json.optional("repetition_penalty", SAMPLING_OPTIONS.repetitionPenalty);
    const options = { ...drawing, repetitionPenalty, ...withoutUndefined(given) };
    if (isRandom(options)) for (const [key, neutral] of Object.entries(UNSUPPORTED_DRAWS)) json.only(key, ...neutral);
    return options;
  }

  /** What rules out the tokens that the file forbids, if it forbids any. */
  bans(promptLength: number): Continuation["adjust"] {
    const { json } = this;
    const [always = [], atFirst = []] = ["suppress_tokens", "begin_suppress_tokens"].map((key) =>
      json.optional(key, IDS),
    );
    const phrases = (json.optional("bad_words_ids", listOf("lists of token ids", IDS)) ?? []).filter(
      (phrase) => phrase.length > 1 || !this.endIds.has(phrase[0]),
    );
    const size = json.optional("no_repeat_ngram_size", WHOLE) ?? 0;
    const leastNew = json.optional("min_new_tokens", WHOLE);
    const least = leastNew === undefined ? (json.optional("min_length", WHOLE) ?? 0) : promptLength + leastNew;
    if (always.length + atFirst.length + phrases.length + size === 0 && least <= promptLength) return undefined;
    return (logits: m.Tensor, tokens) => {
      const isNext = (phrase: number[]) =>
        phrase.slice(0, -1).every((id, at) => id === tokens.at(at + 1 - phrase.length));
      const banned = [
        always,
        tokens.length === promptLength ? atFirst : [],
        tokens.length < least ? ([...this.endIds] as number[]) : [],
        phrases.filter(isNext).map((phrase) => phrase[phrase.length - 1]),
        repeating(tokens, size),
      ];
      const ids = banned.flat().filter((id) => Number.isInteger(id) && id >= 0 && id < logits.numel);
      return logits.maskedFill(maskOf(ids, logits), -Infinity);
    };
  }
}
