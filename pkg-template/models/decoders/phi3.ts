// Phi-3, and Phi-4, which shares its architecture: fused projections, and rotations of only a part of each head.
import { Settings } from "../files/settings.js";
import { COUNT } from "../options.js";
import { ggufWindow } from "./llama.js";
import { llamaLike } from "./llama-like.js";
import { ropeFromJson, ropeSettings } from "./rope.js";

export const phi3 = llamaLike({
  modelTypes: ["phi3"],
  defaults: { max_position_embeddings: 4096, original_max_position_embeddings: 4096, rms_norm_eps: 1e-5 },
  fromJson(json, { headSize, contextLength }) {
    const { values } = ropeSettings(json);
    // Its first releases had other names for LongRoPE.
    const isLong = ["su", "yarn"].includes((values.rope_type ?? values.type) as string);
    const settings = new Settings(json.file, isLong ? { ...values, rope_type: "longrope" } : values);
    const rope = ropeFromJson(json, settings, { headSize, context: contextLength, mayBePartial: true });
    const window = json.optional("sliding_window", COUNT);
    return { isFused: true, rope: () => rope, window: () => window };
  },
  ggufName: "phi3",
  fromGguf: (metadata) => ({ isFused: true, ...ggufWindow(metadata) }),
  ggufNames: { ffn_up: "mlp.gate_up_proj" },
});
