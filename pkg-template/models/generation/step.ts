// One more token for each of some sequences, as one compiled program. No shape depends on a sequence's length: attention
// goes over the whole of each cache behind a mask, and the place to write is an operand.
import * as m from "../../index.js";
import type { AttendOptions, Decoder } from "./decoder.js";
import type { KVCache } from "./kv-cache.js";
import { BasePass } from "./pass.js";

class StepPass extends BasePass {
  /** Each sequence's position, as one element on the CPU, which reaches a kernel in its uniforms. */
  readonly #places: readonly m.Tensor[];

  constructor(
    private readonly caches: readonly KVCache[],
    device: m.Device,
  ) {
    const places = caches.map(({ length }) => length);
    const positions = m.tensor(Int32Array.from(places), { shape: [places.length, 1], device });
    super(
      positions,
      places.map((place) => place + 1),
    );
    this.#places = places.map((place) => m.tensor(Int32Array.of(place), { device: "cpu" }));
    // Made before the first layer, so that they do not come between the ops that share a dispatch there.
    for (const [row, cache] of caches.entries()) this.#mask(row, cache._stores(0)?.[0].shape[2] ?? 0, Infinity);
  }

  /** What is added to a sequence's scores: 0 for the keys that its token sees, and −∞ for the others. */
  #mask(row: number, capacity: number, window: number): m.Tensor {
    return this.shared(`mask ${row} of ${capacity} in ${window}`, () => {
      const keys = m.arange(0, capacity, 1, { dtype: "float32", device: this.positions.device });
      const ages = this.positions.select(0, row).sub(keys);
      const isSeen = window === Infinity ? ages.ge(0) : ages.ge(0).logicalAnd(ages.lt(window));
      return [m.zerosLike(ages).maskedFill(isSeen.logicalNot(), -Infinity)];
    })[0];
  }

  attend(layer: number, queries: m.Tensor, keys: m.Tensor, values: m.Tensor, options: AttendOptions = {}): m.Tensor {
    const { scale, window = Infinity } = options;
    return this.byRow([queries, keys, values], ([q, k, v], row) => {
      const [allKeys, allValues] = this.caches[row]._stores(layer) as readonly m.Tensor[];
      allKeys.indexCopy_(2, this.#places[row], k.cast(allKeys.dtype));
      allValues.indexCopy_(2, this.#places[row], v.cast(allValues.dtype));
      const attnMask = this.#mask(row, allKeys.shape[2], window);
      return m.nn.functional.scaledDotProductAttention(q, allKeys, allValues, { attnMask, scale, enableGqa: true });
    });
  }
}

/**
 * Gives the `[sequences, vocabulary]` logits after one more token for each cache, which must not be empty. The ids may
 * not have been computed yet. Their keys and values are written, and count as held once the caller adds the ids.
 */
export type Step = ((ids: m.Tensor, caches: readonly KVCache[]) => m.Tensor) & Pick<m.Jitted, "clear">;

export function compiledStep(decoder: Decoder): Step {
  const run = m.jit((ids: m.Tensor, caches: readonly KVCache[]) => {
    const pass = new StepPass(caches, ids.device);
    try {
      let states = decoder.embed(ids.view([-1, 1]), pass);
      for (let at = 0; at < decoder.depth; at++) states = decoder.layer(at, states, pass);
      return decoder.logits(states);
    } finally {
      pass.dispose();
    }
  });
  const step = (ids: m.Tensor, caches: readonly KVCache[]) =>
    m.noGrad(() => {
      for (const cache of caches) m.tidy(() => cache._prepareStep());
      return run(ids, caches);
    });
  return Object.assign(step, { clear: run.clear });
}
