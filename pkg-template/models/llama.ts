// The Llama family of decoders: RMSNorm, rotary positions, grouped-query attention and SwiGLU.
// Fields are Hugging Face's names in camelCase, so `namedModules` and `stateDict` read as they do there.
import * as m from "../index.js";
import type { KVCache } from "./kv-cache.js";
import { Embedding, Linear, RMSNorm, stack } from "./layers.js";
import type { LlamaConfig } from "./llama-config.js";
import type { Weights } from "./weights.js";

const F = m.nn.functional;

/** What all the layers share in one pass. */
interface Pass {
  /** Of each token's angles, as `[tokens, headSize / 2]`. */
  readonly cos: m.Tensor;
  readonly sin: m.Tensor;
  readonly cache: KVCache | undefined;
}

class Attention extends m.nn.Module {
  qProj: Linear;
  kProj: Linear;
  vProj: Linear;
  oProj: Linear;
  readonly config: LlamaConfig;

  constructor(weights: Weights, name: string, config: LlamaConfig) {
    super();
    const { width, heads, keyHeads, headSize } = config;
    this.qProj = new Linear(weights, `${name}.q_proj`, width, heads * headSize);
    this.kProj = new Linear(weights, `${name}.k_proj`, width, keyHeads * headSize);
    this.vProj = new Linear(weights, `${name}.v_proj`, width, keyHeads * headSize);
    this.oProj = new Linear(weights, `${name}.o_proj`, heads * headSize, width);
    this.config = config;
  }

  /** Lets each token attend to itself and to those before it, in the cache too. */
  forward(x: m.Tensor, { cos, sin, cache }: Pass, layer: number): m.Tensor {
    const { headSize, interleaved } = this.config;
    const heads = (projection: Linear) => projection.forward(x).view([x.shape[0], -1, headSize]).transpose(0, 1);
    const rotated = (projection: Linear) => F.rotaryEmbedding(heads(projection), cos, sin, { interleaved });
    const [queries, ...own] = [rotated(this.qProj), rotated(this.kProj), heads(this.vProj)];
    const [keys, values] = cache?.extend(layer, own[0], own[1]) ?? own;
    const options = { isCausal: true, causalOffset: keys.shape[1] - queries.shape[1], enableGqa: true };
    const attended = F.scaledDotProductAttention(queries, keys, values, options);
    return this.oProj.forward(attended.transpose(0, 1).reshape([x.shape[0], -1]));
  }
}

class FeedForward extends m.nn.Module {
  gateProj: Linear;
  upProj: Linear;
  downProj: Linear;

  constructor(weights: Weights, name: string, { width, hidden }: LlamaConfig) {
    super();
    this.gateProj = new Linear(weights, `${name}.gate_proj`, width, hidden);
    this.upProj = new Linear(weights, `${name}.up_proj`, width, hidden);
    this.downProj = new Linear(weights, `${name}.down_proj`, hidden, width);
  }

  forward(x: m.Tensor): m.Tensor {
    return this.downProj.forward(F.silu(this.gateProj.forward(x)).mul(this.upProj.forward(x)));
  }
}

class Block extends m.nn.Module {
  inputLayernorm: RMSNorm;
  selfAttn: Attention;
  postAttentionLayernorm: RMSNorm;
  mlp: FeedForward;

  constructor(weights: Weights, name: string, config: LlamaConfig) {
    super();
    this.inputLayernorm = new RMSNorm(weights, `${name}.input_layernorm`, config);
    this.selfAttn = new Attention(weights, `${name}.self_attn`, config);
    this.postAttentionLayernorm = new RMSNorm(weights, `${name}.post_attention_layernorm`, config);
    this.mlp = new FeedForward(weights, `${name}.mlp`, config);
  }

  forward(x: m.Tensor, pass: Pass, layer: number): m.Tensor {
    const attended = x.add(this.selfAttn.forward(this.inputLayernorm.forward(x), pass, layer));
    return attended.add(this.mlp.forward(this.postAttentionLayernorm.forward(attended)));
  }
}

export class Llama extends m.nn.Module {
  embedTokens: Embedding;
  layers: Block[];
  norm: RMSNorm;
  /** `undefined` where the embedding table does its job. */
  lmHead: Linear | undefined;
  frequencies: m.Tensor;
  readonly config: LlamaConfig;

  constructor(weights: Weights, config: LlamaConfig) {
    super();
    const { vocabulary, width, headSize } = config;
    this.embedTokens = new Embedding(weights, "model.embed_tokens", vocabulary, width);
    this.layers = stack(config.layers, (at) => new Block(weights, `model.layers.${at}`, config));
    this.norm = new RMSNorm(weights, "model.norm", config);
    const hasHead = !config.tied || weights.has("lm_head.weight");
    this.lmHead = hasHead ? new Linear(weights, "lm_head", width, vocabulary) : undefined;
    // GGUF has Llama 3's RoPE scaling as a divisor for each frequency.
    const divisors = weights.has("rope_freqs.weight") ? weights.take("rope_freqs.weight", headSize / 2) : undefined;
    const frequencies = m.tidy(() => m.tensor(config.frequencies).div(divisors ?? 1));
    this.frequencies = this.registerBuffer("frequencies", frequencies, false);
    divisors?.dispose();
    this.config = config;
  }

  /**
   * The `[tokens, width]` states of `ids`. With a cache they follow its tokens, and join them. It is not jitted: a step
   * streams the weights and has next to nothing to fuse, so matching its ops made decoding 4% slower on the CPU.
   */
  forward(ids: readonly number[], cache?: KVCache): m.Tensor {
    const [start, { device }] = [cache?.length ?? 0, this.frequencies];
    cache?.reserve(start + ids.length, device);
    const angles = m.arange(start, start + ids.length, { dtype: "float32", device }).outer(this.frequencies);
    const pass = { cos: angles.cos(), sin: angles.sin(), cache };
    let x = this.embedTokens.forward(m.tensor(Int32Array.from(ids), { device }));
    for (const [at, layer] of this.layers.entries()) {
      const input = x;
      x = m.tidy(() => layer.forward(input, pass, at));
      input.dispose();
    }
    for (const id of ids) cache?.ids.push(id);
    return this.norm.forward(x);
  }

  logits(states: m.Tensor): m.Tensor {
    return this.lmHead?.forward(states) ?? F.linear(states, this.embedTokens.weight);
  }
}
