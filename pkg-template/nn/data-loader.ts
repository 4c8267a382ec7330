import { bind } from "../api/arguments.js";
import { blame, named, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { clone } from "../ops/convert.js";
import { indexSelect } from "../ops/gather.js";
import { randperm } from "../ops/random.js";
import { val } from "../ops/read.js";
import { onDevice } from "../runtime/placement.js";
import { keep, scoped } from "../runtime/scope.js";
import { synchronous } from "../runtime/synchronous.js";
import { requirePlain } from "../tensor/output.js";
import { Tensor } from "../tensor/tensor.js";
import type { Scalar, TypedArray } from "../types.js";
import { collate, mapFields } from "./collate.js";

/** Samples that are made on demand. If `get` gives a promise, loop over the loader with `for await`. */
export interface Dataset<Sample = unknown> {
  readonly length: number;
  get(index: number): Sample;
}

/** Tensors with a sample at each index of their first dim. */
type Columns = Tensor | readonly Tensor[] | Readonly<Record<string, Tensor>>;

/** Samples after the default collation. */
type Collated<Sample> = Sample extends Tensor | Scalar | TypedArray
  ? Tensor
  : Sample extends string
    ? string[]
    : { -readonly [Key in keyof Sample]: Collated<Sample[Key]> };

type BatchOf<Source> = Source extends Columns ? Collated<Source> : Collated<SampleOf<Source>>;
type SampleOf<Source> = Source extends Dataset<infer Sample> ? Awaited<Sample> : never;

export interface DataLoaderOptions<Sample = never, Batch = never> {
  /** 1 */
  batchSize?: number;
  /** Whether each pass takes a new random order, which follows `manualSeed`. */
  shuffle?: boolean;
  /** Whether to leave out a last batch that is short. */
  dropLast?: boolean;
  /** Makes a batch of a `Dataset`'s samples. By default they are stacked, field by field. */
  collateFn?: (samples: Sample[]) => Batch;
}

const FOR_AWAIT = "loop over the loader with for await";

const isDataset = (source: unknown): source is Dataset =>
  !(source instanceof Tensor) && typeof (source as Dataset | undefined)?.get === "function";

function countSamples(source: Columns | Dataset): number {
  if (isDataset(source)) {
    if (Number.isInteger(source.length) && source.length >= 0) return source.length;
    throw new ValueError(`a dataset's length must be a whole number, not ${showValue(source.length)}`, "DataLoader");
  }
  const columns: unknown[] = source instanceof Tensor ? [source] : Object.values(source ?? {});
  if (columns.length === 0 || !columns.every((column) => column instanceof Tensor)) {
    throw new ValueError(`expected tensors, or an object with length and get, not ${showValue(source)}`, "DataLoader");
  }
  if (columns.some(({ shape }) => shape.length === 0 || shape[0] !== columns[0].shape[0])) {
    const shapes = columns.map(({ shape }) => showShape(shape)).join(", ");
    throw new ShapeError(`the tensors must agree in their first dim, but have shapes ${shapes}`, "DataLoader");
  }
  return columns[0].shape[0];
}

/** A batch's range of a pass, which takes the samples in `order` if there is one. */
interface Rows {
  readonly start: number;
  readonly end: number;
  readonly order: Tensor | undefined;
}

function takeRows(source: Columns, { start, end, order }: Rows): unknown {
  return scoped(() => {
    const indices = order && P.slice(order, 0, start, end, 1);
    const take = (column: Tensor): Tensor =>
      indices ? indexSelect(column, 0, indices) : clone(P.slice(column, 0, start, end, 1));
    return source instanceof Tensor ? take(source) : mapFields(source, (key) => take(Reflect.get(source, key)));
  });
}

function indicesOf({ start, end, order }: Rows): number[] {
  requirePlain(end - start);
  if (order === undefined) return Array.from({ length: end - start }, (_, at) => start + at);
  return scoped(() => val(P.slice(order, 0, start, end, 1))) as number[];
}

/**
 * Iterates over batches. The source is a tensor, an array or object of tensors that agree in their first dim, or a
 * `Dataset`. A batch has the source's form. Its tensors are copies, so writing to them leaves the source as it is.
 */
export class DataLoader<const Source extends Columns | Dataset, Batch = BatchOf<Source>> {
  readonly dataset: Source;
  readonly batchSize: number;
  readonly shuffle: boolean;
  readonly dropLast: boolean;
  private readonly collateFn: ((samples: never[]) => unknown) | undefined;

  constructor(dataset: Source, options: DataLoaderOptions<SampleOf<Source>, Batch> = {}) {
    const signature = "batchSize:Int=1, shuffle:boolean=false, dropLast:boolean=false, collateFn?:function";
    const { batchSize, shuffle, dropLast, collateFn } = bind("DataLoader", signature, [options]);
    if (batchSize < 1) throw new ValueError(`batchSize must be positive, not ${batchSize}`, "DataLoader");
    if (collateFn !== undefined && !isDataset(dataset)) {
      throw new ValueError("collateFn is for a dataset with length and get, not for tensors", "DataLoader");
    }
    countSamples(dataset);
    this.dataset = dataset;
    this.batchSize = batchSize;
    this.shuffle = shuffle;
    this.dropLast = dropLast;
    this.collateFn = collateFn as DataLoader<Source>["collateFn"];
  }

  /** The number of batches in a pass. */
  get length(): number {
    return (this.dropLast ? Math.floor : Math.ceil)(countSamples(this.dataset) / this.batchSize);
  }

  *[Symbol.iterator](): IterableIterator<Batch> {
    const source: Columns | Dataset = this.dataset;
    const now = <T>(result: T): T => synchronous(result, undefined, FOR_AWAIT);
    for (const rows of this.pass()) {
      yield named("DataLoader", () => {
        if (!isDataset(source)) return takeRows(source, rows);
        return now((this.collateFn ?? collate)(indicesOf(rows).map((index) => now(source.get(index))) as never[]));
      }) as Batch;
    }
  }

  /** The same batches, for a dataset whose `get` or `collateFn` is async. A batch's samples are fetched side by side. */
  async *[Symbol.asyncIterator](): AsyncIterableIterator<Awaited<Batch>> {
    const source: Columns | Dataset = this.dataset;
    const fetch = async (rows: Rows): Promise<unknown> => {
      if (!isDataset(source)) return takeRows(source, rows);
      const samples = await Promise.all(indicesOf(rows).map(async (index) => source.get(index)));
      return (this.collateFn ?? collate)(samples as never[]);
    };
    for (const rows of this.pass()) {
      yield (await fetch(rows).catch((error) => Promise.reject(blame(error, "DataLoader")))) as Awaited<Batch>;
    }
  }

  private *pass(): Generator<Rows> {
    const [count, batches] = [countSamples(this.dataset), this.length];
    const order = this.shuffle
      ? named("DataLoader", () => onDevice("cpu", () => scoped(() => keep(randperm(count, "int32")))))
      : undefined;
    try {
      for (let at = 0; at < batches; at++)
        yield { start: at * this.batchSize, end: Math.min((at + 1) * this.batchSize, count), order };
    } finally {
      order?.dispose();
    }
  }
}
