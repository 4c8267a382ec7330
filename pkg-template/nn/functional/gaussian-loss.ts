import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { cast, detach } from "../../ops/convert.js";
import { full as filled } from "../../ops/create.js";
import { requireAll } from "../../ops/require.js";
import { sameShape } from "../../tensor/layout.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Operand } from "../../types.js";
import { reduced } from "./reduction.js";
import { requirePaired, widened } from "./shared.js";

/** The variances, in a shape that broadcasts to the input's. */
function variancesFor(input: Tensor, given: Tensor): Tensor {
  if (given.ndim === input.ndim && given.shape.every((size, dim) => size === 1 || size === input.shape[dim]))
    return given;
  if (sameShape(given.shape, input.shape.slice(0, -1))) return P.unsqueeze(given, -1);
  if (given.ndim === 0) return given;
  const wanted = `${showShape(input.shape)}, with some sizes of 1 or without its last dim`;
  throw new ShapeError(`var must have the input's shape, ${wanted}, not ${showShape(given.shape)}`);
}

/**
 * The negative log-likelihood of `target` under normal distributions with the means `input` and the variances `var`.
 * A variance below `eps` counts as `eps`, and still gets a gradient. `full` adds the constant term.
 *
 * @op nn.functional
 * @nomethod
 */
export function gaussianNllLoss(
  input: Tensor,
  target: Tensor,
  var_: Operand,
  full = false,
  eps = 1e-6,
  reduction: "none" | "mean" | "sum" = "mean",
): Tensor {
  if (!(eps >= 0)) throw new ValueError(`eps must not be negative, but is ${eps}`);
  requirePaired(input, target);
  const errors = P.sub(widened(input), target);
  const given = var_ instanceof Tensor ? cast(variancesFor(input, var_), errors.dtype) : filled([], var_, errors.dtype);
  requireAll(P.logicalNot(P.lt(given, 0)), "var must not be negative");
  const variances = P.where(P.lt(given, eps), P.add(P.sub(given, detach(given)), eps), given);
  const losses = P.mul(P.add(P.log(variances), P.div(P.mul(errors, errors), variances)), 0.5);
  return reduced(full ? P.add(losses, 0.5 * Math.log(2 * Math.PI)) : losses, reduction, input.dtype);
}
