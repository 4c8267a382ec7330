// The multivariate normal distribution. It computes with the lower Cholesky factor of its covariance.
import type { Arguments } from "../api/arguments.js";
import { ShapeError, showShape, ValueError } from "../errors.js";
import { choleskyEx, solveTriangular } from "../generated/namespaces/linalg.js";
import * as m from "../generated/namespaces/root.js";
import { product } from "../ops/dims.js";
import type { Tensor } from "../tensor/tensor.js";
import { type Constraint, lowerCholesky, realVector, symmetric } from "./constraints.js";
import { Distribution } from "./distribution.js";
import { standardNormal } from "./noise.js";
import { expanded, LOG_TAU, type Shape } from "./shared.js";

const SIGNATURE =
  "loc:TensorLike, covarianceMatrix?:TensorLike, precisionMatrix?:TensorLike, scaleTril?:TensorLike, validateArgs?:boolean";

const identityLike = (matrix: Tensor): Tensor => m.eye(matrix.size(-1), { dtype: matrix.dtype, device: matrix.device });

const inverseOfLower = (lower: Tensor): Tensor => solveTriangular(lower, identityLike(lower), false);

/** Each matrix times its vectors. The dims that only the vectors have become rows, so that no matrix is copied. */
function applied(matrices: Tensor, vectors: Tensor): Tensor {
  const leading = vectors.shape.slice(0, vectors.ndim - matrices.ndim + 1);
  const rows = vectors.reshape([product(leading), ...vectors.shape.slice(leading.length)]).movedim(0, -2);
  return rows.matmul(matrices.mT).movedim(-2, 0).reshape(vectors.shape);
}

/** Normal vectors with the mean `loc`. Give one of `covarianceMatrix`, `precisionMatrix` and `scaleTril`. */
export class MultivariateNormal extends Distribution {
  declare readonly loc: Tensor;
  /** @internal `scaleTril` before it is expanded to the batch. */
  declare _factor: Tensor;

  constructor(...args: Arguments<typeof SIGNATURE>) {
    super();
    this._build(() => {
      const { loc, ...matrices } = this._bind(SIGNATURE, args, {
        loc: realVector,
        covarianceMatrix: square(symmetric),
        precisionMatrix: square(symmetric),
        scaleTril: square(lowerCholesky),
      });
      const given = Object.entries(matrices);
      if (given.length !== 1) throw new ValueError("give one of covarianceMatrix, precisionMatrix and scaleTril");
      const [[name, matrix]] = given;
      const size = matrix.size(-1);
      if (matrix.size(-2) !== size || (loc.size(-1) !== size && loc.size(-1) !== 1))
        throw new ShapeError(`${name} ${showShape(matrix.shape)} must be square, and fit loc ${showShape(loc.shape)}`);
      this.eventShape = [size];
      Object.assign(this, { loc: expanded(loc, this._shapeOf([])), _factor: this._factorOf(name, matrix) });
    });
  }

  private _factorOf(name: string, matrix: Tensor): Tensor {
    if (name === "scaleTril") return matrix;
    const isPrecision = name === "precisionMatrix";
    // With its rows and columns reversed, a precision's factor is the inverse of the transpose of the covariance's.
    const [factor, info] = choleskyEx(isPrecision ? matrix.flip([-2, -1]) : matrix, { checkErrors: !this._validates });
    this._require(() => info.eq(0), `${name} must be positive-definite`);
    return isPrecision ? inverseOfLower(factor.flip([-2, -1]).mT) : factor;
  }

  override get support(): Constraint {
    return realVector;
  }

  get scaleTril(): Tensor {
    return this._matrices("scaleTril", () => this._factor);
  }

  get covarianceMatrix(): Tensor {
    return this._matrices("covarianceMatrix", () => this._factor.matmul(this._factor.mT));
  }

  get precisionMatrix(): Tensor {
    return this._matrices("precisionMatrix", () => {
      const inverse = inverseOfLower(this._factor);
      return inverse.mT.matmul(inverse);
    });
  }

  private _matrices(member: string, compute: () => Tensor): Tensor {
    return this._run(member, () => expanded(compute(), [...this._shapeOf([]), ...this.eventShape]));
  }

  /** @internal Half the log of the covariance's determinant. */
  _halfLogDet(): Tensor {
    return this._factor.diagonal(0, -2, -1).log().sum(-1);
  }

  /** @internal The squared Mahalanobis distance of each vector from the mean. */
  _distance(value: Tensor): Tensor {
    return applied(inverseOfLower(this._factor), value.sub(this.loc)).square().sum(-1);
  }

  protected override _mean(): Tensor {
    return this.loc;
  }

  protected override _mode(): Tensor {
    return this.loc;
  }

  protected override _variance(): Tensor {
    return expanded(this._factor.square().sum(-1), this._shapeOf([]));
  }

  protected override _rsample(sampleShape: Shape): Tensor {
    return applied(this._factor, standardNormal(this._shapeOf(sampleShape), this.loc)).add(this.loc);
  }

  protected override _logProb(value: Tensor): Tensor {
    return this._distance(value)
      .add(this.eventShape[0] * LOG_TAU)
      .mul(-0.5)
      .sub(this._halfLogDet());
  }

  protected override _entropy(): Tensor {
    return expanded(this._halfLogDet().add((this.eventShape[0] * (1 + LOG_TAU)) / 2), this.batchShape);
  }
}

/** Leaves a matrix that is not square to the constructor, whose error gives its shape. */
const square = (set: Constraint): Constraint => ({
  ...set,
  check: (x) => (x.size(-1) === x.size(-2) ? set.check(x) : m.ones([], "bool")),
});
