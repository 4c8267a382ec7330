// The network of the Llama family: RMSNorm, rotary positions, grouped-query attention and a gated feed-forward layer.
// Fields are Hugging Face's names in camelCase, so `namedModules` and `stateDict` read as they do there.
import * as m from "../../index.js";
import type { Activation } from "../activations.js";
import { type Decoder, headLogits, joinHeads, type Pass, splitHeads } from "../generation/decoder.js";
import type { Weights } from "../weights.js";
import { anglesOf, type Rope, rotate } from "./rope.js";

export interface LlamaConfig {
  vocabulary: number;
  width: number;
  /** The width inside a feed-forward layer. */
  hidden: number;
  layers: number;
  heads: number;
  /** Each key and value head serves `heads / keyHeads` query heads. */
  keyHeads: number;
  headSize: number;
  eps: number;
  contextLength: number;
  activation: Activation;
  /** Whether the embedding table also gives the logits, where the file has no other matrix for that. */
  tied: boolean;
  /** A layer's rotations. */
  rope(layer: number): Rope;
  /** How many tokens a layer's attention reaches over, if it has a sliding window. */
  window?(layer: number): number | undefined;
  /** The projections that have a bias, if the file holds one. */
  biases: { qkv?: boolean | undefined; out?: boolean | undefined; mlp?: boolean | undefined };
  /** Multiplies the attention scores; one over the root of `headSize`. */
  attentionScale?: number | undefined;
  /** Multiplies the embeddings. */
  embeddingScale?: number | undefined;
  /** Multiplies what attention and the feed-forward layer add to the states. */
  residualScale?: number | undefined;
  /** Multiplies the logits, before any cap. */
  logitScale?: number | undefined;
  /** Logits are squeezed by a tanh to stay within this bound. */
  logitCap?: number | undefined;
  /** Whether each head's queries and keys are normalised before they turn. */
  normsHeads?: boolean | undefined;
  /** Whether the results of attention and of the feed-forward layer are normalised too. */
  normsResults?: boolean | undefined;
  /** Whether queries, keys and values come from one matrix, and gates and their inputs from another. */
  isFused?: boolean | undefined;
}

const scaled = (x: m.Tensor, factor: number | undefined): m.Tensor => (factor === undefined ? x : x.mul(factor));

/** Makes the `Linear` of this name in a block. */
type MakeLinear = (name: string, inputs: number, outputs: number, mayHaveBias: boolean | undefined) => m.nn.Linear;

/** The results of projections that are either one layer, or several layers. */
const project = (x: m.Tensor, layers: (m.nn.Linear | undefined)[], sizes: number[]): m.Tensor[] =>
  layers[0]?.forward(x).split(sizes, 1) ?? layers.slice(1).map((layer) => (layer as m.nn.Linear).forward(x));

class Attention extends m.nn.Module {
  qkvProj: m.nn.Linear | undefined;
  qProj: m.nn.Linear | undefined;
  kProj: m.nn.Linear | undefined;
  vProj: m.nn.Linear | undefined;
  oProj: m.nn.Linear;
  qNorm: m.nn.RMSNorm | undefined;
  kNorm: m.nn.RMSNorm | undefined;
  readonly #config: LlamaConfig;
  readonly #sizes: number[];

  constructor(linear: MakeLinear, config: LlamaConfig) {
    super();
    const { width, heads, keyHeads, headSize, eps, biases } = config;
    const [queries, keys] = [heads * headSize, keyHeads * headSize];
    if (config.isFused) {
      this.qkvProj = linear("selfAttn.qkvProj", width, queries + 2 * keys, biases.qkv);
    } else {
      this.qProj = linear("selfAttn.qProj", width, queries, biases.qkv);
      this.kProj = linear("selfAttn.kProj", width, keys, biases.qkv);
      this.vProj = linear("selfAttn.vProj", width, keys, biases.qkv);
    }
    this.oProj = linear("selfAttn.oProj", queries, width, biases.out);
    if (config.normsHeads) [this.qNorm, this.kNorm] = [0, 1].map(() => new m.nn.RMSNorm(headSize, eps));
    [this.#config, this.#sizes] = [config, [queries, keys, keys]];
  }

  forward(x: m.Tensor, pass: Pass, layer: number): m.Tensor {
    const config = this.#config;
    const projected = project(x, [this.qkvProj, this.qProj, this.kProj, this.vProj], this.#sizes);
    const [q, k, values] = projected.map((each) => splitHeads(each, pass, config.headSize));
    const rope = config.rope(layer);
    const normed = [this.qNorm?.forward(q) ?? q, this.kNorm?.forward(k) ?? k];
    const [queries, keys] = normed.map((each) => rotate(each, rope, pass));
    const options = { scale: config.attentionScale, window: config.window?.(layer) };
    return this.oProj.forward(joinHeads(pass.attend(layer, queries, keys, values, options)));
  }
}

class FeedForward extends m.nn.Module {
  gateUpProj: m.nn.Linear | undefined;
  gateProj: m.nn.Linear | undefined;
  upProj: m.nn.Linear | undefined;
  downProj: m.nn.Linear;
  readonly #config: LlamaConfig;

  constructor(linear: MakeLinear, config: LlamaConfig) {
    super();
    const { width, hidden, biases } = config;
    if (config.isFused) {
      this.gateUpProj = linear("mlp.gateUpProj", width, 2 * hidden, biases.mlp);
    } else {
      this.gateProj = linear("mlp.gateProj", width, hidden, biases.mlp);
      this.upProj = linear("mlp.upProj", width, hidden, biases.mlp);
    }
    this.downProj = linear("mlp.downProj", hidden, width, biases.mlp);
    this.#config = config;
  }

  forward(x: m.Tensor): m.Tensor {
    const { hidden, activation } = this.#config;
    const [gate, up] = project(x, [this.gateUpProj, this.gateProj, this.upProj], [hidden, hidden]);
    return this.downProj.forward(activation(gate).mul(up));
  }
}

class Block extends m.nn.Module {
  inputLayernorm: m.nn.RMSNorm;
  selfAttn: Attention;
  /** With `normsResults` it acts on attention's result. Without, it acts on the feed-forward layer's input. */
  postAttentionLayernorm: m.nn.RMSNorm;
  preFeedforwardLayernorm: m.nn.RMSNorm | undefined;
  mlp: FeedForward;
  postFeedforwardLayernorm: m.nn.RMSNorm | undefined;
  readonly #residualScale: number | undefined;

  constructor(weights: Weights, at: number, config: LlamaConfig) {
    super();
    const linear: MakeLinear = (name, inputs, outputs, mayHaveBias = false) =>
      new m.nn.Linear(inputs, outputs, mayHaveBias && weights.has(`layers.${at}.${name}.bias`));
    const norm = () => new m.nn.RMSNorm(config.width, config.eps);
    this.inputLayernorm = norm();
    this.selfAttn = new Attention(linear, config);
    this.postAttentionLayernorm = norm();
    this.mlp = new FeedForward(linear, config);
    if (config.normsResults) [this.preFeedforwardLayernorm, this.postFeedforwardLayernorm] = [norm(), norm()];
    this.#residualScale = config.residualScale;
  }

  forward(x: m.Tensor, pass: Pass, layer: number): m.Tensor {
    const { postAttentionLayernorm: middle, preFeedforwardLayernorm: before, postFeedforwardLayernorm: after } = this;
    const attended = this.selfAttn.forward(this.inputLayernorm.forward(x), pass, layer);
    const mixed = x.add(scaled(before === undefined ? attended : middle.forward(attended), this.#residualScale));
    const fed = this.mlp.forward((before ?? middle).forward(mixed));
    return mixed.add(scaled(after?.forward(fed) ?? fed, this.#residualScale));
  }
}

/** On the CPU it is not jitted: a step streams the weights and has next to nothing to fuse, and was 4% slower so. */
export class Llama extends m.nn.Module implements Decoder {
  embedTokens: m.nn.Embedding;
  layers: Block[];
  norm: m.nn.RMSNorm;
  /** `undefined` where the embedding table does its job. */
  lmHead: m.nn.Linear | undefined;
  readonly vocabulary: number;
  readonly contextLength: number;
  readonly rereadsPast: number | undefined;
  readonly #config: LlamaConfig;
  readonly #ropes: readonly Rope[];

  constructor(weights: Weights, config: LlamaConfig) {
    super();
    const { vocabulary, width } = config;
    if (config.tied) weights.tie("embedTokens.weight", "lmHead.weight");
    this.embedTokens = new m.nn.Embedding(vocabulary, width);
    this.layers = weights.stack(config.layers, (at) => new Block(weights, at, config));
    this.norm = new m.nn.RMSNorm(width, config.eps);
    if (!config.tied || weights.has("lmHead.weight")) this.lmHead = new m.nn.Linear(width, vocabulary, false);
    this.#config = config;
    this.#ropes = [...new Set(this.layers.map((_, at) => config.rope(at)))];
    this.vocabulary = vocabulary;
    this.contextLength = Math.max(config.contextLength, Math.min(...this.#ropes.map(({ reach = 0 }) => reach)));
    this.rereadsPast = this.#ropes.find(({ switchesPast }) => switchesPast !== undefined)?.switchesPast;
  }

  get depth(): number {
    return this.layers.length;
  }

  embed(ids: m.Tensor, pass: Pass): m.Tensor {
    // The angles are made before the first layer, so that a compiled step can fuse each layer's ops.
    for (const rope of this.#ropes) anglesOf(rope, pass);
    return scaled(this.embedTokens.forward(ids.view([-1])).cast("float32"), this.#config.embeddingScale);
  }

  layer(at: number, states: m.Tensor, pass: Pass): m.Tensor {
    return this.layers[at].forward(states, pass, at);
  }

  logits(states: m.Tensor): m.Tensor {
    const { logitScale, logitCap } = this.#config;
    const logits = scaled(headLogits(this.norm.forward(states), this.lmHead, this.embedTokens), logitScale);
    return logitCap === undefined ? logits : logits.div(logitCap).tanh().mul(logitCap);
  }
}
