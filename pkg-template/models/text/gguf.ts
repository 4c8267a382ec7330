// A GGUF file's vocabulary, restated as the `tokenizer.json` that it was made from.
import { Settings } from "../files/settings.js";
import { listOf, rule, STRINGS, SWITCH, TEXT, wholeFrom } from "../options.js";
import { pieceDecoder, replacing, surrounding } from "./definition.js";
import type { CodecClass } from "./peers.js";
import { preTokenizerOf } from "./pre-tokenizers.js";
import { Tokenizer } from "./tokenizer.js";

const NUMBERS = listOf(
  "numbers",
  rule<number>("a number", (value) => typeof value === "number"),
);

/** The values of `token_type` for tokens that are matched whole, before any splitting. */
const [UNKNOWN, CONTROL, USER_DEFINED] = [2, 3, 4];

/** The largest vocabularies have a quarter of a million tokens, of two million characters in all. */
const [MAX_TOKENS, MAX_CHARACTERS, MAX_TOKEN_LENGTH] = [2_000_000, 16_000_000, 4096];
/** Each cut of a SentencePiece token is looked up. Its trainer stops at 16 characters. */
const MAX_PIECE_LENGTH = 128;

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
  const { steps, isComposed, takesWholeWords = false } = preTokenizerOf(metadata);
  return {
    normalizer: isComposed ? { type: "NFC" } : null,
    pre_tokenizer: { type: "Sequence", pretokenizers: steps },
    model: { type: "BPE", vocab, merges: textsOf(metadata, "merges"), ignore_merges: takesWholeWords },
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
  return {
    normalizer: {
      type: "Sequence",
      normalizers: [...(hasPrefix ? [{ type: "Prepend", prepend: "▁" }] : []), replacing(" ", "▁")],
    },
    pre_tokenizer: null,
    model: { type: "BPE", vocab, merges, byte_fallback: true, unk_token: unknown },
    decoder: pieceDecoder(hasPrefix),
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
  const ends = new Set(endTexts(tokens));
  // The file does not say that Phi-3's special tokens swallow the white space after them. llama.cpp goes by the name.
  const swallows = /phi-?3/i.test(metadata.optional("general.name", TEXT) ?? "");
  for (const [id, content] of tokens.entries()) {
    vocab[content] = id;
    const isSpecial = types[id] === UNKNOWN || types[id] === CONTROL || ends.has(content);
    const rstrip = swallows && !["<unk>", "<s>", "<|endoftext|>"].includes(content);
    if (!isSpecial && types[id] !== USER_DEFINED) pieces.push(id);
    else if (content !== "") added.push({ id, content, special: isSpecial, normalized: false, rstrip });
  }
  const usuallyStarts = kind === "llama" || preTokenizerOf(metadata).addsStart;
  const around = (name: string, usually = false) =>
    (metadata.optional(`tokenizer.ggml.add_${name}_token`, SWITCH) ?? usually) ? special(name) : undefined;
  const definition = {
    ...(kind === "gpt2"
      ? byteLevel(metadata, vocab)
      : sentencePiece(metadata, vocab, tokens, pieces, special("unknown"))),
    added_tokens: added,
    post_processor: surrounding(around("bos", usuallyStarts), around("eos")),
  };
  const config = new Settings(metadata.file, {
    bos_token: special("bos"),
    eos_token: special("eos"),
    unk_token: special("unknown"),
    pad_token: special("padding"),
  });
  const template = metadata.optional("tokenizer.chat_template", TEXT);
  return new Tokenizer(Class, new Settings(metadata.file, definition), config, template);
}

/** The tokens at which llama.cpp ends a reply, whatever the metadata says. */
const END_TEXTS = `<|eot_id|> <|eom_id|> <|eot|> <|im_end|> <|end|> <|return|> <|call|> <|calls|> <|flush|> <|endoftext|>
  <|end_of_text|> <end_of_turn> <end_of_utterance> </s> <eos> <turn|> <|tool_response> <EOT> _<EOT> [EOT] [EOS]
  <｜end▁of▁sentence｜> <|fim_pad|> <fim-pad> <fim_pad> <|fim_repo|> <|repo_name|> <fim-repo> <reponame> <|file_sep|>`;

/** Those of them that a vocabulary has, and uses for that. */
function endTexts(tokens: readonly string[]): string[] {
  const known = new Set(END_TEXTS.split(/\s+/));
  const found = new Set(tokens.filter((token) => known.has(token)));
  const hasAny = (...texts: string[]) => texts.some((text) => found.has(text));
  // In a vocabulary for tool calls this token ends only a part of a reply, and in Gemma's the next is plain HTML.
  if (hasAny("<|call|>", "<|calls|>") && hasAny("<|return|>", "<|flush|>")) found.delete("<|end|>");
  if (hasAny("<|tool_response>", "<eos>")) found.delete("</s>");
  return [...found];
}

/** The ids that end a reply: those that the metadata names, and those that are known by their text. */
export function ggufEndIds(metadata: Settings): unknown[] {
  const named = ["eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"].map(
    (name) => metadata.values[`tokenizer.ggml.${name}_token_id`],
  );
  // SentencePiece's own end token stands where the file gives no id.
  if (named[0] === undefined && metadata.values["tokenizer.ggml.model"] === "llama") named.push(2);
  const tokens = textsOf(metadata, "tokens");
  return [...named, ...endTexts(tokens).map((text) => tokens.lastIndexOf(text))];
}
