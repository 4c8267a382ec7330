// Qwen2, whose queries, keys and values have biases, and Qwen3, which normalises each head's queries and keys.
import type { Settings } from "../files/settings.js";
import { COUNT, SWITCH, wholeFrom } from "../options.js";
import { attentionBiases, llamaLike, slidingLayers } from "./llama-like.js";
import type { LlamaConfig } from "./llama-network.js";

const DEFAULTS = { num_key_value_heads: 32, max_position_embeddings: 32_768, sliding_window: 4096 };

/** The window counts only if it is switched on, and then only for the layers after the first `max_window_layers`. */
function windows(json: Settings, layers: number): Pick<LlamaConfig, "window"> {
  json.ignore("sliding_window");
  const window = json.optional("use_sliding_window", SWITCH) ? json.optional("sliding_window", COUNT) : undefined;
  const first = json.optional("max_window_layers", wholeFrom(0)) ?? 28;
  const slides = slidingLayers(json, layers, (layer) => layer >= first);
  return { window: (layer) => (slides(layer) ? window : undefined) };
}

export const qwen2 = llamaLike({
  modelTypes: ["qwen2"],
  defaults: DEFAULTS,
  fromJson: (json, { layers }) => ({ ...windows(json, layers), biases: { qkv: true } }),
  ggufName: "qwen2",
});

export const qwen3 = llamaLike({
  modelTypes: ["qwen3"],
  defaults: { ...DEFAULTS, head_dim: 128 },
  fromJson: (json, { layers }) => ({ ...windows(json, layers), biases: attentionBiases(json), normsHeads: true }),
  ggufName: "qwen3",
  fromGguf: () => ({ normsHeads: true }),
});
