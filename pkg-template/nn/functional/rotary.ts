// Rotary positions.
import { each, wrt } from "../../autograd/derivative.js";
import { ShapeError, showShape } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { cat, stack } from "../../ops/join.js";
import type { Tensor } from "../../tensor/tensor.js";
import { isConstant, isFusable } from "./attention-scores.js";
import { widened } from "./shared.js";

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
