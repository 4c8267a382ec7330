// Gemma 3's text model. Most layers have a sliding window and rotations of their own, and norms surround each part.
import { ACTIVATIONS, activationOf } from "../activations.js";
import type { Architecture } from "../architecture.js";
import { Settings } from "../files/settings.js";
import type { DecoderModule } from "../generation/decoder.js";
import { COUNT, POSITIVE, wholeFrom } from "../options.js";
import type { Blueprint } from "../weights.js";
import { attentionBiases, llamaLike, slidingLayers } from "./llama-like.js";
import type { LlamaConfig } from "./llama-network.js";
import { type Rope, ropeFromGguf, ropeFromJson } from "./rope.js";

/** What both formats share. `ropes` are those of a layer that sees everything, and of one with a window. */
function gemma(width: number, slides: (layer: number) => boolean, window: number | undefined, ropes: Rope[]) {
  return {
    normsHeads: true,
    normsResults: true,
    embeddingScale: Math.sqrt(width),
    rope: (layer) => ropes[Number(slides(layer))],
    window: (layer) => (slides(layer) ? window : undefined),
  } satisfies Partial<LlamaConfig>;
}

/** The last of each `period` layers sees everything. */
const allBut =
  (period = 6) =>
  (layer: number) =>
    (layer + 1) % period !== 0;

const text = llamaLike({
  modelTypes: ["gemma3_text"],
  defaults: {
    vocab_size: 262_208,
    hidden_size: 2304,
    intermediate_size: 9216,
    num_hidden_layers: 26,
    num_attention_heads: 8,
    num_key_value_heads: 4,
    head_dim: 256,
    max_position_embeddings: 131_072,
    tie_word_embeddings: true,
    sliding_window: 4096,
    rope_theta: 1_000_000,
  },
  fromJson(json, { width, layers, headSize, contextLength }) {
    // transformers reads neither, although it stores them.
    json.ignore("attn_logit_softcapping", "_sliding_window_pattern");
    const [byType, shape] = [json.nested("rope_parameters"), { headSize, context: contextLength }];
    const full = json.nested("rope_scaling").withDefaults(byType.nested("full_attention").values);
    const ropes = [
      ropeFromJson(json, full, shape),
      ropeFromJson(json, byType.nested("sliding_attention"), shape, "rope_local_base_freq"),
    ];
    byType.refuseUnknown(/./);
    const slides = slidingLayers(json, layers, allBut(json.optional("sliding_window_pattern", COUNT)));
    return {
      ...gemma(width, slides, json.optional("sliding_window", COUNT), ropes),
      activation: activationOf(json, "hidden_activation", "gelu_pytorch_tanh"),
      attentionScale: (json.optional("query_pre_attn_scalar", POSITIVE) ?? 256) ** -0.5,
      logitCap: json.optional("final_logit_softcapping", POSITIVE),
      biases: attentionBiases(json),
    };
  },
  // A norm stores its gain less one. llama.cpp's converter has added the one already.
  convert: (tensor, key) => (key.endsWith("norm.weight") ? tensor.cast("float32").add(1) : tensor),
  ggufName: "gemma3",
  fromGguf(metadata, { width, layers, heads, headSize, contextLength, rope }) {
    const window = metadata.optional("attention.sliding_window", wholeFrom(0)) || undefined;
    const period = metadata.optional("attention.sliding_window_pattern", COUNT);
    const local = new Settings(metadata.file, { "rope.freq_base": metadata.optional("rope.freq_base_swa", POSITIVE) });
    const ropes = [rope(0), ropeFromGguf(local, { headSize, context: contextLength }, new Map())];
    return {
      ...gemma(width, allBut(window === undefined ? 1 : period), window, ropes),
      activation: ACTIVATIONS.gelu_pytorch_tanh,
      // The file does not hold the scale. llama.cpp knows the 27B model, the only one that differs, by its depth.
      attentionScale: (layers === 62 ? width / heads : headSize) ** -0.5,
      logitCap: metadata.values.final_logit_softcapping
        ? metadata.required("final_logit_softcapping", POSITIVE)
        : undefined,
    };
  },
  ggufNames: {
    post_attention_norm: "post_attention_layernorm",
    ffn_norm: "pre_feedforward_layernorm",
    post_ffw_norm: "post_feedforward_layernorm",
  },
});

/** It also takes the text model out of a checkpoint that can see images. */
export const gemma3: Architecture<Blueprint<DecoderModule>> = {
  ...text,
  modelTypes: ["gemma3_text", "gemma3"],
  fromJson(json) {
    if (json.values.model_type === "gemma3_text") return text.fromJson(json);
    return {
      ...text.fromJson(json.nested("text_config")),
      rename: (name) =>
        /^(vision_tower|multi_modal_projector)\./.test(name)
          ? undefined
          : name.replace(/^language_model\.(model\.)?/, ""),
    };
  },
};
