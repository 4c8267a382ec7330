// Tokenizers and chat templates as people store them. `decoder-answers.py` records what transformers makes of them.
import { bertFiles, llamaFiles, MERGES, numbered, special, TOKENS } from "./tiny.mjs";

const withoutWeights = ({ "model.safetensors": _, ...files }) => files;
const { "tokenizer.json": wordPieces, "config.json": bertConfig } = bertFiles();
const WORDS = [...Object.keys(wordPieces.model.vocab), "[MASK]", "Cat", "οσ", "ος", "é", "猫", "𩸽"];

const bert = (config, more = {}) => ({
  "config.json": bertConfig,
  "tokenizer_config.json": config,
  "tokenizer.json": { ...wordPieces, model: { ...wordPieces.model, vocab: numbered(WORDS) } },
  ...more,
});

function pieces(config, more = {}) {
  const tokens = ["<unk>", "<s>", "</s>", "<|end|>", "▁", ...new Set("thecasC.[]<>|"), "▁t", "he", "▁the", "▁c", "at"];
  const replace = (from, content) => ({ type: "Replace", pattern: { String: from }, content });
  const [start, text] = [{ SpecialToken: { id: "<s>", type_id: 0 } }, { Sequence: { id: "A", type_id: 0 } }];
  return {
    "config.json": llamaFiles()["config.json"],
    "tokenizer_config.json": { tokenizer_class: "LlamaTokenizer", ...config },
    "tokenizer.json": {
      added_tokens: tokens.slice(0, 3).map(special),
      normalizer: { type: "Sequence", normalizers: [{ type: "Prepend", prepend: "▁" }, replace(" ", "▁")] },
      pre_tokenizer: null,
      model: {
        type: "BPE",
        vocab: numbered([
          ...tokens,
          ...Array.from({ length: 256 }, (_, at) => `<0x${at.toString(16).toUpperCase().padStart(2, "0")}>`),
        ]),
        merges: ["▁ t", "h e", "▁t he", "▁ c", "a t"],
        byte_fallback: true,
        unk_token: "<unk>",
      },
      post_processor: {
        type: "TemplateProcessing",
        single: [start, text],
        pair: [start, text, { Sequence: { id: "B", type_id: 1 } }],
        special_tokens: { "<s>": { id: "<s>", ids: [1], tokens: ["<s>"] } },
      },
      decoder: { type: "Sequence", decoders: [replace("▁", " "), { type: "ByteFallback" }, { type: "Fuse" }] },
    },
    ...more,
  };
}

const olderBytes = (model_type, config) => ({
  "config.json": { model_type },
  "tokenizer_config.json": config,
  "vocab.json": numbered([...TOKENS, "<|endoftext|>", "<s>", "</s>", "<unk>", "<pad>", "<mask>"]),
  "merges.txt": `#version: 0.2\n${MERGES.join("\n")}\n`,
});

export const TEXTS = [
  "the Cat sat. 12",
  " the<s>cat</s> the<|end|>the <new> cat",
  "ΟΣ é 猫𩸽𩸽cat [MASK]<|endoftext|>",
];

export const TOKENIZERS = {
  "BERT with no settings": () => bert({}),
  "BERT that keeps case": () => bert({ do_lower_case: false }),
  "BERT that keeps accents and ideographs together": () =>
    bert({ strip_accents: false, tokenize_chinese_chars: false }),
  "vocab.txt alone, with Windows line ends": () =>
    bert({}, { "tokenizer.json": undefined, "vocab.txt": `${WORDS.join("\r\n")}\r\n` }),
  "MPNet's vocab.txt": () => ({
    "config.json": { model_type: "mpnet" },
    "vocab.txt": ["<s>", "<pad>", "</s>", "<mask>", ...WORDS].join("\n"),
  }),
  "GPT-2's vocab.json": () => olderBytes("gpt2", {}),
  "GPT-2 with a space and a token first": () => olderBytes("gpt2", { add_prefix_space: true, add_bos_token: true }),
  "RoBERTa's vocab.json": () => olderBytes("roberta", {}),
  "Qwen's vocab.json": () => olderBytes("qwen3", {}),
  Llama: () => pieces({}),
  "Llama in the legacy way": () => pieces({ legacy: true }),
  "Llama with no first space": () => pieces({ add_prefix_space: false }),
  "Llama whose add_bos_token disagrees": () => pieces({ add_bos_token: false, add_eos_token: true }),
  "a class that takes tokenizer.json as it is": () =>
    pieces({ tokenizer_class: "PreTrainedTokenizerFast", add_prefix_space: false }),
  "special tokens that only the settings name": () =>
    pieces({ eos_token: "<|end|>", additional_special_tokens: ["<new>"] }),
  "special_tokens_map.json": () =>
    pieces({}, { "special_tokens_map.json": { eos_token: { content: "<|end|>", normalized: false } } }),
  "added_tokens.json": () => bert({}, { "added_tokens.json": { "<new>": WORDS.length } }),
  added_tokens_decoder: () =>
    pieces({
      added_tokens_decoder: {
        2: { content: "</s>", special: true, normalized: false, rstrip: true },
        3: { content: "<|end|>", special: false, normalized: false },
      },
    }),
};

export const MESSAGES = [
  { role: "system", content: " Be <brief>. " },
  { role: "user", content: "It's é" },
];

export const TEMPLATES = [
  "{% for m in messages %}\r\n  {% if true %}\r\n{{ m.role }}:\r{% endif %}\r\n{% endfor %}\r\n",
  "{{ bos_token }}{{ eos_token }}{{ pad_token }}{{ tools is none }} {{ documents is defined }} {{ tools }} {{ nothing }}",
  "{{ messages }} {{ [1, true, none] | string }} {{ messages | tojson }} {{ dict(a=1) | tojson }}",
  "{{ messages | count }} {{ nothing | length }} {{ nothing | trim }}{{ nothing | d('x') }} {{ '' | default('y', true) }}",
  "{{ messages | map(attribute='content') | map('trim') | join('|') }} {{ messages | join(', ', attribute='role') }}",
  "{% set r = 'user' %}{{ (messages | selectattr('role', 'ne', r) | first).role }} {{ messages | rejectattr('role', 'in', [r]) | list | length }}",
  "{{ [3, 0, 8] | select | list }} {{ [3, 0, 8] | reject('gt', 2) | list }} {{ [3, 8] | max }} {{ [3, 8] | min }} {{ [3, 8] | sum }}",
  "{{ '..a.b.' | trim('.') }} {{ 'abc' | first }}{{ 'abc' | last }} {{ 'abc' | reverse }} {{ 'a b' | wordcount }} {{ messages[0].content | e }}",
  "{% macro show(x) %}{{ x == 1 }}{% endmacro %}{% for at in range(3, 0, -2) %}{{ show(at) }}{% else %}none{% endfor %}",
];

export const withTemplate = (template) => ({
  ...withoutWeights(llamaFiles()),
  "special_tokens_map.json": { pad_token: "<|pad|>" },
  "chat_template.jinja": template,
});
