// The Vision Transformer: an image's patches as tokens, after a class token whose last state gives the logits.
import * as m from "../../index.js";
import { activationOf } from "../activations.js";
import type { Architecture } from "../architecture.js";
import { EncoderLayer, type LayerConfig, layerRules, renaming, requireWholeHeads } from "../encoders/layer.js";
import { COUNT, POSITIVE, rule, SWITCH } from "../options.js";
import { labelsOf } from "../serving/labels.js";
import { call, chain, Stepped, type Steps, step } from "../serving/steps.js";
import type { Weights } from "../weights.js";
import type { VisionBlueprint } from "./network.js";

interface VitConfig extends LayerConfig {
  readonly channels: number;
  /** Each a height and a width. */
  readonly imageSize: readonly number[];
  readonly patchSize: readonly number[];
  readonly layers: number;
  readonly labels: number;
}

class Vit extends Stepped<[m.Tensor]> {
  patches: m.nn.Conv2d;
  classToken: m.Tensor;
  positions: m.Tensor;
  layers: EncoderLayer[];
  norm: m.nn.LayerNorm;
  classifier: m.nn.Linear;

  constructor(
    readonly config: VitConfig,
    weights: Weights,
  ) {
    super();
    const { width, imageSize, patchSize } = config;
    const [down, across] = imageSize.map((side, dim) => Math.floor(side / patchSize[dim]));
    this.patches = new m.nn.Conv2d(config.channels, width, patchSize, patchSize);
    this.classToken = weights.take("classToken", 1, 1, width);
    this.positions = weights.take("positions", 1, 1 + down * across, width);
    this.layers = weights.stack(config.layers, () => new EncoderLayer(config));
    this.norm = new m.nn.LayerNorm(width, config.eps);
    this.classifier = new m.nn.Linear(width, config.labels);
  }

  *steps(pixels: m.Tensor): Steps<m.Tensor> {
    const [given, wanted] = [pixels.shape.slice(2), this.config.imageSize].map((size) => size.join(" by "));
    if (given !== wanted) throw new m.ShapeError(`the model has positions for an image of ${wanted}, not of ${given}`);
    const first = yield* step(() => {
      const tokens = this.patches.forward(pixels).flatten(2).transpose(1, 2);
      return m.cat([this.classToken.expand([pixels.shape[0], 1, -1]), tokens], 1).add(this.positions);
    });
    const last = yield* chain(first, this.layers, (layer, x) => call(layer, x, {}));
    return yield* step(() => this.classifier.forward(this.norm.forward(last.select(1, 0))));
  }
}

const rename = renaming([
  [/^embeddings\.patch_embeddings\.projection/, "patches"],
  [/^embeddings\.cls_token/, "classToken"],
  [/^embeddings\.position_embeddings/, "positions"],
  [/^layernorm/, "norm"],
  // transformers 5 has other names in memory, which a saved `state_dict` shows.
  ...layerRules("(?:encoder\\.layer|layers)", {
    query: "attention.(?:attention.query|q_proj)",
    key: "attention.(?:attention.key|k_proj)",
    value: "attention.(?:attention.value|v_proj)",
    merge: "attention.(?:output.dense|o_proj)",
    attentionNorm: "layernorm_before",
    up: "(?:intermediate.dense|mlp.fc1)",
    down: "(?:output.dense|mlp.fc2)",
    outputNorm: "layernorm_after",
  }),
  [/^pooler\.|mask_token$/, undefined],
]);

const SIZE = rule<number | number[]>(
  "a size, or a height and a width",
  (value) => COUNT[1](value) || (Array.isArray(value) && value.length === 2 && value.every(COUNT[1])),
);

export const vit: Architecture<VisionBlueprint> = {
  kind: "vision",
  modelTypes: ["vit"],
  fromJson(json) {
    const labels = labelsOf(json, "ImageClassification");
    const pair = (size: number | number[]) => (typeof size === "number" ? [size, size] : size);
    const config: VitConfig = {
      channels: json.optional("num_channels", COUNT) ?? 3,
      imageSize: pair(json.optional("image_size", SIZE) ?? 224),
      patchSize: pair(json.optional("patch_size", SIZE) ?? 16),
      width: json.required("hidden_size", COUNT),
      hidden: json.required("intermediate_size", COUNT),
      layers: json.required("num_hidden_layers", COUNT),
      heads: json.required("num_attention_heads", COUNT),
      eps: json.optional("layer_norm_eps", POSITIVE) ?? 1e-12,
      activation: activationOf(json, "hidden_act", "gelu"),
      normsFirst: true,
      unbiased: (json.optional("qkv_bias", SWITCH) ?? true) ? [] : ["queryValue", "key"],
      labels: labels.length,
    };
    requireWholeHeads(json, config);
    json.only("head_dim", config.width / config.heads);
    json.refuseUnknown(/rope|rotary|window|norm|bias|register/);
    const build = (weights: Weights) => new Vit(config, weights);
    return { prefix: "vit", rename, build, labels, channels: config.channels, processor: "ViT" };
  },
};
