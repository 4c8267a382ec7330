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
  /**
   * Each layer's keys and values, as `[1, keyHeads, capacity, size]`. The two lie in one storage, since a GPU's kernel
   * can bind only a few.
   */
  readonly #stores: (readonly m.Tensor[] | undefined)[] = [];
  /** From this row on, every store holds zeros. */
  #zerosFrom = Infinity;

  /** How many tokens it holds. */
  get length(): number {
    return this.ids.length;
  }

  /** @internal Tells whether the sequence is past its decoder's `rereadsPast`. A change makes it forget its tokens. */
  _setLong(isLong: boolean): void {
    if (isLong !== this.#isLong) this.ids.length = 0;
    this.#isLong = isLong;
  }

  /** @internal Takes a text that stands for the decoder's weights. A change makes it forget its tokens. */
  _setWeights(weights: string): void {
    if (weights !== this.#weights) this.ids.length = 0;
    this.#weights = weights;
  }

  /**
   * A layer's stores, with room for `count` more rows like those of `like`. Memory follows the text's `length`, as a
   * whole context can outweigh the model.
   */
  #reserve(layer: number, like: readonly m.Tensor[], count: number, length: number): readonly m.Tensor[] {
    const [start, old, { device }] = [this.length, this.#stores[layer], like[0]];
    if (old !== undefined && old[0].shape[2] >= start + count && old[0].device === device) return old;
    const capacity = Math.ceil((1.25 * length) / LEAST_CAPACITY) * LEAST_CAPACITY;
    const sizes = like.map(({ shape }) => shape[1] * capacity * shape[3]);
    const parts = m.empty([sizes[0] + sizes[1]], { dtype: "float32", device }).split(sizes);
    const stores = parts.map((part, at) => part.view([1, like[at].shape[1], capacity, like[at].shape[3]]));
    for (const [at, store] of old?.entries() ?? [])
      stores[at].narrow(2, 0, start).copy_(store.narrow(2, 0, start).to(device));
    this.#stores[layer] = stores.map((store) => m.keep(store));
    this.#zerosFrom = Infinity;
    for (const store of old ?? []) store.dispose();
    return stores;
  }

  /**
   * @internal Writes a layer's `[1, keyHeads, tokens, size]` keys and values in place, and gives views of all so far.
   * `length` is how long the sequence is known to get. The tokens count as held once their ids are added.
   */
  _extend(layer: number, keys: m.Tensor, values: m.Tensor, length: number): m.Tensor[] {
    const [start, count, rows] = [this.length, keys.shape[2], [keys, values]];
    this.#zerosFrom = Math.max(this.#zerosFrom, start + count);
    return this.#reserve(layer, rows, count, length).map((store, at) => {
      store.narrow(2, start, count).copy_(rows[at]);
      return store.narrow(2, 0, start + count);
    });
  }

  /** @internal The whole of a layer's keys and values, if it has any. */
  _stores(layer: number): readonly m.Tensor[] | undefined {
    return this.#stores[layer];
  }

  /** @internal Makes room for one more token, and clears the rows after it: a mask cannot hide a NaN there. */
  _prepareStep(): void {
    const end = this.length + 1;
    const all = this.#stores.flatMap((stores, layer) => (stores ? this.#reserve(layer, stores, 1, end) : []));
    if (this.#zerosFrom > end) for (const store of all) store.narrow(2, end, store.shape[2] - end).zero_();
    this.#zerosFrom = end;
  }

  /** Frees its memory now, which leaves it empty. */
  dispose(): void {
    if (this.isBusy) throw new m.ValueError("a generate that has not finished is using this cache", "dispose");
    for (const store of this.#stores.splice(0).flat()) store?.dispose();
    this.ids.length = 0;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

keepOutOfProxies(KVCache);
