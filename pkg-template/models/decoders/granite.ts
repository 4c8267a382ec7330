// Granite, which scales its embeddings, its attention scores, what each layer adds, and its logits.
import { POSITIVE, SWITCH } from "../options.js";
import { attentionBiases, llamaLike } from "./llama-like.js";

export const granite = llamaLike({
  modelTypes: ["granite"],
  fromJson(json) {
    const factor = (key: string) => json.optional(key, POSITIVE) ?? 1;
    return {
      embeddingScale: factor("embedding_multiplier"),
      attentionScale: factor("attention_multiplier"),
      residualScale: factor("residual_multiplier"),
      logitScale: 1 / factor("logits_scaling"),
      biases: { ...attentionBiases(json), mlp: json.optional("mlp_bias", SWITCH) },
    };
  },
});
