// Python's `x[...]`, for reads and writes. Positions, ranges and new dims make a view; masks and index tensors then pick from it.

import { assign } from "../autograd/call.js";
import { IndexError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { Tensor } from "../tensor/tensor.js";
import type { Operand, SliceRange, TensorIndex } from "../types.js";
import { type IndexList, readAt, writeAt } from "./advanced-index.js";
import { checkFor } from "./checks.js";
import { item } from "./read.js";
import { sliceBound } from "./views.js";

const ELLIPSIS = "...";
/** One for each of 64 dims, as many new ones, and the ellipsis. */
const MAX_INDICES = 129;

/** What one index does. `null` adds a dim. */
type Step = number | SliceRange | Tensor | null | typeof ELLIPSIS;

function parseStep(text: string): Step {
  const trimmed = text.trim();
  if (trimmed === ELLIPSIS) return ELLIPSIS;
  if (trimmed === "None" || trimmed === "null") return null;
  const parts = trimmed.split(":", 4).map((part) => part.trim());
  if (trimmed === "" || parts.length > 3 || !parts.every((part) => /^([+-]?\d+|None|null|)$/.test(part)))
    throw new ValueError(`cannot read ${showValue(trimmed)} as an index, such as "2", "1:-1", "::2", "..." or "None"`);
  if (parts.length === 1) return Number(trimmed);
  const [start, end, step] = parts.map((part) => (/\d/.test(part) ? sliceBound(Number(part)) : undefined));
  return [start, end, step];
}

/** As in Python, a comma may follow the last index. */
function parseSteps(text: string): Step[] {
  const parts = text.split(",", MAX_INDICES + 2);
  if (parts.length > 1 && parts.at(-1)?.trim() === "") parts.pop();
  return parts.map(parseStep);
}

function toStep(index: unknown): Step {
  if (index === null || Number.isInteger(index)) return index as number | null;
  const tensor = typeof index === "number" ? undefined : checkFor("Indices").convert(index, []);
  if (!(tensor instanceof Tensor) || tensor._layout.info.isInexact) {
    const found = tensor instanceof Tensor ? `${tensor.dtype} data` : showValue(index);
    throw new IndexError(`an index is a whole number, a string, null, a mask or integers, not ${found}`);
  }
  // As in PyTorch, a 0-d integer tensor is a position, and so gives a view.
  return tensor.ndim === 0 && tensor.dtype !== "bool" ? Number(item(tensor)) : tensor;
}

function dimsTaken(step: Step): number {
  if (step === null || step === ELLIPSIS) return 0;
  return step instanceof Tensor && step.dtype === "bool" ? step.ndim : 1;
}

/** The view that the basic indices give, and what the others pick from it: nothing, if the list is empty. */
function resolve(input: Tensor, indices: readonly unknown[]): [view: Tensor, picks: IndexList] {
  const steps: Step[] = [];
  for (const index of indices) {
    if (typeof index === "string") steps.push(...parseSteps(index));
    else steps.push(toStep(index));
    if (steps.length > MAX_INDICES) throw new IndexError(`there are more indices than the limit of ${MAX_INDICES}`);
  }
  const { shape } = input;
  const taken = steps.reduce<number>((count, step) => count + dimsTaken(step), 0);
  if (taken > shape.length) throw new IndexError(`${taken} indices are too many for shape ${showShape(shape)}`);
  if (steps.indexOf(ELLIPSIS) !== steps.lastIndexOf(ELLIPSIS)) throw new IndexError('there may be only one "..."');

  const picks: (Tensor | null)[] = [];
  // The next dim, as the view, the input and the list of picks each count it.
  let [view, dim, inputDim, pickedDims] = [input, 0, 0, 0];
  for (const step of steps) {
    const covered = step === ELLIPSIS ? shape.length - taken : dimsTaken(step);
    if (typeof step === "number") {
      if (step < -shape[inputDim] || step >= shape[inputDim])
        throw new IndexError(`index ${step} is out of range for dim ${inputDim} of ${showShape(shape)}`);
      view = P.select(view, dim, step);
    } else if (step === null) {
      view = P.unsqueeze(view, dim++);
    } else {
      if (step instanceof Tensor) {
        picks.push(...new Array(dim - pickedDims).fill(null), step);
        pickedDims = dim + covered;
      } else if (step !== ELLIPSIS && step.some((bound) => bound !== undefined)) {
        view = P.slice(view, dim, step[0] ?? undefined, step[1] ?? undefined, step[2] ?? 1);
      }
      dim += covered;
    }
    inputDim += covered;
  }
  return [view, picks];
}

/**
 * Python's `x[...]`, as in `x.at(0, "1:-1:2", "...", null, mask)` or `x.at("0, ::2, ...")`. Positions, ranges, `"..."`
 * and new dims give a view; with a mask or indices, as a tensor or as arrays, the result is a copy.
 *
 * @op method
 */
export function at(input: Tensor, ...indices: TensorIndex[]): Tensor {
  const [view, picks] = resolve(input, indices);
  if (picks.length > 0) return readAt(view, picks);
  return view === input ? P.expand(input, input.shape) : view;
}

/**
 * Python's `x[...] = value`, in place, as in `x.set([0, "1:"], value)` or `x.set(mask, 0)`. An array lists what `at`
 * takes, so rows 0 and 2 are `[[0, 2]]`. The value is broadcast and cast. Returns this tensor.
 *
 * @op method
 */
export function set(input: Tensor, indices: TensorIndex | readonly TensorIndex[], value: Operand): Tensor {
  const [view, picks] = resolve(input, Array.isArray(indices) ? indices : [indices]);
  if (picks.length > 0) {
    writeAt(view, picks, value);
    return input;
  }
  let source = value;
  while (source instanceof Tensor && source.ndim > view.ndim && source.shape[0] === 1) source = P.select(source, 0, 0);
  assign(view, source);
  return input;
}
