// What the architectures of the Llama family share in their files. Each of them states only how it differs.
import * as m from "../../index.js";
import { ACTIVATIONS, activationOf } from "../activations.js";
import type { Architecture } from "../architecture.js";
import type { Settings } from "../files/settings.js";
import type { DecoderModule } from "../generation/decoder.js";
import { COUNT, listOf, POSITIVE, rule, SWITCH } from "../options.js";
import type { Blueprint } from "../weights.js";
import { ggufRenaming, ggufVocabulary, RESULT_KEYS } from "./common.js";
import { Llama, type LlamaConfig } from "./llama-network.js";
import { GGUF_DIVISORS, type Rope, ropeFromGguf, ropeFromJson, ropeSettings } from "./rope.js";

/** What a reader of one format returns, given the file and the configuration that a plain Llama would have. */
type Differences = (settings: Settings, usual: Readonly<LlamaConfig>) => Partial<LlamaConfig>;

export interface LlamaVariant {
  /** The values of `model_type` in `config.json`. */
  modelTypes: readonly string[];
  /** The values that transformers takes for keys that `config.json` leaves out, where they are not Llama's. */
  defaults?: Readonly<Record<string, unknown>> | undefined;
  fromJson?: Differences | undefined;
  /** Changes a tensor of a Hugging Face checkpoint as it is read. */
  convert?: Blueprint<DecoderModule>["convert"];
  /** The value of `general.architecture` in a GGUF file. */
  ggufName?: string | undefined;
  fromGguf?: Differences | undefined;
  /** Hugging Face's names for those of GGUF's that it uses in a way of its own. */
  ggufNames?: Readonly<Record<string, string>> | undefined;
}

const GGUF_NAMES = {
  token_embd: "embed_tokens",
  output_norm: "norm",
  output: "lm_head",
  blk: "layers",
  attn_norm: "input_layernorm",
  attn_qkv: "self_attn.qkv_proj",
  attn_q: "self_attn.q_proj",
  attn_k: "self_attn.k_proj",
  attn_v: "self_attn.v_proj",
  attn_q_norm: "self_attn.q_norm",
  attn_k_norm: "self_attn.k_norm",
  attn_output: "self_attn.o_proj",
  ffn_norm: "post_attention_layernorm",
  ffn_gate: "mlp.gate_proj",
  ffn_up: "mlp.up_proj",
  ffn_down: "mlp.down_proj",
};

/** Makes a value when it is first asked for. A variant that has rotations of its own never reads the usual ones. */
function lazily(make: () => Rope): () => Rope {
  let made: Rope | undefined;
  return () => {
    made ??= make();
    return made;
  };
}

/** The settings that a plain Llama leaves out. */
const EXTRAS = {
  window: true,
  attentionScale: true,
  embeddingScale: true,
  residualScale: true,
  logitScale: true,
  logitCap: true,
  normsHeads: true,
  normsResults: true,
  isFused: true,
} satisfies Partial<Record<keyof LlamaConfig, true>>;

/** The usual configuration with a variant's differences, once every setting has been followed or refused. */
function finished(settings: Settings, usual: LlamaConfig, differences: Differences | undefined): LlamaConfig {
  const config = { ...usual, ...differences?.(settings, usual) };
  const unknown = Object.keys(config).find((key) => !(key in usual || key in EXTRAS));
  if (unknown !== undefined)
    throw new m.ValueError(
      `a variant of Llama has no ${unknown}; it has ${Object.keys({ ...usual, ...EXTRAS }).join(", ")}`,
    );
  const { heads, keyHeads } = config;
  if (heads % keyHeads !== 0) throw settings.fault(`${keyHeads} key heads do not divide ${heads} heads`);
  config.rope(0);
  settings.refuseUnknown(RESULT_KEYS);
  return config;
}

function configFromJson(json: Settings, variant: LlamaVariant): LlamaConfig {
  const [width, heads] = [json.required("hidden_size", COUNT), json.required("num_attention_heads", COUNT)];
  const headSize = json.optional("head_dim", COUNT) ?? Math.floor(width / heads);
  const context = json.optional("max_position_embeddings", COUNT) ?? 2048;
  const interleaved = json.optional("rope_interleaved", SWITCH);
  const usual: LlamaConfig = {
    vocabulary: json.required("vocab_size", COUNT),
    width,
    hidden: json.required("intermediate_size", COUNT),
    layers: json.required("num_hidden_layers", COUNT),
    heads,
    keyHeads: json.optional("num_key_value_heads", COUNT) ?? heads,
    headSize,
    eps: json.optional("rms_norm_eps", POSITIVE) ?? 1e-6,
    contextLength: context,
    activation: activationOf(json, "hidden_act", "silu"),
    tied: json.optional("tie_word_embeddings", SWITCH) ?? false,
    rope: lazily(() => ({ ...ropeFromJson(json, ropeSettings(json), { headSize, context }), interleaved })),
    biases: {},
  };
  return finished(json, usual, variant.fromJson);
}

function configFromGguf(metadata: Settings, variant: LlamaVariant, vocabulary: number, rope: () => Rope): LlamaConfig {
  const count = (key: string) => metadata.required(key, COUNT);
  const [heads, headSize] = [count("attention.head_count"), ggufHeadSize(metadata)];
  metadata.only("attention.value_length", headSize);
  metadata.only("attention.causal", true);
  const usual: LlamaConfig = {
    vocabulary,
    width: count("embedding_length"),
    hidden: count("feed_forward_length"),
    layers: count("block_count"),
    heads,
    keyHeads: metadata.optional("attention.head_count_kv", COUNT) ?? heads,
    headSize,
    eps: metadata.optional("attention.layer_norm_rms_epsilon", POSITIVE) ?? 1e-5,
    contextLength: count("context_length"),
    activation: ACTIVATIONS.silu,
    tied: true,
    rope,
    biases: { qkv: true, out: true, mlp: true },
  };
  return finished(metadata, usual, variant.fromGguf);
}

const ggufHeadSize = (metadata: Settings): number =>
  metadata.optional("attention.key_length", COUNT) ??
  Math.floor(metadata.required("embedding_length", COUNT) / metadata.required("attention.head_count", COUNT));

/** An architecture that is Llama but for the differences that `variant` states. */
export function llamaLike(variant: LlamaVariant): Architecture<Blueprint<DecoderModule>> {
  return {
    kind: "decoder",
    modelTypes: variant.modelTypes,
    ggufName: variant.ggufName,
    fromJson(json) {
      const config = configFromJson(json.withDefaults(variant.defaults ?? {}), variant);
      return {
        prefix: "model",
        // Old checkpoints hold the frequencies, which follow from the configuration.
        rename: (name) => (name.endsWith(".inv_freq") ? undefined : name),
        convert: (tensor, key) => variant.convert?.(tensor, key) ?? tensor,
        build: (weights) => new Llama(weights, config),
      };
    },
    fromGguf(metadata, tensors) {
      const divisors = new Map<string, number[]>();
      const read = () => {
        const shape = { headSize: ggufHeadSize(metadata), context: metadata.required("context_length", COUNT) };
        const rope = lazily(() => ropeFromGguf(metadata, shape, divisors));
        return configFromGguf(metadata, variant, ggufVocabulary(metadata, tensors), rope);
      };
      // A bad setting is refused before any weight is read. The rotations also depend on tensors, so it is read twice.
      read();
      return {
        rename: ggufRenaming({ ...GGUF_NAMES, ...variant.ggufNames }),
        convert(tensor: m.Tensor, key) {
          if (GGUF_DIVISORS.test(key)) divisors.set(key, tensor.cast("float32").view([-1]).val() as number[]);
          return tensor;
        },
        build(weights) {
          for (const key of divisors.keys()) weights.drop(key);
          return new Llama(weights, read());
        },
      };
    },
  };
}

/** Whether each layer has a sliding window: as `layer_types` lists it, or else as `usually` says. */
export function slidingLayers(json: Settings, layers: number, usually: (layer: number) => boolean) {
  const kind = rule("", (value) => value === "sliding_attention" || value === "full_attention");
  const types = json.optional("layer_types", listOf('"sliding_attention" and "full_attention"', kind));
  if (types === undefined) return usually;
  if (types.length !== layers) throw json.fault(`layer_types has ${types.length} entries for ${layers} layers`);
  return (layer: number) => types[layer] === "sliding_attention";
}

/** The biases that `attention_bias` asks for. */
export function attentionBiases(json: Settings): LlamaConfig["biases"] {
  const isOn = json.optional("attention_bias", SWITCH);
  return { qkv: isOn, out: isOn };
}
