// Llama, and Mistral, which adds a sliding window.
import type { Settings } from "../files/settings.js";
import { COUNT, SWITCH, wholeFrom } from "../options.js";
import { attentionBiases, llamaLike, slidingLayers } from "./llama-like.js";
import type { LlamaConfig } from "./llama-network.js";

/** One window for every layer, if GGUF's metadata has one. */
export function ggufWindow(metadata: Settings): Pick<LlamaConfig, "window"> {
  const window = metadata.optional("attention.sliding_window", wholeFrom(0)) || undefined;
  return { window: () => window };
}

export const llama = llamaLike({
  modelTypes: ["llama"],
  fromJson(json) {
    // Models that were converted to Llama often keep these, and transformers does not read them.
    json.ignore("sliding_window", "max_window_layers");
    return { biases: { ...attentionBiases(json), mlp: json.optional("mlp_bias", SWITCH) } };
  },
  ggufName: "llama",
  fromGguf(metadata, usual) {
    // llama.cpp's converter reorders the rows of the queries and the keys, so that pairs are neighbours.
    const rope = { ...usual.rope(0), interleaved: true };
    return { rope: () => rope, ...ggufWindow(metadata) };
  },
});

export const mistral = llamaLike({
  modelTypes: ["mistral", "ministral"],
  defaults: { num_key_value_heads: 8, max_position_embeddings: 131_072, sliding_window: 4096 },
  fromJson(json, { layers }) {
    const [window, slides] = [json.optional("sliding_window", COUNT), slidingLayers(json, layers, () => true)];
    return { window: (layer) => (slides(layer) ? window : undefined) };
  },
});
