// Merges the work of concurrent calls into batches.
import * as m from "../../index.js";
import { awaited, paced, type Steps, scope, step } from "./steps.js";

export interface Batching<Item, Output> {
  /** Sorts the waiting items into batches, given by the items' places. */
  group(items: readonly Item[]): number[][];
  /** An output for each item of a batch. */
  run(items: readonly Item[]): Steps<Output[]>;
}

/** Places in their order, `size` at a time. */
export const inBatches = (places: readonly number[], size: number): number[][] =>
  Array.from({ length: Math.ceil(places.length / size) }, (_, at) => places.slice(at * size, (at + 1) * size));

interface Call<Item, Output> {
  readonly items: readonly Item[];
  readonly outputs: Output[];
  /** The places of the items that have no output yet. */
  readonly left: Set<number>;
  readonly signal: AbortSignal | undefined;
  /** Whether a batch with its items has failed. It then runs by itself, which shows whose fault that was. */
  isSuspect: boolean;
  resolve(outputs: Output[]): void;
  reject(reason: unknown): void;
}

type Entry<Item, Output> = readonly [call: Call<Item, Output>, at: number];

export class Batcher<Item, Output> {
  /** The call that has waited longest for a batch is first. */
  readonly #calls = new Set<Call<Item, Output>>();
  #isRunning = false;

  constructor(private readonly batching: Batching<Item, Output>) {}

  /** The outputs of some items. Once this settles, no batch uses the items any more. */
  submit(items: readonly Item[], signal: AbortSignal | undefined): Promise<Output[]> {
    return new Promise((resolve, reject) => {
      this.#calls.add({ items, outputs: [], left: new Set(items.keys()), signal, isSuspect: false, resolve, reject });
      if (!this.#isRunning) void this.#serve();
    });
  }

  async #serve(): Promise<void> {
    this.#isRunning = true;
    for (let isFirst = true; this.#calls.size > 0; isFirst = false) {
      const batch: Entry<Item, Output>[] = [];
      const members = () => new Set(batch.map(([call]) => call));
      const stopIfUnwanted = (): void => {
        if (batch.every(([{ signal }]) => signal?.aborted)) batch[0]?.[0].signal?.throwIfAborted();
      };
      try {
        const outputs = await paced(this.#runNext(batch, isFirst), stopIfUnwanted);
        for (const [place, [call, at]] of batch.entries()) {
          call.outputs[at] = outputs[place];
          call.left.delete(at);
        }
        for (const call of members()) {
          this.#calls.delete(call);
          if (call.left.size > 0 || call.signal?.aborted) this.#calls.add(call);
          else call.resolve(call.outputs);
        }
      } catch (error) {
        // With no batch, it is the device that has failed.
        const failed = batch.length > 0 ? members() : new Set(this.#calls);
        for (const call of failed) {
          if (failed.size === 1 || batch.length === 0) this.#reject(call, error);
          else call.isSuspect = true;
        }
      }
    }
    this.#isRunning = false;
  }

  /** Chooses a batch as late as it can, so that more calls can join, and lists it in `batch`. */
  *#runNext(batch: Entry<Item, Output>[], isFirst: boolean): Steps<Output[]> {
    // Work that is queued on a GPU cannot be taken back, so no more than a batch is.
    if (!isFirst) yield* awaited(m.synchronize());
    for (const call of this.#calls) if (call.signal?.aborted) this.#reject(call, call.signal.reason);
    const [first] = this.#calls;
    if (first === undefined) return [];
    const calls = first.isSuspect ? [first] : [...this.#calls].filter(({ isSuspect }) => !isSuspect);
    const entries = calls.flatMap((call) => [...call.left].map((at): Entry<Item, Output> => [call, at]));
    const itemOf = ([call, at]: Entry<Item, Output>): Item => call.items[at];
    const groups = this.batching.group(entries.map(itemOf));
    const chosen = groups.find((places) => places.some((place) => entries[place][0] === first)) ?? [];
    batch.push(...chosen.map((place) => entries[place]));
    return yield* this.batching.run(batch.map(itemOf));
  }

  #reject(call: Call<Item, Output>, reason: unknown): void {
    this.#calls.delete(call);
    for (const output of call.outputs) if (output instanceof m.Tensor) output.dispose();
    call.reject(reason);
  }
}

export interface Job<Input, Item> {
  readonly inputs: readonly Input[];
  /** How many inputs are prepared and submitted together, which bounds the memory of a long list. */
  readonly window: number;
  readonly signal: AbortSignal | undefined;
  prepare(input: Input, at: number): Steps<Item>;
}

/** Prepares a call's inputs a window at a time, and hands `take` the outputs of each window, stacked, and its start. */
export async function runJob<Input, Item>(
  batcher: Batcher<Item, m.Tensor>,
  { inputs, window, signal, prepare }: Job<Input, Item>,
  take: (outputs: m.Tensor, start: number) => Steps<unknown>,
): Promise<void> {
  function* all(): Steps<void> {
    for (let start = 0; start < inputs.length; start += window) yield* scope(part(start));
  }
  function* part(start: number): Steps<void> {
    const items: Item[] = [];
    for (const input of inputs.slice(start, start + window))
      items.push(yield* scope(prepare(input, start + items.length)));
    const outputs = yield* awaited(batcher.submit(items, signal));
    yield* take(yield* step(() => m.stack(outputs)), start);
  }
  signal?.throwIfAborted();
  await paced(all(), () => signal?.throwIfAborted());
}

/** A job's outputs as one tensor. Of each it keeps the first `shape[0]` elements, or with no shape the only one. */
export async function gathered<Input, Item>(
  batcher: Batcher<Item, m.Tensor>,
  job: Job<Input, Item>,
  shape: readonly [number] | readonly [],
  device: m.Device,
): Promise<m.Tensor> {
  const result = m.empty([job.inputs.length, ...shape], "float32", { device });
  const write = (outputs: m.Tensor, start: number): void => {
    const kept = shape.length > 0 ? outputs.narrow(1, 0, shape[0] as number) : outputs.squeeze(1);
    result.narrow(0, start, outputs.shape[0]).copy_(kept);
  };
  try {
    await runJob(batcher, job, (outputs, start) => step(() => write(outputs, start)));
    return result;
  } catch (error) {
    result.dispose();
    throw error;
  }
}
