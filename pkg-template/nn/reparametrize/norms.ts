// The arithmetic of weight normalisation and spectral normalisation, which PyTorch offers in two forms each.

import { assign } from "../../autograd/call.js";
import { conj } from "../../complex/ops.js";
import { ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { clone } from "../../ops/convert.js";
import { product, wrapDim } from "../../ops/dims.js";
import { norm } from "../../ops/moments.js";
import { matmul } from "../../ops/products.js";
import { randn } from "../../ops/random.js";
import { sum } from "../../ops/reduce.js";
import { onDevice } from "../../runtime/placement.js";
import { scoped } from "../../runtime/scope.js";
import type { Tensor } from "../../tensor/tensor.js";
import { untracked } from "../gradients.js";
import { ConvTranspose } from "../layers/conv.js";
import type { Module } from "../module.js";

const MAX_ITERATIONS = 1000;

export const WEIGHT_NORM = 'name:string="weight", dim:Int|null=0';
export const SPECTRAL_NORM = 'name:string="weight", nPowerIterations:Int=1, eps:number=1e-12, dim?:Int';

/** @internal The norm of each slice along `dim`. As in PyTorch, both `null` and -1 mean one norm for the whole. */
export function normExcept(weight: Tensor, dim: number | null): Tensor {
  if (dim === null || dim === -1) return norm(weight);
  const others = [...weight.shape.keys()].filter((at) => at !== wrapDim(dim, weight.ndim));
  return others.length === 0 ? P.abs(weight) : norm(weight, 2, others, true);
}

/** @internal A weight with the direction of `v` and the norms `g`. */
export const withNorm = (g: Tensor, v: Tensor, dim: number | null): Tensor =>
  scoped(() => P.mul(v, P.div(g, normExcept(v, dim))));

/** @internal */
export interface Spectral {
  readonly nPowerIterations: number;
  readonly eps: number;
  /** The dim of the outputs, which are the rows of the matrix. */
  readonly dim: number;
}

/** @internal */
export function spectralSettings(
  module: Module,
  weight: Tensor,
  given: Omit<Spectral, "dim"> & { dim: number | undefined },
): Spectral {
  const { nPowerIterations, eps, dim = module instanceof ConvTranspose && weight.ndim > 1 ? 1 : 0 } = given;
  if (nPowerIterations < 1 || nPowerIterations > MAX_ITERATIONS)
    throw new ValueError(`nPowerIterations must be from 1 to ${MAX_ITERATIONS}, not ${nPowerIterations}`);
  if (!(eps >= 0)) throw new ValueError(`eps must not be negative, but is ${eps}`);
  if (weight.ndim === 0) throw new ValueError("the weight needs a dim or more");
  return { nPowerIterations, eps, dim: wrapDim(dim, weight.ndim) };
}

/** @internal */
export const unit = (vector: Tensor, eps: number): Tensor => scoped(() => P.div(vector, P.maximum(norm(vector), eps)));

const sidesOf = ({ shape }: Tensor, dim: number): number[] => [
  shape[dim],
  product(shape.filter((_, at) => at !== dim)),
];

function asMatrix(weight: Tensor, dim: number): Tensor {
  const order = [dim, ...[...weight.shape.keys()].filter((at) => at !== dim)];
  return P.reshape(P.permute(weight, order), sidesOf(weight, dim));
}

/** @internal Random first guesses of the left and right singular vectors. */
export const randomVectors = (weight: Tensor, { dim, eps }: Spectral): Tensor[] =>
  onDevice(weight.device, () =>
    untracked(() => sidesOf(weight, dim).map((size) => unit(randn([size], weight.dtype), eps))),
  );

/** @internal Moves `u` and `v`, in place, toward the leading singular vectors. */
export function iterate(
  weight: Tensor,
  u: Tensor,
  v: Tensor,
  { dim, eps, nPowerIterations }: Spectral,
  first: "u" | "v",
): void {
  untracked(() => {
    const matrix = asMatrix(weight, dim);
    const adjoint = conj(P.transpose(matrix, 0, 1));
    for (let half = 0; half < 2 * nPowerIterations; half++) {
      const isLeft = (half % 2 === 0) === (first === "u");
      scoped(() => assign(isLeft ? u : v, unit(isLeft ? matmul(matrix, v) : matmul(adjoint, u), eps)));
    }
  });
}

/** @internal The weight over its largest singular value. The vectors are copied, as they may move before the backward pass. */
export const overSingularValue = (weight: Tensor, u: Tensor, v: Tensor, dim: number): Tensor =>
  scoped(() => P.div(weight, sum(P.mul(conj(clone(u)), matmul(asMatrix(weight, dim), clone(v))))));
