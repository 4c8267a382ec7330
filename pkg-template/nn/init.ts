// `margay.nn.init`. Each initialiser writes into a tensor, unrecorded, and returns it.

import { type Arguments, bind, type Settings } from "../api/arguments.js";
import { assign } from "../autograd/call.js";
import { blame, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { eye, zeros } from "../ops/create.js";
import { deferred } from "../ops/deferred.js";
import { product, requireFloat, workingDType } from "../ops/dims.js";
import { normalStatic, uniformFor, wideUniform } from "../ops/random.js";
import { withGenerator } from "../ops/stream.js";
import { onDevice } from "../runtime/placement.js";
import { isComplexTensor } from "../tensor/complex.js";
import { scalarTensor } from "../tensor/input.js";
import { requireTensor, type Tensor } from "../tensor/tensor.js";
import type { DType, Generator, Operand } from "../types.js";
import { untracked } from "./gradients.js";
import { allocated, building, isStandIn } from "./stand-in.js";

type Initialiser<S> = <T extends Tensor>(tensor: T, ...args: Arguments<S>) => T;

function initialiser<S extends string>(
  name: string,
  signature: S,
  values: (tensor: Tensor, settings: Settings<S>) => Operand,
): Initialiser<S> {
  return (tensor, ...args) => {
    try {
      requireTensor(tensor);
      const settings = bind(name, signature, args);
      if (building.skipsWeights && isStandIn(tensor)) return tensor;
      onDevice(tensor.device, () =>
        untracked(() => {
          const source = values(tensor, settings);
          assign(allocated(tensor), source);
        }),
      );
      return tensor;
    } catch (error) {
      throw blame(error, name);
    }
  };
}

/** An initialiser that draws its values, and so also takes a generator. */
function randomInitialiser<S extends string>(
  name: string,
  signature: S,
  values: (tensor: Tensor, settings: Settings<S>) => Operand,
): Initialiser<`${S}, generator?:Generator`> {
  return initialiser(name, `${signature}, generator?:Generator`, (tensor, settings) =>
    withGenerator((settings as { generator?: Generator }).generator, () => values(tensor, settings as Settings<S>)),
  );
}

/** Narrow floats are drawn in float32 and rounded once. */
function drawnType(tensor: Tensor): DType {
  if (!isComplexTensor(tensor)) requireFloat(tensor);
  return workingDType(tensor);
}

const uniformWith = (tensor: Tensor, std: number): Tensor =>
  uniformFor(tensor.shape, -Math.sqrt(3) * std, Math.sqrt(3) * std, drawnType(tensor), tensor.dtype);
const normalWith = (tensor: Tensor, std: number): Tensor => normalStatic(tensor.shape, 0, std, drawnType(tensor));

function fans({ shape }: Tensor): { fanIn: number; fanOut: number } {
  if (shape.length < 2) throw new ShapeError(`a weight needs two dims or more, but has shape ${showShape(shape)}`);
  const field = product(shape.slice(2));
  return { fanIn: shape[1] * field, fanOut: shape[0] * field };
}

const LINEAR_MAPS = /^(linear|conv(Transpose|_transpose)?[123]d|sigmoid)$/;
const GAINS = new Map([
  ["tanh", 5 / 3],
  ["relu", Math.SQRT2],
  ["selu", 3 / 4],
]);

/** The factor on a weight's deviation that suits the function after it. `param` is the slope of `"leaky_relu"`. */
export function calculateGain(nonlinearity: string, param = 0.01): number {
  bind("calculateGain", "nonlinearity:string, param?:number", [nonlinearity, param, {}]);
  if (nonlinearity === "leaky_relu" || nonlinearity === "leakyRelu") return Math.sqrt(2 / (1 + param ** 2));
  const gain = LINEAR_MAPS.test(nonlinearity) ? 1 : GAINS.get(nonlinearity);
  if (gain === undefined) throw new ValueError(`no gain is known for ${showValue(nonlinearity)}`, "calculateGain");
  return gain;
}

function xavierStd(tensor: Tensor, gain: number): number {
  const { fanIn, fanOut } = fans(tensor);
  return gain * Math.sqrt(2 / (fanIn + fanOut));
}

const KAIMING = 'a:number=0, mode:"fan_in"|"fan_out"="fan_in", nonlinearity:string="leaky_relu"';

function kaimingStd(tensor: Tensor, { a, mode, nonlinearity }: Settings<typeof KAIMING>): number {
  return calculateGain(nonlinearity, a) / Math.sqrt(fans(tensor)[mode === "fan_in" ? "fanIn" : "fanOut"]);
}

/** Uniform on [`a`, `b`). */
export const uniform_ = /* @__PURE__ */ randomInitialiser("uniform_", "a:number=0, b:number=1", (tensor, { a, b }) =>
  uniformFor(tensor.shape, a, b, drawnType(tensor), tensor.dtype),
);

export const normal_ = /* @__PURE__ */ randomInitialiser(
  "normal_",
  "mean:number=0, std:number=1",
  (tensor, { mean, std }) => normalStatic(tensor.shape, mean, std, drawnType(tensor)),
);

/** Normal, given that the value is between `a` and `b`. */
export const truncNormal_ = /* @__PURE__ */ randomInitialiser(
  "truncNormal_",
  "mean:number=0, std:number=1, a:number=-2, b:number=2",
  (tensor, { mean, std, a, b }) => {
    requireFloat(tensor);
    if (!(std > 0 && a < b)) throw new ValueError(`needs std > 0 and a < b, but they are ${std}, ${a} and ${b}`);
    const [low, high] = [a, b].map((bound) =>
      onDevice("cpu", () => P.erf(scalarTensor((bound - mean) / (std * Math.SQRT2)))),
    );
    const quantiles = P.erfinv(P.lerp(low, high, wideUniform(tensor.shape)));
    return P.clamp(P.addScaled(mean, quantiles, std * Math.SQRT2), a, b);
  },
);

export const constant_ = /* @__PURE__ */ initialiser("constant_", "val:number", (_, { val }) => val);
export const zeros_ = /* @__PURE__ */ initialiser("zeros_", "", () => 0);
export const ones_ = /* @__PURE__ */ initialiser("ones_", "", () => 1);

/** The identity matrix, or as much of it as fits. */
export const eye_ = /* @__PURE__ */ initialiser("eye_", "", ({ shape, dtype }) => {
  if (shape.length !== 2) throw new ShapeError(`expected a matrix, not ${showShape(shape)}`);
  return eye(shape[0], shape[1], dtype);
});

/** The weight with which each group of a convolution passes on as many of its input channels as it can. */
export const dirac_ = /* @__PURE__ */ initialiser("dirac_", "groups:Int=1", ({ shape, dtype }, { groups }) => {
  const [outputs, inputs, ...kernel] = shape;
  if (kernel.length < 1 || kernel.length > 3) throw new ShapeError(`expected 3 to 5 dims, not ${showShape(shape)}`);
  if (groups < 1 || outputs % groups !== 0) throw new ValueError(`${groups} groups do not divide ${outputs} outputs`);
  const weight = zeros([groups, outputs / groups, inputs, ...kernel], dtype);
  const centres = kernel.reduce((part, size) => P.select(part, 3, size >> 1), weight);
  assign(P.diagonal(centres, 0, 1, 2), 1);
  return P.reshape(weight, shape);
});

/** Uniform, with the deviation `gain * sqrt(2 / (fanIn + fanOut))`. */
export const xavierUniform_ = /* @__PURE__ */ randomInitialiser("xavierUniform_", "gain:number=1", (tensor, { gain }) =>
  uniformWith(tensor, xavierStd(tensor, gain)),
);

/** Normal, with the deviation `gain * sqrt(2 / (fanIn + fanOut))`. */
export const xavierNormal_ = /* @__PURE__ */ randomInitialiser("xavierNormal_", "gain:number=1", (tensor, { gain }) =>
  normalWith(tensor, xavierStd(tensor, gain)),
);

/** Uniform, with the deviation `calculateGain(nonlinearity, a) / sqrt(fan)`. */
export const kaimingUniform_ = /* @__PURE__ */ randomInitialiser("kaimingUniform_", KAIMING, (tensor, settings) =>
  uniformWith(tensor, kaimingStd(tensor, settings)),
);

/** Normal, with the deviation `calculateGain(nonlinearity, a) / sqrt(fan)`. */
export const kaimingNormal_ = /* @__PURE__ */ randomInitialiser("kaimingNormal_", KAIMING, (tensor, settings) =>
  normalWith(tensor, kaimingStd(tensor, settings)),
);

/** Orthonormal rows, or columns if there are fewer of those, times `gain`. Dims after the first count as one. */
export const orthogonal_ = /* @__PURE__ */ randomInitialiser("orthogonal_", "gain:number=1", (tensor, { gain }) => {
  const [rows, columns] = [tensor.shape[0], fans(tensor).fanIn];
  requireFloat(tensor);
  // The GPU has no kernel for a large QR.
  return onDevice("cpu", () => {
    const tall = normalStatic([Math.max(rows, columns), Math.min(rows, columns)], 0, 1, workingDType(tensor));
    const [q, r] = deferred("qr")(tall) as Tensor[];
    // With these signs, every such matrix is equally likely.
    const signed = P.mul(q, P.mul(P.sign(P.diagonal(r, 0, 0, 1)), gain));
    return P.reshape(rows < columns ? P.transpose(signed, 0, 1) : signed, tensor.shape);
  });
});
