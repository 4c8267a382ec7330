// The BERT family of encoders: BERT, RoBERTa and XLM-RoBERTa.
import * as m from "../index.js";
import type { Settings } from "./files/settings.js";
import { Embedding, LayerNorm, Linear, stack } from "./layers.js";
import { COUNT, POSITIVE, wholeFrom } from "./options.js";
import type { Weights } from "./weights.js";

const F = m.nn.functional;

export function bertConfig(json: Settings) {
  const family = json.choice("model_type", "architecture for an embedder", ["bert", "roberta", "xlm-roberta"]);
  json.choice("position_embedding_type", "kind of position embedding", ["absolute"], "absolute");
  const config = {
    vocabulary: json.required("vocab_size", COUNT),
    width: json.required("hidden_size", COUNT),
    hidden: json.required("intermediate_size", COUNT),
    layers: json.required("num_hidden_layers", COUNT),
    heads: json.required("num_attention_heads", COUNT),
    positions: json.required("max_position_embeddings", COUNT),
    segments: json.optional("type_vocab_size", COUNT) ?? 2,
    eps: json.optional("layer_norm_eps", POSITIVE) ?? 1e-12,
    activation: json.choice("hidden_act", "activation", ["gelu", "gelu_new", "gelu_pytorch_tanh", "relu"], "gelu"),
    /** RoBERTa numbers its positions from after the id of its padding token. */
    firstPosition: family === "bert" ? 0 : (json.optional("pad_token_id", wholeFrom(0)) ?? 1) + 1,
  };
  if (config.width % config.heads !== 0)
    throw json.fault(`${config.heads} heads do not divide a width of ${config.width}`);
  return config;
}

export type BertConfig = ReturnType<typeof bertConfig>;

/** A checkpoint's name for a tensor as a bare encoder has it. Heads for other tasks are left out. */
export function bertName(name: string): string | undefined {
  const bare = name
    .replace(/^(bert|roberta)\./, "")
    .replace(/\.gamma$/, ".weight")
    .replace(/\.beta$/, ".bias");
  return /^(embeddings|encoder)\..*\.(weight|bias)$/.test(bare) ? bare : undefined;
}

class Block extends m.nn.Module {
  query: Linear;
  key: Linear;
  value: Linear;
  merge: Linear;
  attentionNorm: LayerNorm;
  up: Linear;
  down: Linear;
  outputNorm: LayerNorm;
  readonly config: BertConfig;

  constructor(weights: Weights, name: string, config: BertConfig) {
    super();
    const { width, hidden } = config;
    this.query = new Linear(weights, `${name}.attention.self.query`, width, width);
    this.key = new Linear(weights, `${name}.attention.self.key`, width, width);
    this.value = new Linear(weights, `${name}.attention.self.value`, width, width);
    this.merge = new Linear(weights, `${name}.attention.output.dense`, width, width);
    this.attentionNorm = new LayerNorm(weights, `${name}.attention.output.LayerNorm`, config);
    this.up = new Linear(weights, `${name}.intermediate.dense`, width, hidden);
    this.down = new Linear(weights, `${name}.output.dense`, hidden, width);
    this.outputNorm = new LayerNorm(weights, `${name}.output.LayerNorm`, config);
    this.config = config;
  }

  forward(x: m.Tensor, visible: m.Tensor | undefined): m.Tensor {
    const [[batch, length], { heads, activation }] = [x.shape, this.config];
    const split = (layer: Linear) => layer.forward(x).view([batch, length, heads, -1]).transpose(1, 2);
    const attended = F.scaledDotProductAttention(split(this.query), split(this.key), split(this.value), visible);
    const mixed = this.attentionNorm.forward(this.merge.forward(attended.transpose(1, 2).reshape(x.shape)).add(x));
    const wide = this.up.forward(mixed);
    const active = activation === "relu" ? F.relu(wide) : F.gelu(wide, activation === "gelu" ? "none" : "tanh");
    return this.outputNorm.forward(this.down.forward(active).add(mixed));
  }
}

export class Bert extends m.nn.Module {
  words: Embedding;
  positions: Embedding;
  segments: Embedding;
  norm: LayerNorm;
  layers: Block[];
  readonly config: BertConfig;

  constructor(weights: Weights, config: BertConfig) {
    super();
    this.words = new Embedding(weights, "embeddings.word_embeddings", config.vocabulary, config.width);
    this.positions = new Embedding(weights, "embeddings.position_embeddings", config.positions, config.width);
    this.segments = new Embedding(weights, "embeddings.token_type_embeddings", config.segments, config.width);
    this.norm = new LayerNorm(weights, "embeddings.LayerNorm", config);
    this.layers = stack(config.layers, (at) => new Block(weights, `encoder.layer.${at}`, config));
    this.config = config;
  }

  /** `[batch, length, width]` states for `[batch, length]` ids. `mask` is false at padding, which comes last. */
  forward(ids: m.Tensor, mask?: m.Tensor): m.Tensor {
    const visible = mask?.view([ids.shape[0], 1, 1, ids.shape[1]]);
    const places = this.positions.weight.narrow(0, this.config.firstPosition, ids.shape[1]);
    let x = this.norm.forward(this.words.forward(ids).add(this.segments.weight.select(0, 0)).add(places));
    for (const layer of this.layers) {
      const input = x;
      x = m.tidy(() => layer.forward(input, visible));
      input.dispose();
    }
    return x;
  }
}
