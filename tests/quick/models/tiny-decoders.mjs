// Tiny decoders of each architecture and kind of setting. `decoder-answers.py` records what transformers makes of them.
import { asGguf, bias, gain, llamaFiles, matrix } from "./tiny.mjs";

const LAYERS = ["model.layers.0", "model.layers.1"];
const mapEntries = (object, change) => Object.fromEntries(Object.entries(object).flatMap(change));

/** A Llama with other settings, whose tensors `change` may add to. */
function variant(settings, change = () => {}) {
  const files = llamaFiles(settings);
  for (const layer of LAYERS) Object.assign(files["model.safetensors"], change(layer, files["model.safetensors"]));
  return files;
}

const headNorms = (layer) => ({ ...gain(`${layer}.self_attn.q_norm`, 32), ...gain(`${layer}.self_attn.k_norm`, 32) });
const qwen3 = (settings) =>
  variant({ model_type: "qwen3", head_dim: 32, tie_word_embeddings: false, ...settings }, headNorms);

function gemma3(settings) {
  const files = variant({ model_type: "gemma3_text", head_dim: 32, sliding_window: 24, ...settings }, (layer) => ({
    ...headNorms(layer),
    ...gain(`${layer}.pre_feedforward_layernorm`, 64),
    ...gain(`${layer}.post_feedforward_layernorm`, 64),
  }));
  const tensors = mapEntries(files["model.safetensors"], ([name, t]) => [[name, t.ndim === 1 ? t.sub(1) : t]]);
  return { ...files, "model.safetensors": tensors };
}

function phi3(settings) {
  const files = variant({ model_type: "phi3", tie_word_embeddings: false, pad_token_id: 0, ...settings }, (layer) => ({
    ...matrix(`${layer}.self_attn.qkv_proj`, 128, 64),
    ...matrix(`${layer}.mlp.gate_up_proj`, 192, 64),
  }));
  const tensors = mapEntries(files["model.safetensors"], (entry) =>
    /\.([qkv]|gate|up)_proj/.test(entry[0]) ? [] : [entry],
  );
  return { ...files, "model.safetensors": tensors };
}

function gpt2(settings, prefix = "") {
  const tensors = { ...matrix("wte", 272, 64), ...matrix("wpe", 400, 64), ...gain("ln_f", 64), ...bias("ln_f", 64) };
  const sizes = { "attn.c_attn": [64, 192], "attn.c_proj": [64, 64], "mlp.c_fc": [64, 96], "mlp.c_proj": [96, 64] };
  for (const layer of ["h.0", "h.1"]) {
    for (const name of ["ln_1", "ln_2"])
      Object.assign(tensors, gain(`${layer}.${name}`, 64), bias(`${layer}.${name}`, 64));
    for (const [name, shape] of Object.entries(sizes))
      Object.assign(tensors, matrix(`${layer}.${name}`, ...shape), bias(`${layer}.${name}`, shape[1]));
  }
  const sized = { vocab_size: 272, n_positions: 400, n_embd: 64, n_inner: 96, n_layer: 2, n_head: 4 };
  return {
    ...llamaFiles(),
    "config.json": { model_type: "gpt2", ...sized, bos_token_id: 1, eos_token_id: 2, ...settings },
    "model.safetensors": mapEntries(tensors, ([name, t]) => [[prefix + name, t]]),
  };
}

const YARN = { rope_type: "yarn", factor: 4, original_max_position_embeddings: 100 };
const LONG_ROPE = { type: "su", short_factor: [1, 1.1, 1.2, 1.4, 1.7, 2], long_factor: [1, 1.5, 2, 3, 5, 8] };
const generating = (settings) => ({ ...llamaFiles(), "generation_config.json": { eos_token_id: 2, ...settings } });

export const MORE_DECODERS = {
  qwen3: () => qwen3(),
  "qwen3 with a window in its last layer": () =>
    qwen3({ use_sliding_window: true, sliding_window: 20, max_window_layers: 1 }),
  "qwen2 with a window in its first layer": () =>
    llamaFiles({
      model_type: "qwen2",
      use_sliding_window: true,
      sliding_window: 20,
      layer_types: ["sliding_attention", "full_attention"],
    }),
  "qwen2 with a window that is off": () =>
    llamaFiles({ model_type: "qwen2", sliding_window: 20, max_window_layers: 0 }),
  "mistral past its window": () => llamaFiles({ model_type: "mistral", sliding_window: 20 }),
  gemma3: () =>
    gemma3({
      query_pre_attn_scalar: 32,
      sliding_window_pattern: 2,
      rope_local_base_freq: 50,
      rope_scaling: { rope_type: "linear", factor: 8 },
      final_logit_softcapping: 3.5,
    }),
  "gemma3 with rotations by layer type": () =>
    gemma3({
      query_pre_attn_scalar: 20,
      layer_types: ["full_attention", "sliding_attention"],
      rope_parameters: { full_attention: YARN, sliding_attention: { rope_type: "default", rope_theta: 70 } },
    }),
  phi3: () => phi3({ partial_rotary_factor: 0.75, original_max_position_embeddings: 64, rope_scaling: LONG_ROPE }),
  "phi3 with a window": () => phi3({ sliding_window: 20 }),
  granite: () =>
    llamaFiles({
      model_type: "granite",
      embedding_multiplier: 3,
      attention_multiplier: 0.125,
      residual_multiplier: 0.5,
      logits_scaling: 4,
    }),
  gpt2: () => gpt2(),
  "gpt2 with scales by layer": () =>
    gpt2({ scale_attn_by_inverse_layer_idx: true, activation_function: "relu" }, "transformer."),
  yarn: () => llamaFiles({ rope_scaling: YARN }),
  "yarn with all its settings": () =>
    llamaFiles({
      original_max_position_embeddings: 50,
      rope_parameters: {
        ...YARN,
        rope_theta: 90,
        beta_fast: 4,
        beta_slow: 0.5,
        truncate: false,
        mscale: 2,
        mscale_all_dim: 1,
      },
    }),
  "dynamic scaling": () => llamaFiles({ max_position_embeddings: 64, rope_scaling: { type: "dynamic", factor: 8 } }),
  "proportional rotations": () =>
    llamaFiles({ rope_parameters: { rope_type: "proportional", partial_rotary_factor: 0.5 } }),
  "rope_scaling beside rope_parameters": () =>
    llamaFiles({
      rope_scaling: { type: "linear", factor: 2 },
      rope_parameters: { rope_type: "default", rope_theta: 70 },
    }),
  "llama with biases": () =>
    variant({ attention_bias: true, mlp_bias: true, hidden_act: "gelu" }, (layer, tensors) => {
      const own = Object.entries(tensors).filter(([name]) => name.startsWith(layer) && name.endsWith("proj.weight"));
      return Object.assign({}, ...own.map(([name, t]) => bias(name.replace(".weight", ""), t.shape[0])));
    }),
  "a tied table stored as the head"() {
    const files = llamaFiles();
    const { "model.embed_tokens.weight": table, ...rest } = files["model.safetensors"];
    return { ...files, "model.safetensors": { ...rest, "lm_head.weight": table } };
  },
  "a repetition penalty": () => generating({ repetition_penalty: 1.7 }),
  "no repeated tokens": () => generating({ no_repeat_ngram_size: 1 }),
  "no repeated pairs": () => ({ ...gpt2(), "generation_config.json": { eos_token_id: 2, no_repeat_ngram_size: 2 } }),
  "suppressed tokens": () =>
    generating({
      suppress_tokens: Array.from({ length: 120 }, (_, at) => 2 * at),
      begin_suppress_tokens: Array.from({ length: 250 }, (_, at) => at),
      bad_words_ids: Array.from({ length: 272 }, (_, at) => [at, at]),
    }),
  "a least length": () => generating({ min_new_tokens: 5, eos_token_id: Array.from({ length: 250 }, (_, at) => at) }),
};

const renamed = (tensors, names) =>
  mapEntries(tensors, ([name, t]) => [
    [Object.entries(names).reduce((text, [from, to]) => text.replace(from, to), name), t],
  ]);
const under = (prefix, fields) => mapEntries(fields, ([key, value]) => [[`${prefix}.${key}`, value]]);
const HEAD_NORMS = { "self_attn.q_norm": "attn_q_norm", "self_attn.k_norm": "attn_k_norm" };

/** Some of them as llama.cpp's converter restates them: `[metadata, tensors]`. `vector` makes a float32 tensor. */
export const AS_GGUF = {
  qwen3() {
    const [metadata, tensors] = asGguf(MORE_DECODERS.qwen3());
    return [metadata, renamed(tensors, HEAD_NORMS)];
  },
  yarn() {
    const [metadata, tensors] = asGguf(MORE_DECODERS.yarn());
    return [
      { ...metadata, ...under("llama.rope.scaling", { type: "yarn", factor: 4, original_context_length: 100 }) },
      tensors,
    ];
  },
  gemma3() {
    const files = MORE_DECODERS.gemma3();
    const [metadata, stored] = asGguf({ ...files, "config.json": { ...files["config.json"], model_type: "gemma3" } });
    const names = {
      ...HEAD_NORMS,
      ffn_norm: "post_attention_norm",
      pre_feedforward_layernorm: "ffn_norm",
      post_feedforward_layernorm: "post_ffw_norm",
    };
    const own = {
      "attention.sliding_window": 24,
      "attention.sliding_window_pattern": 2,
      "rope.freq_base_swa": 50,
      "rope.scaling.type": "linear",
      "rope.scaling.factor": 8,
      final_logit_softcapping: 3.5,
    };
    const tensors = mapEntries(stored, ([name, t]) => [[name, t.ndim === 1 ? t.add(1) : t]]);
    return [{ ...metadata, ...under("gemma3", own) }, renamed(tensors, names)];
  },
  phi3(vector) {
    const [metadata, stored] = asGguf(MORE_DECODERS.phi3());
    const own = {
      "attention.sliding_window": 0,
      "rope.dimension_count": 12,
      "rope.scaling.original_context_length": 64,
      "rope.scaling.attn_factor": Math.sqrt(1 + Math.log(400 / 64) / Math.log(64)),
    };
    const tensors = {
      ...renamed(stored, { "self_attn.qkv_proj": "attn_qkv", "mlp.gate_up_proj": "ffn_up" }),
      "rope_factors_long.weight": vector(LONG_ROPE.long_factor),
      "rope_factors_short.weight": vector(LONG_ROPE.short_factor),
    };
    return [{ ...metadata, ...under("phi3", own) }, tensors];
  },
  gpt2() {
    const tokenizer = mapEntries(asGguf(llamaFiles())[0], (entry) =>
      entry[0].startsWith("tokenizer.") ? [entry] : [],
    );
    const own = {
      context_length: 400,
      embedding_length: 64,
      feed_forward_length: 96,
      block_count: 2,
      "attention.head_count": 4,
    };
    const tensors = mapEntries(gpt2()["model.safetensors"], ([name, t]) => [
      [name, name[0] === "h" ? t.t().contiguous() : t],
    ]);
    // biome-ignore format: a table
    const names = {
      wte: "token_embd", wpe: "position_embd", ln_f: "output_norm", "h.": "blk.", ln_1: "attn_norm", ln_2: "ffn_norm",
      "attn.c_attn": "attn_qkv", "attn.c_proj": "attn_output", "mlp.c_fc": "ffn_up", "mlp.c_proj": "ffn_down",
    };
    return [{ ...tokenizer, "general.architecture": "gpt2", ...under("gpt2", own) }, renamed(tensors, names)];
  },
};
