import * as m from "../../index.js";
import { keepOutOfProxies } from "../../runtime/unproxied.js";

const LEAST_CAPACITY = 128;

/**
 * The keys and values of the tokens of one sequence that a decoder has read, so that it need not read them again. It
 * serves one generation at a time.
 */
export class KVCache {
  /** @internal The ids that it holds. Shortening this list forgets the last ones. */
  readonly ids: number[] = [];
  /** @internal Whether a generation is using it. */
  isBusy = false;
  #isLong = false;
  #weights: string | undefined;
  /** Each layer's keys, then its values, as `[1, keyHeads, capacity, size]`. */
  readonly #stores: m.Tensor[] = [];

  /** How many tokens it holds. */
  get length(): number {
    return this.ids.length;
  }

  /** @internal Tells whether the sequence is past its decoder's `rereadsPast`. A change makes it forget its tokens. */
  setLong(isLong: boolean): void {
    if (isLong !== this.#isLong) this.ids.length = 0;
    this.#isLong = isLong;
  }

  /** @internal Takes a text that stands for the decoder's weights. A change makes it forget its tokens. */
  setWeights(weights: string): void {
    if (weights !== this.#weights) this.ids.length = 0;
    this.#weights = weights;
  }

  /** Writes rows after the tokens that it holds. Memory follows the text, as a whole context can outweigh the model. */
  #write(at: number, rows: m.Tensor, length: number): m.Tensor {
    const [start, count, { device }] = [this.length, rows.shape[2], rows];
    const old: m.Tensor | undefined = this.#stores[at];
    if (old === undefined || old.shape[2] < start + count || old.device !== device) {
      const capacity = Math.ceil((1.25 * length) / LEAST_CAPACITY) * LEAST_CAPACITY;
      const store = m.empty([1, rows.shape[1], capacity, rows.shape[3]], { device });
      if (old !== undefined) store.narrow(2, 0, start).copy_(old.narrow(2, 0, start).to(device));
      this.#stores[at] = m.keep(store);
      old?.dispose();
    }
    this.#stores[at].narrow(2, start, count).copy_(rows);
    return this.#stores[at].narrow(2, 0, start + count);
  }

  /**
   * @internal Writes a layer's `[1, keyHeads, tokens, size]` keys and values in place, and gives views of all so far.
   * `length` is how long the sequence is known to get. The tokens count as held once their ids are added.
   */
  extend(layer: number, keys: m.Tensor, values: m.Tensor, length: number): [m.Tensor, m.Tensor] {
    return [this.#write(2 * layer, keys, length), this.#write(2 * layer + 1, values, length)];
  }

  /** Frees its memory now, which leaves it empty. */
  dispose(): void {
    if (this.isBusy) throw new m.ValueError("a generate that has not finished is using this cache", "dispose");
    for (const store of this.#stores.splice(0)) store?.dispose();
    this.ids.length = 0;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

keepOutOfProxies(KVCache);
