// One step of a decoder, for a generation loop of the caller's own.
import * as m from "../../index.js";
import { show } from "../options.js";
import type { DecoderModule } from "./decoder.js";
import { fingerprint } from "./fingerprint.js";
import { KVCache } from "./kv-cache.js";
import { logitsOf, readInto } from "./pass.js";

/** Token ids, in an array or a TypedArray. */
export type TokenIds = ArrayLike<number> | ArrayLike<bigint>;

/** A copy of `ids`, if the decoder can read them after `before` others. */
export function checkedIds(op: string, decoder: DecoderModule, ids: unknown, before: number): number[] {
  if (!Array.isArray(ids) && !(ArrayBuffer.isView(ids) && "length" in ids)) {
    const wanted = op === "generate" ? "a string, messages or token ids" : "an array of token ids";
    throw new m.ValueError(`expected ${wanted}, not ${ids instanceof m.Tensor ? "a tensor" : show(ids)}`, op);
  }
  const [list, { vocabulary, contextLength }] = [ids as ArrayLike<unknown>, decoder];
  if (list.length === 0) throw new m.ValueError("the prompt has no tokens", op);
  if (before + list.length > contextLength) {
    const count = `${op === "generate" ? "at least " : ""}${before + list.length} tokens`;
    throw new m.ValueError(`the prompt has ${count}, which is past the context length of ${contextLength}`, op);
  }
  return Array.from(list, (item, at) => {
    const id = typeof item === "bigint" ? Number(item) : (item as number);
    if (Number.isInteger(id) && id >= 0 && id < vocabulary) return id;
    throw new m.IndexError(`token ${at} is ${show(item)}, but ids are whole numbers from 0 to ${vocabulary - 1}`, op);
  });
}

/** Empties a cache that was filled with other weights. Gives the weights' device. */
export function prepare(decoder: DecoderModule, cache: KVCache | undefined): m.Device {
  const weights = decoder.parameters();
  cache?._setWeights(fingerprint(weights));
  return weights[0].device;
}

/** `nextLogits`, with the name for its errors. */
export function logitsAfter(op: string, decoder: DecoderModule, ids: TokenIds, cache: KVCache | undefined): m.Tensor {
  const before = [...(cache?.ids ?? [])];
  const list = checkedIds(op, decoder, ids, before.length);
  const [device, length] = [prepare(decoder, cache), before.length + list.length];
  if (cache === undefined) return logitsOf(decoder, { ids: list, cache, length }, device);
  cache._setLong(length > (decoder.rereadsPast ?? Infinity));
  return m.noGrad(() => {
    if (cache.length < before.length) readInto(decoder, { ids: before, cache, length }, device);
    return logitsOf(decoder, { ids: list, cache, length }, device);
  });
}

/**
 * The `[tokens, vocabulary]` logits of the token after each of `ids`. It records gradients; but with a `cache` it does
 * not, and the ids follow those in the cache, and join them.
 */
export function nextLogits(decoder: DecoderModule, ids: TokenIds, cache?: KVCache): m.Tensor {
  const op = "nextLogits";
  if (!(decoder instanceof m.nn.Module) || typeof decoder.layer !== "function")
    throw new m.ValueError(`expected a module that is a Decoder, not ${show(decoder)}`, op);
  if (cache !== undefined && !(cache instanceof KVCache && !cache.isBusy))
    throw new m.ValueError("cache must be a KVCache that no generate is using", op);
  return logitsAfter(op, decoder, ids, cache);
}
