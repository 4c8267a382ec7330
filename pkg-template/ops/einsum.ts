// Sums of products over labelled dims, each pair of tensors as one batched matrix product.
import { ShapeError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Dims, Int, Ints, Tensors } from "../types.js";
import { cast } from "./convert.js";
import { distinctDims, product, promoteAll, requireSameDType } from "./dims.js";

/** A letter, or a number for a dim that has none: under an ellipsis, it counts back from the last such dim. */
type Label = string | number;

/** Choosing the order takes time as the cube of the operands. */
const MAX_OPERANDS = 128;
const MAX_EQUATION = 10_000;

interface Term {
  readonly tensor: Tensor;
  /** One for each dim, all different. */
  readonly labels: readonly Label[];
}

const sizeOf = ({ tensor, labels }: Term, label: Label): number => tensor.shape[labels.indexOf(label)] ?? 1;

/** A term's dims in an order, with size 1 for the labels that it lacks. */
function arranged(term: Term, order: readonly Label[]): Tensor {
  const dims = order.map((label) => term.labels.indexOf(label)).filter((dim) => dim >= 0);
  const moved = P.permute(term.tensor, dims);
  return dims.length === order.length
    ? moved
    : P.view(
        moved,
        order.map((label) => sizeOf(term, label)),
      );
}

/** Sums over every dim whose label is not wanted. */
function keepOnly(term: Term, wanted: readonly Label[]): Term {
  const dims = [...term.labels.keys()].filter((dim) => !wanted.includes(term.labels[dim]));
  if (dims.length === 0) return term;
  const tensor = P.sum(term.tensor, dims, false, undefined);
  return { tensor, labels: term.labels.filter((label) => wanted.includes(label)) };
}

/** The product of two terms, summed over the labels that are not wanted. `isAlike`: all operands had one dtype. */
function contract(first: Term, second: Term, wanted: readonly Label[], isAlike: boolean): Term {
  const [a, b] = [keepOnly(first, [...wanted, ...second.labels]), keepOnly(second, [...wanted, ...first.labels])];
  const shared = a.labels.filter((label) => b.labels.includes(label));
  const [batch, summed] = [true, false].map((kept) => shared.filter((label) => wanted.includes(label) === kept));
  const [rows, columns] = [a, b].map(({ labels }) => labels.filter((label) => !shared.includes(label)));
  const labels = [...batch, ...rows, ...columns];
  if (summed.length === 0) return { tensor: P.mul(arranged(a, labels), arranged(b, labels)), labels };
  const sizes = (group: readonly Label[]): number[] =>
    group.map((label) => sizeOf(columns.includes(label) ? b : a, label));
  // A sum on one side may have widened its integers.
  const dtype = isAlike ? promoteAll([a.tensor.dtype, b.tensor.dtype]) : undefined;
  const matrices = (term: Term, ...groups: Label[][]): Tensor =>
    P.reshape(cast(arranged(term, [...batch, ...groups.flat()]), dtype ?? term.tensor.dtype), [
      ...sizes(batch),
      ...groups.map((group) => product(sizes(group))),
    ]);
  const products = P.matmul(matrices(a, rows, summed), matrices(b, summed, columns), undefined);
  return { tensor: P.view(products, sizes(labels)), labels };
}

/** Contracts the terms into one, always taking next the pair whose product is the smallest. */
function contractAll(given: readonly Term[], output: readonly Label[]): Tensor {
  const isAlike = given.every(({ tensor }) => tensor.dtype === given[0].tensor.dtype);
  let terms = given;
  while (terms.length > 1) {
    const uses = new Map<Label, number>();
    for (const label of [output, ...terms.map(({ labels }) => labels)].flat())
      uses.set(label, (uses.get(label) ?? 0) + 1);
    /** The labels of `a` that are used beyond the pair. */
    const beyond = (a: Term, b: Term): Label[] =>
      a.labels.filter((label) => (uses.get(label) as number) > (b.labels.includes(label) ? 2 : 1));
    let [best, least] = [[terms[0], terms[1]], Infinity];
    for (const [at, a] of terms.entries()) {
      for (const b of terms.slice(at + 1)) {
        const ofB = beyond(b, a).filter((label) => !a.labels.includes(label));
        const size =
          product(beyond(a, b).map((label) => sizeOf(a, label))) * product(ofB.map((label) => sizeOf(b, label)));
        if (size < least) [best, least] = [[a, b], size];
      }
    }
    const [a, b] = best;
    terms = [
      contract(a, b, [...beyond(a, b), ...beyond(b, a)], isAlike),
      ...terms.filter((term) => !best.includes(term)),
    ];
  }
  return arranged(keepOnly(terms[0], output), output);
}

/** Takes the diagonal of dims that share a label. */
function termOf(tensor: Tensor, labels: readonly Label[]): Term {
  const second = labels.findIndex((label, dim) => labels.indexOf(label) < dim);
  if (second < 0) return { tensor, labels };
  const first = labels.indexOf(labels[second]);
  if (tensor.shape[first] !== tensor.shape[second])
    throw new ShapeError(`the dims labelled ${labels[first]} of ${showShape(tensor.shape)} differ in size`);
  const rest = labels.filter((_, dim) => dim !== first && dim !== second);
  return termOf(P.diagonal(tensor, 0, first, second), [...rest, labels[first]]);
}

/** Checks that each label has one size. A dim of size 1 that has to broadcast is dropped, as it varies with nothing. */
function reconciled(terms: readonly Term[]): Term[] {
  const sizes = new Map<Label, number>();
  for (const { tensor, labels } of terms) {
    for (const [dim, size] of tensor.shape.entries()) {
      const known = sizes.get(labels[dim]) ?? 1;
      if (known === 1) sizes.set(labels[dim], size);
      else if (size !== 1 && size !== known) {
        const shapes = terms.map((term) => showShape(term.tensor.shape)).join(" and ");
        throw new ShapeError(`dims of ${shapes} that have to match have the sizes ${known} and ${size}`);
      }
    }
  }
  return terms.map(({ tensor, labels }) => {
    const dims = [...labels.keys()].filter((dim) => tensor.shape[dim] !== sizes.get(labels[dim]));
    return {
      tensor: dims.length > 0 ? P.squeeze(tensor, dims) : tensor,
      labels: labels.filter((_, dim) => !dims.includes(dim)),
    };
  });
}

/** `sum(a * b, dim)` for two tensors of one rank that broadcast in their other dims, as a matrix product. */
export function dotAlong(a: Tensor, b: Tensor, dim: number): Tensor {
  const labels = [...a.shape.keys()];
  return contractAll(reconciled([termOf(a, labels), termOf(b, labels)]), labels.toSpliced(dim, 1));
}

/** The labels in one part of an equation. `hidden` gives the number of dims under its ellipsis from that of its letters. */
function labelsIn(text: string, hidden: (letters: number) => number): Label[] {
  if (!/^[a-z ]*(\.\.\.[a-z ]*)?$/i.test(text))
    throw new ValueError(`${showValue(text)} must be letters, with at most one "..."`);
  const [before, after] = text.replaceAll(" ", "").split("...");
  const length = after === undefined ? 0 : hidden(before.length + after.length);
  return [...before, ...Array.from({ length }, (_, at) => length - at), ...(after ?? "")];
}

/**
 * Sums of products, by an equation such as `"bij,bjk->bik"` that labels each operand's dims and then the result's. A
 * label that the result lacks is summed over, and `...` stands for dims that broadcast. Without `->`, the result has
 * those dims and then the labels that appear once, in alphabetical order.
 *
 * @op
 */
export function einsum(equation: string, operands: Tensors): Tensor {
  if (operands.length > MAX_OPERANDS || equation.length > MAX_EQUATION)
    throw new ValueError(`the limits are ${MAX_OPERANDS} operands and an equation of ${MAX_EQUATION} characters`);
  const [left, right, extra] = equation.split("->");
  if (extra !== undefined) throw new ValueError(`${showValue(equation)} has more than one "->"`);
  const parts = left.split(",");
  if (parts.length !== operands.length)
    throw new ValueError(`${showValue(equation)} labels ${parts.length} operands, but there are ${operands.length}`);
  const inputs = operands.map(({ shape }, at) => {
    const labels = labelsIn(parts[at], (letters) => shape.length - letters);
    if (labels.length === shape.length) return labels;
    throw new ShapeError(`${showValue(parts[at])} does not label the dims of operand ${at}, ${showShape(shape)}`);
  });
  const used = inputs.flat();
  const once = used.filter((label) => typeof label === "string" && used.indexOf(label) === used.lastIndexOf(label));
  const hidden = Math.max(0, ...used.filter((label) => typeof label === "number"));
  const output = labelsIn(right ?? `...${once.sort().join("")}`, () => hidden);
  const wrong = output.find((label, dim) => !used.includes(label) || output.indexOf(label) < dim);
  if (wrong !== undefined) throw new ValueError(`the result's label ${wrong} is repeated, or is on no operand`);
  return contractAll(reconciled(operands.map((operand, at) => termOf(operand, inputs[at]))), output);
}

/**
 * Sums of products over paired dims: the last `dims` of `a` with the first of `b`, or two lists of dims. One dim stands for a
 * list of one.
 *
 * @op
 */
export function tensordot(a: Tensor, b: Tensor, dims: Int | readonly [Dims, Dims] = 2): Tensor {
  requireSameDType(a, b);
  const pairs = Array.isArray(dims) ? dims.map((side: Dims) => [side].flat()) : (dims as Int);
  const isList = (list: Ints): boolean => list.every(Number.isInteger);
  const valid = Array.isArray(pairs)
    ? pairs.length === 2 && pairs.every(isList) && pairs[0].length === pairs[1].length
    : Number.isInteger(pairs) && pairs >= 0;
  if (!valid) throw new ValueError(`dims must be a count or two lists of one length, not ${showValue(dims)}`);
  const count = typeof pairs === "number" ? pairs : pairs[0].length;
  if (count > Math.min(a.ndim, b.ndim))
    throw new ShapeError(`cannot pair ${count} dims of ${showShape(a.shape)} and ${showShape(b.shape)}`);
  const lists =
    typeof pairs === "number"
      ? [-count, 0].map((first) => Array.from({ length: count }, (_, at) => first + at))
      : pairs;
  const [ofA, ofB] = [distinctDims(lists[0], a.ndim), distinctDims(lists[1], b.ndim)];
  const [left, right] = [[...a.shape.keys()], b.shape.map((_, dim) => ofA[ofB.indexOf(dim)] ?? a.ndim + dim)];
  const output = [...left, ...right].filter((label) => !ofA.includes(label));
  return cast(
    contractAll(
      reconciled([
        { tensor: a, labels: left },
        { tensor: b, labels: right },
      ]),
      output,
    ),
    a.dtype,
  );
}
