// Transforms of whole vectors and matrices.
import { type Arguments, bind } from "../api/arguments.js";
import { ShapeError, showShape } from "../errors.js";
import * as m from "../generated/namespaces/root.js";
import { product } from "../ops/dims.js";
import { sameShape } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import { independent, lowerCholesky, real, realVector, simplex } from "./constraints.js";
import { type Shape, splitShape } from "./shared.js";
import { CACHE, Transform } from "./transform.js";

/** `softmax` along the last dim. Its inverse is `log`. */
export class SoftmaxTransform extends Transform {
  override domain = realVector;
  override codomain = simplex;
  override bijective = false;

  protected override _call(x: Tensor): Tensor {
    return x.softmax(-1);
  }

  protected override _inverse(y: Tensor): Tensor {
    return y.log();
  }
}

/** The logs of `count`, `count - 1` and so on down to 1. With these taken from zeros, all shares come out equal. */
const offsets = (count: number, like: Tensor): Tensor => m.arange(count, 0, -1, like.dtype).log();

/** From `n` numbers to `n + 1` shares. Each number is the logit of the part that its share takes of what is left. */
export class StickBreakingTransform extends Transform {
  override domain = realVector;
  override codomain = simplex;

  override forwardShape(shape: Shape): Shape {
    return [...shape.slice(0, -1), shape[shape.length - 1] + 1];
  }

  override inverseShape(shape: Shape): Shape {
    return [...shape.slice(0, -1), shape[shape.length - 1] - 1];
  }

  protected override _call(x: Tensor): Tensor {
    const logits = x.sub(offsets(x.size(-1), x));
    const left = logits.neg().logsigmoid().cumsum(-1).pad([1, 0]);
    return logits.logsigmoid().pad([0, 1]).add(left).exp().clampMin(m.finfo(x.dtype).tiny);
  }

  protected override _inverse(y: Tensor): Tensor {
    const count = y.size(-1) - 1;
    const later = m.sub(1, y.narrow(-1, 0, count).cumsum(-1)).clampMin(m.finfo(y.dtype).tiny);
    return y.narrow(-1, 0, count).log().sub(later.log()).add(offsets(count, y));
  }

  protected override _logAbsDetJacobian(x: Tensor, y: Tensor): Tensor {
    const count = x.size(-1);
    return offsets(count, x)
      .sub(x)
      .logsigmoid()
      .add(y.narrow(-1, 0, count).log())
      .sum(-1);
  }
}

/** From any square matrix to its lower triangle, with the exponential of its diagonal. */
export class LowerCholeskyTransform extends Transform {
  override domain = independent(real, 2);
  override codomain = lowerCholesky;
  override bijective = false;

  protected override _call(x: Tensor): Tensor {
    return x.tril(-1).add(x.diagonal(0, -2, -1).exp().diagEmbed());
  }

  protected override _inverse(y: Tensor): Tensor {
    return y.tril(-1).add(y.diagonal(0, -2, -1).log().diagEmbed());
  }
}

/** A shape with its last dims, which have to be `from`, replaced by `to`. */
function reshaped(shape: Shape, from: Shape, to: Shape): Shape {
  const [batch, event] = splitShape(shape, from.length);
  if (!sameShape(event, from)) throw new ShapeError(`${showShape(shape)} does not end in ${showShape(from)}`);
  return [...batch, ...to];
}

const RESHAPE = `inShape:Dims, outShape:Dims, ${CACHE}` as const;

/** Gives the last dims another shape. */
export class ReshapeTransform extends Transform {
  readonly inShape: readonly number[];
  readonly outShape: readonly number[];

  constructor(...args: Arguments<typeof RESHAPE>) {
    const { inShape, outShape, cacheSize } = bind("ReshapeTransform", RESHAPE, args);
    super(cacheSize);
    const [from, to] = [[inShape].flat(), [outShape].flat()];
    if (product(from) !== product(to))
      throw new ShapeError(
        `inShape ${showShape(from)} and outShape ${showShape(to)} differ in size`,
        "ReshapeTransform",
      );
    [this.inShape, this.outShape] = [from, to];
    [this.domain, this.codomain] = [independent(real, from.length), independent(real, to.length)];
  }

  override forwardShape(shape: Shape): Shape {
    return reshaped(shape, this.inShape, this.outShape);
  }

  override inverseShape(shape: Shape): Shape {
    return reshaped(shape, this.outShape, this.inShape);
  }

  protected override _call(x: Tensor): Tensor {
    return x.reshape(this.forwardShape(x.shape));
  }

  protected override _inverse(y: Tensor): Tensor {
    return y.reshape(this.inverseShape(y.shape));
  }

  protected override _logAbsDetJacobian(x: Tensor): Tensor {
    return m.zeros(reshaped(x.shape, this.inShape, []), x.dtype);
  }
}
