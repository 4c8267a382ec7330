// Brings a method's operands to the dtype that catniff computes in.
import { ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { cast } from "../ops/convert.js";
import { isFloat } from "../ops/dims.js";
import { type DType, type DTypeInfo, dtypeInfo } from "../tensor/dtypes.js";
import { withElements } from "../tensor/output.js";
import { Tensor as MargayTensor } from "../tensor/tensor.js";
import type { Operand } from "../types.js";
import { commonDType, resultDType } from "./dtypes.js";
import { fromValue } from "./input.js";
import type { Other } from "./types.js";

/** The operands as tensors. One that may be left out stays so. */
type Tensors<Operands> = { [At in keyof Operands]: MargayTensor | (Operands[At] & undefined) };

export const toFloat = (input: MargayTensor): MargayTensor => (isFloat(input) ? input : cast(input, "float32"));

/** A tensor as it is, and a plain value in a dtype. */
export function toTensor(value: Other, dtype: DType): MargayTensor {
  return value instanceof MargayTensor ? value : fromValue(value, dtype);
}

/** Where a mask of any dtype is not zero. */
export const toMask = (mask: Other): MargayTensor => cast(toTensor(mask, "float64"), "bool");

/** The dtype that holds both an integer dtype's elements and a plain value exactly. */
function widened(info: DTypeInfo, value: Other): DType {
  const [low, high] = info.kind === "int" ? [-(2 ** (info.bits - 1)), 2 ** (info.bits - 1)] : [0, 2 ** info.bits];
  const fit = (numbers: { every(test: (number: number) => boolean): boolean }): DType => {
    if (!numbers.every((number) => Number.isInteger(number) && Math.abs(number) < 2 ** 63)) return "float64";
    return numbers.every((number) => number >= low && number < high) ? info.name : "int64";
  };
  if (typeof value === "bigint") return info.name;
  if (typeof value === "number") return fit([value]);
  return withElements(fromValue(value, "float64"), "float64", (numbers) => fit(numbers as Float64Array));
}

interface Meeting<Operands> {
  /** The operands in one dtype, in which no plain value loses anything. */
  values: Tensors<Operands>;
  /** What catniff promotes them to. */
  dtype: DType;
  /** Whether integers met a plain value with a fraction. */
  hasFraction: boolean;
}

/** Promotes operands. The plain ones count as having the dtype `plain`. */
export function meet<const Operands extends readonly (Other | undefined)[]>(
  operands: Operands,
  plain: DType,
): Meeting<Operands> {
  const tensors = operands.filter((operand) => operand instanceof MargayTensor);
  const others = operands.filter((operand) => operand != null && !(operand instanceof MargayTensor)) as Other[];
  let dtype = tensors.length > 0 ? commonDType(tensors) : plain;
  if (others.length > 0) dtype = resultDType(dtype, plain);
  const info = dtypeInfo(dtype);
  const needed = info.isFloat ? [] : others.map((other) => widened(info, other));
  const hasFraction = needed.includes("float64");
  const working = hasFraction ? "float64" : needed.includes("int64") ? "int64" : dtype;
  const values = operands.map((operand) => (operand == null ? undefined : cast(toTensor(operand, working), working)));
  return { values: values as Tensors<Operands>, dtype, hasFraction };
}

/** The dtype of a plain operand: the receiver's, unless that is margay's `bool`, which holds no number. */
export const plainDType = ({ dtype }: MargayTensor): DType => (dtype === "bool" ? "int64" : dtype);

/** An op's result in the dtype that its operands promote to. */
export function settle(result: MargayTensor, { dtype, hasFraction }: Meeting<unknown>): MargayTensor {
  return hasFraction ? cast(result, "float32") : isFloat(result) ? result : cast(result, dtype);
}

/** Runs an op on the receiver and its operands, promoted. The first `required` operands may not be left out. */
export function promoted<const Operands extends readonly [MargayTensor, ...(Other | undefined)[]]>(
  operands: Operands,
  op: (...values: Tensors<Operands>) => MargayTensor,
  required = operands.length,
): MargayTensor {
  if (operands.some((operand, at) => operand == null && at < required)) throw new ValueError("an operand is missing");
  const { info } = operands[0]._layout;
  const fits = (operand: Other | undefined): boolean =>
    operand instanceof MargayTensor ? operand._layout.info === info : operand === undefined;
  if (operands.every(fits)) return op(...(operands as unknown as Tensors<Operands>));
  const meeting = meet(operands, plainDType(operands[0]));
  return settle(op(...meeting.values), meeting);
}

type Binary = (input: MargayTensor, other: Operand) => MargayTensor;

/** Whether a pointwise kernel promotes as catniff does, with no conversion first. */
const needsNoMeeting = (input: MargayTensor, other: Other): other is MargayTensor | number =>
  typeof other === "number" ? isFloat(input) : other instanceof MargayTensor && other.dtype === input.dtype;

/** A pointwise op of two operands. */
export function arithmetic(op: Binary): (input: MargayTensor, other: Other) => MargayTensor {
  return (input, other) => (needsNoMeeting(input, other) ? op(input, other) : promoted([input, other], op));
}

/** A pointwise test of two operands, as 0 and 1 in their promoted dtype. */
export function predicate(op: Binary): (input: MargayTensor, other: Other) => MargayTensor {
  return (input, other) => {
    if (needsNoMeeting(input, other)) return P.cast(op(input, other), input.dtype);
    if (other == null) throw new ValueError("an operand is missing");
    const { values, dtype } = meet([input, other], plainDType(input));
    return cast(op(...values), dtype);
  };
}
