// BERT, and the encoders that differ from it only in their positions, their heads and their names.
import * as m from "../../index.js";
import { ACTIVATIONS, activationOf } from "../activations.js";
import type { Architecture } from "../architecture.js";
import type { Settings } from "../files/settings.js";
import { COUNT, POSITIVE, wholeFrom } from "../options.js";
import { call, chain, Stepped, type Steps, step } from "../serving/steps.js";
import type { Weights } from "../weights.js";
import type { EncoderBlueprint, EncoderInputs, Head } from "./encoder.js";
import { EncoderLayer, type LayerConfig, layerRules, renaming, requireWholeHeads } from "./layer.js";

interface BertConfig extends LayerConfig {
  readonly vocabulary: number;
  readonly layers: number;
  readonly positions: number;
  /** The rows of the table that tells the texts of a pair apart, if there is one. */
  readonly segments?: number;
  /** RoBERTa numbers its positions from after the id of its padding token. */
  readonly padding?: number;
  /** The rows of MPNet's table of attention biases by distance. */
  readonly distances?: number;
}

/** MPNet's row for a key this far after the query. Each side has 8 exact distances, and 8 on a log scale up to 128. */
function bucketOf(offset: number): number {
  const distance = Math.abs(offset);
  const bucket = distance < 8 ? distance : Math.min(Math.floor(Math.log2(distance * distance)) + 2, 15);
  return offset > 0 ? bucket + 16 : bucket;
}

class Bert extends Stepped<EncoderInputs> {
  words: m.nn.Embedding;
  positions: m.nn.Embedding;
  segments?: m.nn.Embedding;
  distances?: m.nn.Embedding;
  norm: m.nn.LayerNorm;
  layers: EncoderLayer[];

  constructor(
    readonly config: BertConfig,
    weights: Weights,
  ) {
    super();
    this.words = new m.nn.Embedding(config.vocabulary, config.width);
    this.positions = new m.nn.Embedding(config.positions, config.width);
    if (config.segments) this.segments = new m.nn.Embedding(config.segments, config.width);
    if (config.distances) this.distances = new m.nn.Embedding(config.distances, config.heads);
    this.norm = new m.nn.LayerNorm(config.width, config.eps);
    this.layers = weights.stack(config.layers, () => new EncoderLayer(config));
  }

  #embed(ids: m.Tensor, segments: m.Tensor | undefined): m.Tensor {
    const { padding } = this.config;
    const counted = padding === undefined ? undefined : ids.ne(padding);
    const places = counted
      ? this.positions.forward(
          counted
            .cumsum(1)
            .mul(counted)
            .add(padding as number),
        )
      : this.positions.weight.narrow(0, 0, ids.shape[1]);
    const words = this.words.forward(ids);
    const kinds = segments ? this.segments?.forward(segments) : this.segments?.weight.select(0, 0);
    return this.norm.forward((kinds ? words.add(kinds) : words).add(places));
  }

  /** `[heads, length, length]`. It depends on the offset alone, so its rows are windows of one row of all offsets. */
  #bias({ shape: [, length], device }: m.Tensor): m.Tensor | undefined {
    if (this.distances === undefined) return undefined;
    const buckets = Int32Array.from({ length: 2 * length - 1 }, (_, at) => bucketOf(at - length + 1));
    const byOffset = this.distances.forward(m.tensor(buckets, { device })).t().contiguous();
    return byOffset.unfold(1, length, 1).flip([1]);
  }

  *steps(...[ids, mask, segments]: EncoderInputs): Steps<m.Tensor> {
    const [first, bias] = yield* step(() => [this.#embed(ids, segments), this.#bias(ids)] as const);
    return yield* chain(first, this.layers, (layer, x) => call(layer, x, { mask, bias }));
  }
}

/** The names under which a file has a layer's parts, by field. */
type Parts = Record<"query" | "key" | "value" | "merge" | "attentionNorm" | "up" | "down" | "outputNorm", string>;

function blueprint(json: Settings, config: BertConfig, prefix: string, parts: Parts, head: Head): EncoderBlueprint {
  requireWholeHeads(json, config);
  json.choice("position_embedding_type", "kind of position embedding", ["absolute"], "absolute");
  json.only("is_decoder", false);
  json.only("is_causal", false);
  json.only("add_cross_attention", false);
  json.refuseUnknown(/rope|rotary|alibi|window|norm|bias/);
  const rename = renaming([
    [/^embeddings\.word_embeddings/, "words"],
    [/^embeddings\.position_embeddings/, "positions"],
    [/^embeddings\.token_type_embeddings/, "segments"],
    [/^embeddings\.LayerNorm/, "norm"],
    [/^encoder\.relative_attention_bias/, "distances"],
    ...layerRules("(?:encoder|transformer)\\.layer", parts),
    // These are the heads for other tasks, and tables of constants.
    [/^(?!(embeddings|encoder|transformer)\.)|_ids$/, undefined],
  ]);
  return {
    prefix,
    rename: (name) => rename(name.replace(/\.gamma$/, ".weight").replace(/\.beta$/, ".bias")),
    build: (weights) => new Bert(config, weights),
    vocabulary: config.vocabulary,
    width: config.width,
    maxTokens: config.positions - (config.padding ?? -1) - 1,
    hasSegments: config.segments !== undefined && config.padding === undefined,
    head,
  };
}

const sizesOf = (json: Settings) => ({
  vocabulary: json.required("vocab_size", COUNT),
  width: json.required("hidden_size", COUNT),
  hidden: json.required("intermediate_size", COUNT),
  layers: json.required("num_hidden_layers", COUNT),
  heads: json.required("num_attention_heads", COUNT),
  positions: json.required("max_position_embeddings", COUNT),
  eps: json.optional("layer_norm_eps", POSITIVE) ?? 1e-12,
  activation: activationOf(json, "hidden_act", "gelu"),
});

const BERT_PARTS: Parts = {
  query: "attention.self.query",
  key: "attention.self.key",
  value: "attention.self.value",
  merge: "attention.output.dense",
  attentionNorm: "attention.output.LayerNorm",
  up: "intermediate.dense",
  down: "output.dense",
  outputNorm: "output.LayerNorm",
};

const headOf = (dense: string, classifier: string, activation: "tanh" | "relu"): Head => ({
  names: { dense, classifier },
  activation: ACTIVATIONS[activation],
});

export const bert: Architecture<EncoderBlueprint> = {
  kind: "encoder",
  modelTypes: ["bert"],
  fromJson(json) {
    const config = { ...sizesOf(json), segments: json.optional("type_vocab_size", COUNT) ?? 2 };
    return blueprint(json, config, "bert", BERT_PARTS, headOf("pooler.dense", "classifier", "tanh"));
  },
};

export const roberta: Architecture<EncoderBlueprint> = {
  kind: "encoder",
  modelTypes: ["roberta", "xlm-roberta"],
  fromJson(json) {
    const segments = json.optional("type_vocab_size", COUNT) ?? 2;
    const config = { ...sizesOf(json), segments, padding: json.optional("pad_token_id", wholeFrom(0)) ?? 1 };
    return blueprint(json, config, "roberta", BERT_PARTS, headOf("classifier.dense", "classifier.out_proj", "tanh"));
  },
};

export const mpnet: Architecture<EncoderBlueprint> = {
  kind: "encoder",
  modelTypes: ["mpnet"],
  fromJson(json) {
    // transformers uses 32 rows of the table and a padding id of 1, whatever the configuration says.
    const config = {
      ...sizesOf(json),
      padding: 1,
      distances: json.optional("relative_attention_num_buckets", wholeFrom(32)) ?? 32,
    };
    const parts = {
      ...BERT_PARTS,
      query: "attention.attn.q",
      key: "attention.attn.k",
      value: "attention.attn.v",
      merge: "attention.attn.o",
      attentionNorm: "attention.LayerNorm",
    };
    return blueprint(json, config, "mpnet", parts, headOf("classifier.dense", "classifier.out_proj", "tanh"));
  },
};

export const distilbert: Architecture<EncoderBlueprint> = {
  kind: "encoder",
  modelTypes: ["distilbert"],
  fromJson(json) {
    // Some files have this key, but transformers does not read it.
    json.ignore("layer_norm_eps");
    // Sinusoidal positions are in the file like any others, so `sinusoidal_pos_embds` changes nothing.
    const config = {
      vocabulary: json.required("vocab_size", COUNT),
      width: json.required("dim", COUNT),
      hidden: json.required("hidden_dim", COUNT),
      layers: json.required("n_layers", COUNT),
      heads: json.required("n_heads", COUNT),
      positions: json.required("max_position_embeddings", COUNT),
      eps: 1e-12,
      activation: activationOf(json, "activation", "gelu"),
    };
    const parts = {
      query: "attention.q_lin",
      key: "attention.k_lin",
      value: "attention.v_lin",
      merge: "attention.out_lin",
      attentionNorm: "sa_layer_norm",
      up: "ffn.lin1",
      down: "ffn.lin2",
      outputNorm: "output_layer_norm",
    };
    return blueprint(json, config, "distilbert", parts, headOf("pre_classifier", "classifier", "relu"));
  },
};
