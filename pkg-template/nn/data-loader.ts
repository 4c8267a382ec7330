import { flatten } from "../api/tree.js";
import { named, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { indexSelect } from "../ops/gather.js";
import { stack } from "../ops/join.js";
import { randperm } from "../ops/random.js";
import { val } from "../ops/read.js";
import { onDevice } from "../runtime/placement.js";
import { keep, scoped } from "../runtime/scope.js";
import { dtypeOfArray } from "../tensor/dtypes.js";
import { upload } from "../tensor/input.js";
import { requirePlain } from "../tensor/output.js";
import { Tensor } from "../tensor/tensor.js";
import type { Scalar, TensorData, TypedArray } from "../types.js";
import { bind } from "./arguments.js";

/** Samples that are made on demand. */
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
type SampleOf<Source> = Source extends Dataset<infer Sample> ? Sample : never;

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

/** The same array or object, with each field mapped. */
function mapFields(record: object, map: (key: string) => unknown): unknown {
  const keys = Object.keys(record);
  return Array.isArray(record) ? keys.map(map) : Object.fromEntries(keys.map((key) => [key, map(key)]));
}

/** Stacks samples field by field. As everywhere, numbers make `float32`, and BigInts `int64`. */
function collate(samples: readonly unknown[]): unknown {
  const [first] = samples;
  if (typeof first === "string") return samples;
  if (first instanceof Tensor || dtypeOfArray(first) !== undefined) {
    return stack(samples.map((sample) => (sample instanceof Tensor ? sample : upload(sample as TensorData))));
  }
  if (typeof first !== "object" || first === null) return upload(samples as TensorData);
  const size = Object.keys(first).length;
  if (samples.some((sample) => typeof sample !== "object" || sample === null || Object.keys(sample).length !== size)) {
    throw new ValueError("the samples of a batch must have the same fields; pass a collateFn to join them otherwise");
  }
  return mapFields(first, (key) => collate(samples.map((sample) => Reflect.get(sample as object, key))));
}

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

/**
 * Iterates over batches. The source is a tensor, an array or object of tensors that agree in their first dim, or a
 * `Dataset`. A batch has the source's form. Batches of tensors are views unless they are shuffled.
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
    const [count, batches] = [countSamples(this.dataset), this.length];
    const order = this.shuffle
      ? named("DataLoader", () => onDevice("cpu", () => scoped(() => keep(randperm(count, "int32")))))
      : undefined;
    try {
      for (let at = 0; at < batches; at++) {
        const [start, end] = [at * this.batchSize, Math.min((at + 1) * this.batchSize, count)];
        yield named("DataLoader", () => this.batch(start, end, order)) as Batch;
      }
    } finally {
      order?.dispose();
    }
  }

  private batch(start: number, end: number, order: Tensor | undefined): unknown {
    const source: Columns | Dataset = this.dataset;
    const range = (tensor: Tensor): Tensor => P.slice(tensor, 0, start, end, 1);
    if (!isDataset(source)) {
      return scoped(() => {
        const indices = order && range(order);
        const take = (column: Tensor): Tensor => (indices ? indexSelect(column, 0, indices) : range(column));
        return source instanceof Tensor ? take(source) : mapFields(source, (key) => take(Reflect.get(source, key)));
      });
    }
    requirePlain(end - start);
    const indices = order
      ? (scoped(() => val(range(order))) as number[])
      : Array.from({ length: end - start }, (_, at) => start + at);
    const samples = indices.map((index) => source.get(index));
    if (this.collateFn !== undefined) return this.collateFn(samples as never[]);
    // This refuses a sample that holds itself.
    flatten(samples[0]);
    return scoped(() => collate(samples));
  }
}
