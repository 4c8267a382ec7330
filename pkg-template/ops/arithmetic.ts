// Pointwise ops that have options. Those with none are generated from Rust's op table as they stand.
import { call, callInPlace } from "../autograd/call.js";
import { each, record, wrt } from "../autograd/derivative.js";
import { mode } from "../autograd/mode.js";
import { DTypeError, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { execute } from "../runtime/dispatch.js";
import type { Primitive } from "../runtime/primitive.js";
import { Tensor } from "../tensor/tensor.js";
import type { Int, Operand, Scalar } from "../types.js";
import { nonzero } from "./advanced-index.js";
import { cast, clone } from "./convert.js";
import { isFloat, isInexact, workingDType } from "./dims.js";

/** `call` or `callInPlace`, so that an op and its in-place form share one definition. */
type Run = (op: Primitive<readonly []>, inputs: readonly Operand[]) => Tensor;

export const isFloatOperand = (operand: Operand): boolean =>
  operand instanceof Tensor ? isInexact(operand) : typeof operand === "number" && !Number.isInteger(operand);
const isBoolOperand = (operand: Operand): boolean =>
  operand instanceof Tensor ? operand.dtype === "bool" : typeof operand === "boolean";

function addScaled(run: Run, input: Operand, other: Operand, alpha: Scalar): Tensor {
  if (isFloatOperand(alpha) && !isFloatOperand(input) && !isFloatOperand(other)) {
    throw new DTypeError(`alpha must be a whole number for integer operands, not ${alpha}`);
  }
  return run(P.table.addScaled, [input, other, isBoolOperand(input) && isBoolOperand(other) ? Boolean(alpha) : alpha]);
}

function subtract(run: Run, input: Operand, other: Operand, alpha: Scalar): Tensor {
  if (isBoolOperand(input) || isBoolOperand(other))
    throw new DTypeError("not defined for bools; use a logical op, or cast them");
  return alpha === 1 ? run(P.table.sub, [input, other]) : addScaled(run, input, other, -alpha);
}

/**
 * `input + alpha * other`.
 *
 * @op
 */
export function add(input: Operand, other: Operand, alpha: Scalar = 1): Tensor {
  return alpha === 1 ? P.add(input, other) : addScaled(call, input, other, alpha);
}

/**
 * Adds `alpha * other` in place.
 *
 * @op method
 */
export function add_(input: Tensor, other: Operand, alpha: Scalar = 1): Tensor {
  return alpha === 1 ? callInPlace(P.table.add, [input, other]) : addScaled(callInPlace, input, other, alpha);
}

/**
 * `input - alpha * other`.
 *
 * @op
 * @alias subtract
 */
export function sub(input: Operand, other: Operand, alpha: Scalar = 1): Tensor {
  return subtract(call, input, other, alpha);
}

/**
 * Subtracts `alpha * other` in place.
 *
 * @op method
 * @alias subtract_
 */
export function sub_(input: Tensor, other: Operand, alpha: Scalar = 1): Tensor {
  return subtract(callInPlace, input, other, alpha);
}

const division = (roundingMode: "trunc" | "floor" | undefined): Primitive<readonly []> =>
  roundingMode === undefined ? P.table.div : roundingMode === "trunc" ? P.table.truncDivide : P.table.floorDivide;

/**
 * The quotient: a float, unless `roundingMode` cuts it toward zero or rounds it down.
 *
 * @op
 * @alias divide trueDivide
 */
export function div(input: Operand, other: Operand, roundingMode?: "trunc" | "floor"): Tensor {
  return call(division(roundingMode), [input, other]);
}

/**
 * Divides in place.
 *
 * @op method
 * @alias divide_ trueDivide_
 */
export function div_(input: Tensor, other: Operand, roundingMode?: "trunc" | "floor"): Tensor {
  return callInPlace(division(roundingMode), [input, other]);
}

/** One pass, where a product's two gradients and their sum would take three. */
const SQUARE = each<undefined>(wrt("a", (g, { a }) => (mode.recording ? P.mul(P.mul(g, a), 2) : P.squareGrad(g, a))));

/**
 * Each element times itself.
 *
 * @op
 * @inplace
 */
export function square(input: Tensor): Tensor {
  const base = input.dtype === "bool" ? cast(input, "int64") : input;
  if (!isFloat(base)) return P.mul(base, base);
  return record("square", SQUARE, [base], undefined, execute(P.table.mul, [base, base], []));
}

/** The exponents that have a vector kernel. */
const POWERS = new Map<Operand, (input: Tensor) => Tensor>([
  [1, clone],
  [2, square],
  [3, (input) => P.mul(square(input), input)],
  [4, (input) => square(square(input))],
  [0.5, P.sqrt],
  [-0.5, P.rsqrt],
  [-1, P.reciprocal],
  [-2, (input) => P.reciprocal(square(input))],
]);

/**
 * `input` to the power `exponent`.
 *
 * @op
 * @inplace
 */
export function pow(input: Operand, exponent: Operand): Tensor {
  if (input instanceof Tensor && !(exponent instanceof Tensor)) {
    if (!isInexact(input) && !isFloatOperand(exponent) && Number(exponent) < 0) {
      throw new ValueError(`an integer tensor cannot be raised to the negative power ${exponent}; cast it first`);
    }
    const power = input.dtype === workingDType(input) ? POWERS.get(exponent) : undefined;
    if (power !== undefined) return power(input);
  }
  return P.pow(input, exponent);
}

/**
 * Rounds to `decimals` places, ties to even.
 *
 * @op
 * @inplace
 */
export function round(input: Tensor, decimals: Int = 0): Tensor {
  if (decimals === 0 || !isFloat(input)) return P.round(input);
  const [wide, scale] = [input.dtype === "float64" ? input : cast(input, "float32"), 10 ** Math.abs(decimals)];
  return cast(
    decimals > 0 ? P.div(P.round(P.mul(wide, scale)), scale) : P.mul(P.round(P.div(wide, scale)), scale),
    input.dtype,
  );
}

/**
 * Raises to `min`, then lowers to `max`. Either may be left out, and both broadcast. NaN stays.
 *
 * @op
 * @alias clip
 * @inplace
 */
export function clamp(input: Tensor, min?: Operand, max?: Operand): Tensor {
  if (min === undefined && max === undefined) throw new ValueError("min or max is needed");
  if (min !== undefined && max !== undefined) return P.clamp(input, min, max);
  const bound = (min ?? max) as Operand;
  if (isFloat(input) || isFloatOperand(bound)) return P.clamp(input, min ?? -Infinity, max ?? Infinity);
  return min === undefined ? P.minimum(input, bound) : P.maximum(input, bound);
}

/**
 * `input` where the bool `condition` is set, and `other` elsewhere. As a method it is `condition.where(input, other)`.
 * With the condition alone, it gives the indices where that is set, one vector for each dim.
 *
 * @op
 */
export function where(condition: Tensor, input: Operand, other: Operand): Tensor;
export function where(condition: Tensor): Tensor[];
export function where(condition: Tensor, input?: Operand, other?: Operand): Tensor | Tensor[] {
  if (input === undefined && other === undefined) return nonzero(condition, true);
  if (input === undefined || other === undefined) throw new ValueError("input and other are both needed");
  return P.where(condition, input, other);
}
