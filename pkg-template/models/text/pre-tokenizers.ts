// GGUF names the way that a byte-level vocabulary cuts text into words, and does not spell it out.
import type { Settings } from "../files/settings.js";
import { byteLevel, CONTRACTION, splitting, splittingWords } from "./definition.js";

export interface PreTokenizer {
  /** The values of `tokenizer.ggml.pre` that llama.cpp reads in this way, with spaces between. */
  names: string;
  steps: object[];
  /** Whether text is brought to Unicode's composed form first. */
  isComposed?: boolean;
  /** Whether a word that is a token is taken whole, although the merges would not reach it. */
  takesWholeWords?: boolean;
  /** Whether a text starts with the first token, where the file does not say. */
  addsStart?: boolean;
}

const { raw } = String;
/** Cuts at each pattern in turn. */
const cutting = (...patterns: string[]): object[] => [...patterns.map(splitting), byteLevel(false)];
const GPT2 = raw`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`;
const BLANKS = raw`\s*[\r\n]+|\s+(?!\S)|\s+`;

/** Words that also end where lower case turns to upper, each with `ending` after it. */
function byCase(ending: string, digits: string): object[] {
  const [lead, upper, lower] = [
    raw`[^\r\n\p{L}\p{N}]?`,
    raw`[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`,
    raw`[\p{Ll}\p{Lm}\p{Lo}\p{M}]`,
  ];
  const words = `${lead}${upper}*${lower}+${ending}|${lead}${upper}+${lower}*${ending}`;
  return cutting(raw`${words}|${digits}| ?[^\s\p{L}\p{N}]+[\r\n/]*|${BLANKS}`);
}

function preTokenizers(): PreTokenizer[] {
  const [digit, digits] = [raw`\p{N}`, raw`\p{N}{1,3}`];
  const [ones, threes] = [digit, digits].map((pattern) => [splittingWords(pattern), byteLevel(false)]);
  return [
    { names: "default", steps: cutting(raw`[\p{P}$+<=>^~|]+`, GPT2, raw`\p{N}+`, "[0-9]{3}") },
    { names: "falcon", steps: cutting(raw`[\p{P}$+<=>^~|${"`"}]+`, GPT2, "[0-9]{3}") },
    {
      names:
        "gpt-2 phi-2 mpt olmo jais trillion granite-docling exaone4 gigachat mellum a.x-4.0 modern-bert roberta-bpe " +
        "jina-es jina-de jina-v1-en jina-v2-es jina-v2-de jina-v2-code",
      steps: [byteLevel(true)],
    },
    {
      names: "smollm starcoder refact command-r codeshell exaone minerva-7b mellum2",
      steps: [splitting(digit), byteLevel(true)],
    },
    {
      names: "llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 lfm2",
      steps: threes,
      takesWholeWords: true,
      addsStart: true,
    },
    { names: "dbrx smaug-bpe chatglm-bpe", steps: threes },
    { names: "glm4 glm5", steps: threes, takesWholeWords: true },
    { names: "qwen2 deepseek-r1-qwen", steps: ones, isComposed: true },
    { names: "stablelm2 hunyuan solar-open megrez kormo f2llmv2", steps: ones },
    { names: "tekken pixtral", steps: byCase("", digit), takesWholeWords: true, addsStart: true },
    { names: "gpt-4o llama4 kanana2 minimax-m2", steps: byCase(`${CONTRACTION}?`, digits) },
    {
      names: "deepseek-coder",
      steps: cutting(raw`[\r\n]`, raw`\s?\p{L}+`, raw`\s?\p{P}+`, "[\u0800-\u9fa5\uac00-\ud7ff]+", digit),
    },
    {
      names: "deepseek-v3 hunyuan-dense",
      steps: cutting(
        digits,
        "[\u4e00-\u9fa5\u3040-\u30ff]+",
        raw`[\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|${BLANKS}`,
      ),
    },
  ];
}

export function preTokenizerOf(metadata: Settings): PreTokenizer {
  const byName = new Map(preTokenizers().flatMap((each) => each.names.split(" ").map((name) => [name, each] as const)));
  return byName.get(
    metadata.choice("tokenizer.ggml.pre", "pre-tokenizer", [...byName.keys()], "default"),
  ) as PreTokenizer;
}
