// `margay.nn.utils.rnn`: between lists of sequences, padded batches and packed ones.

import { type Arguments, bind } from "../api/arguments.js";
import { named, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { itemsOf } from "../ops/checks.js";
import { full } from "../ops/create.js";
import { cat } from "../ops/join.js";
import { val } from "../ops/read.js";
import { unbind } from "../ops/split.js";
import { onDevice } from "../runtime/placement.js";
import { scoped } from "../runtime/scope.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { checkedLayout, fromBytes } from "../tensor/input.js";
import { sameShape } from "../tensor/layout.js";
import { requireTensor, Tensor } from "../tensor/tensor.js";
import { PackedSequence, sizesOf } from "./packed.js";

export { PackedSequence };

/** A length for each sequence. A tensor of them is read, so keep it on the CPU. */
export type Lengths = Tensor | ArrayLike<number>;

const run = <T>(op: string, body: () => T): T => named(op, () => scoped(body));

const onHost = (values: readonly number[]): Tensor =>
  onDevice("cpu", () => fromBytes(BigInt64Array.from(values, BigInt), [values.length], "int64"));

/** The rows of `rows` at `places`, as `[...leading, ...]`. A place just past the last row gives `padding`. */
function arranged(rows: Tensor, places: Int32Array, leading: readonly number[], padding?: number): Tensor {
  const rest = rows.shape.slice(1);
  return onDevice(rows.device, () => {
    const padded = padding === undefined ? rows : cat([rows, full([1, ...rest], padding, rows.dtype)]);
    return P.reshape(P.indexSelect(padded, fromBytes(places, [places.length], "int32"), 0), [...leading, ...rest]);
  });
}

/** A padded batch, given the row of `rows` that each sequence has at each step, if any. */
function paddedFrom(
  rows: Tensor,
  [steps, batch]: readonly [number, number],
  { batchFirst, paddingValue }: { batchFirst: boolean; paddingValue: number },
  rowAt: (step: number, sequence: number) => number | undefined,
): Tensor {
  const { numel } = checkedLayout(dtypeInfo("int32"), [steps, batch]);
  const places = new Int32Array(numel).map((_, at) => {
    const row = batchFirst ? rowAt(at % steps, Math.floor(at / steps)) : rowAt(Math.floor(at / batch), at % batch);
    return row ?? rows.shape[0];
  });
  return arranged(rows, places, batchFirst ? [batch, steps] : [steps, batch], paddingValue);
}

/** Where each of several runs starts, when they follow one another. */
function startsOf(lengths: readonly number[]): number[] {
  const starts = [0];
  for (const [at, length] of lengths.entries()) starts.push(starts[at] + length);
  return starts;
}

/** The sequences end to end, and their lengths. */
function joined(sequences: unknown): [rows: Tensor, lengths: number[]] {
  const list =
    sequences instanceof Tensor ? unbind(sequences) : itemsOf(sequences)?.map((sequence) => requireTensor(sequence));
  if (list === undefined || list.length === 0)
    throw new ValueError(`sequences must be an array of one tensor or more, not ${showValue(sequences)}`);
  const other = list.find(({ shape }) => shape.length === 0 || !sameShape(shape.slice(1), list[0].shape.slice(1)));
  if (other !== undefined)
    throw new ShapeError(
      `sequences need a first dim, and may differ only in that, but have shapes ${showShape(list[0].shape)} and ${showShape(other.shape)}`,
    );
  return [cat(list), list.map(({ shape }) => shape[0])];
}

/** Checks the lengths of a padded batch. */
function lengthsOf(padded: Tensor, given: Lengths, batchFirst: boolean): number[] {
  if (requireTensor(padded).ndim < 2)
    throw new ShapeError(`a padded batch has two dims or more, not ${showShape(padded.shape)}`);
  const [steps, batch] = batchFirst ? [padded.shape[1], padded.shape[0]] : padded.shape;
  const list = (given instanceof Tensor && given.ndim === 1 ? val(given) : given) as ArrayLike<number>;
  if (list instanceof Tensor || list?.length !== batch)
    throw new ShapeError(`lengths must have one entry for each of ${batch} sequences, not ${showValue(given)}`);
  return Array.from(list, (entry) => {
    const length = typeof entry === "bigint" ? Number(entry) : entry;
    if (Number.isInteger(length) && length >= 0 && length <= steps) return length;
    throw new ValueError(
      `lengths must be whole numbers up to the ${steps} steps of the batch, not ${showValue(entry)}`,
    );
  });
}

function packedFrom(
  rows: Tensor,
  lengths: readonly number[],
  enforceSorted: boolean,
  rowAt: (step: number, sequence: number) => number,
): PackedSequence {
  if (lengths.length === 0 || lengths.includes(0))
    throw new ValueError("there must be a sequence, and all lengths must be positive");
  const order = [...lengths.keys()].sort((a, b) => lengths[b] - lengths[a]);
  if (enforceSorted && order.some((sequence, at) => sequence !== at))
    throw new ValueError("the lengths must not grow; sort the sequences, or pass { enforceSorted: false }");
  const places = new Int32Array(lengths.reduce((sum, length) => sum + length));
  const sizes: number[] = [];
  for (let [step, size, at] = [0, order.length, 0]; step < lengths[order[0]]; step++) {
    while (lengths[order[size - 1]] <= step) size--;
    sizes.push(size);
    for (let rank = 0; rank < size; rank++) places[at++] = rowAt(step, order[rank]);
  }
  return new PackedSequence(
    arranged(rows, places, [places.length]),
    onHost(sizes),
    enforceSorted ? undefined : onHost(order),
  );
}

const PAD = 'batchFirst:boolean=false, paddingValue:number=0, paddingSide:"right"|"left"="right"';

/** Stacks sequences of shape `[length, ...]` as `[longest, batch, ...]`, or with `batchFirst` as `[batch, longest, ...]`. */
export function padSequence(sequences: Iterable<Tensor>, ...args: Arguments<typeof PAD>): Tensor {
  const settings = bind("padSequence", PAD, args);
  return run("padSequence", () => {
    const [rows, lengths] = joined(sequences);
    const [starts, longest] = [startsOf(lengths), lengths.reduce((a, b) => Math.max(a, b))];
    return paddedFrom(rows, [longest, lengths.length], settings, (step, sequence) => {
      const own = settings.paddingSide === "left" ? step - (longest - lengths[sequence]) : step;
      return own >= 0 && own < lengths[sequence] ? starts[sequence] + own : undefined;
    });
  });
}

/** The sequences of a padded batch, as views. */
export function unpadSequence(
  paddedSequences: Tensor,
  lengths: Lengths,
  ...args: Arguments<"batchFirst:boolean=false">
): Tensor[] {
  const { batchFirst } = bind("unpadSequence", "batchFirst:boolean=false", args);
  return run("unpadSequence", () =>
    lengthsOf(paddedSequences, lengths, batchFirst).map((length, at) =>
      P.slice(P.select(paddedSequences, batchFirst ? 0 : 1, at), 0, 0, length, 1),
    ),
  );
}

const PACK = "batchFirst:boolean=false, enforceSorted:boolean=true";

/** Packs a padded batch. With `enforceSorted`, the longest sequence must come first. */
export function packPaddedSequence(input: Tensor, lengths: Lengths, ...args: Arguments<typeof PACK>): PackedSequence {
  const { batchFirst, enforceSorted } = bind("packPaddedSequence", PACK, args);
  return run("packPaddedSequence", () => {
    const checked = lengthsOf(input, lengths, batchFirst);
    const [outer, inner, ...rest] = input.shape;
    const rows = P.reshape(input, [outer * inner, ...rest]);
    return packedFrom(rows, checked, enforceSorted, (step, sequence) =>
      batchFirst ? sequence * inner + step : step * inner + sequence,
    );
  });
}

/** Packs sequences of shape `[length, ...]`. With `enforceSorted`, the longest must come first. */
export function packSequence(
  sequences: Iterable<Tensor>,
  ...args: Arguments<"enforceSorted:boolean=true">
): PackedSequence {
  const { enforceSorted } = bind("packSequence", "enforceSorted:boolean=true", args);
  return run("packSequence", () => {
    const [rows, lengths] = joined(sequences);
    const starts = startsOf(lengths);
    return packedFrom(rows, lengths, enforceSorted, (step, sequence) => starts[sequence] + step);
  });
}

const UNPACK = "batchFirst:boolean=false, paddingValue:number=0, totalLength?:Int";

/** The padded batch, in the order that was packed, and its lengths on the CPU. It has `totalLength` steps if that is given. */
export function padPackedSequence(
  sequence: PackedSequence,
  ...args: Arguments<typeof UNPACK>
): [padded: Tensor, lengths: Tensor] {
  const settings = bind("padPackedSequence", UNPACK, args);
  return run("padPackedSequence", () => {
    if (!(sequence instanceof PackedSequence))
      throw new ValueError(`expected a PackedSequence, not ${showValue(sequence)}`);
    const sizes = sizesOf(sequence);
    const { totalLength = sizes.length } = settings;
    if (totalLength < sizes.length)
      throw new ValueError(`totalLength ${totalLength} is less than the longest length, ${sizes.length}`);
    const ranks = sequence.unsortedIndices ? (val(sequence.unsortedIndices) as number[]) : [...Array(sizes[0]).keys()];
    const starts = startsOf(sizes);
    const padded = paddedFrom(sequence.data, [totalLength, sizes[0]], settings, (step, at) =>
      ranks[at] < sizes[step] ? starts[step] + ranks[at] : undefined,
    );
    return [padded, onHost(ranks.map((rank) => sizes.findLastIndex((size) => rank < size) + 1))];
  });
}

/** The sequences that were packed, in their order. */
export function unpackSequence(packedSequences: PackedSequence): Tensor[] {
  return run("unpackSequence", () => unpadSequence(...padPackedSequence(packedSequences, true), true));
}
