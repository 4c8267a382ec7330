// The sets that a parameter or a sample has to lie in.
import * as m from "../generated/namespaces/root.js";
import { Tensor } from "../tensor/tensor.js";
import { joinLast } from "./shared.js";

export interface Constraint {
  /** What its members are, as an error message says it after "must be". */
  readonly description: string;
  /** How many last dims make up one member. */
  readonly eventDim: number;
  readonly isDiscrete: boolean;
  /** A bool for each member of `value`: whether it is in the set. */
  check(value: Tensor): Tensor;
}

type Bound = Tensor | number;

const set = (description: string, check: Constraint["check"], eventDim = 0, isDiscrete = false): Constraint => ({
  description,
  eventDim,
  isDiscrete,
  check,
});

const show = (bound: Bound, name: string): string => (bound instanceof Tensor ? `its ${name} bound` : String(bound));

/** Above a bound. */
export const greaterThan = (bound: Bound): Constraint => set(`above ${show(bound, "lower")}`, (x) => x.gt(bound));

/** From a bound up. */
export const greaterThanEq = (bound: Bound): Constraint => set(`at least ${show(bound, "lower")}`, (x) => x.ge(bound));

/** Below a bound. */
export const lessThan = (bound: Bound): Constraint => set(`below ${show(bound, "upper")}`, (x) => x.lt(bound));

/** Between two bounds, with both. */
export const interval = (low: Bound, high: Bound): Constraint =>
  set(`from ${show(low, "lower")} to ${show(high, "upper")}`, (x) => x.ge(low).logicalAnd(x.le(high)));

function whole(range: Constraint): Constraint {
  return set(`whole numbers, ${range.description}`, (x) => range.check(x).logicalAnd(x.floor().eq(x)), 0, true);
}

/** The whole numbers between two bounds, with both. */
export const integerInterval = (low: Bound, high: Bound): Constraint => whole(interval(low, high));

/** A set whose members are `dims` more last dims of members of `base`. */
export const independent = (base: Constraint, dims: number): Constraint =>
  set(base.description, (x) => joinLast(base.check(x), dims).all(-1), base.eventDim + dims, base.isDiscrete);

/** Anything but NaN. */
export const real: Constraint = /* @__PURE__ */ set("numbers, not NaN", (x) => x.eq(x));
/** Vectors without NaN. */
export const realVector: Constraint = /* @__PURE__ */ independent(real, 1);
/** Above 0. */
export const positive: Constraint = /* @__PURE__ */ set("positive", (x) => x.gt(0));
/** From 0 up. */
export const nonnegative: Constraint = /* @__PURE__ */ greaterThanEq(0);
/** From 0 to 1. */
export const unitInterval: Constraint = /* @__PURE__ */ interval(0, 1);
/** 0 and 1. */
export const boolean: Constraint = /* @__PURE__ */ set("0 or 1", (x) => x.eq(0).logicalOr(x.eq(1)), 0, true);
/** 0, 1, 2 and so on. */
export const nonnegativeInteger: Constraint = /* @__PURE__ */ whole(nonnegative);

/** Vectors of probabilities, whose sum is 1 up to rounding. */
export const simplex: Constraint = /* @__PURE__ */ set(
  "vectors of probabilities that sum to 1",
  (x) => {
    const tolerance = Math.max(1e-6, 8 * m.finfo(x.dtype).eps);
    return x.ge(0).all(-1).logicalAnd(x.sum(-1).sub(1).abs().lt(tolerance));
  },
  1,
);

/** Vectors with one 1 among zeros. */
export const oneHot: Constraint = /* @__PURE__ */ set(
  "vectors with one 1 among zeros",
  (x) => boolean.check(x).all(-1).logicalAnd(x.sum(-1).eq(1)),
  1,
  true,
);

/** Matrices that equal their transposes, up to rounding. */
export const symmetric: Constraint = /* @__PURE__ */ set(
  "symmetric",
  (x) => joinLast(x.isclose(x.mT, { atol: 1e-6 }), 2).all(-1),
  2,
);

/** Lower triangular matrices with a positive diagonal. */
export const lowerCholesky: Constraint = /* @__PURE__ */ set(
  "lower triangular with a positive diagonal",
  (x) =>
    joinLast(x.tril().eq(x), 2)
      .all(-1)
      .logicalAnd(x.diagonal(0, -2, -1).gt(0).all(-1)),
  2,
);
