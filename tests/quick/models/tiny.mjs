// Tiny models with seeded random weights, written as Hugging Face's folders and as GGUF.
// `node tiny.mjs FOLDER` writes the folders, for `answers.py`.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import * as m from "margay";

/** Uniform within `spread` of `centre`, from a stream that the name seeds. */
function seeded(name, shape, spread, centre = 0) {
  let state = [...name].reduce((hash, letter) => Math.imul(hash, 31) + letter.charCodeAt(0), 7);
  const next = () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return centre + spread * (state / 2 ** 31 - 1);
  };
  return m.tensor(Float32Array.from({ length: shape.reduce((a, b) => a * b) }, next), { shape });
}

export const matrix = (name, rows, columns) => ({
  [`${name}.weight`]: seeded(name, [rows, columns], 2 / Math.sqrt(columns)),
});
export const bias = (name, size) => ({ [`${name}.bias`]: seeded(`${name} bias`, [size], 0.3) });
export const gain = (name, size) => ({ [`${name}.weight`]: seeded(name, [size], 0.3, 1) });
export const special = (content, id) => ({
  id,
  content,
  special: true,
  normalized: false,
  lstrip: false,
  rstrip: false,
  single_word: false,
});
export const numbered = (tokens) => Object.fromEntries(tokens.map((token, id) => [token, id]));

/** The letter that stands for each byte in a byte-level vocabulary. */
function byteLetters() {
  let spare = 256;
  const isPrintable = (byte) => (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);
  return Array.from({ length: 256 }, (_, byte) => String.fromCodePoint(isPrintable(byte) ? byte : spare++));
}

const SPECIALS = ["<|pad|>", "<|start|>", "<|end|>"];
export const MERGES = ["Ġ t", "h e", "Ġt he", "a t", "Ġ c", "Ġc at", "i n", "Ġ s", "1 2", "Ġ Ġ"];
export const TOKENS = [...SPECIALS, ...byteLetters(), ...MERGES.map((pair) => pair.replace(" ", ""))];
const TEMPLATE =
  "{% for m in messages %}{% if m.role == 'robot' %}{{ raise_exception('no robots') }}{% endif %}" +
  "{{ bos_token + m.role + '\\n' + m.content + eos_token }}{% endfor %}" +
  "{% if add_generation_prompt %}{{ bos_token + 'assistant\\n' }}{% endif %}";

/** The files of a decoder, by name. `changes` go into its configuration. */
export function llamaFiles(changes = {}) {
  const config = {
    model_type: "llama",
    vocab_size: 272,
    hidden_size: 64,
    intermediate_size: 96,
    num_hidden_layers: 2,
    num_attention_heads: 4,
    num_key_value_heads: 2,
    max_position_embeddings: 400,
    rms_norm_eps: 1e-5,
    rope_theta: 500,
    tie_word_embeddings: true,
    eos_token_id: 2,
    ...changes,
  };
  const size = config.head_dim ?? 16;
  const tensors = { ...matrix("model.embed_tokens", 272, 64), ...gain("model.norm", 64) };
  if (!config.tie_word_embeddings) Object.assign(tensors, matrix("lm_head", 272, 64));
  for (const layer of ["model.layers.0", "model.layers.1"]) {
    for (const [letter, heads] of Object.entries({ q: 4, k: 2, v: 2 })) {
      const name = `${layer}.self_attn.${letter}_proj`;
      Object.assign(tensors, matrix(name, heads * size, 64), config.model_type === "qwen2" && bias(name, heads * size));
    }
    Object.assign(
      tensors,
      matrix(`${layer}.self_attn.o_proj`, 64, 4 * size),
      matrix(`${layer}.mlp.gate_proj`, 96, 64),
      matrix(`${layer}.mlp.up_proj`, 96, 64),
      matrix(`${layer}.mlp.down_proj`, 64, 96),
      gain(`${layer}.input_layernorm`, 64),
      gain(`${layer}.post_attention_layernorm`, 64),
    );
  }
  const bytes = { type: "ByteLevel", add_prefix_space: false, trim_offsets: true, use_regex: true };
  return {
    "config.json": config,
    "model.safetensors": tensors,
    "tokenizer_config.json": { bos_token: "<|start|>", eos_token: "<|end|>", chat_template: TEMPLATE },
    "tokenizer.json": {
      added_tokens: SPECIALS.map(special),
      normalizer: null,
      pre_tokenizer: { type: "Sequence", pretokenizers: [{ type: "Digits", individual_digits: true }, bytes] },
      model: { type: "BPE", vocab: numbered(TOKENS), merges: MERGES },
      post_processor: null,
      decoder: bytes,
    },
  };
}

/** The files of a sentence-transformers encoder, by name. */
export function bertFiles(changes = {}, pooling = "mean_tokens", steps = ["Transformer", "Pooling", "Normalize"]) {
  const specials = ["[UNK]", "[PAD]", "[CLS]", "[SEP]"];
  const letters = [..."abcdefghijklmnopqrstuvwxyz"];
  const tokens = [...specials, "the", "cat", "sat", ".", ...letters, ...letters.map((letter) => `##${letter}`)];
  const tensors = { ...matrix("pooler.dense", 32, 32), ...bias("pooler.dense", 32) };
  const add = (make, name, ...shape) => Object.assign(tensors, make(name, ...shape), bias(name, shape[0]));
  for (const [name, rows] of Object.entries({ word: tokens.length, position: 40, token_type: 2 })) {
    Object.assign(tensors, matrix(`embeddings.${name}_embeddings`, rows, 32));
  }
  add(gain, "embeddings.LayerNorm", 32);
  for (const layer of ["encoder.layer.0", "encoder.layer.1"]) {
    for (const name of ["self.query", "self.key", "self.value", "output.dense"])
      add(matrix, `${layer}.attention.${name}`, 32, 32);
    add(matrix, `${layer}.intermediate.dense`, 48, 32);
    add(matrix, `${layer}.output.dense`, 32, 48);
    for (const name of ["attention.output", "output"]) add(gain, `${layer}.${name}.LayerNorm`, 32);
  }
  return {
    "config.json": {
      model_type: "bert",
      vocab_size: tokens.length,
      hidden_size: 32,
      intermediate_size: 48,
      num_hidden_layers: 2,
      num_attention_heads: 4,
      max_position_embeddings: 40,
      type_vocab_size: 2,
      layer_norm_eps: 1e-12,
      pad_token_id: 1,
      ...changes,
    },
    "model.safetensors": tensors,
    "modules.json": steps.map((step, at) => ({
      path: at ? `${at}_${step}` : "",
      type: `sentence_transformers.models.${step}`,
    })),
    "sentence_bert_config.json": { max_seq_length: 24 },
    "config_sentence_transformers.json": {},
    "1_Pooling/config.json": { pooling_mode_max_tokens: false, [`pooling_mode_${pooling}`]: true },
    "tokenizer.json": {
      added_tokens: specials.map(special),
      normalizer: {
        type: "BertNormalizer",
        clean_text: true,
        handle_chinese_chars: true,
        strip_accents: null,
        lowercase: true,
      },
      pre_tokenizer: { type: "BertPreTokenizer" },
      model: {
        type: "WordPiece",
        vocab: numbered(tokens),
        unk_token: "[UNK]",
        continuing_subword_prefix: "##",
        max_input_chars_per_word: 100,
      },
      post_processor: { type: "BertProcessing", cls: ["[CLS]", 2], sep: ["[SEP]", 3] },
      decoder: { type: "WordPiece", prefix: "##", cleanup: true },
    },
  };
}

const LLAMA3 = {
  rope_type: "llama3",
  factor: 8,
  low_freq_factor: 1,
  high_freq_factor: 4,
  original_max_position_embeddings: 64,
};

/** The models that `answers.json` has PyTorch's results for. */
export const DECODERS = {
  llama: () => llamaFiles(),
  llama3: () => llamaFiles({ tie_word_embeddings: false, head_dim: 32, rope_scaling: LLAMA3 }),
  mistral: () =>
    llamaFiles({ model_type: "mistral", sliding_window: 300, rope_scaling: { type: "linear", factor: 2 } }),
  qwen2: () => llamaFiles({ model_type: "qwen2", tie_word_embeddings: false }),
};
export const ENCODERS = {
  bert: () => bertFiles(),
  roberta: () => bertFiles({ model_type: "roberta", hidden_act: "gelu_new" }, "cls_token", ["Transformer", "Pooling"]),
};

let scratch;

/** A new folder, which is removed when the process ends. */
export function newFolder() {
  if (scratch === undefined) {
    scratch = mkdtempSync(join(tmpdir(), "margay-models-"));
    process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));
  }
  return mkdtempSync(join(scratch, "model-"));
}

/** Writes strings and bytes as they are, tensors as safetensors and the rest as JSON. Gives the folder. */
export function writeFolder(files, folder = newFolder()) {
  for (const [name, contents] of Object.entries(files)) {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    if (typeof contents === "string" || contents instanceof Uint8Array) writeFileSync(path, contents);
    else if (name.endsWith(".safetensors")) m.save(contents, path, { metadata: { format: "pt" } });
    else if (contents !== undefined) writeFileSync(path, JSON.stringify(contents));
  }
  return folder;
}

const GGUF_NAMES = {
  "model.embed_tokens": "token_embd",
  "model.norm": "output_norm",
  lm_head: "output",
  "model.layers": "blk",
  input_layernorm: "attn_norm",
  post_attention_layernorm: "ffn_norm",
  "self_attn.o_proj": "attn_output",
  ...Object.fromEntries(["q", "k", "v"].map((name) => [`self_attn.${name}_proj`, `attn_${name}`])),
  ...Object.fromEntries(["gate", "up", "down"].map((name) => [`mlp.${name}_proj`, `ffn_${name}`])),
};

/** A decoder's files as llama.cpp's converter would restate them: `[metadata, tensors]`. */
export function asGguf(files) {
  const config = files["config.json"];
  const [family, size] = [config.model_type, config.head_dim ?? 16];
  const tensors = Object.entries(files["model.safetensors"]).map(([name, tensor]) => [
    Object.entries(GGUF_NAMES).reduce((text, [from, to]) => text.replace(from, to), name),
    family === "llama" && /[qk]_proj/.test(name)
      ? tensor
          .view(-1, 2, size / 2, 64)
          .transpose(1, 2)
          .reshape(tensor.shape)
      : tensor,
  ]);
  const metadata = {
    "general.architecture": family,
    [`${family}.context_length`]: config.max_position_embeddings,
    [`${family}.embedding_length`]: 64,
    [`${family}.feed_forward_length`]: 96,
    [`${family}.block_count`]: 2,
    [`${family}.attention.head_count`]: 4,
    [`${family}.attention.head_count_kv`]: 2,
    [`${family}.attention.key_length`]: size,
    [`${family}.attention.layer_norm_rms_epsilon`]: config.rms_norm_eps,
    [`${family}.rope.freq_base`]: config.rope_theta,
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "smollm",
    "tokenizer.ggml.tokens": TOKENS,
    "tokenizer.ggml.token_type": TOKENS.map((token) => (SPECIALS.includes(token) ? 3 : 1)),
    "tokenizer.ggml.merges": MERGES,
    "tokenizer.ggml.bos_token_id": 1,
    "tokenizer.ggml.eos_token_id": 2,
    "tokenizer.chat_template": TEMPLATE,
  };
  return [metadata, Object.fromEntries(tensors)];
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const [name, files] of Object.entries({ ...DECODERS, ...ENCODERS }))
    writeFolder(files(), join(process.argv[2], name));
}
