// What the ordinary ops do with a sparse operand. Any other op refuses one, and names `toDense`.
import { assign, callInPlace } from "../../autograd/call.js";
import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { onDevice } from "../../runtime/placement.js";
import { sameShape } from "../../tensor/layout.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Dims, Operand, Scalar } from "../../types.js";
import { readAt } from "../advanced-index.js";
import { cast, clone, detach, move } from "../convert.js";
import { distinctDims, requireRank, requireSameDType, workingDType, wrapDim } from "../dims.js";
import { stack } from "../join.js";
import { unbind } from "../split.js";
import { sparseProduct } from "./product.js";
import { SparseTensor, sparseOf } from "./tensor.js";

type Body = (...values: never[]) => unknown;
/** It gets the op's ordinary function, and then the checked arguments. */
type Overload = (ordinary: (...values: unknown[]) => Tensor, ...values: never[]) => unknown;

function sparseOperand(input: Tensor): SparseTensor {
  if (input instanceof SparseTensor) return input;
  throw new ValueError("a sparse tensor can only be this op's first argument; call toDense() on it");
}

function transposed(input: SparseTensor, dim0: number, dim1: number): SparseTensor {
  const [a, b] = [dim0, dim1].map((dim) => wrapDim(dim, input.ndim));
  if (Math.max(a, b) >= input.sparseDims) throw new ValueError("only sparse dims can be swapped");
  const swapped = <T>(list: readonly T[]): T[] => list.with(a, list[b]).with(b, list[a]);
  return sparseOf(stack(swapped(unbind(input._indices))), input._values, swapped(input.shape));
}

/** A product of a sparse and a dense matrix or vector, in either order. */
export function multiply(left: Tensor, right: Tensor): Tensor {
  const isFirst = left instanceof SparseTensor;
  const [sparse, dense] = isFirst ? [left, right] : [sparseOperand(right), left];
  if (dense.isSparse) throw new ValueError("one of the two matrices must be dense; call toDense() on it");
  if (sparse.ndim !== 2 || sparse.sparseDims !== 2)
    throw new ShapeError(`expected a matrix with two sparse dims, not ${showShape(sparse.shape)}`);
  requireRank("the dense operand", dense, 1, 2);
  requireSameDType(sparse, dense);
  if (left.shape.at(-1) !== right.shape[0])
    throw new ShapeError(`cannot multiply ${showShape(left.shape)} by ${showShape(right.shape)}`);
  const [summed, kept] = isFirst ? [1, 0] : [0, 1];
  const turned = (x: Tensor): Tensor => (isFirst ? x : P.transpose(x, 0, 1));
  const [values, matrix] = [sparse._values, dense.ndim === 1 ? P.unsqueeze(dense, 1) : turned(dense)].map((x) =>
    cast(x, workingDType(x)),
  );
  const [rows, columns] = [kept, summed].map((dim) => P.select(sparse._indices, 0, dim));
  const result = cast(sparseProduct(values, matrix, rows, columns, sparse.shape[kept]), dense.dtype);
  return dense.ndim === 1 ? P.squeeze(result, [1]) : turned(result);
}

/** The sum over some dims, or all. It is dense once no sparse dim is left. */
export function sumOf(given: Tensor, dim?: Dims): Tensor {
  const input = sparseOperand(given);
  const { shape, sparseDims, _indices, _values } = input;
  const dims = dim === undefined ? [...shape.keys()] : distinctDims(dim, input.ndim);
  const inner = dims.filter((at) => at >= sparseDims).map((at) => at - sparseDims + 1);
  const kept = unbind(_indices).filter((_, at) => !dims.includes(at));
  if (kept.length === 0) return P.sum(_values, [0, ...inner], false, undefined);
  const values = inner.length === 0 ? _values : P.sum(_values, inner, false, undefined);
  const left = shape.filter((_, at) => !dims.includes(at));
  return sparseOf(stack(kept), values, left);
}

/** What each entry is scaled by: a number, or its own element of a dense tensor that broadcasts. */
function factorsFor(input: SparseTensor, other: Operand): Operand {
  if (!(other instanceof Tensor) || other.ndim === 0) return other;
  if (other.isSparse) throw new ValueError("one of the two tensors must be dense; call toDense() on it");
  const extra = input.ndim - other.ndim;
  const aligned = P.expand(
    other,
    input.shape.map((size, dim) =>
      (dim < extra || other.shape[dim - extra] === 1) && dim < input.sparseDims ? 1 : size,
    ),
  );
  return readAt(
    aligned,
    unbind(input._indices).map((index, dim) => (aligned.shape[dim] === 1 ? P.mul(index, 0) : index)),
  );
}

/** For an op that is linear in its first operand, and so works on the values. */
const scaling: Overload = (ordinary, input: Tensor, other: Operand, ...rest: unknown[]) => {
  const sparse = sparseOperand(input);
  if (rest.some((value) => value !== undefined)) throw new ValueError("a sparse tensor cannot be rounded");
  return sparse.with(ordinary(sparse._values, factorsFor(sparse, other)));
};

const scalingInPlace =
  (op: typeof P.table.mul): Overload =>
  (_, input: Tensor, other: Operand) => {
    const sparse = sparseOperand(input);
    callInPlace(op, [sparse._values, factorsFor(sparse, other)]);
    return input;
  };

/** For an op that treats each element alone and keeps zero zero. The indices follow the values to their device. */
const onValues: Overload = (ordinary, input: Tensor, ...rest: unknown[]) => {
  const { _indices, _values, shape, _isCoalesced } = sparseOperand(input);
  const values = ordinary(_values, ...rest);
  return sparseOf(move(_indices, values.device), values, shape, _isCoalesced);
};

/** The same for one that is not linear, so that repeated entries have to be added up first. */
const onTotals: Overload = (ordinary, input: Tensor, ...rest: never[]) =>
  onValues(ordinary, sparseOperand(input).coalesced() as never, ...rest);

const adding =
  (sign: number): Overload =>
  (_, input: Tensor, other: Operand, alpha: Scalar = 1) => {
    if (!(other instanceof Tensor))
      throw new ValueError("cannot add a number to a sparse tensor; call toDense() on it");
    const factor = sign * Number(alpha);
    const scaled =
      factor === 1
        ? other
        : other instanceof SparseTensor
          ? other.with(P.mul(other._values, factor))
          : P.mul(other, factor);
    return input instanceof SparseTensor ? input.plus(scaled) : sparseOperand(scaled).plus(input);
  };

const addingInPlace =
  (sign: number): Overload =>
  (_, input: Tensor, other: Tensor, alpha: Scalar = 1) => {
    if (input.isSparse) throw new ValueError("cannot add to a sparse tensor in place; use add");
    if (!sameShape(input.shape, other.shape))
      throw new ShapeError(`cannot add a sparse ${showShape(other.shape)} to ${showShape(input.shape)}`);
    return sparseOperand(other).addTo(input, sign * Number(alpha));
  };

const forAll = (names: string, overload: Overload): [string, Overload][] =>
  names.split(" ").map((name) => [name, overload]);

const OVERLOADS = new Map<string, Overload>([
  ...forAll("neg to cast cpu float double half", onValues),
  ...forAll("abs sqrt square relu sign tanh", onTotals),
  ...forAll("matmul mm mv", (_, left: Tensor, right: Tensor) => multiply(left, right)),
  ["clone", (_, input: SparseTensor) => input.with(clone(input._values))],
  ["detach", (_, input: SparseTensor) => input.with(detach(input._values))],
  ["requiresGrad_", (_, input: SparseTensor, requiresGrad = true) => Object.assign(input, { requiresGrad })],
  ["zero_", (_, input: SparseTensor) => assign(input._values, 0) && input],
  ["t", (_, input: SparseTensor) => transposed(requireRank("the tensor", input, 1, 2) as SparseTensor, 0, -1)],
  ["transpose", (_, input: SparseTensor, dim0: number, dim1: number) => transposed(input, dim0, dim1)],
  [
    "sum",
    (_, input: Tensor, dim?: Dims, keepdim?: boolean) => {
      if (keepdim) throw new ValueError("a sparse tensor's sum cannot keep its dims");
      return sumOf(input, dim);
    },
  ],
  [
    "mul",
    (ordinary, a: never, b: never) =>
      (a as unknown) instanceof SparseTensor ? scaling(ordinary, a, b) : scaling(ordinary, b, a),
  ],
  ["div", scaling],
  ["mul_", scalingInPlace(P.table.mul)],
  ["div_", scalingInPlace(P.table.div)],
  ["add", adding(1)],
  ["sub", adding(-1)],
  ["add_", addingInPlace(1)],
  ["sub_", addingInPlace(-1)],
]);

/** The function that an op runs on these arguments: its ordinary one, unless one of them is sparse. */
export function overloaded(name: string, ordinary: Body, values: readonly unknown[]): Body {
  const sparse = values.find((value) => value instanceof SparseTensor);
  if (sparse === undefined) return ordinary;
  const overload = OVERLOADS.get(name);
  const body = overload === undefined ? ordinary : overload.bind(null, ordinary as () => Tensor);
  return (...given) => onDevice(sparse.device, () => body(...given));
}
