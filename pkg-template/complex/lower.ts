// Runs the primitives on complex tensors as real ones. It is the first interceptor, from the first mention of a complex
// dtype on, so no other interceptor and no kernel sees a complex tensor, and a program without any pays nothing.
import { writeResult } from "../autograd/call.js";
import { withRecording } from "../autograd/mode.js";
import { DTypeError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { cast, clone, contiguous } from "../ops/convert.js";
import { full } from "../ops/create.js";
import { requireSameDType } from "../ops/dims.js";
import { cat, stack } from "../ops/join.js";
import { type Executor, execute, executeInPlace, intercept } from "../runtime/dispatch.js";
import { type Inputs, planLayouts } from "../runtime/frame.js";
import type { Primitive } from "../runtime/primitive.js";
import { scoped } from "../runtime/scope.js";
import { complexOf, fromPairs, isComplexTensor, pairsLayout, pairsOf, realOf } from "../tensor/complex.js";
import { type DType, firstUse } from "../tensor/dtypes.js";
import type { Layout } from "../tensor/layout.js";
import { Tensor } from "../tensor/tensor.js";
import type { Operand } from "../types.js";
import { formulas, type Parts } from "./formulas.js";

type Attributes = readonly unknown[];

let FORMULAS: Partial<Record<string, (...inputs: Parts[]) => Parts | Tensor>>;

const isComplexName = (value: unknown): value is DType => value === "complex64" || value === "complex128";

/** Every op of a program with complex numbers asks this. A dtype is always an op's last attribute. */
function involves(inputs: Inputs, attributes: Attributes): boolean {
  for (let at = 0; at < inputs.length; at++) {
    const input = inputs[at];
    if (input instanceof Tensor && input._layout.info.part !== null) return true;
  }
  return attributes.length > 0 && isComplexName(attributes[attributes.length - 1]);
}

/** The real parts with `which` 0, and the imaginary ones with 1. Anything but a complex tensor stays as it is. */
const plane = <T>(input: T | Tensor, which: number): T | Tensor =>
  isComplexTensor(input) ? P.select(pairsOf(input as Tensor), -1, which) : input;

function join(parts: Parts, { shape, info }: Layout): Tensor {
  const dtype = realOf(complexOf(info.name));
  const planes = parts.map((part) => P.expand(part instanceof Tensor ? cast(part, dtype) : P.cast(part, dtype), shape));
  return fromPairs(stack(planes, -1));
}

function refuse({ name }: Primitive): never {
  throw new DTypeError(`${name} is not defined for complex tensors; take real(), abs() or viewAsReal() first`);
}

function pointwise(op: Primitive, inputs: readonly Operand[], result: Layout): Tensor {
  const formula = FORMULAS[op.name] ?? refuse(op);
  const dtype = complexOf(
    (result.info.isFloat ? result : planLayouts(P.table.add, [inputs[0], inputs.at(-1)], [], false)[0]).info.name,
  );
  const [first, last] = [inputs[0], inputs[inputs.length - 1]];
  // What treats both parts alike runs on the pairs as they lie.
  const isSum = op === P.table.add || op === P.table.sub || op === P.table.neg;
  const isScaling = (op === P.table.mul || op === P.table.div) && typeof last === "number";
  if (isComplexTensor(first) && (isScaling || (isSum && isComplexTensor(last)))) {
    const pairs = inputs.map((input) => (input instanceof Tensor ? pairsOf(cast(input, dtype)) : input));
    return fromPairs(execute(op, pairs, []));
  }
  const value = formula(
    ...inputs.map((input, at): Parts => {
      if (op === P.table.where && at === 0) return [input, 0];
      const [re, im] = [0, 1].map((which) =>
        which === 0 || isComplexTensor(input) ? P.cast(plane(input, which), realOf(dtype)) : 0,
      );
      return [re, im === 0 && op === P.table.pow && at === 0 ? P.cast(0, realOf(dtype)) : im];
    }),
  );
  return value instanceof Tensor ? value : join(value, result);
}

/** An op that is linear in each of two inputs, and may add a third. */
function bilinear(op: Primitive, [a, b, bias]: Inputs, attributes: Attributes, result: Layout): Tensor {
  for (const other of [b, bias]) if (other instanceof Tensor) requireSameDType(a as Tensor, other);
  const [left, right] = [a, b].map((input) => [0, 1].map((which) => contiguous(plane(input as Tensor, which))));
  const rest = (which?: number): Inputs =>
    op === P.table.matmul || op === P.table.conv ? [which === undefined ? undefined : plane(bias, which)] : [];
  const term = (i: number, j: number, which?: number): Tensor =>
    execute(op, [left[i], right[j], ...rest(which)], attributes);
  return join([P.sub(term(0, 0, 0), term(1, 1)), P.add(term(0, 1, 1), term(1, 0))], result);
}

/** Multiplies the two halves of a dim until one element is left. */
function productAlong(input: Tensor, dim: number): Tensor {
  const size = input.shape.at(dim) ?? 1;
  if (size === 1) return input;
  const [half, part] = [size >> 1, (start: number, end: number): Tensor => P.slice(input, dim, start, end, 1)];
  const products = P.mul(part(0, half), part(half, 2 * half));
  return productAlong(size % 2 === 0 ? products : cat([products, part(-1, size)], dim), dim);
}

/** The running products of `factors`, or with `terms` the recurrence, by steps that double. */
function scan(factors: Tensor, terms: Tensor | undefined, dim: number): Tensor {
  const [scales, sums] = [clone(factors), terms && clone(terms)];
  for (let step = 1; step < (factors.shape.at(dim) ?? 1); step *= 2) {
    scoped(() => {
      const later = (x: Tensor): Tensor => P.slice(x, dim, step, undefined, 1);
      const carried = (x: Tensor): Tensor => P.mul(later(scales), P.slice(x, dim, 0, -step, 1));
      if (sums !== undefined) executeInPlace(P.table.add, [later(sums), carried(sums)], []);
      executeInPlace(P.table.assign, [later(scales), carried(scales)], []);
    });
  }
  return sums ?? scales;
}

function compute(op: Primitive, inputs: Inputs, attributes: Attributes): Tensor {
  if (op.script !== null) refuse(op);
  // The core plans a complex tensor as it would the real parts.
  const real = attributes.map((value) => (isComplexName(value) ? realOf(value) : value));
  const [result] = planLayouts(op, inputs, real, false);
  if (op.family === "pointwise") return pointwise(op, inputs as readonly Operand[], result);
  const [input, last, dim] = [inputs[0] as Tensor, attributes.at(-1), attributes[0] as number];
  const dtype = typeof last === "string" ? (last as DType) : input.dtype;
  const onPlane = (which: number): Tensor => execute(op, [plane(input, which), ...inputs.slice(1)], real);
  switch (op.name) {
    case "cast":
      if (dtype === "bool") return P.ne(input, 0);
      if (!isComplexName(dtype)) return onPlane(0);
      return isComplexTensor(input) ? fromPairs(P.cast(pairsOf(input), realOf(dtype))) : join([input, 0], result);
    case "arange":
      return join([execute(op, inputs, real), 0], result);
    case "random": {
      const pairs = execute(op, inputs, [[...result.shape, 2], ...real.slice(1)]);
      return fromPairs(attributes[1] === "normal" ? P.mul(pairs, Math.SQRT1_2) : pairs);
    }
    case "gather":
    case "indexSelect":
    case "stridedSum":
    case "sum":
    case "mean":
    case "cumsum":
      if (!isComplexName(dtype)) return onPlane(0);
      return join([onPlane(0), isComplexTensor(input) ? onPlane(1) : 0], result);
    case "matmul":
    case "conv":
    case "convInputGrad":
    case "convWeightGrad":
      return bilinear(op, inputs, attributes, result);
    case "prod":
      if (input.numel === 0) return full(result.shape, 1, dtype);
      return clone(P.reshape((attributes[0] as number[]).reduce(productAlong, cast(input, dtype)), result.shape));
    case "cumprod":
      return scan(cast(input, dtype), undefined, dim);
    case "recurrence":
      return scan(input, inputs[1] as Tensor, dim);
    default:
      return refuse(op);
  }
}

function write(op: Primitive, inputs: Inputs, attributes: Attributes): void {
  planLayouts(op, inputs, attributes, true);
  const [target, source] = [inputs[0] as Tensor, inputs[inputs.length - 1]];
  if (op.family === "pointwise") {
    writeResult(target, compute(op, inputs, attributes));
  } else if (op === P.table.assign) {
    if (!isComplexTensor(target)) {
      executeInPlace(op, [target, cast(source as Tensor, target.dtype)], []);
    } else if (source instanceof Tensor && isComplexTensor(source) && source.ndim > 0) {
      executeInPlace(op, [pairsOf(target), pairsOf(source)], []);
    } else {
      executeInPlace(op, [plane(target, 0), plane(source, 0)], []);
      executeInPlace(op, [plane(target, 1), isComplexTensor(source) ? plane(source, 1) : 0], []);
    }
  } else {
    const combine = op === P.table.scatter ? attributes[1] : op.name;
    if (!["replace", "sum", "indexAdd", "indexCopy"].includes(combine as string)) refuse(op);
    requireSameDType(target, source as Tensor);
    for (const which of [0, 1]) executeInPlace(op, [plane(target, which), inputs[1], plane(source, which)], attributes);
  }
}

const lowered = <T>(body: () => T): T => withRecording(false, () => scoped(body));

const lowering = (next: Executor): Executor => ({
  execute: (op, inputs, attributes, rest) =>
    involves(inputs, attributes)
      ? lowered(() => compute(op, inputs, attributes))
      : next.execute(op, inputs, attributes, rest),
  executeInPlace(op, inputs, attributes) {
    if (involves(inputs, attributes)) lowered(() => write(op, inputs, attributes));
    else next.executeInPlace(op, inputs, attributes);
  },
  create: (layout, ...rest) =>
    layout.info.part === null
      ? next.create(layout, ...rest)
      : scoped(() => fromPairs(next.create(pairsLayout(layout), ...rest))),
});

firstUse.ofComplex = () => {
  firstUse.ofComplex = undefined;
  FORMULAS = formulas();
  intercept("complex", lowering);
};
