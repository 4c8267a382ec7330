// Calls a script's function for each element.

import { detachedAlias } from "../autograd/graph.js";
import { showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { track, unscoped } from "../runtime/scope.js";
import { synchronous } from "../runtime/synchronous.js";
import { copyElements } from "../tensor/output.js";
import type { Tensor as MargayTensor } from "../tensor/tensor.js";
import type { DType } from "../types.js";
import { broadcastShapes, padShape } from "./arrays.js";
import { commonDType } from "./dtypes.js";
import { fromValue } from "./input.js";
import { toTensor } from "./operands.js";
import type { Other } from "./types.js";

function numbersOf(input: MargayTensor, shape: readonly number[]): Float64Array {
  return copyElements(P.cast(P.expand(track(detachedAlias(input)), shape), "float64")) as Float64Array;
}

function mapped(op: unknown, shape: readonly number[], dtype: DType, compute: () => Float64Array): MargayTensor {
  if (typeof op !== "function") throw new ValueError(`expected a function, not ${showValue(op)}`);
  return P.cast(P.view(fromValue(unscoped(compute), dtype), shape), dtype);
}

export function mapOne(input: MargayTensor, op: (value: number) => number): MargayTensor {
  const numbers = numbersOf(input, input.shape);
  return mapped(op, input.shape, input.dtype, () => numbers.map((value) => synchronous(op(value))));
}

export function mapTwo(a: MargayTensor, other: Other, op: (a: number, b: number) => number): MargayTensor {
  const b = toTensor(other, a.dtype);
  const [, , shapeA, shapeB] = padShape(a.strides, b.strides, a.shape, b.shape);
  const shape = broadcastShapes(shapeA, shapeB);
  const [left, right] = [numbersOf(a, shape), numbersOf(b, shape)];
  return mapped(op, shape, commonDType([a, b]), () => left.map((value, at) => synchronous(op(value, right[at]))));
}
