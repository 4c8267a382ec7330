import * as m from "../index.js";
import { keepOutOfProxies } from "../runtime/unproxied.js";
import type { LlamaConfig } from "./llama-config.js";

const LEAST_CAPACITY = 128;

/**
 * The keys and values of the tokens that a language model has read, so that it need not read them again. It belongs
 * to the model that made it, and to one `generate` at a time; make a new one after the weights change.
 */
export class KVCache {
  /** @internal The ids that it holds. Shortening this list forgets the last ones. */
  readonly ids: number[] = [];
  /** @internal Whether a `generate` is using it. */
  isBusy = false;
  /** @internal */
  readonly config: LlamaConfig;
  /** Each layer's keys, then its values, as `[keyHeads, capacity, headSize]`. */
  readonly #stores: m.Tensor[] = [];

  /** @internal */
  constructor(config: LlamaConfig) {
    this.config = config;
  }

  /** How many tokens it holds. */
  get length(): number {
    return this.ids.length;
  }

  /** @internal Makes room for `length` tokens. Memory follows the text, as a whole context can outweigh the model. */
  reserve(length: number, device: m.Device): void {
    const { layers, keyHeads, headSize, contextLength } = this.config;
    const capacity = Math.min(Math.ceil((1.25 * length) / LEAST_CAPACITY) * LEAST_CAPACITY, contextLength);
    for (let at = 0; at < 2 * layers; at++) {
      const old: m.Tensor | undefined = this.#stores[at];
      if (old !== undefined && old.shape[1] >= length && old.device === device) continue;
      m.tidy(() => {
        const store = m.empty([keyHeads, capacity, headSize], { device });
        if (old !== undefined) store.narrow(1, 0, this.length).copy_(old.narrow(1, 0, this.length).to(device));
        this.#stores[at] = m.keep(store);
      });
      old?.dispose();
    }
  }

  /** @internal Writes a layer's `[keyHeads, tokens, headSize]` keys and values in place, and gives views of all so far. */
  extend(layer: number, keys: m.Tensor, values: m.Tensor): [m.Tensor, m.Tensor] {
    const [start, count] = [this.length, keys.shape[1]];
    const write = (store: m.Tensor, rows: m.Tensor): m.Tensor => {
      store.narrow(1, start, count).copy_(rows);
      return store.narrow(1, 0, start + count);
    };
    return [write(this.#stores[2 * layer], keys), write(this.#stores[2 * layer + 1], values)];
  }

  /** Frees its memory now, which leaves it empty. */
  dispose(): void {
    if (this.isBusy) throw new m.ValueError("a generate that has not finished is using this cache", "dispose");
    for (const store of this.#stores.splice(0)) store.dispose();
    this.ids.length = 0;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

keepOutOfProxies(KVCache);
