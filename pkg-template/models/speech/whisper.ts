// Whisper: an encoder of 30 seconds of sound, and a decoder of text that attends to what the encoder gave.
import * as m from "../../index.js";
import { type Activation, activationOf } from "../activations.js";
import type { Architecture } from "../architecture.js";
import { asHeads, EncoderLayer, type LayerConfig, layerRules, renaming, requireWholeHeads } from "../encoders/layer.js";
import { type Decoder, headLogits, joinHeads, type Pass, splitHeads } from "../generation/decoder.js";
import { COUNT, SWITCH } from "../options.js";
import { call, chain, inPieces, Stepped, type Steps, step } from "../serving/steps.js";
import type { Blueprint, Weights } from "../weights.js";

const { Conv1d, Embedding, LayerNorm, Linear, functional: F } = m.nn;

type Half = LayerConfig & { readonly layers: number; readonly positions: number };

export interface WhisperConfig {
  readonly mels: number;
  readonly vocabulary: number;
  readonly encoder: Half;
  readonly decoder: Half;
  readonly isTied: boolean;
}

class AudioEncoder extends Stepped<[features: m.Tensor]> {
  conv1: m.nn.Conv1d;
  conv2: m.nn.Conv1d;
  embedPositions: m.nn.Embedding;
  layers: EncoderLayer[];
  layerNorm: m.nn.LayerNorm;

  constructor(mels: number, config: Half, weights: Weights) {
    super();
    // The convolutions' padding is added beforehand, so that each can run on a span of frames.
    this.conv1 = new Conv1d(mels, config.width, 3);
    this.conv2 = new Conv1d(config.width, config.width, 3, 2);
    this.embedPositions = new Embedding(config.positions, config.width);
    this.layers = weights.stack(config.layers, () => new EncoderLayer(config));
    this.layerNorm = new LayerNorm(config.width);
  }

  *#convolve(x: m.Tensor, layer: m.nn.Conv1d, stride: number): Steps<m.Tensor> {
    const padded = yield* step(() => x.pad([1, 1]));
    const pieces = { length: x.shape[2] / stride, device: x.device, dim: 2, work: x.shape[0] * layer.weight.numel };
    const [result] = yield* inPieces(pieces, (start, count) => [
      F.gelu(layer.forward(padded.narrow(2, start * stride, (count - 1) * stride + 3))),
    ]);
    return result;
  }

  /** `[batch, positions, width]` states for a log-mel spectrogram of `[batch, mels, 2 * positions]`. */
  *steps(features: m.Tensor): Steps<m.Tensor> {
    const frames = yield* this.#convolve(yield* this.#convolve(features, this.conv1, 1), this.conv2, 2);
    const first = yield* step(() => frames.transpose(1, 2).contiguous().add(this.embedPositions.weight));
    const last = yield* chain(first, this.layers, (layer, x) => call(layer, x, {}));
    return yield* call(this.layerNorm, last);
  }
}

class Attention extends m.nn.Module {
  qProj: m.nn.Linear;
  kProj: m.nn.Linear;
  vProj: m.nn.Linear;
  outProj: m.nn.Linear;

  constructor(width: number) {
    super();
    this.qProj = new Linear(width, width);
    this.kProj = new Linear(width, width, false);
    this.vProj = new Linear(width, width);
    this.outProj = new Linear(width, width);
  }
}

/** What the decoder attends to in one window of sound: each layer's keys and values, as `[1, heads, positions, size]`. */
export type Memory = readonly (readonly m.Tensor[])[];

class DecoderLayer extends m.nn.Module {
  selfAttnLayerNorm: m.nn.LayerNorm;
  selfAttn: Attention;
  encoderAttnLayerNorm: m.nn.LayerNorm;
  encoderAttn: Attention;
  finalLayerNorm: m.nn.LayerNorm;
  fc1: m.nn.Linear;
  fc2: m.nn.Linear;
  readonly #headSize: number;
  readonly #activation: Activation;

  constructor({ width, hidden, heads, activation }: Half) {
    super();
    this.selfAttnLayerNorm = new LayerNorm(width);
    this.selfAttn = new Attention(width);
    this.encoderAttnLayerNorm = new LayerNorm(width);
    this.encoderAttn = new Attention(width);
    this.finalLayerNorm = new LayerNorm(width);
    this.fc1 = new Linear(width, hidden);
    this.fc2 = new Linear(hidden, width);
    [this.#headSize, this.#activation] = [width / heads, activation];
  }

  /** `at` is the layer's number, and `memories` has an entry for each row of the pass. */
  forward(x: m.Tensor, at: number, pass: Pass, memories: readonly Memory[]): m.Tensor {
    const { selfAttn, encoderAttn } = this;
    const split = (layer: m.nn.Linear, input: m.Tensor) => splitHeads(layer.forward(input), pass, this.#headSize);
    const normed = this.selfAttnLayerNorm.forward(x);
    const [q, k, v] = [selfAttn.qProj, selfAttn.kProj, selfAttn.vProj].map((layer) => split(layer, normed));
    const read = selfAttn.outProj.forward(joinHeads(pass.attend(at, q, k, v))).add(x);
    const queries = split(encoderAttn.qProj, this.encoderAttnLayerNorm.forward(read));
    const rows = memories.map(({ [at]: [keys, values] }, row) =>
      F.scaledDotProductAttention(queries.narrow(0, row, 1), keys, values),
    );
    const heard = encoderAttn.outProj.forward(joinHeads(m.cat(rows))).add(read);
    return this.fc2.forward(this.#activation(this.fc1.forward(this.finalLayerNorm.forward(heard)))).add(heard);
  }
}

class TextDecoder extends m.nn.Module {
  embedTokens: m.nn.Embedding;
  embedPositions: m.nn.Embedding;
  layers: DecoderLayer[];
  layerNorm: m.nn.LayerNorm;

  constructor(vocabulary: number, config: Half, weights: Weights) {
    super();
    this.embedTokens = new Embedding(vocabulary, config.width);
    this.embedPositions = new Embedding(config.positions, config.width);
    this.layers = weights.stack(config.layers, () => new DecoderLayer(config));
    this.layerNorm = new LayerNorm(config.width);
  }
}

export class Whisper extends m.nn.Module {
  encoder: AudioEncoder;
  decoder: TextDecoder;
  projOut: m.nn.Linear | undefined;

  constructor(
    readonly config: WhisperConfig,
    weights: Weights,
  ) {
    super();
    this.encoder = new AudioEncoder(config.mels, config.encoder, weights);
    this.decoder = new TextDecoder(config.vocabulary, config.decoder, weights);
    if (config.isTied) weights.tie("decoder.embedTokens.weight", "projOut.weight");
    if (!config.isTied || weights.has("projOut.weight"))
      this.projOut = new Linear(config.decoder.width, config.vocabulary, false);
  }

  /** Encodes one window, of `[1, mels, frames]`. */
  *listen(features: m.Tensor): Steps<Memory> {
    const states = yield* call(this.encoder, features);
    const [[, length, width], memory] = [states.shape, [] as m.Tensor[][]];
    const pieces = { length, device: states.device, dim: 2, work: 2 * width * width };
    for (const { encoderAttn } of this.decoder.layers) {
      const project = (layer: m.nn.Linear, x: m.Tensor) =>
        asHeads(layer.forward(x), this.config.decoder.heads).contiguous();
      const both = (x: m.Tensor) => [project(encoderAttn.kProj, x), project(encoderAttn.vProj, x)];
      memory.push(yield* inPieces(pieces, (...span) => both(states.narrow(1, ...span))));
    }
    return memory;
  }

  /** The decoder of a batch whose rows have these memories. */
  decoderFor(memories: readonly Memory[]): Decoder {
    const { embedTokens, embedPositions, layers, layerNorm } = this.decoder;
    return {
      vocabulary: this.config.vocabulary,
      contextLength: this.config.decoder.positions,
      depth: layers.length,
      embed: (ids, { positions }) => embedTokens.forward(ids).add(embedPositions.forward(positions)).flatten(0, 1),
      layer: (at, states, pass) => layers[at].forward(states, at, pass, memories),
      logits: (states) => headLogits(layerNorm.forward(states), this.projOut, embedTokens),
    };
  }
}

/** What an architecture of the kind `"speech"` gives for a configuration. */
export interface SpeechBlueprint extends Blueprint<Whisper> {
  readonly config: WhisperConfig;
}

const rename = renaming(
  layerRules(
    "encoder\\.layers",
    {
      query: "self_attn.q_proj",
      key: "self_attn.k_proj",
      value: "self_attn.v_proj",
      merge: "self_attn.out_proj",
      attentionNorm: "self_attn_layer_norm",
      up: "fc1",
      down: "fc2",
      outputNorm: "final_layer_norm",
    },
    "encoder.layers",
  ),
);

export const whisper: Architecture<SpeechBlueprint> = {
  kind: "speech",
  modelTypes: ["whisper"],
  fromJson(json) {
    const half = (name: string, positions: string): Half => ({
      width: json.required("d_model", COUNT),
      hidden: json.required(`${name}_ffn_dim`, COUNT),
      heads: json.required(`${name}_attention_heads`, COUNT),
      layers: json.required(`${name}_layers`, COUNT),
      positions: json.required(positions, COUNT),
      eps: 1e-5,
      activation: activationOf(json, "activation_function", "gelu"),
      normsFirst: true,
      unbiased: ["key"],
    });
    const config = {
      mels: json.required("num_mel_bins", COUNT),
      vocabulary: json.required("vocab_size", COUNT),
      encoder: half("encoder", "max_source_positions"),
      decoder: half("decoder", "max_target_positions"),
      isTied: json.optional("tie_word_embeddings", SWITCH) ?? true,
    };
    for (const one of [config.encoder, config.decoder]) requireWholeHeads(json, one);
    // transformers reads `scale_embedding`, but scales nothing by it.
    json.refuseUnknown(/rope|rotary|window|norm|bias/);
    return { prefix: "model", rename, config, build: (weights) => new Whisper(config, weights) };
  },
};
