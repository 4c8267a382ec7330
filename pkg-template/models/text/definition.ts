// A tokenizer's definition, as transformers puts it together from a model's files.
import { Settings } from "../files/settings.js";
import type { Files } from "../files/source.js";
import { isRecord, listOf, RECORD, SWITCH, TEXT } from "../options.js";

/** A step of a tokenizer, as `tokenizer.json` describes it. */
type Step = Record<string, unknown>;

/** An entry of `added_tokens`: a token that is matched whole, before any splitting. */
interface Added extends Step {
  content: string;
  id: number;
}

/** The kinds of tokenizer that transformers builds from settings, whatever `tokenizer.json` says. */
type Family = "bert" | "mpnet" | "llama" | "gpt2" | "roberta" | "qwen2";

/** By `tokenizer_class` in lower case and without its ending, or else by `model_type`. */
const FAMILIES = new Map<string, Family>([
  ["bert", "bert"],
  ["distilbert", "bert"],
  ["electra", "bert"],
  ["mpnet", "mpnet"],
  ["llama", "llama"],
  ["gpt2", "gpt2"],
  ["whisper", "gpt2"],
  ["roberta", "roberta"],
  ["qwen2", "qwen2"],
  ["qwen3", "qwen2"],
]);
/** The model types for which transformers takes `tokenizer.json` as it is, whatever class is named. */
const TRUSTS_FILE = ["mistral", "ministral", "phi3", "modernbert"];

const END = "<|endoftext|>";
const ROBERTA = { bos: "<s>", eos: "</s>", cls: "<s>", sep: "</s>", unk: "<unk>", pad: "<pad>", mask: "<mask>" };
/** The special tokens of each family, where its files name none. */
const USUAL_TOKENS: Record<Family, Record<string, string>> = {
  bert: { cls: "[CLS]", sep: "[SEP]", unk: "[UNK]", pad: "[PAD]", mask: "[MASK]" },
  mpnet: { ...ROBERTA, unk: "[UNK]" },
  llama: { bos: "<s>", eos: "</s>", unk: "<unk>" },
  gpt2: { bos: END, eos: END, unk: END },
  roberta: ROBERTA,
  qwen2: { eos: END, unk: END, pad: END },
};

/** Older files give a special token as an object. */
const contentOf = (token: unknown): unknown => (isRecord(token) ? token.content : token);

/** `bos_token` and its like, as templates name them. */
export function namedTokens({ values }: Settings): Record<string, string> {
  const all = { ...values, ...(isRecord(values.extra_special_tokens) ? values.extra_special_tokens : {}) };
  const named = Object.keys(all).map((key) => [key, key.endsWith("_token") && contentOf(all[key])]);
  return Object.fromEntries(named.filter(([, content]) => typeof content === "string"));
}

export const splitting = (Regex: string): Step => ({
  type: "Split",
  pattern: { Regex },
  behavior: "Isolated",
  invert: false,
});
export const byteLevel = (splitsWords: boolean): Step => ({
  type: "ByteLevel",
  add_prefix_space: false,
  use_regex: splitsWords,
});
export const replacing = (from: string, content: string): Step => ({
  type: "Replace",
  pattern: { String: from },
  content,
});
export const CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
/** The way that GPT-4 and its followers cut text into words. They differ in how they group digits. */
export const splittingWords = (digits: string): Step =>
  splitting(
    String.raw`${CONTRACTION}|[^\r\n\p{L}\p{N}]?\p{L}+|${digits}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`,
  );

/** What turns SentencePiece's tokens into text. */
export function pieceDecoder(hasPrefix: boolean): Step {
  const strip = { type: "Strip", content: " ", start: Number(hasPrefix), stop: 0 };
  return { type: "Sequence", decoders: [replacing("▁", " "), { type: "ByteFallback" }, { type: "Fuse" }, strip] };
}

/** What puts a token before each text and one after it, where they are given. */
export function surrounding(first: string | undefined, last: string | undefined): Step | null {
  const around = (id: string, type_id: number) => [
    ...(first === undefined ? [] : [{ SpecialToken: { id: first, type_id } }]),
    { Sequence: { id, type_id } },
    ...(last === undefined ? [] : [{ SpecialToken: { id: last, type_id } }]),
  ];
  if (first === undefined && last === undefined) return null;
  return { type: "TemplateProcessing", single: around("A", 0), pair: [...around("A", 0), ...around("B", 1)] };
}

/** The steps of a normaliser or a pre-tokenizer, out of any sequences that hold them. */
function stepsOf(step: unknown, depth = 0): Step[] {
  if (!isRecord(step)) return [];
  const inner = step.normalizers ?? step.pretokenizers;
  return Array.isArray(inner) && depth < 8 ? inner.flatMap((each) => stepsOf(each, depth + 1)) : [step];
}

function familyOf(config: Settings, model: Settings): Family | undefined {
  const type = model.optional("model_type", TEXT) ?? "";
  const named = config.optional("tokenizer_class", TEXT) ?? model.optional("tokenizer_class", TEXT);
  if (TRUSTS_FILE.includes(type)) return undefined;
  if (named !== undefined) return FAMILIES.get(named.replace(/Tokenizer(Fast)?$/, "").toLowerCase());
  return type === "llama" ? undefined : FAMILIES.get(type);
}

const linesOf = (text: string): string[] => text.replace(/\r?\n$/, "").split(/\r?\n/);

/** What `tokenizer.json` would hold, for a model that has only the older files. */
async function fromVocabulary(files: Files, family: Family | undefined, config: Settings): Promise<Settings> {
  const tokens = namedTokens(config);
  const [cls, sep] = [[tokens.cls_token], [tokens.sep_token]];
  const framing = { type: family === "bert" ? "BertProcessing" : "RobertaProcessing", cls, sep };
  if (family === "bert" || family === "mpnet") {
    const text = await files.text("vocab.txt");
    if (text === undefined) throw files.missing("tokenizer.json", "vocab.txt");
    const vocab = Object.fromEntries(linesOf(text).map((token, id) => [token.trimEnd(), id]));
    return new Settings(`${files.label}vocab.txt`, {
      model: { type: "WordPiece", vocab, unk_token: tokens.unk_token, continuing_subword_prefix: "##" },
      normalizer: null,
      pre_tokenizer: { type: "BertPreTokenizer" },
      post_processor: framing,
      decoder: { type: "WordPiece", prefix: "##", cleanup: true },
    });
  }
  // A SentencePiece file, `tokenizer.model`, is not read.
  if (family === undefined || family === "llama") throw files.missing("tokenizer.json");
  const [vocab, merges] = [await files.settings("vocab.json", true), await files.text("merges.txt")];
  if (merges === undefined || Object.keys(vocab.values).length === 0)
    throw files.missing("tokenizer.json", "vocab.json", "merges.txt");
  const added = (name: string) => (config.optional(`add_${name}_token`, SWITCH) ? tokens[`${name}_token`] : undefined);
  const isQwen = family === "qwen2";
  return new Settings(vocab.file, {
    model: { type: "BPE", vocab: vocab.values, merges: linesOf(merges).filter((line) => !/^(#version|$)/.test(line)) },
    normalizer: isQwen ? { type: "NFC" } : null,
    pre_tokenizer: {
      type: "Sequence",
      pretokenizers: [...(isQwen ? [splittingWords(String.raw`\p{N}`)] : []), byteLevel(!isQwen)],
    },
    post_processor: family === "roberta" ? framing : surrounding(added("bos"), added("eos")),
    decoder: { type: "ByteLevel" },
  });
}

/** The steps that `tokenizer_config.json` decides, over those of `tokenizer.json`. */
function configuredSteps(family: Family | undefined, config: Settings, definition: Settings): Step {
  const [{ type }, splitters] = [definition.nested("model").values, stepsOf(definition.values.pre_tokenizer)];
  const hasPrefix = config.optional("add_prefix_space", SWITCH);
  if (splitters.some((step) => step.type === "ByteLevel")) {
    if (hasPrefix === undefined || family === undefined || family === "llama") return {};
    const changed = splitters.map((step) =>
      step.type === "ByteLevel" ? { ...step, add_prefix_space: hasPrefix } : step,
    );
    return { pre_tokenizer: { type: "Sequence", pretokenizers: changed } };
  }
  if ((family === "bert" || family === "mpnet") && (type ?? "WordPiece") === "WordPiece") {
    const normalizer = {
      type: "BertNormalizer",
      clean_text: true,
      handle_chinese_chars: config.optional("tokenize_chinese_chars", SWITCH) ?? true,
      strip_accents: config.optional("strip_accents", SWITCH) ?? null,
      lowercase: config.optional("do_lower_case", SWITCH) ?? true,
    };
    return { normalizer };
  }
  if (family !== "llama" || type !== "BPE") return {};
  // The legacy way also puts a space before the text that follows each special token.
  const scheme = hasPrefix === false ? "never" : config.optional("legacy", SWITCH) ? "always" : "first";
  return {
    normalizer: null,
    pre_tokenizer: { type: "Metaspace", replacement: "▁", prepend_scheme: scheme, split: false },
    decoder: pieceDecoder(hasPrefix !== false),
  };
}

/** The ideographs past U+FFFF. */
const IDEOGRAPH = "[\u{20000}-\u{2A6DF}\u{2A700}-\u{2B81F}\u{2B920}-\u{2CEAF}\u{2F800}-\u{2FA1F}]";

/**
 * Adds steps that make `@huggingface/tokenizers` agree with the Rust original. That lowers each letter by itself, so a
 * word never ends in ς, and it sets apart ideographs that take two UTF-16 units too.
 */
function mendedNormalizer(normalizer: unknown): Step | null {
  const normalizers = stepsOf(normalizer).flatMap((step) => {
    const isBert = step.type === "BertNormalizer";
    const apart = { type: "Replace", pattern: { Regex: `(?=${IDEOGRAPH})|(?<=${IDEOGRAPH})` }, content: " " };
    return [
      ...(step.type === "Lowercase" || (isBert && step.lowercase) ? [replacing("Σ", "σ")] : []),
      ...(isBert && step.handle_chinese_chars ? [apart] : []),
      step,
    ];
  });
  return normalizers.length === 0 ? null : { type: "Sequence", normalizers };
}

/** The id of each token of a model's own vocabulary, which is an object or a list of tokens with their scores. */
function vocabularyOf(definition: Settings): Readonly<Record<string, unknown>> {
  const { vocab } = definition.nested("model").values;
  if (Array.isArray(vocab)) return Object.fromEntries(vocab.map((entry, id) => [entry?.[0], id]));
  return isRecord(vocab) ? vocab : {};
}

/** The added tokens of all the files, and each special token that the settings name. */
function addedTokens(definition: Settings, config: Settings, older: Settings, optional: ReadonlySet<string>): Added[] {
  const { additional_special_tokens: additional, extra_special_tokens: extra } = config.values;
  const named = Object.keys(config.values).flatMap((key) => (key.endsWith("_token") ? [config.values[key]] : []));
  const specials = [named, isRecord(extra) ? Object.values(extra) : extra, additional].flat();
  const isSpecial = new Set(specials.map(contentOf));
  const listed = [
    ...Object.entries(older.values).map(([content, id]) => ({ content, id, special: isSpecial.has(content) })),
    ...(definition.optional("added_tokens", listOf("objects", RECORD)) ?? []),
    ...Object.entries(config.nested("added_tokens_decoder").values).map(([id, token]) => ({
      ...(token as Step),
      id: Number(id),
    })),
  ] as Added[];
  const added = new Map<string, Added>();
  for (const token of listed) {
    // An id past this would make the library's table of tokens vast.
    if (typeof token.content !== "string" || !Number.isInteger(token.id) || token.id < 0 || token.id > 2 ** 24)
      throw definition.fault("each added token needs a text and an id");
    if (token.content !== "") added.set(token.content, { ...token, id: added.get(token.content)?.id ?? token.id });
  }
  const rest = specials.filter((token) => TEXT[1](contentOf(token)) && contentOf(token) !== "");
  if (rest.every((token) => added.has(contentOf(token) as string))) return [...added.values()];
  const vocabulary = vocabularyOf(definition);
  const ids = [...Object.values(vocabulary), ...[...added.values()].map(({ id }) => id)] as number[];
  let next = ids.reduce((most, id) => Math.max(most, id), -1) + 1;
  for (const token of rest) {
    const content = contentOf(token) as string;
    const known = Object.hasOwn(vocabulary, content) ? (vocabulary[content] as number) : undefined;
    if (added.has(content) || (known === undefined && optional.has(content))) continue;
    added.set(content, {
      normalized: false,
      ...(isRecord(token) ? token : {}),
      content,
      id: known ?? next++,
      special: true,
    });
  }
  return [...added.values()];
}

/** What `tokenizer.json` and `tokenizer_config.json` would hold, if they held all that a model's files say. */
export async function readDefinition(files: Files): Promise<[definition: Settings, config: Settings]> {
  const stated = await files.settings("tokenizer_config.json", true);
  stated.only("split_special_tokens", false);
  const family = familyOf(stated, await files.settings("config.json", true));
  // A file that lists its added tokens is new enough to hold what these two held.
  const older = async (name: string) =>
    stated.values.added_tokens_decoder ? new Settings(name) : files.settings(name, true);
  const given = { ...stated.values, ...(await older("special_tokens_map.json")).values };
  const usual = Object.entries(family === undefined ? {} : USUAL_TOKENS[family]).filter(
    ([name]) => !(`${name}_token` in given),
  );
  const config = new Settings(stated.file, {
    ...Object.fromEntries(usual.map(([name, token]) => [`${name}_token`, token])),
    ...given,
  });
  const hasOwn = (await files.open("tokenizer.json", true)) !== undefined;
  const definition = hasOwn ? await files.settings("tokenizer.json") : await fromVocabulary(files, family, config);
  const values = { ...definition.values, ...configuredSteps(family, config, definition) };
  const whole = {
    ...values,
    normalizer: mendedNormalizer(values.normalizer),
    added_tokens: addedTokens(
      definition,
      config,
      await older("added_tokens.json"),
      new Set(usual.map(([, token]) => token)),
    ),
  };
  const { direction } = definition.nested("truncation").values;
  const side = typeof direction === "string" ? { truncation_side: direction.toLowerCase() } : {};
  return [new Settings(definition.file, whole), config.withDefaults(side)];
}
