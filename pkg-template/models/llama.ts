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

/** Each is `[heads, tokens, headSize]`. */
type Heads = [queries: m.Tensor, keys: m.Tensor, values: m.Tensor];

/** Lets each token attend to itself and to those before it, in the cache too. */
function attend([queries, ...own]: Heads, { cache }: Pass, layer: number): m.Tensor {
  const [keys, values] = cache?.extend(layer, ...own) ?? own;
  const causalOffset = keys.shape[1] - queries.shape[1];
  return F.scaledDotProductAttention(queries, keys, values, { isCausal: true, causalOffset, enableGqa: true });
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

  forward(x: m.Tensor, pass: Pass, layer: number): m.Tensor {
    return this.merge(attend(this.split(x, pass.cos, pass.sin), pass, layer));
  }

  split(x: m.Tensor, cos: m.Tensor, sin: m.Tensor): Heads {
    const { headSize, interleaved } = this.config;
    const heads = (projection: Linear) => projection.forward(x).view([x.shape[0], -1, headSize]).transpose(0, 1);
    const rotated = (projection: Linear) => F.rotaryEmbedding(heads(projection), cos, sin, { interleaved });
    return [rotated(this.qProj), rotated(this.kProj), heads(this.vProj)];
  }

  merge(attended: m.Tensor): m.Tensor {
    return this.oProj.forward(attended.transpose(0, 1).reshape([attended.shape[1], -1]));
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
    return this.feed(x.add(this.selfAttn.forward(this.inputLayernorm.forward(x), pass, layer)));
  }

  feed(x: m.Tensor): m.Tensor {
    return x.add(this.mlp.forward(this.postAttentionLayernorm.forward(x)));
  }

  /** What comes before the attention in `forward`. */
  begin(x: m.Tensor, cos: m.Tensor, sin: m.Tensor): Heads {
    return this.selfAttn.split(this.inputLayernorm.forward(x), cos, sin);
  }

  /** What comes after it. */
  end(x: m.Tensor, attended: m.Tensor): m.Tensor {
    return this.feed(x.add(this.selfAttn.merge(attended)));
  }
}

/** From one new token to the next only the attention changes shape, so all between two attentions can be compiled. */
function compileBetween(before: Block | undefined, after: Block | undefined) {
  return m.jit((x: m.Tensor, attended: m.Tensor, cos: m.Tensor, sin: m.Tensor) => {
    const state = before?.end(x, attended) ?? x;
    return [state, ...(after?.begin(state, cos, sin) ?? [])];
  });
}

export class Llama extends m.nn.Module {
  embedTokens: Embedding;
  layers: Block[];
  norm: RMSNorm;
  /** `undefined` where the embedding table does its job. */
  lmHead: Linear | undefined;
  frequencies: m.Tensor;
  readonly config: LlamaConfig;
  /** The modules and parameters as they were loaded. */
  readonly #parts: object[];
  readonly #stretches: ReturnType<typeof compileBetween>[];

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
    this.#parts = [...this.modules(), ...this.parameters()];
    this.#stretches = [...this.layers, undefined].map((layer, at) => compileBetween(this.layers[at - 1], layer));
  }

  /** A compiled step runs no JavaScript of the layers, so it would miss a hook, and a part that has been replaced. */
  canReplay(): boolean {
    const parts = [...this.modules(), ...this.parameters()];
    const isAsLoaded = (part: object, at: number) => part === this.#parts[at] && !Object.hasOwn(part, "forward");
    return this.frequencies.device === "cpu" && parts.length === this.#parts.length && parts.every(isAsLoaded);
  }

  /** The `[tokens, width]` states of `ids`. With a cache they follow its tokens, and join them. */
  forward(ids: readonly number[], cache?: KVCache, replays = false): m.Tensor {
    const [start, { device }] = [cache?.length ?? 0, this.frequencies];
    const end = start + ids.length;
    cache?.reserve(end, device);
    const angles = m.arange(start, end, { dtype: "float32", device }).outer(this.frequencies);
    const pass = { cos: angles.cos(), sin: angles.sin(), cache };
    const embedded = this.embedTokens.forward(m.tensor(Int32Array.from(ids), { device }));
    const states = replays ? this.#replay(embedded, pass) : this.#run(embedded, pass);
    for (const id of ids) cache?.ids.push(id);
    return this.norm.forward(states);
  }

  #run(embedded: m.Tensor, pass: Pass): m.Tensor {
    let x = embedded;
    for (const [at, layer] of this.layers.entries()) {
      const input = x;
      x = m.tidy(() => layer.forward(input, pass, at));
      input.dispose();
    }
    return x;
  }

  /** As `#run`, for one token. */
  #replay(embedded: m.Tensor, pass: Pass): m.Tensor {
    let [x, attended] = [embedded, embedded];
    for (let at = 0; ; at++) {
      const results = this.#stretches[at](x, attended, pass.cos, pass.sin);
      x = results[0];
      if (at === this.layers.length) return x;
      attended = attend(results.slice(1) as Heads, pass, at);
    }
  }

  logits(states: m.Tensor): m.Tensor {
    return this.lmHead?.forward(states) ?? F.linear(states, this.embedTokens.weight);
  }

  override dispose(): void {
    for (const stretch of this.#stretches) stretch.clear();
    super.dispose();
  }
}
