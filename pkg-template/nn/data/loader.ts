import { bind } from "../../api/arguments.js";
import type { Generator as RandomGenerator } from "../../api/generator.js";
import { blame, named, showValue, ValueError } from "../../errors.js";
import { isThenable, synchronous } from "../../runtime/synchronous.js";
import { requirePlain } from "../../tensor/output.js";
import { type Collated, collate } from "./collate.js";
import {
  asDataset,
  type Batched,
  type Columns,
  type Indexed,
  isStream,
  lengthOf,
  listDataset,
  listed,
  type Rows,
  requireSamples,
  type SampleAt,
  TAKE,
} from "./datasets.js";
import { checkedIndices, permutation } from "./indices.js";
import { type Pass, type PassState, passState, plannedPass, plannedRows, readPass } from "./pass.js";
import type { Sampler } from "./samplers.js";
import { type GeneratorState, loadGenerator } from "./saved.js";
import { asyncChunks, chunks, END, prefetched } from "./streams.js";

type Stream = Iterable<unknown> | AsyncIterable<unknown>;

type SampleOf<Source> = Source extends readonly (infer Sample)[]
  ? Awaited<Sample>
  : Source extends Indexed
    ? Awaited<SampleAt<Source>>
    : Source extends AsyncIterable<infer Sample> | Iterable<infer Sample>
      ? Awaited<Sample>
      : never;
type BatchOf<Source> = Source extends Columns ? Collated<Source> : Collated<SampleOf<Source>>;

export interface DataLoaderOptions<Sample = never, Batch = never> {
  /** 1 */
  batchSize?: number | undefined;
  /** Whether each pass takes a new random order, from `generator` or else from the default stream. */
  shuffle?: boolean | undefined;
  /** In place of `shuffle`: the indices of a pass. */
  sampler?: Sampler | undefined;
  /** In place of `batchSize`, `shuffle`, `sampler` and `dropLast`: the indices of each batch. */
  batchSampler?: Sampler<Iterable<number>> | undefined;
  /** Makes a batch of samples. By default they are stacked, field by field. */
  collateFn?: ((samples: Sample[]) => Batch) | undefined;
  /** Whether to leave out a last batch that is short. */
  dropLast?: boolean | undefined;
  generator?: RandomGenerator | undefined;
  /** How many batches of an async dataset load ahead of a `for await` loop: 2. */
  prefetchFactor?: number | undefined;
}

/** Where a loader stands. */
export interface DataLoaderState extends GeneratorState {
  /** The dataset's length, if it has indices, and the batch size. A loader with others refuses the state. */
  sizes: [length: number | null, batchSize: number];
  /** The pass that was in progress, if any. */
  pass?: PassState | undefined;
  sampler?: unknown;
}

const OPTIONS =
  "batchSize?:Int, shuffle:boolean=false, sampler?:unchecked, batchSampler?:unchecked, collateFn?:function, dropLast:boolean=false, generator?:Generator, prefetchFactor:Int=2";
const MAX_PREFETCH = 1024;
const FOR_AWAIT = "loop over the loader with for await";

function refuse(message: string): never {
  throw new ValueError(message, "DataLoader");
}

function checkOptions(source: unknown, options: DataLoaderOptions): void {
  const { batchSize, shuffle, sampler, batchSampler, dropLast, prefetchFactor = 0 } = options;
  if (batchSize !== undefined && batchSize < 1) refuse(`batchSize must be positive, not ${batchSize}`);
  if (prefetchFactor < 0 || prefetchFactor > MAX_PREFETCH)
    refuse(`prefetchFactor must be from 0 to ${MAX_PREFETCH}, not ${prefetchFactor}`);
  for (const [name, given] of Object.entries({ sampler, batchSampler }))
    if (given !== undefined && !(Symbol.iterator in Object(given)))
      refuse(`${name} must be iterable, not ${showValue(given)}`);
  if (shuffle && sampler !== undefined) refuse("give shuffle or sampler, not both");
  if (batchSampler !== undefined && ((batchSize ?? 1) !== 1 || shuffle || sampler !== undefined || dropLast))
    refuse("batchSampler takes the place of batchSize, shuffle, sampler and dropLast");
  if (isStream(source) && (shuffle || (sampler ?? batchSampler) !== undefined))
    refuse("an iterable dataset has no indices, so it takes no shuffle, sampler or batchSampler");
}

/**
 * Iterates over batches. The source is a tensor, an array or object of tensors that agree in their first dim, a
 * `Dataset`, an array of samples, or any other iterable or async iterable of samples. A batch has the form of a sample.
 * Its tensors are copies, so writing to them leaves the source as it is.
 */
export class DataLoader<const Source extends Indexed | Stream, Batch = BatchOf<Source>> {
  readonly dataset: Source;
  readonly batchSize: number;
  readonly shuffle: boolean;
  readonly dropLast: boolean;
  readonly sampler: Sampler | undefined;
  readonly batchSampler: Sampler<Iterable<number>> | undefined;
  readonly generator: RandomGenerator | undefined;
  readonly prefetchFactor: number;
  private readonly collateFn: ((samples: never[]) => unknown) | undefined;
  /** The source by index, unless it is only iterable. */
  private readonly indexed: Batched | undefined;
  /** The latest pass, until it runs to its end. */
  private pass: Pass | undefined;
  /** Whether that pass was loaded, and the next loop is to go on with it. */
  private resumes = false;
  /** Whether the source is an iterator that a loop has begun, which no other loop can begin again. */
  private isSpent = false;

  constructor(dataset: Source, options: DataLoaderOptions<SampleOf<Source>, Batch> = {}) {
    const settings = bind<string>("DataLoader", OPTIONS, [options]) as DataLoaderOptions;
    checkOptions(dataset, settings);
    this.dataset = dataset;
    this.batchSize = settings.batchSize ?? 1;
    this.shuffle = settings.shuffle as boolean;
    this.dropLast = settings.dropLast as boolean;
    this.sampler = settings.sampler;
    this.batchSampler = settings.batchSampler;
    this.generator = settings.generator;
    this.prefetchFactor = settings.prefetchFactor as number;
    this.collateFn = settings.collateFn;
    if (isStream(dataset)) return;
    // Tensors with one first dim need no `collateFn`, so beside one, an array of tensors is an array of samples.
    const indexed =
      Array.isArray(dataset) && this.collateFn !== undefined
        ? listDataset(dataset)
        : named("DataLoader", () => asDataset(dataset));
    named("DataLoader", () => requireSamples(indexed));
    this.indexed = indexed;
  }

  /** The number of batches in a pass. An iterable dataset or a sampler needs a `length` for this. */
  get length(): number {
    const { indexed, batchSampler } = this;
    const counted = batchSampler ?? this.sampler ?? (indexed === undefined ? (this.dataset as Sampler) : undefined);
    const count = counted === undefined ? named("DataLoader", () => lengthOf(indexed as Batched)) : counted.length;
    if (typeof count !== "number") refuse(`its ${indexed === undefined ? "dataset" : "sampler"} has no length`);
    return batchSampler === undefined ? (this.dropLast ? Math.floor : Math.ceil)(count / this.batchSize) : count;
  }

  /** A new pass, or the one that was loaded. A sampler with a length gives all its indices now, so that they can be saved. */
  private begin(): Pass {
    const { indexed, sampler, batchSampler } = this;
    if (indexed === undefined) {
      if (this.isSpent)
        refuse(
          "the dataset is an iterator, which gives one pass; for several, give an object with [Symbol.iterator] or [Symbol.asyncIterator]",
        );
      this.isSpent = "next" in (this.dataset as object);
    }
    if (!this.resumes || this.pass === undefined) {
      this.pass = named("DataLoader", (): Pass => {
        const length = indexed === undefined ? 0 : lengthOf(indexed);
        if (batchSampler?.length !== undefined)
          return plannedPass(Array.from(batchSampler, (batch) => checkedIndices(batch, length)));
        if (sampler?.length !== undefined) return { done: 0, order: checkedIndices(sampler, length) };
        return { done: 0, order: this.shuffle ? permutation(length, this.generator) : undefined };
      });
    }
    this.resumes = false;
    return this.pass;
  }

  /** The indices of each batch that is left of a pass. */
  private *rows(pass: Pass, dataset: Batched): Generator<Rows> {
    const { sampler, batchSize, dropLast } = this;
    const length = lengthOf(dataset);
    const lazy =
      pass.order === undefined ? (this.batchSampler ?? (sampler && chunks(sampler, batchSize, dropLast))) : undefined;
    if (lazy === undefined) return yield* plannedRows(pass, length, batchSize, dropLast);
    let skipped = pass.done;
    for (const batch of lazy) if (skipped-- <= 0) yield checkedIndices(batch, length);
  }

  /** Each batch that is left of a pass, or its samples for `join`. */
  private *jobs(pass: Pass): Generator<{ batch: unknown } | { samples: unknown[] }> {
    const { indexed } = this;
    if (indexed === undefined) {
      if (!(Symbol.iterator in (this.dataset as object))) refuse(`the dataset is async; ${FOR_AWAIT}`);
      let skipped = pass.done;
      for (const samples of chunks(this.dataset as Iterable<unknown>, this.batchSize, this.dropLast))
        if (skipped-- <= 0) yield { samples };
      return;
    }
    const takesBatches = this.collateFn === undefined && indexed[TAKE] !== undefined;
    for (const rows of this.rows(pass, indexed)) {
      if (takesBatches) yield { batch: indexed[TAKE]?.(rows) };
      else yield { samples: samplesAt(indexed, rows) };
    }
  }

  private join(samples: unknown[]): unknown {
    return (this.collateFn ?? collate)(samples as never[]);
  }

  private end(pass: Pass): void {
    if (this.pass === pass) this.pass = undefined;
  }

  *[Symbol.iterator](): IterableIterator<Batch> {
    const now = <T>(result: T): T => synchronous(result, undefined, FOR_AWAIT);
    const pass = this.begin();
    const jobs = this.jobs(pass);
    const next = (): unknown => {
      const { done, value: job } = jobs.next();
      return done ? END : "batch" in job ? job.batch : now(this.join(job.samples.map(now)));
    };
    try {
      for (let batch = named("DataLoader", next); batch !== END; batch = named("DataLoader", next)) {
        pass.done++;
        yield batch as Batch;
      }
      this.end(pass);
    } finally {
      jobs.return(undefined);
    }
  }

  /**
   * The same batches, for a dataset that is async iterable, or whose `get` or `collateFn` is async. A batch's samples
   * are fetched side by side, and further batches load while the loop's body runs.
   */
  async *[Symbol.asyncIterator](): AsyncIterableIterator<Awaited<Batch>> {
    const pass = this.begin();
    // Work that needs no waiting gains nothing from starting early, and would make its random draws out of turn.
    let waits = this.indexed === undefined && Symbol.asyncIterator in (this.dataset as object);
    const jobs = waits ? this.asyncJobs(pass) : this.jobs(pass);
    const start = async (): Promise<{ batch: unknown } | typeof END> => {
      const step = jobs.next();
      const { done, value: job } = isThenable(step) ? await step : step;
      if (done) return END;
      if ("batch" in job) return job;
      const areLate = job.samples.some(isThenable);
      waits ||= areLate;
      const batch = this.join(areLate ? await Promise.all(job.samples) : job.samples);
      waits ||= isThenable(batch);
      return { batch: await batch };
    };
    try {
      const blamed = (): ReturnType<typeof start> =>
        start().catch((error) => Promise.reject(blame(error, "DataLoader")));
      for await (const { batch } of prefetched(blamed, () => (waits ? this.prefetchFactor : 0))) {
        pass.done++;
        yield batch as Awaited<Batch>;
      }
      this.end(pass);
    } finally {
      // A stream closes only once the reads that are ahead have ended, which a loop that has left need not wait for.
      Promise.resolve(jobs.return(undefined)).catch(() => {});
    }
  }

  private async *asyncJobs(pass: Pass): AsyncGenerator<{ samples: unknown[] }> {
    let skipped = pass.done;
    for await (const samples of asyncChunks(this.dataset as AsyncIterable<unknown>, this.batchSize, this.dropLast))
      if (skipped-- <= 0) yield { samples };
  }

  private sizes(): DataLoaderState["sizes"] {
    return [this.indexed === undefined ? null : lengthOf(this.indexed), this.batchSize];
  }

  /** Where it stands: what is left of a pass that has not run to its end, and the states of its generator and sampler. */
  stateDict(): DataLoaderState {
    return named("stateDict", () => ({
      sizes: this.sizes(),
      pass: this.pass && passState(this.pass, this.batchSize),
      generator: this.generator?.getState(),
      sampler: (this.batchSampler ?? this.sampler)?.stateDict?.(),
    }));
  }

  /** Makes the next loop go on from where the state was saved, with the batch after the last one that it had given. */
  loadStateDict(state: DataLoaderState): void {
    named("loadStateDict", () => {
      if (!Array.isArray(state?.sizes))
        throw new ValueError(`expected what a loader's stateDict gives, not ${showValue(state)}`);
      const [[length, batchSize], sampler] = [this.sizes(), this.batchSampler ?? this.sampler];
      if (state.pass !== undefined && (state.sizes[0] !== length || state.sizes[1] !== batchSize)) {
        const show = ([count, size]: readonly unknown[]): string =>
          `${showValue(count)} samples in batches of ${showValue(size)}`;
        throw new ValueError(
          `the state is part-way through ${show(state.sizes)}, but this loader has ${show([length, batchSize])}`,
        );
      }
      const pass = state.pass === undefined ? undefined : readPass(state.pass, length ?? 0);
      loadGenerator(this.generator, state);
      if (state.sampler !== undefined) sampler?.loadStateDict?.(state.sampler as never);
      this.pass = pass;
      this.resumes = true;
    });
  }
}

/** If one `get` throws, the promises of the others are dropped, and must not end the process when they reject. */
function samplesAt(dataset: Batched, rows: Rows): unknown[] {
  requirePlain("start" in rows ? rows.end - rows.start : rows.length);
  return Array.from(listed(rows), (index) => {
    const sample = dataset.get(index);
    if (!isThenable(sample)) return sample;
    const promise = Promise.resolve(sample);
    promise.catch(() => {});
    return promise;
  });
}
