// ModernBERT: rotary positions, gated feed-forward parts, and layers in which a token sees only its neighbours.
import * as m from "../../index.js";
import { activationOf } from "../activations.js";
import type { Architecture } from "../architecture.js";
import { type Rope, ropeFromJson } from "../decoders/rope.js";
import { Settings } from "../files/settings.js";
import { COUNT, listOf, POSITIVE, rule, SWITCH } from "../options.js";
import { call, chain, Stepped, type Steps, step } from "../serving/steps.js";
import type { Weights } from "../weights.js";
import type { EncoderBlueprint, EncoderInputs } from "./encoder.js";
import { EncoderLayer, type LayerConfig, layerRules, renaming, requireWholeHeads, type Sight } from "./layer.js";

interface ModernBertConfig extends LayerConfig {
  readonly vocabulary: number;
  readonly layers: number;
  /** How far a token sees to either side, in a local layer. */
  readonly reach: number;
  /** Those of the global layers, and of the local ones. */
  readonly ropes: readonly Rope[];
  isLocal(layer: number): boolean;
  norm(): m.nn.LayerNorm;
}

/** The cosines and the sines of each position, as `[length, size / 2]`. */
function tableOf(rope: Rope, { shape: [, length], device }: m.Tensor): m.Tensor[] {
  const frequencies = m.tensor(Float32Array.from(rope.frequencies(length)), { device });
  const angles = m.arange(length, { dtype: "float32", device }).outer(frequencies);
  return [angles.cos().mul(rope.magnitude), angles.sin().mul(rope.magnitude)];
}

class ModernBert extends Stepped<EncoderInputs> {
  words: m.nn.Embedding;
  norm: m.nn.LayerNorm;
  layers: EncoderLayer[];
  finalNorm: m.nn.LayerNorm;

  constructor(
    readonly config: ModernBertConfig,
    weights: Weights,
  ) {
    super();
    this.words = new m.nn.Embedding(config.vocabulary, config.width);
    this.norm = config.norm();
    this.layers = weights.stack(config.layers, (at) => new EncoderLayer({ ...config, skipsFirstNorm: at === 0 }));
    this.finalNorm = config.norm();
  }

  *steps(...[ids, mask]: EncoderInputs): Steps<m.Tensor> {
    const { ropes, reach, isLocal } = this.config;
    const tables = yield* step(() => ropes.map((rope) => tableOf(rope, ids)));
    const sightOf = (layer: number): Sight => {
      const [cos, sin] = tables[Number(isLocal(layer))];
      return {
        mask,
        reach: isLocal(layer) ? reach : undefined,
        rotate: (x, span) => m.nn.functional.rotaryEmbedding(x, cos.narrow(0, ...span), sin.narrow(0, ...span)),
      };
    };
    const first = yield* step(() => this.norm.forward(this.words.forward(ids)));
    const last = yield* chain(first, this.layers.entries(), ([at, layer], x) => call(layer, x, sightOf(at)));
    return yield* call(this.finalNorm, last);
  }
}

const TYPES = ["full_attention", "sliding_attention"];
const LAYER_TYPES = listOf(
  TYPES.join(" and "),
  rule<string>("", (value) => TYPES.includes(value as string)),
);

function ropesOf(given: Settings, headSize: number, context: number): Rope[] {
  const json = given.withDefaults({ global_rope_theta: 160_000 });
  given.ignore("rope_parameters", "rope_scaling", "global_rope_theta", "local_rope_theta");
  return TYPES.map((type, isLocal) => {
    const values = { ...json.nested("rope_parameters").nested(type).values, ...json.nested("rope_scaling").values };
    const baseKey = isLocal ? "local_rope_theta" : "global_rope_theta";
    return ropeFromJson(json, new Settings(json.file, values), { headSize, context }, baseKey);
  });
}

const rename = renaming([
  [/^embeddings\.tok_embeddings/, "words"],
  [/^embeddings\.norm/, "norm"],
  ...layerRules("layers", {
    qkv: "attn.Wqkv",
    merge: "attn.Wo",
    attentionNorm: "attn_norm",
    up: "mlp.Wi",
    down: "mlp.Wo",
    outputNorm: "mlp_norm",
  }),
  [/^(head|decoder|classifier)\.|inv_freq$/, undefined],
]);

export const modernBert: Architecture<EncoderBlueprint> = {
  kind: "encoder",
  modelTypes: ["modernbert"],
  fromJson(json) {
    const has = (key: string) => json.optional(key, SWITCH) ?? false;
    const count = (key: string) => json.required(key, COUNT);
    const [width, heads, layers] = ["hidden_size", "num_attention_heads", "num_hidden_layers"].map(count);
    const [eps, maxTokens] = [json.optional("norm_eps", POSITIVE) ?? 1e-5, count("max_position_embeddings")];
    const [types, period] = [
      json.optional("layer_types", LAYER_TYPES),
      json.optional("global_attn_every_n_layers", COUNT) ?? 3,
    ];
    if (types !== undefined && types.length !== layers)
      throw json.fault(`layer_types has ${types.length} entries for ${layers} layers`);
    const sizes = { width, heads, layers, eps, vocabulary: count("vocab_size"), hidden: count("intermediate_size") };
    requireWholeHeads(json, sizes);
    const config: ModernBertConfig = {
      ...sizes,
      activation: activationOf(json, "hidden_activation", "gelu"),
      normsFirst: true,
      isGated: true,
      isFused: true,
      unbiased: [
        ...(has("attention_bias") ? [] : (["queryValue", "merge"] as const)),
        ...(has("mlp_bias") ? [] : (["feedForward"] as const)),
        ...(has("norm_bias") ? [] : (["norms"] as const)),
      ],
      reach: (json.optional("local_attention", COUNT) ?? 128) >> 1,
      ropes: ropesOf(json, width / heads, maxTokens),
      isLocal: (layer) => (types ? types[layer] === TYPES[1] : layer % period !== 0),
      norm: () => new m.nn.LayerNorm(width, { eps, bias: has("norm_bias") }),
    };
    const head = {
      names: { dense: "head.dense", norm: "head.norm", classifier: "classifier" },
      activation: activationOf(json, "classifier_activation", "gelu"),
      takesMean: json.choice("classifier_pooling", "pooling", ["cls", "mean"], "cls") === "mean",
      hasDenseBias: has("classifier_bias"),
      norm: config.norm,
    };
    json.only("is_causal", false);
    // The published files have these, and transformers does not read them for an encoder's states.
    json.ignore("layer_norm_eps", "decoder_bias");
    json.refuseUnknown(/rope|rotary|alibi|window|norm|bias/);
    const build = (weights: Weights) => new ModernBert(config, weights);
    return { prefix: "model", rename, build, vocabulary: sizes.vocabulary, width, maxTokens, head };
  },
};
