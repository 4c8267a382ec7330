// Cutting a tensor into views along a dim.
import { shouldRecord } from "../autograd/derivative.js";
import { attach, baseOf, edgesOf } from "../autograd/graph.js";
import { withRecording } from "../autograd/mode.js";
import { type Grads, Node } from "../autograd/node.js";
import { IndexError, ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { Tensor } from "../tensor/tensor.js";
import type { Dims, Int } from "../types.js";
import { zeros } from "./create.js";
import { requireInteger, requireRank, wrapDim } from "./dims.js";
import { cat, stack } from "./join.js";
import { val } from "./read.js";
import { sliceBound } from "./views.js";

/** One node for all the pieces, whose gradients it joins in one copy. */
class PiecesNode extends Node {
  readonly name: string;
  private readonly join: (grads: Tensor[]) => Tensor;

  constructor(name: string, input: Tensor, join: (grads: Tensor[]) => Tensor) {
    super(...edgesOf([input]));
    this.name = name;
    this.join = join;
  }

  backward(grads: Grads): Grads {
    const zero = zeros([], this.results[0].info.name);
    return [this.join(this.results.map(({ shape }, at) => grads[at] ?? P.expand(zero, shape)))];
  }
}

/** Takes the views that `cut` gives, which `join` puts together again. */
function pieces(name: string, input: Tensor, cut: () => Tensor[], join: (grads: Tensor[]) => Tensor): Tensor[] {
  if (!shouldRecord([input])) return cut();
  const [views, node] = [withRecording(false, cut), new PiecesNode(name, input, join)];
  for (const view of views) {
    attach(view, node);
    view._base = baseOf(input) ?? input;
    view._baseNode = view._base._node;
  }
  return views;
}

function lengthOf(input: Tensor, dim: number): number {
  if (input.ndim === 0) throw new IndexError(`a 0-d tensor has no dim ${dim}`);
  return input.shape[wrapDim(dim, input.ndim)];
}

function splitInto(input: Tensor, sizes: readonly number[], dim: number): Tensor[] {
  const starts = [0];
  for (const [at, size] of sizes.entries()) starts.push(starts[at] + size);
  if (starts[sizes.length] !== lengthOf(input, dim) || sizes.some((size) => size < 0))
    throw new ShapeError(`cannot split dim ${dim} of ${showShape(input.shape)} into the sizes ${showShape(sizes)}`);
  const cut = (): Tensor[] => sizes.map((_, at) => P.slice(input, dim, starts[at], starts[at + 1], 1));
  return pieces("SplitBackward", input, cut, (grads) => cat(grads, dim));
}

/** Far more views than any use needs, and few enough to fit in memory. */
const MAX_PIECES = 2 ** 22;

function listOf<T>(length: number, item: (at: number) => T): T[] {
  if (length > MAX_PIECES) throw new ValueError(`${length} pieces are more than the limit of ${MAX_PIECES}`);
  return Array.from({ length }, (_, at) => item(at));
}

/**
 * Views along a dim: of the listed sizes, or all of one size but for a shorter last one.
 *
 * @op
 */
export function split(input: Tensor, splitSizeOrSections: Dims, dim: Int = 0): Tensor[] {
  const [size, length] = [splitSizeOrSections, lengthOf(input, dim)];
  if (typeof size !== "number") return splitInto(input, size, dim);
  if (size < Math.min(length, 1)) throw new ValueError(`cannot split ${length} elements into pieces of ${size}`);
  const sizes = listOf(length === 0 ? 1 : Math.ceil(length / size), (at) => Math.min(size, length - at * size));
  return splitInto(input, sizes, dim);
}

/**
 * At most `chunks` views along a dim, all of one size but for a shorter last one.
 *
 * @op
 */
export function chunk(input: Tensor, chunks: Int, dim: Int = 0): Tensor[] {
  if (chunks < 1) throw new ValueError(`chunks must be positive, not ${chunks}`);
  const length = lengthOf(input, dim);
  return split(input, length === 0 ? listOf(chunks, () => 0) : Math.ceil(length / chunks), dim);
}

/**
 * Views along a dim: cut at the listed indices, or that many, with sizes that differ by at most 1.
 *
 * @op
 */
export function tensorSplit(input: Tensor, indicesOrSections: Dims | Tensor, dim: Int = 0): Tensor[] {
  const length = lengthOf(input, dim);
  const cuts = indicesOrSections instanceof Tensor ? readCuts(indicesOrSections) : indicesOrSections;
  if (typeof cuts !== "number")
    return listOf(cuts.length + 1, (at) => P.slice(input, dim, sliceBound(cuts[at - 1]), sliceBound(cuts[at]), 1));
  if (cuts < 1) throw new ValueError(`the number of sections must be positive, not ${cuts}`);
  const sizes = listOf(cuts, (at) => Math.floor(length / cuts) + Number(at < length % cuts));
  return splitInto(input, sizes, dim);
}

function readCuts(cuts: Tensor): Dims {
  requireRank("indicesOrSections", cuts, 0, 1);
  requireInteger("indicesOrSections", cuts);
  const read = val<number | number[]>(cuts);
  return Array.isArray(read) ? read.map(Number) : Number(read);
}

/**
 * The slices along a dim, as views without that dim.
 *
 * @op
 */
export function unbind(input: Tensor, dim: Int = 0): Tensor[] {
  const cut = (): Tensor[] => listOf(lengthOf(input, dim), (at) => P.select(input, dim, at));
  return pieces("UnbindBackward", input, cut, (grads) => stack(grads, dim));
}
