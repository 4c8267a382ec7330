// Products, and layers as methods.
import { showValue, ValueError } from "../../errors.js";
import { conv2d } from "../../nn/functional/convolution.js";
import { dropout } from "../../nn/functional/dropout.js";
import { groupNorm, instanceNorm, layerNorm, rmsNorm } from "../../nn/functional/normalization.js";
import { cast } from "../../ops/convert.js";
import { isFloat } from "../../ops/dims.js";
import { tensordot } from "../../ops/einsum.js";
import { bmm, dot, linear, matmul, mm, mv } from "../../ops/products.js";
import type { Tensor as MargayTensor } from "../../tensor/tensor.js";
import type { Dims } from "../../types.js";
import { apply, defineMethod, defineMethods } from "../apply.js";
import { attend } from "../attention.js";
import { whole } from "../creation.js";
import { promoted, toFloat } from "../operands.js";
import { Tensor } from "../tensor.js";
import type { Other } from "../types.js";

type Shape = readonly number[];

interface Fused {
  dot(other: Other): Tensor;
  mv(other: Other): Tensor;
  mm(other: Other): Tensor;
  bmm(other: Other): Tensor;
  /** The matrix product. Batch dims broadcast, and dtypes promote. */
  matmul(other: Other): Tensor;
  /** Contracts this tensor's last `axes` dims with the other's first, or the dims of `[here, there]`. */
  tensordot(other: Other, axes?: number | readonly [Dims, Dims]): Tensor;
  /** For `[N, C, H, W]`. The three sizes are numbers, or `[h, w]`. */
  conv2d(weight: Other, bias?: Other, stride?: Dims, padding?: Dims, dilation?: Dims, groups?: number): Tensor;
  layerNorm(normalizedShape: Shape, weight?: Other, bias?: Other, eps?: number): Tensor;
  rmsNorm(normalizedShape: Shape, weight?: Other, eps?: number): Tensor;
  instanceNorm(weight?: Other, bias?: Other, eps?: number): Tensor;
  groupNorm(numGroups: number, weight?: Other, bias?: Other, eps?: number): Tensor;
  /** Attention with this tensor as the query. Scores are divided by `scale`, and a 1 in the mask blocks a position. */
  scaledDotProductAttention(
    key: Other,
    value: Other,
    attnMask?: Other,
    dropout?: number,
    isCausal?: boolean,
    scale?: number,
  ): Tensor;
  /** Dropout while `Tensor.training` is on; else this tensor itself. */
  dropout(rate: number): Tensor;
}

export interface LayerMethods extends Fused {
  /** This tensor times the transpose of an `[out, in]` weight, plus a bias. */
  linear(weight: Other, bias?: Other): Tensor;
}

const product =
  (op: typeof matmul) =>
  (input: MargayTensor, other: Other): MargayTensor =>
    promoted([input, other], op);

const asList = (dims: Dims): number[] => [dims].flat();

defineMethods<Fused>({
  dot: product(dot),
  mv: product(mv),
  mm: product(mm),
  bmm: product(bmm),
  matmul: product(matmul),
  tensordot(input, other, axes = 2) {
    if (typeof axes !== "number" && !(Array.isArray(axes) && axes.length === 2))
      throw new ValueError(`axes must be a number or a pair, not ${showValue(axes)}`);
    return promoted([input, other], (a, b) =>
      tensordot(a, b, typeof axes === "number" ? axes : [asList(axes[0]), asList(axes[1])]),
    );
  },
  conv2d(input, weight, bias, stride, padding, dilation, groups) {
    const convolve = (x: MargayTensor, w: MargayTensor, b: MargayTensor | undefined): MargayTensor => {
      if (isFloat(x)) return conv2d(x, w, b, stride, padding, dilation, groups);
      return cast(cast(convolve(cast(x, "float64"), cast(w, "float64"), b && cast(b, "float64")), "int64"), x.dtype);
    };
    return promoted([input, weight, bias], convolve, 2);
  },
  layerNorm: (input, shape, weight, bias, eps = 1e-5) =>
    promoted([toFloat(input), weight, bias], (x, w, b) => layerNorm(x, asList(shape), w, b, eps), 1),
  rmsNorm: (input, shape, weight, eps = 1e-5) =>
    promoted([toFloat(input), weight], (x, w) => rmsNorm(x, asList(shape), w, eps), 1),
  instanceNorm: (input, weight, bias, eps = 1e-5) =>
    promoted([toFloat(input), weight, bias], (x, w, b) => instanceNorm(x, undefined, undefined, w, b, true, 0, eps), 1),
  groupNorm: (input, numGroups, weight, bias, eps = 1e-5) =>
    promoted([toFloat(input), weight, bias], (x, w, b) => groupNorm(x, whole("numGroups", numGroups), w, b, eps), 1),
  scaledDotProductAttention: (query, key, value, attnMask, rate = 0, isCausal = false, scale = undefined) =>
    promoted([query, key, value], (q, k, v) => attend(q, k, v, { attnMask, rate, isCausal, scale })),
  dropout: (input, rate) => (Tensor.training && rate !== 0 ? dropout(toFloat(input), rate) : input),
});

/** `linear` as a plain function, with catniff's promotion. */
export function affine(input: MargayTensor, weight: Other, bias?: Other): MargayTensor {
  return promoted([input, weight, bias], linear, 2);
}

defineMethod("linear", function (weight: Tensor, bias?: Tensor) {
  if (this.matmul === Tensor.prototype.matmul) return apply("linear", affine, [this, weight, bias]);
  // A back end or a subclass has its own kernel.
  const result = this.matmul(this.handleOther(weight).t());
  return bias == null ? result : result.add(bias);
});
