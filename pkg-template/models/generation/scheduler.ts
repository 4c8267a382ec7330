// Runs a decoder for every sequence that waits for a token, in batches, and shares the thread with the event loop.
import * as m from "../../index.js";
import { nextTask } from "../files/host.js";
import type { Decoder } from "./decoder.js";
import type { KVCache } from "./kv-cache.js";
import { DecoderPass } from "./pass.js";
import { compiledStep, type Step } from "./step.js";

/** A text that is being generated. */
export interface Sequence {
  /** The prompt, and the tokens so far. The cache holds the first ones, but never all. */
  readonly tokens: readonly number[];
  readonly cache: KVCache;
  /** Where the decoder's weights are. */
  readonly device: m.Device;
  readonly signal: AbortSignal | undefined;
  /** The next token as a tensor of one element, given its `[vocabulary]` logits. It runs in a `tidy`. */
  choose(logits: m.Tensor): m.Tensor;
  /** The most tokens that it can come to have. */
  readonly end: number;
  /** The scheduler's. The sequence's owner ends with `dropAhead`. */
  ahead?: Ahead | undefined;
}

/** The step for the token at `position`, which was queued before that token was known: its logits, or its failure. */
interface Ahead {
  readonly position: number;
  readonly logits?: m.Tensor;
  readonly error?: unknown;
}

interface Request {
  readonly sequence: Sequence;
  resolve(id: number): void;
  reject(reason: unknown): void;
}

/** The most tokens in a pass, which bounds its memory, and the fewest that still share the cost of reading a weight. */
const [MOST_TOKENS, FEWEST_TOKENS] = [128, 8];
/** The multiplications that one thread does in about 20 ms. A count, unlike a clock, cuts a prompt alike on each run. */
const STAGE_WORK = 2.5e8;
/** The event loop gets a turn after the first stage that ends this long after its last one. */
const BUSY_MS = 10;

/** A weight's multiplications for one token. Those of up to 6 bits are done on bytes, at over twice the speed. */
const workOf = ({ numel, dtype }: m.Tensor): number => (/^q[2-6]/.test(dtype) ? numel / 2 : numel);

/** How many tokens a stage takes, if each is `work` multiplications. */
function tokensIn(device: m.Device, work: number): number {
  // A GPU works beside the event loop.
  if (device !== "cpu") return MOST_TOKENS;
  const tokens = (STAGE_WORK * m.info().threads) / work;
  return Math.min(Math.max(Math.floor(tokens / FEWEST_TOKENS), 1) * FEWEST_TOKENS, MOST_TOKENS);
}

const unread = ({ tokens, cache }: Sequence): number => tokens.length - cache.length;

/** Whether the step for its last token has been queued. A cache that has forgotten its tokens since has no use for it. */
const isQueued = (sequence: Sequence): boolean =>
  unread(sequence) === 1 && sequence.ahead?.position === sequence.cache.length;

/** Forgets the step that was queued ahead for a sequence, if there is one. */
export function dropAhead(sequence: Sequence): void {
  sequence.ahead?.logits?.dispose();
  sequence.ahead = undefined;
}

export class Scheduler {
  #waiting: Request[] = [];
  #isRunning = false;
  #pauseAt = 0;
  /** The work of a layer's weights, and the elements of a token's state. The second is known after the first pass. */
  readonly #layerSize: number;
  #width = 0;
  readonly #step: Step;

  /** `parameters` are the decoder's, and tell how much work a token is. */
  constructor(
    readonly decoder: Decoder,
    parameters: readonly m.Tensor[],
  ) {
    this.#step = compiledStep(decoder);
    const inLayers = parameters.filter(({ shape }) => shape[0] !== decoder.vocabulary);
    this.#layerSize = inLayers.reduce((sum, weight) => sum + workOf(weight), 0) / decoder.depth;
  }

  /** Reads what the sequence's cache lacks, and gives the token that follows. */
  next(sequence: Sequence): Promise<number> {
    if (!isQueued(sequence)) dropAhead(sequence);
    return new Promise((resolve, reject) => {
      this.#waiting.push({ sequence, resolve, reject });
      if (!this.#isRunning) void this.#serve();
    });
  }

  /** Frees the compiled steps. */
  dispose(): void {
    this.#step.clear();
  }

  async #serve(): Promise<void> {
    this.#isRunning = true;
    do {
      // Callers that were just given a token ask for the next during this pause, and so stay in one batch.
      await this.#pause();
      const requests = this.#waiting;
      this.#waiting = [];
      const queued = requests.filter(({ sequence }) => isQueued(sequence));
      const steps = requests.filter(({ sequence }) => unread(sequence) === 1 && !isQueued(sequence));
      const prompts = requests.filter(({ sequence }) => unread(sequence) > 1);
      for (let at = 0; at < queued.length; at += MOST_TOKENS) await this.#resume(queued.slice(at, at + MOST_TOKENS));
      const most = steps.length > 0 ? this.#partSize(steps[0].sequence) : 0;
      for (let at = 0; at < steps.length; at += most) await this.#run(steps.slice(at, at + most), 1);
      // Only one part of a prompt goes between two steps, so that a long prompt holds up the others briefly.
      for (const request of prompts) {
        const { sequence } = request;
        await this.#run([request], Math.min(unread(sequence), this.#partSize(sequence)));
      }
    } while (this.#waiting.length > 0);
    this.#isRunning = false;
  }

  async #pause(): Promise<void> {
    await nextTask();
    this.#pauseAt = performance.now() + BUSY_MS;
  }

  /** How many tokens a pass takes, each of which meets the weights and the tokens in the cache. */
  #partSize({ device, cache }: Sequence): number {
    return tokensIn(device, this.#layerSize + 2 * cache.length * this.#width);
  }

  /** Reads `count` tokens of each sequence. Then it answers each request, or has it wait for another part. */
  async #run(given: readonly Request[], count: number): Promise<void> {
    let requests = given;
    /** Rejects the requests that were aborted, and tells whether there were any. */
    const dropAborted = (): boolean => {
      const aborted = requests.filter(({ sequence }) => sequence.signal?.aborted);
      for (const { sequence, reject } of aborted) reject(sequence.signal?.reason);
      requests = requests.filter((request) => !aborted.includes(request));
      return aborted.length > 0;
    };
    dropAborted();
    if (requests.length === 0) return;
    let pass: DecoderPass | undefined;
    try {
      const rows = requests.map(({ sequence: { tokens, cache } }) => ({
        ids: tokens.slice(cache.length, cache.length + count),
        cache,
        length: tokens.length,
      }));
      const started = new DecoderPass(this.decoder, rows, requests[0].sequence.device);
      pass = started;
      for (let hasMore = true; hasMore; ) {
        hasMore = m.noGrad(() => started.advance());
        if (performance.now() < this.#pauseAt) continue;
        await this.#pause();
        // An aborted caller frees its cache, so the others start this pass again without it.
        if (hasMore && dropAborted()) return void this.#waiting.push(...requests);
      }
      this.#width = pass.states.shape[1];
      if (unread(requests[0].sequence) === 0) return await this.#answer(requests, pass.states, count);
      await m.synchronize();
      this.#waiting.push(...requests);
    } catch (error) {
      for (const { reject } of requests) reject(error);
    } finally {
      pass?.dispose();
    }
  }

  async #answer(requests: readonly Request[], states: m.Tensor, count: number): Promise<void> {
    // The matrix that gives the logits may be several layers' worth of work, so a large batch meets it in groups.
    const size = tokensIn(requests[0].sequence.device, this.decoder.vocabulary * this.#width);
    const ids: number[] = [];
    for (let first = 0; first < requests.length; first += size) {
      if (first > 0) await this.#pause();
      const group = requests.slice(first, first + size);
      const logits = () => {
        const last = count === 1 ? states : states.narrow(0, -1, 1);
        return this.decoder.logits(requests.length > size ? last.narrow(0, first, group.length) : last).unbind(0);
      };
      ids.push(...(await this.#choose(group, logits)));
    }
    for (const [at, { resolve }] of requests.entries()) resolve(ids[at]);
  }

  /** Answers requests whose steps were queued ahead. */
  async #resume(given: readonly Request[]): Promise<void> {
    const requests = given.filter(({ sequence: { ahead, signal }, reject }) => {
      if (signal?.aborted) reject(signal.reason);
      else if (ahead?.logits === undefined) reject(ahead?.error);
      else return true;
      return false;
    });
    if (requests.length === 0) return;
    for (const { sequence } of requests) sequence.cache.ids.push(sequence.tokens[sequence.cache.length]);
    try {
      const ids = await this.#choose(requests, () =>
        requests.map(({ sequence }) => sequence.ahead?.logits as m.Tensor),
      );
      for (const [at, { resolve }] of requests.entries()) resolve(ids[at]);
    } catch (error) {
      for (const { reject } of requests) reject(error);
    }
  }

  /** Each request's next token. `logits` gives a vector for each, and runs in a `tidy`. */
  async #choose(requests: readonly Request[], logits: () => m.Tensor[]): Promise<number[]> {
    const sequences = requests.map(({ sequence }) => sequence);
    const chosen = m.tidy(() =>
      m.noGrad(() => {
        const each = logits().map((row, at) => sequences[at].choose(row));
        return each.length === 1 ? each[0] : m.cat(each);
      }),
    );
    const reading = chosen.data().finally(() => chosen.dispose());
    if (sequences[0].device !== "cpu") this.#queueNext(sequences, chosen);
    return Array.from(await reading, Number);
  }

  /**
   * Queues the steps for tokens that have not been read yet, so that the GPU does not wait for the host between two. They
   * stop at the logits: a step that is not wanted after all then leaves no trace, in the random stream either.
   */
  #queueNext(sequences: readonly Sequence[], ids: m.Tensor): void {
    for (const sequence of sequences) dropAhead(sequence);
    const going = sequences.filter(({ tokens, end }) => tokens.length + 1 < end);
    if (going.length === 0) return;
    const caches = going.map(({ cache }) => cache);
    const own = (sequence: Sequence) => ids.narrow(0, sequences.indexOf(sequence), 1);
    try {
      const rows = m.tidy(() =>
        this.#step(going.length < sequences.length ? m.cat(going.map(own)) : ids, caches).unbind(0),
      );
      for (const [at, sequence] of going.entries()) sequence.ahead = { position: caches[at].length, logits: rows[at] };
    } catch (error) {
      for (const sequence of going) sequence.ahead = { position: sequence.cache.length, error };
    }
  }
}
