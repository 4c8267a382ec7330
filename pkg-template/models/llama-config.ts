// What a Llama-family model is, from `config.json` or from GGUF metadata; and GGUF's names for its tensors.
import { Settings } from "./files/settings.js";
import { COUNT, numberIn, POSITIVE, RECORD, SWITCH } from "./options.js";

export interface LlamaConfig {
  vocabulary: number;
  width: number;
  /** The width inside a feed-forward layer. */
  hidden: number;
  layers: number;
  heads: number;
  /** Each key and value head serves `heads / keyHeads` query heads. */
  keyHeads: number;
  headSize: number;
  eps: number;
  contextLength: number;
  /** Radians a position, for each of a head's `headSize / 2` pairs. */
  frequencies: number[];
  /** Whether a pair is two neighbours, as in GGUF's `llama`, and not one element of each half. */
  interleaved: boolean;
  /** Whether the embedding table also gives the logits, where the file has no other matrix for that. */
  tied: boolean;
}

const LARGEST_HEAD = 4096;
const FACTOR = numberIn("from 0 up", (value) => value >= 0 && value < Infinity);

function checked(
  source: Settings,
  config: Omit<LlamaConfig, "frequencies">,
  base: number,
  slow: (frequency: number) => number,
): LlamaConfig {
  const { heads, keyHeads, headSize } = config;
  if (heads % keyHeads !== 0) throw source.fault(`${keyHeads} key heads do not divide ${heads} heads`);
  if (headSize % 2 !== 0 || headSize > LARGEST_HEAD) {
    throw source.fault(`a head's size must be even and at most ${LARGEST_HEAD}, not ${headSize}`);
  }
  return {
    ...config,
    frequencies: Array.from({ length: headSize / 2 }, (_, at) => slow(base ** ((-2 * at) / headSize))),
  };
}

/** How a model that was stretched to a longer context slows its rotations. */
function slowing(rope: Settings): (frequency: number) => number {
  const key = "rope_type" in rope.values ? "rope_type" : "type";
  const kind = rope.choice(key, "RoPE scaling", ["default", "linear", "llama3"], "default");
  const factor = kind === "default" ? 1 : rope.required("factor", POSITIVE);
  if (kind !== "llama3") return (frequency) => frequency / factor;
  const [low, high] = ["low_freq_factor", "high_freq_factor"].map((name) => rope.required(name, POSITIVE));
  const trainedLength = rope.required("original_max_position_embeddings", COUNT);
  // Pairs that turned few times in training are slowed in full, those that turned many times not at all.
  return (frequency) => {
    const turns = (frequency * trainedLength) / (2 * Math.PI);
    const kept = turns <= low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
    return frequency * (kept + (1 - kept) / factor);
  };
}

export function configFromJson(json: Settings): LlamaConfig {
  const family = json.choice("model_type", "architecture for a language model", ["llama", "mistral", "qwen2"]);
  json.choice("hidden_act", "activation", ["silu"], "silu");
  if (json.values.quantization_config) throw json.fault("its weights are quantised in a way that is not GGUF's");
  const [width, heads] = [json.required("hidden_size", COUNT), json.required("num_attention_heads", COUNT)];
  const rope = new Settings(
    json.file,
    json.optional("rope_parameters", RECORD) ?? json.optional("rope_scaling", RECORD),
  );
  // A sliding window changes nothing until it is full, so the context ends there.
  const slides = family === "mistral" || json.optional("use_sliding_window", SWITCH);
  const window = (slides ? json.optional("sliding_window", COUNT) : undefined) ?? Infinity;
  const config = {
    vocabulary: json.required("vocab_size", COUNT),
    width,
    hidden: json.required("intermediate_size", COUNT),
    layers: json.required("num_hidden_layers", COUNT),
    heads,
    keyHeads: json.optional("num_key_value_heads", COUNT) ?? heads,
    headSize: json.optional("head_dim", COUNT) ?? width / heads,
    eps: json.optional("rms_norm_eps", POSITIVE) ?? 1e-6,
    contextLength: Math.min(json.optional("max_position_embeddings", COUNT) ?? 2048, window),
    interleaved: json.optional("rope_interleaved", SWITCH) ?? false,
    tied: json.optional("tie_word_embeddings", SWITCH) ?? false,
  };
  const base = rope.optional("rope_theta", POSITIVE) ?? json.optional("rope_theta", POSITIVE) ?? 10_000;
  return checked(json, config, base, slowing(rope));
}

export function configFromGguf(metadata: Settings, vocabulary: number | undefined): LlamaConfig {
  const family = metadata.choice("general.architecture", "architecture for a language model", ["llama", "qwen2"]);
  if (vocabulary === undefined) throw metadata.fault("there is no tensor token_embd.weight");
  if (Number(metadata.values["split.count"]) > 1)
    throw metadata.fault("it is one part of a split model; merge the parts first");
  const count = (key: string) => metadata.required(`${family}.${key}`, COUNT);
  const given = (key: string, rule = COUNT) => metadata.optional(`${family}.${key}`, rule);
  const [width, heads] = [count("embedding_length"), count("attention.head_count")];
  const config = {
    vocabulary,
    width,
    hidden: count("feed_forward_length"),
    layers: count("block_count"),
    heads,
    keyHeads: given("attention.head_count_kv") ?? heads,
    headSize: given("attention.key_length") ?? width / heads,
    eps: given("attention.layer_norm_rms_epsilon", POSITIVE) ?? 1e-5,
    contextLength: count("context_length"),
    interleaved: family === "llama",
    tied: true,
  };
  metadata.choice(`${family}.rope.dimension_count`, "count of rotated elements", [config.headSize], config.headSize);
  const scaling = metadata.choice(`${family}.rope.scaling.type`, "RoPE scaling", ["none", "linear"], "linear");
  // Older files have the second key, and 0 stands for no scaling.
  const stated = given("rope.scaling.factor", FACTOR) ?? given("rope.scale_linear", FACTOR);
  const factor = (scaling === "linear" && stated) || 1;
  return checked(metadata, config, given("rope.freq_base", POSITIVE) ?? 10_000, (frequency) => frequency / factor);
}

const GGUF_NAMES = new Map([
  ["token_embd", "model.embed_tokens"],
  ["output_norm", "model.norm"],
  ["output", "lm_head"],
  ["blk", "model.layers"],
  ["attn_norm", "input_layernorm"],
  ["attn_q", "self_attn.q_proj"],
  ["attn_k", "self_attn.k_proj"],
  ["attn_v", "self_attn.v_proj"],
  ["attn_output", "self_attn.o_proj"],
  ["ffn_norm", "post_attention_layernorm"],
  ["ffn_gate", "mlp.gate_proj"],
  ["ffn_up", "mlp.up_proj"],
  ["ffn_down", "mlp.down_proj"],
]);

/** Hugging Face's name for a tensor of either format. Old checkpoints hold the frequencies, which follow from the rest. */
export function llamaName(name: string): string | undefined {
  return name.endsWith(".inv_freq") ? undefined : name.replace(/[^.]+/g, (part) => GGUF_NAMES.get(part) ?? part);
}
