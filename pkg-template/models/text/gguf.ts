// A GGUF file's vocabulary, restated as the `tokenizer.json` that it was made from.
import { Settings } from "../files/settings.js";
import { type Rule, rule, SWITCH, TEXT, wholeFrom } from "../options.js";
import type { CodecClass } from "./peers.js";
import { Tokenizer } from "./tokenizer.js";

const listOf = <T>(type: string): Rule<T[]> =>
  rule(`a list of ${type}s`, (value) => Array.isArray(value) && value.every((item) => typeof item === type));
const [STRINGS, NUMBERS] = [listOf<string>("string"), listOf<number>("number")];

/** The values of `token_type` for tokens that are matched whole, before any splitting. */
const [UNKNOWN, CONTROL, USER_DEFINED] = [2, 3, 4];

/** The largest vocabularies have a quarter of a million tokens, of two million characters in all. */
const [MAX_TOKENS, MAX_CHARACTERS, MAX_TOKEN_LENGTH] = [2_000_000, 16_000_000, 4096];
/** Each cut of a SentencePiece token is looked up. Its trainer stops at 16 characters. */
const MAX_PIECE_LENGTH = 128;

const split = (Regex: string) => ({ type: "Split", pattern: { Regex }, behavior: "Isolated", invert: false });
const bytes = (splitsWords: boolean) => ({ type: "ByteLevel", add_prefix_space: false, use_regex: splitsWords });
const words = (digits: string) =>
  split(
    String.raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|${digits}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`,
  );

/** GGUF names the way that text is cut into words, and does not spell it out. */
const PRE_TOKENIZERS: Record<string, () => object[]> = {
  "gpt-2": () => [bytes(true)],
  smollm: () => [split(String.raw`\p{N}`), bytes(true)],
  "llama-bpe": () => [words(String.raw`\p{N}{1,3}`), bytes(false)],
  qwen2: () => [words(String.raw`\p{N}`), bytes(false)],
};

/** A list of numbers that goes with the tokens, if there is one. */
function perToken(metadata: Settings, name: string, { length }: string[]): number[] | undefined {
  const fits = (value: unknown) => NUMBERS[1](value) && value.length === length && !value.some(Number.isNaN);
  return metadata.optional(`tokenizer.ggml.${name}`, rule(`a number for each of the ${length} tokens`, fits));
}

/** A list of tokens, or of pairs of them. */
function textsOf(metadata: Settings, name: string): string[] {
  const texts = metadata.required(`tokenizer.ggml.${name}`, STRINGS);
  const characters = texts.reduce((sum, { length }) => sum + length, 0);
  if (
    texts.length <= MAX_TOKENS &&
    characters <= MAX_CHARACTERS &&
    texts.every(({ length }) => length <= MAX_TOKEN_LENGTH)
  ) {
    return texts;
  }
  throw metadata.fault(
    `its ${name} are past the limit of ${MAX_TOKENS}, of ${MAX_TOKEN_LENGTH} characters each and ${MAX_CHARACTERS} in all`,
  );
}

function byteLevel(metadata: Settings, vocab: object): object {
  const name = metadata.choice("tokenizer.ggml.pre", "pre-tokenizer", Object.keys(PRE_TOKENIZERS), "gpt-2");
  const merges = textsOf(metadata, "merges");
  return {
    normalizer: name === "qwen2" ? { type: "NFC" } : null,
    pre_tokenizer: { type: "Sequence", pretokenizers: PRE_TOKENIZERS[name]() },
    model: { type: "BPE", vocab, merges, ignore_merges: name === "llama-bpe" },
    decoder: { type: "ByteLevel" },
  };
}

/** SentencePiece joins the pair whose result scores highest, so the scores give the order of the merges. */
function sentencePiece(
  metadata: Settings,
  vocab: object,
  tokens: string[],
  pieces: number[],
  unknown: string | undefined,
): object {
  const scores = perToken(metadata, "scores", tokens);
  const merges: [string, string][] = [];
  for (const id of pieces.sort((a, b) => (scores?.[b] ?? 0) - (scores?.[a] ?? 0))) {
    if (tokens[id].length > MAX_PIECE_LENGTH) {
      throw metadata.fault(`token ${id} is past the limit of ${MAX_PIECE_LENGTH} characters`);
    }
    for (let cut = 1; cut < tokens[id].length; cut++) {
      const [left, right] = [tokens[id].slice(0, cut), tokens[id].slice(cut)];
      if (left in vocab && right in vocab) merges.push([left, right]);
    }
  }
  const hasPrefix = metadata.optional("tokenizer.ggml.add_space_prefix", SWITCH) ?? true;
  const replace = (from: string, content: string) => ({ type: "Replace", pattern: { String: from }, content });
  const strip = { type: "Strip", content: " ", start: Number(hasPrefix), stop: 0 };
  return {
    normalizer: {
      type: "Sequence",
      normalizers: [...(hasPrefix ? [{ type: "Prepend", prepend: "▁" }] : []), replace(" ", "▁")],
    },
    pre_tokenizer: null,
    model: { type: "BPE", vocab, merges, byte_fallback: true, unk_token: unknown },
    decoder: { type: "Sequence", decoders: [replace("▁", " "), { type: "ByteFallback" }, { type: "Fuse" }, strip] },
  };
}

export function ggufTokenizer(Class: CodecClass, metadata: Settings): Tokenizer {
  const kind = metadata.choice("tokenizer.ggml.model", "tokenizer", ["gpt2", "llama"]);
  const tokens = textsOf(metadata, "tokens");
  const types = perToken(metadata, "token_type", tokens) ?? [];
  // SentencePiece's own order stands where the file gives no id.
  const usual = kind === "llama" ? ["unknown", "bos", "eos"] : [];
  const special = (name: string): string | undefined =>
    tokens[metadata.optional(`tokenizer.ggml.${name}_token_id`, wholeFrom(0)) ?? usual.indexOf(name)];
  const vocab: Record<string, number> = Object.create(null);
  const [added, pieces]: [object[], number[]] = [[], []];
  for (const [id, content] of tokens.entries()) {
    vocab[content] = id;
    const isSpecial = types[id] === UNKNOWN || types[id] === CONTROL;
    if (!isSpecial && types[id] !== USER_DEFINED) pieces.push(id);
    else if (content !== "") added.push({ id, content, special: isSpecial, normalized: false });
  }
  const usuallyStarts = kind === "llama" || metadata.values["tokenizer.ggml.pre"] === "llama-bpe";
  const around = (name: string, usually: boolean): object[] => {
    const id = (metadata.optional(`tokenizer.ggml.add_${name}_token`, SWITCH) ?? usually) ? special(name) : undefined;
    return id === undefined ? [] : [{ SpecialToken: { id, type_id: 0 } }];
  };
  const single = [...around("bos", usuallyStarts), { Sequence: { id: "A", type_id: 0 } }, ...around("eos", false)];
  const definition = {
    ...(kind === "gpt2"
      ? byteLevel(metadata, vocab)
      : sentencePiece(metadata, vocab, tokens, pieces, special("unknown"))),
    added_tokens: added,
    post_processor: single.length === 1 ? null : { type: "TemplateProcessing", single },
  };
  return new Tokenizer(Class, new Settings(metadata.file, definition), {
    bos_token: special("bos"),
    eos_token: special("eos"),
    chat_template: metadata.optional("tokenizer.chat_template", TEXT),
  });
}

/** The tokens that end a reply whatever the metadata says, as in llama.cpp. */
const END_TEXTS = new Set([
  "<|eot_id|>",
  "<|eom_id|>",
  "<|im_end|>",
  "<|end|>",
  "<|return|>",
  "<|call|>",
  "<|endoftext|>",
  "<|end_of_text|>",
  "<end_of_turn>",
  "<end_of_utterance>",
  "<EOT>",
  "_<EOT>",
  "<｜end▁of▁sentence｜>",
]);

/** The ids that end a reply: those that the metadata names, and those that are known by their text. */
export function ggufEndIds(metadata: Settings): unknown[] {
  const named = ["eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"].map(
    (name) => metadata.values[`tokenizer.ggml.${name}_token_id`],
  );
  // SentencePiece's own end token stands where the file gives no id.
  if (named[0] === undefined && metadata.values["tokenizer.ggml.model"] === "llama") named.push(2);
  return [...named, ...textsOf(metadata, "tokens").flatMap((text, id) => (END_TEXTS.has(text) ? [id] : []))];
}
