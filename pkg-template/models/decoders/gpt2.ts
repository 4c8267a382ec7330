// GPT-2: learned positions, LayerNorm, and a plain feed-forward layer. Fields are Hugging Face's names in camelCase.
import * as m from "../../index.js";
import { ACTIVATIONS, type Activation, activationOf } from "../activations.js";
import type { Architecture } from "../architecture.js";
import type { Settings } from "../files/settings.js";
import {
  type Decoder,
  type DecoderModule,
  headLogits,
  joinHeads,
  type Pass,
  splitHeads,
} from "../generation/decoder.js";
import { COUNT, POSITIVE, SWITCH } from "../options.js";
import type { Blueprint, Weights } from "../weights.js";
import { ggufRenaming, ggufVocabulary, RESULT_KEYS } from "./common.js";

interface Gpt2Config {
  vocabulary: number;
  contextLength: number;
  width: number;
  hidden: number;
  layers: number;
  heads: number;
  eps: number;
  activation: Activation;
  tied: boolean;
  /** What multiplies a layer's attention scores, if it is not one over the root of a head's size. */
  scale?(layer: number): number;
}

class Block extends m.nn.Module {
  ln1: m.nn.LayerNorm;
  attn: { cAttn: m.nn.Linear; cProj: m.nn.Linear };
  ln2: m.nn.LayerNorm;
  mlp: { cFc: m.nn.Linear; cProj: m.nn.Linear };
  readonly #config: Gpt2Config;

  constructor(config: Gpt2Config) {
    super();
    const { width, hidden, eps } = config;
    this.ln1 = new m.nn.LayerNorm(width, eps);
    this.attn = { cAttn: new m.nn.Linear(width, 3 * width), cProj: new m.nn.Linear(width, width) };
    this.ln2 = new m.nn.LayerNorm(width, eps);
    this.mlp = { cFc: new m.nn.Linear(width, hidden), cProj: new m.nn.Linear(hidden, width) };
    this.#config = config;
  }

  forward(x: m.Tensor, pass: Pass, layer: number): m.Tensor {
    const [{ attn, mlp }, { width, heads, activation, scale }] = [this, this.#config];
    const parts = attn.cAttn.forward(this.ln1.forward(x)).split(width, 1);
    const [queries, keys, values] = parts.map((part) => splitHeads(part, pass, width / heads));
    const attended = pass.attend(layer, queries, keys, values, { scale: scale?.(layer) });
    const mixed = x.add(attn.cProj.forward(joinHeads(attended)));
    return mixed.add(mlp.cProj.forward(activation(mlp.cFc.forward(this.ln2.forward(mixed)))));
  }
}

class Gpt2 extends m.nn.Module implements Decoder {
  wte: m.nn.Embedding;
  wpe: m.nn.Embedding;
  h: Block[];
  lnF: m.nn.LayerNorm;
  /** `undefined` where the embedding table does its job. */
  lmHead: m.nn.Linear | undefined;
  readonly vocabulary: number;
  readonly contextLength: number;

  constructor(weights: Weights, config: Gpt2Config) {
    super();
    const { vocabulary, contextLength, width } = config;
    if (config.tied) weights.tie("wte.weight", "lmHead.weight");
    this.wte = new m.nn.Embedding(vocabulary, width);
    this.wpe = new m.nn.Embedding(contextLength, width);
    this.h = weights.stack(config.layers, () => new Block(config));
    this.lnF = new m.nn.LayerNorm(width, config.eps);
    if (!config.tied || weights.has("lmHead.weight")) this.lmHead = new m.nn.Linear(width, vocabulary, false);
    [this.vocabulary, this.contextLength] = [vocabulary, contextLength];
  }

  get depth(): number {
    return this.h.length;
  }

  embed(ids: m.Tensor, { positions }: Pass): m.Tensor {
    const words = this.wte.forward(ids.view([-1])).cast("float32");
    return words.add(this.wpe.forward(positions.view([-1])).cast("float32"));
  }

  layer(at: number, states: m.Tensor, pass: Pass): m.Tensor {
    return this.h[at].forward(states, pass, at);
  }

  logits(states: m.Tensor): m.Tensor {
    return headLogits(this.lnF.forward(states), this.lmHead, this.wte);
  }
}

function builder(settings: Settings, config: Gpt2Config): (weights: Weights) => Gpt2 {
  const { width, heads } = config;
  if (width % heads !== 0) throw settings.fault(`${heads} heads do not divide a width of ${width}`);
  settings.refuseUnknown(RESULT_KEYS);
  return (weights) => new Gpt2(weights, config);
}

const GGUF_NAMES = {
  token_embd: "wte",
  position_embd: "wpe",
  output_norm: "ln_f",
  output: "lm_head",
  blk: "h",
  attn_norm: "ln_1",
  attn_qkv: "attn.c_attn",
  attn_output: "attn.c_proj",
  ffn_norm: "ln_2",
  ffn_up: "mlp.c_fc",
  ffn_down: "mlp.c_proj",
};

export const gpt2: Architecture<Blueprint<DecoderModule>> = {
  kind: "decoder",
  modelTypes: ["gpt2"],
  fromJson(json) {
    json.only("add_cross_attention", false);
    // transformers takes the usual names too, and they win.
    const count = (usual: string, own: string, otherwise: number) =>
      json.optional(usual, COUNT) ?? json.optional(own, COUNT) ?? otherwise;
    const [width, heads] = [count("hidden_size", "n_embd", 768), count("num_attention_heads", "n_head", 12)];
    const scale = (json.optional("scale_attn_weights", SWITCH) ?? true) ? (width / heads) ** -0.5 : 1;
    const fades = json.optional("scale_attn_by_inverse_layer_idx", SWITCH);
    return {
      prefix: "transformer",
      // Old checkpoints hold each layer's causal mask.
      rename: (name) => (/\.attn\.(masked_)?bias$/.test(name) ? undefined : name),
      // Its layers store their matrices as [inputs, outputs].
      convert: (tensor, key) => (key.startsWith("h.") && tensor.ndim === 2 ? tensor.t().contiguous() : tensor),
      build: builder(json, {
        vocabulary: json.optional("vocab_size", COUNT) ?? 50_257,
        contextLength: count("max_position_embeddings", "n_positions", 1024),
        width,
        hidden: json.optional("n_inner", COUNT) ?? 4 * width,
        layers: count("num_hidden_layers", "n_layer", 12),
        heads,
        eps: json.optional("layer_norm_epsilon", POSITIVE) ?? 1e-5,
        activation: activationOf(json, "activation_function", "gelu_new"),
        tied: json.optional("tie_word_embeddings", SWITCH) ?? true,
        scale: (layer) => (fades ? scale / (layer + 1) : scale),
      }),
    };
  },
  ggufName: "gpt2",
  fromGguf: (metadata, tensors) => ({
    rename: ggufRenaming(GGUF_NAMES),
    build: builder(metadata, {
      vocabulary: ggufVocabulary(metadata, tensors),
      contextLength: metadata.required("context_length", COUNT),
      width: metadata.required("embedding_length", COUNT),
      hidden: metadata.required("feed_forward_length", COUNT),
      layers: metadata.required("block_count", COUNT),
      heads: metadata.required("attention.head_count", COUNT),
      eps: metadata.optional("attention.layer_norm_epsilon", POSITIVE) ?? 1e-5,
      activation: ACTIVATIONS.gelu_new,
      tied: true,
    }),
  }),
};
