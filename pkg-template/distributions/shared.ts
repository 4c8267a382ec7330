// Small formulas and checks that several distributions use.
import { showValue, ValueError } from "../errors.js";
import * as m from "../generated/namespaces/root.js";
import { product } from "../ops/dims.js";
import { sameShape } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";

export type Shape = readonly number[];

export const LOG_TAU = /* @__PURE__ */ Math.log(2 * Math.PI);

/** A shape without its last `count` dims, and those dims. */
export const splitShape = (shape: Shape, count: number): [Shape, Shape] => [
  shape.slice(0, shape.length - count),
  shape.slice(shape.length - count),
];

/** Joins the last `count` dims into one, which has size 1 if there are none. */
export function joinLast(x: Tensor, count: number): Tensor {
  const [kept, joined] = splitShape(x.shape, count);
  return x.reshape([...kept, product(joined)]);
}

export const sumLast = (x: Tensor, count: number): Tensor => (count === 0 ? x : joinLast(x, count).sum(-1));

export const expanded = (x: Tensor, shape: Shape): Tensor => (sameShape(x.shape, shape) ? x : x.expand(shape));

/** `log(1 + exp(x))`, with no threshold past which it gives `x`. */
export const softplus = (x: Tensor): Tensor => x.neg().logsigmoid().neg();

/** Keeps a probability a rounding step away from 0 and 1, so that its logarithm and its logit are finite. */
export function clampProbs(probs: Tensor): Tensor {
  const { eps } = m.finfo(probs.dtype);
  return probs.clamp(eps, 1 - eps);
}

/** Keeps a value that is computed to lie between 0 and 1 from being rounded to either. */
export function insideUnit(x: Tensor): Tensor {
  const { eps, tiny } = m.finfo(x.dtype);
  return x.clamp(tiny, 1 - eps / 2);
}

/** `weight * log`, in which an outcome that cannot occur adds nothing, to the value or to a gradient. */
export const weighted = (weight: Tensor, log: Tensor): Tensor =>
  weight.mul(m.where(weight.eq(0).logicalAnd(log.isfinite().logicalNot()), 0, log));

/** Refuses an argument that is not an instance of a class. */
export function requireInstance<T>(name: string, value: unknown, Class: abstract new (...args: never) => T): T {
  if (value instanceof Class) return value;
  // The build puts `_` before the name of a class that refers to itself.
  throw new ValueError(`${name} must be an instance of ${Class.name.replace(/^_/, "")}, not ${showValue(value)}`);
}
