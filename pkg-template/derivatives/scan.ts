// Running results. Their gradients run backwards along the dim, and divide by nothing, so zeros are exact.

import { each, joint, wrt } from "../autograd/derivative.js";
import * as P from "../generated/primitives.js";
import { table } from "../generated/table.js";
import { full } from "../ops/create.js";
import { spliced, wrapDim } from "../ops/dims.js";
import { cat } from "../ops/join.js";
import type { Tensor } from "../tensor/tensor.js";

const reversed = (x: Tensor, dim: number): Tensor => (x.ndim === 0 ? x : P.slice(x, dim, undefined, undefined, -1));

/** At each index the element before it, and `first` at the start. */
function previous(x: Tensor, dim: number, first: number): Tensor {
  if (x.ndim === 0 || x.numel === 0) return full(x.shape, first, x.dtype);
  const along = wrapDim(dim, x.ndim);
  return cat([full(spliced(x.shape, along, along + 1, [1]), first, x.dtype), P.slice(x, dim, 0, -1, 1)], dim);
}

/** The whole gradient of each `y[i]`, where `y[i + 1]` depends on it with the slope `slopes[i + 1]`. */
const carriedBack = (g: Tensor, slopes: Tensor, dim: number): Tensor =>
  reversed(P.recurrence(previous(reversed(slopes, dim), dim, 0), reversed(g, dim), dim), dim);

/** `exp(part - whole)`, and 0 where the part is nothing. */
const share = (part: Tensor, whole: Tensor): Tensor => P.exp(P.sub(part, P.where(P.eq(part, -Infinity), 0, whole)));

table.cumsum.derivative = each(
  wrt("", (g, { attributes: [dim] }) => reversed(P.cumsum(reversed(g, dim), dim, undefined), dim)),
);
table.cumprod.derivative = each(
  wrt("a out", (g, { a, out, attributes: [dim] }) => P.mul(carriedBack(g, a, dim), previous(out, dim, 1))),
);
table.logcumsumexp.derivative = each(
  wrt("a out", (g, { a, out, attributes: [dim] }) =>
    P.mul(carriedBack(g, share(previous(out, dim, -Infinity), out), dim), share(a, out)),
  ),
);
table.recurrence.derivative = joint("a out", (g, { a, out, attributes: [dim] }, needs) => {
  const whole = carriedBack(g, a, dim);
  return [needs[0] ? P.mul(whole, previous(out, dim, 0)) : undefined, whole];
});
