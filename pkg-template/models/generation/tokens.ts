// The loop that continues a sequence of ids, one token at a time.
import * as m from "../../index.js";
import { KVCache } from "./kv-cache.js";
import { draw, maskOf, type SamplingOptions } from "./sampling.js";
import { dropAhead, type Scheduler, type Sequence } from "./scheduler.js";

/** How one sequence is to be continued. */
export interface Continuation {
  /** Ids that the decoder has, and fewer than its context holds. */
  prompt: readonly number[];
  maxNewTokens: number;
  /** A token among these ends the sequence, and is not given out. */
  endIds: ReadonlySet<unknown>;
  /** Where the decoder's weights are. */
  device: m.Device;
  sampling?: SamplingOptions | undefined;
  /** Changes a token's `[vocabulary]` logits before sampling, given all the ids before it. It runs in a `tidy`. */
  adjust?: ((logits: m.Tensor, tokens: readonly number[]) => m.Tensor) | undefined;
  /** As much of it as starts the prompt is not read again. Without one, a cache is made and freed. */
  cache?: KVCache | undefined;
  signal?: AbortSignal | undefined;
}

/** Yields each new id. It returns `"stop"` at an end token, and `"length"` at `maxNewTokens` or a full context. */
export async function* generateTokens(
  scheduler: Scheduler,
  job: Continuation,
): AsyncGenerator<number, "stop" | "length", void> {
  const { contextLength, rereadsPast = Infinity } = scheduler.decoder;
  const { cache = new KVCache(), sampling = {}, adjust, device, signal } = job;
  const tokens = [...job.prompt];
  const end = Math.min(tokens.length + job.maxNewTokens, contextLength);
  // The last token is read in any case, for its logits.
  let shared = 0;
  while (shared < tokens.length - 1 && cache.ids[shared] === tokens[shared]) shared++;
  cache.ids.length = shared;
  /** The tokens that the repetition penalty falls on. It is kept on the device. */
  let seen: m.Tensor | undefined;
  function choose(logits: m.Tensor): m.Tensor {
    if ((sampling.repetitionPenalty ?? 1) !== 1) seen ??= m.keep(maskOf(tokens, logits));
    const id = draw(adjust?.(logits, tokens) ?? logits, sampling, seen);
    seen?.indexFill_(0, id, 1);
    return id;
  }
  const sequence: Sequence = { tokens, cache, device, signal, choose, end };
  cache.isBusy = true;
  try {
    while (tokens.length < end) {
      signal?.throwIfAborted();
      cache._setLong(tokens.length > rereadsPast);
      const id = await scheduler.next(sequence);
      signal?.throwIfAborted();
      if (job.endIds.has(id)) return "stop";
      tokens.push(id);
      yield id;
    }
    return "length";
  } finally {
    cache.isBusy = false;
    seen?.dispose();
    dropAhead(sequence);
    if (cache !== job.cache) cache.dispose();
  }
}
