// The dtype in which operands meet.
import * as P from "../generated/primitives.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { uninitialised } from "../tensor/input.js";
import { requireHeld } from "../tensor/plain-numbers.js";
import { Tensor } from "../tensor/tensor.js";
import type { DType, Operand } from "../types.js";
import { cast } from "./convert.js";
import { promoteAll } from "./dims.js";

/**
 * The smallest dtype that holds the values of both, within the higher of their categories.
 *
 * @op
 */
export function promoteTypes(type1: DType, type2: DType): DType {
  return promoteAll([type1, type2]);
}

/**
 * The dtype of arithmetic on two operands. A number or a 0-d tensor counts only if its category is the higher.
 *
 * @op
 * @nomethod
 */
export function resultType(tensor1: Operand, tensor2: Operand): DType {
  // The core alone knows the rule, so it is asked about operands that have no work in them.
  const standIn = (operand: Operand): Operand =>
    operand instanceof Tensor ? uninitialised(operand.ndim === 0 ? [] : [0], operand.dtype) : operand;
  return P.add(standIn(tensor1), standIn(tensor2)).dtype;
}

/** An operand as a tensor of a dtype. A number is refused if an integer dtype cannot hold it. */
export function operandAs(operand: Operand, dtype: DType): Tensor {
  if (operand instanceof Tensor) return cast(operand, dtype);
  requireHeld(dtypeInfo(dtype), operand);
  return P.cast(operand, dtype);
}
