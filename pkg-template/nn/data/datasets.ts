// Datasets that can be indexed, and views of them.

import { type Arguments, bind } from "../../api/arguments.js";
import { IndexError, named, ShapeError, showShape, showValue, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { isListOf, isNumber, itemsOf } from "../../ops/checks.js";
import { clone } from "../../ops/convert.js";
import { indexSelect } from "../../ops/gather.js";
import { onDevice } from "../../runtime/placement.js";
import { scoped } from "../../runtime/scope.js";
import { fromBytes } from "../../tensor/input.js";
import { Tensor } from "../../tensor/tensor.js";
import { mapFields } from "./collate.js";
import { checkedIndices, type IndexList, permutation } from "./indices.js";

/** Samples that are made on demand. If `get` gives a promise, loop over the loader with `for await`. */
export interface Dataset<Sample = unknown> {
  readonly length: number;
  get(index: number): Sample;
}

/** Tensors with a sample at each index of their first dim. */
export type Columns = Tensor | readonly Tensor[] | Readonly<Record<string, Tensor>>;

/** What has a sample at each index: tensors, a `Dataset`, or an array of samples that are not just tensors. */
export type Indexed = Columns | Dataset | ArrayLike<unknown>;

/** What a source has at one index. */
export type SampleAt<Source> = Source extends Columns
  ? Source
  : Source extends Dataset<infer Sample>
    ? Sample
    : Source extends ArrayLike<infer Sample>
      ? Sample
      : never;

/** @internal Gives the batch of some samples at once, without making each. */
export const TAKE = Symbol("take");

/** @internal The indices of a batch: listed, or all from `start` up to `end`. */
export type Rows = Int32Array | { readonly start: number; readonly end: number };

/** @internal */
export interface Batched extends Dataset {
  readonly [TAKE]?: ((rows: Rows) => unknown) | undefined;
}

/** @internal */
export const listed = (rows: Rows): Int32Array =>
  "start" in rows ? new Int32Array(rows.end - rows.start).map((_, at) => rows.start + at) : rows;

const hasGet = (source: unknown): source is Dataset =>
  !(source instanceof Tensor) && typeof (source as Dataset | undefined)?.get === "function";
const isList = (source: unknown): source is ArrayLike<unknown> =>
  Array.isArray(source) || (ArrayBuffer.isView(source) && "length" in source);
const isTensor = (value: unknown): boolean => value instanceof Tensor;

/** @internal Whether a source is read by iterating, rather than by index. */
export const isStream = (source: unknown): source is Iterable<unknown> | AsyncIterable<unknown> =>
  typeof source === "object" &&
  source !== null &&
  !isTensor(source) &&
  !hasGet(source) &&
  !isList(source) &&
  (Symbol.iterator in source || Symbol.asyncIterator in source);

/** A negative index counts from the end. */
function wrapIndex(index: number, { length, constructor: { name } }: Dataset): number {
  if (Number.isInteger(index) && index >= -length && index < length) return index < 0 ? index + length : index;
  throw new IndexError(`index ${showValue(index)} is out of range for ${length} samples`, name);
}

/** Tensors as a dataset, whose samples and batches have the form of `source`. */
class ColumnDataset<Source extends Columns> implements Dataset<Source> {
  readonly tensors: Source;

  constructor(tensors: Source) {
    this.tensors = tensors;
    const columns: unknown[] = tensors instanceof Tensor ? [tensors] : Object.values(tensors ?? {});
    if (columns.length === 0 || !columns.every((column) => column instanceof Tensor))
      throw new ValueError(
        `expected tensors, an array of samples, or an object with length and get, not ${showValue(tensors)}`,
      );
    if (columns.some((column) => (column as Tensor).isSparse))
      throw new ValueError("a sparse tensor cannot be cut into samples; call toDense() on it");
  }

  get length(): number {
    const columns: Tensor[] = this.tensors instanceof Tensor ? [this.tensors] : Object.values(this.tensors);
    if (columns.every(({ shape }) => shape.length > 0 && shape[0] === columns[0].shape[0])) return columns[0].shape[0];
    const shapes = columns
      .slice(0, 8)
      .map(({ shape }) => showShape(shape))
      .join(", ");
    throw new ShapeError(
      `the tensors must agree in their first dim, but have shapes ${shapes}; if each is a sample, put each in an array of its own`,
    );
  }

  private map(take: (column: Tensor) => Tensor): Source {
    const { tensors } = this;
    return (
      tensors instanceof Tensor ? take(tensors) : mapFields(tensors, (key) => take(Reflect.get(tensors, key) as Tensor))
    ) as Source;
  }

  /** A sample, as views. */
  get(index: number): Source {
    const row = wrapIndex(index, this);
    return this.map((column) => P.select(column, 0, row));
  }

  /** @internal */
  [TAKE](rows: Rows): Source {
    return scoped(() => {
      if ("start" in rows) return this.map((column) => clone(P.slice(column, 0, rows.start, rows.end, 1)));
      const indices = onDevice("cpu", () => fromBytes(rows, [rows.length], "int32"));
      return this.map((column) => indexSelect(column, 0, indices));
    });
  }
}

/** @internal The number of samples, which may change between passes. */
export function lengthOf({ length }: Dataset): number {
  if (Number.isInteger(length) && length >= 0 && length < 2 ** 31) return length;
  throw new ValueError(`a dataset's length must be a whole number below 2³¹, not ${showValue(length)}`);
}

/** @internal An array as a dataset of its items. */
export const listDataset = (list: ArrayLike<unknown>): Dataset => ({
  get length() {
    return list.length;
  },
  get: (index) => list[index],
});

/** @internal Any source that can be indexed, as a dataset. */
export function asDataset(source: unknown): Batched {
  if (isStream(source))
    throw new ValueError("an iterable dataset has no indices; give it length and get, or spread it into an array");
  const isSamples = isList(source) && (source.length === 0 || !isListOf(source, isTensor));
  const dataset = hasGet(source) ? source : isSamples ? listDataset(source) : new ColumnDataset(source as Columns);
  lengthOf(dataset);
  return dataset;
}

/** @internal */
export function requireSamples(dataset: Dataset): void {
  if (lengthOf(dataset) === 0) throw new ValueError("the dataset is empty");
}

/** Tensors that agree in their first dim, as a dataset whose samples are arrays with a view of each. */
export class TensorDataset<const Tensors extends readonly Tensor[] = Tensor[]>
  implements Dataset<{ -readonly [At in keyof Tensors]: Tensor }>
{
  readonly tensors: Tensors;
  private readonly columns: ColumnDataset<Tensors>;

  constructor(...tensors: Tensors) {
    this.tensors = tensors;
    this.columns = named("TensorDataset", () => new ColumnDataset(tensors));
    named("TensorDataset", () => lengthOf(this.columns));
  }

  get length(): number {
    return this.columns.length;
  }

  get(index: number): { -readonly [At in keyof Tensors]: Tensor } {
    return this.columns.get(wrapIndex(index, this)) as never;
  }

  /** @internal A subclass that makes its own samples has each made. */
  get [TAKE](): Batched[typeof TAKE] {
    return makesOwnSamples(this) ? undefined : (rows) => this.columns[TAKE](rows);
  }
}

/** The samples of a dataset at some indices. */
export class Subset<const Source extends Indexed = Dataset> implements Dataset<SampleAt<Source>> {
  readonly dataset: Source;
  readonly indices: readonly number[];

  constructor(dataset: Source, indices: IndexList) {
    this.dataset = dataset;
    this.indices = named("Subset", () => Array.from(checkedIndices(indices, lengthOf(asDataset(dataset)))));
  }

  get length(): number {
    return this.indices.length;
  }

  get(index: number): SampleAt<Source> {
    return viewOf(this.dataset).get(this.indices[wrapIndex(index, this)]) as SampleAt<Source>;
  }

  /** @internal */
  get [TAKE](): Batched[typeof TAKE] {
    const whole = viewOf(this.dataset);
    if (whole[TAKE] === undefined || makesOwnSamples(this)) return undefined;
    return (rows) => whole[TAKE]?.(listed(rows).map((row) => this.indices[row]));
  }
}

/** Whether a dataset is of a subclass that has its own `get`. */
const makesOwnSamples = ({ get }: Dataset): boolean =>
  get !== TensorDataset.prototype.get && get !== Subset.prototype.get;

const views = new WeakMap<object, Batched>();

/** `asDataset`, which looks at every item of an array of tensors, done once for each source. */
function viewOf(source: object): Batched {
  const view = views.get(source) ?? asDataset(source);
  views.set(source, view);
  return view;
}

/** The samples of several datasets, one after another. */
export class ConcatDataset<const Source extends Indexed = Dataset> implements Dataset<SampleAt<Source>> {
  readonly datasets: readonly Source[];
  /** Where each dataset's samples end. */
  readonly cumulativeSizes: readonly number[];

  constructor(datasets: Iterable<Source>) {
    this.datasets = (named("ConcatDataset", () => itemsOf(datasets)) ?? []) as Source[];
    if (this.datasets.length === 0)
      throw new ValueError(`datasets must be an array of one or more, not ${showValue(datasets)}`, "ConcatDataset");
    const ends: number[] = [];
    for (const dataset of this.datasets)
      ends.push((ends.at(-1) ?? 0) + named("ConcatDataset", () => lengthOf(asDataset(dataset))));
    this.cumulativeSizes = ends;
  }

  get length(): number {
    return this.cumulativeSizes[this.cumulativeSizes.length - 1];
  }

  get(index: number): SampleAt<Source> {
    const [row, ends] = [wrapIndex(index, this), this.cumulativeSizes];
    let [low, high] = [0, ends.length - 1];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (ends[middle] > row) high = middle;
      else low = middle + 1;
    }
    return viewOf(this.datasets[low]).get(row - (ends[low - 1] ?? 0)) as SampleAt<Source>;
  }
}

/** The sizes of a split. Shares are rounded down, and what is left goes one by one to the first parts. */
function sizesOf(lengths: readonly number[], total: number): readonly number[] {
  if (!isListOf(lengths, isNumber) || !lengths.every((length) => length >= 0))
    throw new ValueError(`lengths must be an array of numbers from 0 up, not ${showValue(lengths)}`);
  const sum = lengths.reduce((a, b) => a + b, 0);
  if (Math.abs(sum - 1) < 1e-9) {
    const sizes = lengths.map((share) => Math.floor(share * total));
    const left = total - sizes.reduce((a, b) => a + b);
    for (let at = 0; at < left; at++) sizes[at % sizes.length]++;
    return sizes;
  }
  if (sum === total && lengths.every(Number.isInteger)) return lengths;
  throw new ValueError(
    `lengths must be shares that sum to 1, or whole numbers that sum to the ${total} samples; they sum to ${sum}`,
  );
}

/** Deals a dataset's samples at random into parts. `lengths` are their sizes, or shares that sum to 1. */
export function randomSplit<const Source extends Indexed>(
  dataset: Source,
  lengths: readonly number[],
  ...args: Arguments<"generator?:Generator">
): Subset<Source>[] {
  const { generator } = bind("randomSplit", "generator?:Generator", args);
  return named("randomSplit", () => {
    const whole = asDataset(dataset);
    requireSamples(whole);
    const [sizes, order] = [sizesOf(lengths, whole.length), permutation(whole.length, generator)];
    let end = 0;
    return sizes.map((size) => {
      end += size;
      return new Subset(dataset, order.subarray(end - size, end));
    });
  });
}
