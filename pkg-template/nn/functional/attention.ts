// Scaled dot-product attention, and rotary positions.
import { each, joint, wrt } from "../../autograd/derivative.js";
import { requiresGrad } from "../../autograd/graph.js";
import { mode, withRecording } from "../../autograd/mode.js";
import type { Grads } from "../../autograd/node.js";
import { DTypeError, ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { zeros } from "../../ops/create.js";
import { isFloat, requireSameDType } from "../../ops/dims.js";
import { cat, stack } from "../../ops/join.js";
import { sameShape } from "../../tensor/layout.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { DType, Int } from "../../types.js";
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

/** What hides from each query `i` the keys after `i + offset`. */
function causalBias(query: Tensor, key: Tensor, offset: number): Tensor {
  const [queries, keys] = [query, key].map(({ shape }) => count(shape[shape.length - 2]));
  return asBias(P.ge(P.unsqueeze(P.add(queries, offset), 1), keys), query.dtype);
}

/** The softmax of the scores, with zeros for a query that may attend nowhere. */
function weightsOf(query: Tensor, key: Tensor, scale: number, bias: Tensor | undefined, mayBlock: boolean): Tensor {
  const weigh = (added: Tensor | undefined): Tensor =>
    P.softmax(P.matmul(P.mul(query, scale), P.transpose(key, -1, -2), added), -1, false);
  if (bias === undefined || !mayBlock || key.shape.at(-2) === 0) return weigh(bias);
  // Such queries are found in the mask, which is often far smaller than the scores.
  const blocked = withRecording(false, () => P.eq(P.amax(bias, [-1], true), -Infinity));
  return P.where(blocked, 0, weigh(P.where(blocked, 0, bias)));
}

/** Whether the fused kernels take a tensor in its working dtype. */
const isFusable = (input: Tensor): boolean => input.dtype === "float32" && input.numel > 0;

const isConstant = (input: Tensor | undefined): boolean =>
  input === undefined || !mode.recording || !requiresGrad(input);

/** Whether each head of the query has one key and one value, with no broadcasting but that of grouped heads. */
function isPaired({ shape }: Tensor, key: Tensor, value: Tensor, grouped: boolean): boolean {
  const rank = shape.length;
  if (key.ndim !== rank || value.ndim !== rank || (grouped && rank < 3)) return false;
  for (let dim = 0; dim < rank - 2; dim++) {
    const size = key.shape[dim];
    const isShared = dim === rank - 3 && (size === 1 || (grouped && shape[dim] % size === 0));
    if (size !== value.shape[dim] || (size !== shape[dim] && !isShared)) return false;
  }
  return true;
}

/** The gradients of the fused kernel's query, key and value, from ops that have gradients themselves. */
function recordedGrads(g: Tensor, inputs: Tensor[], mask: Tensor | undefined, scale: number, causal?: Int): Grads {
  const query = inputs[0];
  const [key, value] = inputs.slice(1).map((x) => (x.ndim > 2 ? repeatHeads(x, query) : x));
  const weights = weightsOf(query, key, scale, causal === undefined ? mask : causalBias(query, key, causal), true);
  const transposed = (x: Tensor): Tensor => P.transpose(x, -1, -2);
  const changes = P.matmul(g, transposed(value), undefined);
  const scores = P.mul(P.mul(weights, scale), P.sub(changes, P.sum(P.mul(weights, changes), [-1], true, undefined)));
  return [
    P.matmul(scores, key, undefined),
    P.matmul(transposed(scores), query, undefined),
    P.matmul(transposed(weights), g, undefined),
  ].map((grad, at) => {
    const { shape } = inputs[at];
    if (sameShape(grad.shape, shape)) return grad;
    return P.sum(P.reshape(grad, [...shape.slice(0, -2), -1, ...shape.slice(-2)]), [-3], false, undefined);
  });
}

P.table.attention.derivative = joint("a b c d out out2", (g, context) => {
  const [{ a, b, c, attributes }, mask] = [context, context.has(3) ? context.d : undefined];
  if (mode.recording) return recordedGrads(g, [a, b, c], mask, ...attributes);
  return P.attentionGrad(g, a, b, c, context.out, context.out2, mask, ...attributes);
});

/**
 * `softmax(scale * query keyᵀ + mask) value`, for `[..., L, E]`, `[..., S, E]` and `[..., S, V]`.
 *
 * A bool `attnMask` is true where a query may attend, and a float one is added to the scores; a query that may attend
 * nowhere gives zeros. `isCausal` lets query `i` attend to the keys up to `i + causalOffset`; after a cache of earlier
 * keys, that offset is `S - L`. `scale` is `1 / sqrt(E)` unless given. With `enableGqa`, key and value may have fewer
 * heads (dim -3) than the query.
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
  causalOffset: Int = 0,
): Tensor {
  checkOperands(query, key, value);
  if (isCausal && attnMask !== undefined) throw new ValueError("give attnMask or isCausal, not both");
  if (!isCausal && causalOffset !== 0) throw new ValueError("causalOffset needs isCausal");
  const [q, k, v] = [widened(query), widened(key), widened(value)];
  const [mask, factor] = [attnMask && asBias(attnMask, q.dtype), scale ?? 1 / Math.sqrt(q.shape[q.ndim - 1])];
  if (dropoutP === 0 && isFusable(q) && isFusable(v) && isConstant(mask) && isPaired(q, k, v, enableGqa))
    return cast(P.attention(q, k, v, mask, factor, isCausal ? causalOffset : undefined)[0], query.dtype);
  const [keys, values] = [k, v].map((x) => (enableGqa ? repeatHeads(x, q) : x));
  const bias = isCausal ? causalBias(q, k, causalOffset) : mask;
  const weights = weightsOf(q, keys, factor, bias, !isCausal || causalOffset < 0);
  return cast(P.matmul(dropout(weights, dropoutP), values, undefined), query.dtype);
}

P.table.rotary.derivative = each(
  wrt("b c", (g, { b, c, attributes }) => P.rotary(g, b, P.neg(c), ...attributes)),
  null,
  null,
);

/** Whether angles have one value for each pair of `shape`'s last dim, and broadcast to its others. */
function turns({ shape: angles }: Tensor, { shape }: Tensor): boolean {
  const [last, extra] = [angles.length - 1, shape.length - angles.length];
  if (last < 0 || extra < 0 || 2 * angles[last] !== shape[last + extra]) return false;
  return angles.every((size, dim) => dim === last || size === 1 || size === shape[dim + extra]);
}

/**
 * Rotary position embedding: turns each pair `(x, y)` of the last dim into `(x cos - y sin, y cos + x sin)`.
 *
 * `input` is `[..., E]`; `cos` and `sin` are `[..., E / 2]`, and broadcast. Element `i` pairs with `i + E / 2`, as in
 * Hugging Face's models; with `interleaved`, neighbours pair, as in a GGUF file of a Llama model.
 *
 * @op nn.functional
 */
export function rotaryEmbedding(input: Tensor, cos: Tensor, sin: Tensor, interleaved = false): Tensor {
  if (!turns(cos, input) || !turns(sin, input)) {
    const shapes = [input, cos, sin].map(({ shape }) => showShape(shape)).join(", ");
    throw new ShapeError(`input, cos and sin must be [..., E], [..., E / 2] and [..., E / 2], not ${shapes}`);
  }
  const wide = widened(input);
  const [c, s] = [cast(cos, wide.dtype), cast(sin, wide.dtype)];
  if (isFusable(wide) && isConstant(c) && isConstant(s)) return cast(P.rotary(wide, c, s, interleaved), input.dtype);
  const half = c.shape[c.ndim - 1];
  const [x, y] = [0, 1].map((side) =>
    interleaved ? P.slice(wide, -1, side, undefined, 2) : P.slice(wide, -1, side * half, (side + 1) * half, 1),
  );
  const turned = [P.sub(P.mul(x, c), P.mul(y, s)), P.add(P.mul(y, c), P.mul(x, s))];
  return cast(interleaved ? P.view(stack(turned, -1), input.shape) : cat(turned, -1), input.dtype);
}
