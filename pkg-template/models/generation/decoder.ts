// What generation needs of a network, and what it gives the network in return.
import * as m from "../../index.js";

export interface AttendOptions {
  /** Multiplies the scores; one over the root of a head's size. */
  scale?: number | undefined;
  /** A token sees no more than this many tokens, itself included. */
  window?: number | undefined;
}

/** One run of a decoder over a batch of sequences, each of which adds the same number of tokens. */
export interface Pass {
  /** The place of each token in its sequence, as `[batch, tokens]` int32. */
  readonly positions: m.Tensor;
  /** The length of each sequence, counting the part of its prompt that a later pass will read. */
  readonly lengths: readonly number[];
  /**
   * Causal attention. Keys and values are `[batch, keyHeads, tokens, size]`, and join those of the layer's earlier
   * tokens. The queries and the result are `[batch, heads, tokens, size]`.
   */
  attend(layer: number, queries: m.Tensor, keys: m.Tensor, values: m.Tensor, options?: AttendOptions): m.Tensor;
  /** Tensors that several layers need. `make` runs once for each key, and what it gives lasts until the pass ends. */
  shared<T extends readonly m.Tensor[]>(key: unknown, make: () => T): T;
}

/**
 * A network that predicts the next token. It runs in stages, `embed`, then `layer` for each layer, then `logits`, so
 * that the event loop can run between them. Each stage runs in a `tidy`. States are the decoder's own affair, but for
 * their shape, `[batch * tokens, width]`.
 */
export interface Decoder {
  /** The number of token ids, and of logits. */
  readonly vocabulary: number;
  /** The most tokens in a sequence. */
  readonly contextLength: number;
  /** The number of layers. */
  readonly depth: number;
  /** The length past which all of a sequence's positions are encoded in another way, so that it is read again. */
  readonly rereadsPast?: number | undefined;
  /** The first states of `[batch, tokens]` ids, which are int32 or int64. */
  embed(ids: m.Tensor, pass: Pass): m.Tensor;
  layer(at: number, states: m.Tensor, pass: Pass): m.Tensor;
  /** `[rows, vocabulary]` float32 logits, for some rows of the last layer's states. */
  logits(states: m.Tensor): m.Tensor;
}

/** A decoder that is also the module that holds its weights, as `languageModel` needs. */
export type DecoderModule = Decoder & m.nn.Module;

/** Splits `[batch * tokens, heads * size]` into `[batch, heads, tokens, size]`. */
export const splitHeads = (x: m.Tensor, { positions: { shape } }: Pass, size: number): m.Tensor =>
  x.view([shape[0], shape[1], -1, size]).transpose(1, 2);

/** The inverse of `splitHeads`. */
export const joinHeads = (x: m.Tensor): m.Tensor => x.transpose(1, 2).reshape([x.shape[0] * x.shape[2], -1]);

/** The logits of a decoder whose embedding table may do the job of its head. */
export const headLogits = (states: m.Tensor, head: m.nn.Linear | undefined, table: m.nn.Embedding): m.Tensor =>
  head?.forward(states) ?? m.nn.functional.linear(states, table.weight);
