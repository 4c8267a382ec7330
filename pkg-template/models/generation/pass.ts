// One run of a decoder: the positions of its tokens, and attention over each sequence's own cache.
import * as m from "../../index.js";
import type { AttendOptions, Decoder, Pass } from "./decoder.js";
import type { KVCache } from "./kv-cache.js";

/** One sequence's share of a pass. */
export interface Row {
  /** The tokens to read. */
  readonly ids: readonly number[];
  /** Holds the tokens before them, if there are any. */
  readonly cache: KVCache | undefined;
  /** The whole sequence's length. */
  readonly length: number;
}

/** What a pass does however it attends. */
export abstract class BasePass implements Pass {
  readonly #shared = new Map<unknown, readonly m.Tensor[]>();

  constructor(
    readonly positions: m.Tensor,
    readonly lengths: readonly number[],
  ) {}

  abstract attend(...call: Parameters<Pass["attend"]>): m.Tensor;

  /** Calls `attend` with each sequence's share of some tensors, and joins the results. */
  protected byRow(tensors: m.Tensor[], attend: (own: m.Tensor[], row: number) => m.Tensor): m.Tensor {
    if (this.lengths.length === 1) return attend(tensors, 0);
    const shares = this.lengths.map((_, row) => tensors.map((x) => x.narrow(0, row, 1)));
    return m.cat(shares.map(attend));
  }

  shared<T extends readonly m.Tensor[]>(key: unknown, make: () => T): T {
    if (!this.#shared.has(key)) {
      const made = make();
      for (const tensor of made) m.keep(tensor);
      this.#shared.set(key, made);
    }
    return this.#shared.get(key) as T;
  }

  dispose(): void {
    for (const tensor of [this.positions, ...[...this.#shared.values()].flat()]) tensor.dispose();
  }
}

/** Runs a decoder over rows of equal length, a stage at a time. Dispose of it whether or not it gets to the end. */
export class DecoderPass extends BasePass {
  /** The ids at first, and then the `[batch * tokens, width]` result of the latest stage. */
  states: m.Tensor;
  #stage = 0;

  constructor(
    private readonly decoder: Decoder,
    private readonly rows: readonly Row[],
    device: m.Device,
  ) {
    const integers = (of: (row: Row) => readonly number[]) =>
      m.tensor(Int32Array.from(rows.flatMap(of)), { shape: [rows.length, rows[0].ids.length], device });
    const lengths = rows.map(({ length }) => length);
    super(
      integers(({ ids, cache }) => ids.map((_, at) => (cache?.length ?? 0) + at)),
      lengths,
    );
    this.states = integers(({ ids }) => ids);
  }

  /** Runs the next stage, and tells whether another follows. After the last, the caches hold the new tokens. */
  advance(): boolean {
    const [decoder, states, layer] = [this.decoder, this.states, this.#stage++ - 1];
    this.states = m.tidy(() => (layer < 0 ? decoder.embed(states, this) : decoder.layer(layer, states, this)));
    if (this.states !== states) states.dispose();
    if (layer + 1 < decoder.depth) return true;
    for (const { ids, cache } of this.rows) for (const id of ids) cache?.ids.push(id);
    return false;
  }

  attend(layer: number, queries: m.Tensor, keys: m.Tensor, values: m.Tensor, options: AttendOptions = {}): m.Tensor {
    return this.byRow([queries, keys, values], ([q, k, v], at) => {
      const { cache, length } = this.rows[at];
      const [allKeys, allValues] = cache?._extend(layer, k, v, length) ?? [k, v];
      return this.#attendCausally(q, allKeys, allValues, options);
    });
  }

  /** The last query lines up with the last key. */
  #attendCausally(queries: m.Tensor, keys: m.Tensor, values: m.Tensor, { scale, window = Infinity }: AttendOptions) {
    const [count, total] = [queries.shape[2], keys.shape[2]];
    const seen = Math.min(total, window + count - 1);
    const [k, v] = [keys, values].map((x) => (seen === total ? x : x.narrow(2, total - seen, seen)));
    const attend = m.nn.functional.scaledDotProductAttention;
    if (seen <= window)
      return attend(queries, k, v, { isCausal: true, causalOffset: seen - count, scale, enableGqa: true });
    const [attnMask] = this.shared(`window ${window} of ${seen}`, () => {
      const all = m.ones([count, seen], { dtype: "bool", device: queries.device });
      return [all.tril(seen - count).triu(seen - count - window + 1)];
    });
    return attend(queries, k, v, { attnMask, scale, enableGqa: true });
  }

  override dispose(): void {
    this.states.dispose();
    super.dispose();
  }
}

/** Runs a whole pass with no pause, and gives what `use` makes of its last states. */
function run<T>(decoder: Decoder, row: Row, device: m.Device, use: (states: m.Tensor) => T): T {
  const pass = new DecoderPass(decoder, [row], device);
  try {
    while (pass.advance());
    return m.tidy(() => use(pass.states));
  } finally {
    pass.dispose();
  }
}

/** The logits of the token after each of a row's. It records gradients if they are being recorded. */
export const logitsOf = (decoder: Decoder, row: Row, device: m.Device): m.Tensor =>
  run(decoder, row, device, (states) => decoder.logits(states));

/** Adds a row's tokens to its cache. */
export const readInto = (decoder: Decoder, row: Row, device: m.Device): void => run(decoder, row, device, () => {});
