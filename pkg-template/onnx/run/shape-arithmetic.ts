// The operators with which exporters compute shapes, for inputs that are all `Small`. Each gives `undefined` for a case
// that it does not cover, errors among them, and the operator's own entry then runs on tensors.
import type { DType } from "../../index.js";
import type { Node } from "../graph/graph.js";
import { bounded } from "../operators/shapes.js";
import { type Element, isFloat, product, Small } from "../values.js";

type Evaluate = (inputs: (Small | undefined)[], attributes: Node["attributes"]) => Small | undefined;

/** For each dtype that is computed here, a number as that dtype holds it, or `undefined` if JavaScript's may be inexact. */
const ROUNDINGS: Partial<Record<DType, (x: number) => number | undefined>> = {
  bool: (x) => Number(x !== 0),
  int32: (x) => (Math.abs(x) < 2 ** 31 ? Math.trunc(x) + 0 : undefined),
  int64: (x) => (Math.abs(x) < 2 ** 53 ? Math.trunc(x) + 0 : undefined),
  float32: Math.fround,
  float64: (x) => x,
};

/** Applies a formula to each position of inputs that broadcast. The result has the last input's dtype, unless one is given. */
function mapped(
  given: (Small | undefined)[],
  formula: (...numbers: number[]) => number | boolean,
  type?: DType,
): Small | undefined {
  const inputs = given as Small[];
  const dtype = type ?? inputs[inputs.length - 1].dtype;
  const round = ROUNDINGS[dtype];
  const length = inputs.find(({ elements }) => elements.length !== 1)?.elements.length ?? 1;
  if (round === undefined || inputs.some(({ elements }) => elements.length !== 1 && elements.length !== length))
    return undefined;
  const results: number[] = [];
  for (let at = 0; at < length; at++) {
    const operands = inputs.map(({ elements }) => elements[elements.length === 1 ? 0 : at]);
    const result = operands.every((x) => typeof x === "number") ? round(Number(formula(...operands))) : undefined;
    if (result === undefined) return undefined;
    results.push(result);
  }
  return new Small(
    dtype,
    results,
    inputs.every(({ ndim }) => ndim === 0),
  );
}

const pointwise =
  (formula: (...numbers: number[]) => number | boolean, dtype?: DType): Evaluate =>
  (inputs) =>
    mapped(inputs, formula, dtype);

const listOf = (input: Small | undefined, attribute?: unknown): readonly number[] | undefined =>
  input?.elements.map(Number) ?? (attribute as number[] | undefined);
/** Whether axes name the one dim of a vector. */
const isOnlyAxis = (axes: readonly number[] | undefined): boolean =>
  axes?.length === 1 && (axes[0] === 0 || axes[0] === -1);

/** The same elements as a scalar or a vector, if the shape is one of those and has as many. */
function shaped({ dtype, elements }: Small, shape: readonly number[]): Small | undefined {
  const fits = shape.length <= 1 && ((shape[0] ?? 1) === elements.length || shape[0] === -1);
  return fits ? new Small(dtype, elements, shape.length === 0) : undefined;
}

type Given = [Small, ...(Small | undefined)[]];
const rearranging = (evaluate: (inputs: Given, attributes: Node["attributes"]) => Small | undefined) =>
  evaluate as Evaluate;

const SHAPE_ARITHMETIC: ReadonlyMap<string, Evaluate> = new Map(
  Object.entries({
    Add: pointwise((a, b) => a + b),
    Sub: pointwise((a, b) => a - b),
    Mul: pointwise((a, b) => a * b),
    Div: pointwise((a, b) => a / b),
    Mod: (inputs, { fmod }) => mapped(inputs, (a, b) => (fmod || a % b === 0 || a < 0 === b < 0 ? a % b : (a % b) + b)),
    Min: pointwise(Math.min),
    Max: pointwise(Math.max),
    Neg: pointwise((x) => -x),
    Abs: pointwise(Math.abs),
    Floor: pointwise(Math.floor),
    Ceil: pointwise(Math.ceil),
    Sqrt: pointwise(Math.sqrt),
    Reciprocal: pointwise((x) => 1 / x),
    Equal: pointwise((a, b) => a === b, "bool"),
    Less: pointwise((a, b) => a < b, "bool"),
    LessOrEqual: pointwise((a, b) => a <= b, "bool"),
    Greater: pointwise((a, b) => a > b, "bool"),
    GreaterOrEqual: pointwise((a, b) => a >= b, "bool"),
    Not: pointwise((x) => !x),
    And: pointwise((a, b) => a && b),
    Or: pointwise((a, b) => a || b),
    Where: pointwise((holds, a, b) => (holds ? a : b)),
    Pow: rearranging((inputs) => (isFloat(inputs[0].dtype) ? mapped(inputs, Math.pow, inputs[0].dtype) : undefined)),
    Cast: rearranging(([x], { to }) => (x.dtype === to ? x : mapped([x], (x) => x, to as DType))),
    CastLike: rearranging(([x, like]) => mapped([x], (x) => x, like?.dtype)),

    Concat: (inputs, { axis }) => {
      const parts = inputs as Small[];
      const elements = parts.flatMap((part) => part.elements);
      const fits =
        isOnlyAxis([axis as number]) &&
        Small.fits(parts[0].dtype, [elements.length]) &&
        parts.every(({ ndim }) => ndim === 1);
      return fits ? new Small(parts[0].dtype, elements) : undefined;
    },
    Gather: rearranging(([x, indices], { axis }) => {
      const elements = listOf(indices)?.map((index) => x.elements.at(index)) ?? [];
      const fits = x.ndim === 1 && isOnlyAxis([axis as number]) && !elements.includes(undefined);
      return fits ? new Small(x.dtype, elements as Element[], indices?.ndim === 0) : undefined;
    }),
    Slice: rearranging(([x, starts, ends, axes, steps], old) => {
      const [from, to] = [listOf(starts, old.starts), listOf(ends, old.ends)];
      const fits = x.ndim === 1 && from?.length === 1 && to?.length === 1 && isOnlyAxis(listOf(axes, old.axes) ?? [0]);
      return fits && (steps?.elements[0] ?? 1) === 1
        ? new Small(x.dtype, x.elements.slice(bounded(from[0]), bounded(to[0])))
        : undefined;
    }),
    Reshape: rearranging(([x, shape]) => shaped(x, listOf(shape) ?? [])),
    Expand: rearranging(([x, shape]) => (shape?.elements.length === 1 ? shaped(x, listOf(shape) ?? []) : undefined)),
    Unsqueeze: rearranging(([x, axes], old) =>
      x.ndim === 0 && isOnlyAxis(listOf(axes, old.axes)) ? shaped(x, [1]) : undefined,
    ),
    Squeeze: rearranging(([x, axes], old) => (isOnlyAxis(listOf(axes, old.axes) ?? [0]) ? shaped(x, []) : undefined)),
    ReduceProd: rearranging(([x, axes], old) => {
      const total = isFloat(x.dtype) ? undefined : ROUNDINGS[x.dtype]?.(product(listOf(x) ?? []));
      const fits =
        total !== undefined && x.ndim === 1 && !old.noop_with_empty_axes && isOnlyAxis(listOf(axes, old.axes) ?? [0]);
      return fits ? new Small(x.dtype, [total], !old.keepdims) : undefined;
    }),
  } satisfies Record<string, Evaluate>),
);

/** A node's result, if its inputs are all on the host and it is shape arithmetic. */
export function evaluateOnHost({ type, attributes }: Node, inputs: readonly unknown[]): Small | undefined {
  const evaluate = SHAPE_ARITHMETIC.get(type);
  return evaluate && inputs.every((input) => input === undefined || input instanceof Small)
    ? evaluate(inputs as Small[], attributes)
    : undefined;
}
