// Scaled dot-product attention.
import { withRecording } from "../../autograd/mode.js";
import { DTypeError, ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { zeros } from "../../ops/create.js";
import { isFloat, requireSameDType, workingDType } from "../../ops/dims.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { DType } from "../../types.js";
import { dropout } from "./dropout.js";
import { count, widened } from "./shared.js";

function checkOperands(query: Tensor, key: Tensor, value: Tensor): void {
  const fits =
    Math.min(query.ndim, key.ndim, value.ndim) >= 2 &&
    query.shape.at(-1) === key.shape.at(-1) &&
    key.shape.at(-2) === value.shape.at(-2);
  if (!fits) {
    const shapes = [query, key, value].map(({ shape }) => showShape(shape)).join(", ");
    throw new ShapeError(`query, key and value must be [..., L, E], [..., S, E] and [..., S, V], not ${shapes}`);
  }
  requireSameDType(query, key);
  requireSameDType(query, value);
}

/** Repeats each head of a key or a value for the heads of the query that share it. */
function repeatHeads(input: Tensor, query: Tensor): Tensor {
  const [heads, wanted] = [input.shape.at(-3), query.shape.at(-3)];
  if (heads === undefined || wanted === undefined || (heads !== wanted && wanted % heads !== 0)) {
    throw new ShapeError(
      `the heads of ${showShape(input.shape)} must divide those of the query ${showShape(query.shape)}`,
    );
  }
  if (heads === wanted || heads === 1) return input;
  const [batch, matrix] = [input.shape.slice(0, -3), input.shape.slice(-2)];
  const repeated = P.expand(P.unsqueeze(input, -3), [...batch, heads, wanted / heads, ...matrix]);
  return P.reshape(repeated, [...batch, wanted, ...matrix]);
}

/** A mask as what it adds to the scores. */
function asBias(mask: Tensor, dtype: DType): Tensor {
  if (mask.dtype === "bool") return P.where(mask, zeros([], dtype), -Infinity);
  if (!isFloat(mask)) throw new DTypeError(`attnMask must be bool or floating-point, not ${mask.dtype}`);
  return cast(mask, dtype);
}

/**
 * `softmax(scale * query keyᵀ + mask) value`, for `[..., L, E]`, `[..., S, E]` and `[..., S, V]`.
 *
 * A bool `attnMask` is true where a query may attend, and a float one is added to the scores; a query that may attend
 * nowhere gives zeros. `isCausal` lets query `i` attend to the keys up to `i`. `scale` is `1 / sqrt(E)` unless given.
 * With `enableGqa`, key and value may have fewer heads (dim -3) than the query.
 *
 * @op nn.functional
 */
export function scaledDotProductAttention(
  query: Tensor,
  key: Tensor,
  value: Tensor,
  attnMask?: Tensor,
  dropoutP = 0,
  isCausal = false,
  scale?: number,
  enableGqa = false,
): Tensor {
  checkOperands(query, key, value);
  if (isCausal && attnMask !== undefined) throw new ValueError("give attnMask or isCausal, not both");
  const [dtype, [length, width], sources] = [workingDType(query), query.shape.slice(-2), key.shape[key.ndim - 2]];
  const [keys, values] = [key, value].map((x) => widened(enableGqa ? repeatHeads(x, query) : x));
  const scaled = P.mul(widened(query), scale ?? 1 / Math.sqrt(width));
  const attend = (bias: Tensor | undefined): Tensor => {
    const weights = P.softmax(P.matmul(scaled, P.transpose(keys, -1, -2), bias), -1, false);
    return P.matmul(dropout(weights, dropoutP), values, undefined);
  };
  if (attnMask === undefined || sources === 0) {
    const causal = isCausal ? P.ge(P.unsqueeze(count(length, "int32"), 1), count(sources, "int32")) : undefined;
    return cast(attend(causal && asBias(causal, dtype)), query.dtype);
  }
  // Rows with nothing to attend to are found in the mask, which is often far smaller than the scores.
  const bias = asBias(attnMask, dtype);
  const blocked = withRecording(false, () => P.eq(P.amax(bias, [-1], true), -Infinity));
  return cast(P.where(blocked, 0, attend(P.where(blocked, 0, bias))), query.dtype);
}
