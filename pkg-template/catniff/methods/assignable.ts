import type { Tensor } from "../tensor.js";

/**
 * margay's functions accept catniff's tensors because they call no methods, but TypeScript compares the methods. So each
 * one whose signature differs from margay's has a second, which nobody can call and which fits any other. They are listed
 * one by one because a subclass cannot override a member of a mapped type with a method.
 *
 * If margay gains an overload that none of these fits, `tsc` blames the first method that returns a tensor, and not that one.
 */
export interface Assignable {
  add(this: never, ...values: never[]): Tensor;
  arctan2(this: never, ...values: never[]): Tensor;
  atan2(this: never, ...values: never[]): Tensor;
  backward(this: never, ...values: never[]): void;
  bitwiseAnd(this: never, ...values: never[]): Tensor;
  bitwiseLeftShift(this: never, ...values: never[]): Tensor;
  bitwiseOr(this: never, ...values: never[]): Tensor;
  bitwiseRightShift(this: never, ...values: never[]): Tensor;
  bitwiseXor(this: never, ...values: never[]): Tensor;
  bmm(this: never, ...values: never[]): Tensor;
  cat(this: never, ...values: never[]): Tensor;
  clamp(this: never, ...values: never[]): Tensor;
  clip(this: never, ...values: never[]): Tensor;
  conv2d(this: never, ...values: never[]): Tensor;
  copysign(this: never, ...values: never[]): Tensor;
  div(this: never, ...values: never[]): Tensor;
  divide(this: never, ...values: never[]): Tensor;
  dot(this: never, ...values: never[]): Tensor;
  eq(this: never, ...values: never[]): Tensor;
  expand(this: never, ...values: never[]): Tensor;
  ge(this: never, ...values: never[]): Tensor;
  gelu(this: never, ...values: never[]): Tensor;
  greater(this: never, ...values: never[]): Tensor;
  greaterEqual(this: never, ...values: never[]): Tensor;
  groupNorm(this: never, ...values: never[]): Tensor;
  gt(this: never, ...values: never[]): Tensor;
  index(this: never, ...values: never[]): Tensor;
  instanceNorm(this: never, ...values: never[]): Tensor;
  layerNorm(this: never, ...values: never[]): Tensor;
  le(this: never, ...values: never[]): Tensor;
  lerp(this: never, ...values: never[]): Tensor;
  less(this: never, ...values: never[]): Tensor;
  lessEqual(this: never, ...values: never[]): Tensor;
  linear(this: never, ...values: never[]): Tensor;
  logaddexp(this: never, ...values: never[]): Tensor;
  logicalAnd(this: never, ...values: never[]): Tensor;
  logicalOr(this: never, ...values: never[]): Tensor;
  logicalXor(this: never, ...values: never[]): Tensor;
  lt(this: never, ...values: never[]): Tensor;
  maskedFill(this: never, ...values: never[]): Tensor;
  matmul(this: never, ...values: never[]): Tensor;
  maximum(this: never, ...values: never[]): Tensor;
  minimum(this: never, ...values: never[]): Tensor;
  mm(this: never, ...values: never[]): Tensor;
  mul(this: never, ...values: never[]): Tensor;
  multiply(this: never, ...values: never[]): Tensor;
  mv(this: never, ...values: never[]): Tensor;
  ne(this: never, ...values: never[]): Tensor;
  notEqual(this: never, ...values: never[]): Tensor;
  pad(this: never, ...values: never[]): Tensor;
  permute(this: never, ...values: never[]): Tensor;
  pow(this: never, ...values: never[]): Tensor;
  remainder(this: never, ...values: never[]): Tensor;
  replace(this: never, ...values: never[]): Tensor;
  reshape(this: never, ...values: never[]): Tensor;
  rmsNorm(this: never, ...values: never[]): Tensor;
  scaledDotProductAttention(this: never, ...values: never[]): Tensor;
  sequential(this: never, ...values: never[]): Tensor;
  slice(this: never, ...values: never[]): Tensor;
  stack(this: never, ...values: never[]): Tensor;
  sub(this: never, ...values: never[]): Tensor;
  subtract(this: never, ...values: never[]): Tensor;
  tensordot(this: never, ...values: never[]): Tensor;
  view(this: never, ...values: never[]): Tensor;

  // These have other results too. Between overloads, a type parameter fits any type.
  equal<Result>(this: never, ...values: never[]): Result;
  equal<Result>(this: never): Result;
  max<Result>(this: never, ...values: never[]): Result;
  max<Result>(this: never): Result;
  min<Result>(this: never, ...values: never[]): Result;
  min<Result>(this: never): Result;
  sort<Result>(this: never, ...values: never[]): Result;
  sort<Result>(this: never): Result;
  topk<Result>(this: never, ...values: never[]): Result;
  topk<Result>(this: never): Result;
  where<Result>(this: never, ...values: never[]): Result;
  where<Result>(this: never): Result;
}
