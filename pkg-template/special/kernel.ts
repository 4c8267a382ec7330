// Runs the special functions of the second wasm module.

import { withRecording } from "../autograd/mode.js";
import { AutogradError, DTypeError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { kernel } from "../linalg/module.js";
import { recordOne } from "../linalg/record.js";
import { cast } from "../ops/convert.js";
import { commonShape } from "../ops/dims.js";
import { operandAs, resultType } from "../ops/promotion.js";
import { isComplexTensor } from "../tensor/complex.js";
import { getDefaultDtype } from "../tensor/default-dtype.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Operand } from "../types.js";

/** In the order of `linalg/src/special.rs`. */
const FUNCTIONS = [
  ...(["erfcx", "logNdtr", "ndtri", "i0", "i0e", "i1", "i1e", "j0", "j1", "y0", "y1", "k0e", "k1e", "airyAi"] as const),
  ...(["zeta", "igamma", "igammac", "chebyshevT", "chebyshevU", "chebyshevV", "chebyshevW"] as const),
  ...(["hermiteH", "hermiteHe", "laguerre", "legendre"] as const),
];
export type Name = (typeof FUNCTIONS)[number];

const SPECIAL = kernel("special", ([x], name: Name) => ({
  batch: x,
  values: [FUNCTIONS.indexOf(name)],
  results: [[0, [], "same"]],
  whole: true,
}));

/** Applies a formula to operands that have been promoted to a float and broadcast. Narrow floats work in float32. */
export function onFloats(operands: readonly Operand[], formula: (...floats: Tensor[]) => Tensor): Tensor {
  if (operands.some(isComplexTensor)) throw new DTypeError("not defined for complex tensors");
  const met = resultType(operands[0], operands[operands.length - 1]);
  const common = dtypeInfo(met).isFloat ? met : getDefaultDtype();
  const floats = operands.map((operand) => operandAs(operand, common === "float64" ? common : "float32"));
  const shape = commonShape(floats.map((float) => float.shape));
  return cast(formula(...floats.map((float) => P.expand(float, shape))), common);
}

/** A function of `x` whose slope follows from `x` and its value. */
export function withSlope(
  name: string,
  x: Tensor,
  compute: () => Tensor,
  slope: (x: Tensor, y: Tensor) => Tensor,
): Tensor {
  const y = withRecording(false, compute);
  return recordOne(name[0].toUpperCase() + name.slice(1), [x], y, [x, y], (g, saved) => [
    P.mul(g, slope(saved[0], saved[1])),
  ]);
}

/** A kernel's function of one argument. */
export const unary = (name: Name, input: Tensor, slope: (x: Tensor, y: Tensor) => Tensor): Tensor =>
  onFloats([input], (x) => withSlope(name, x, () => SPECIAL([x], name)[0], slope));

/** As `onFloats`, for a function whose gradient is not implemented. Asking for it is an error, and not a zero. */
export function withoutSlope(operands: readonly Operand[], formula: (...floats: Tensor[]) => Tensor): Tensor {
  return onFloats(operands, (...floats) =>
    recordOne(
      "Special",
      floats,
      withRecording(false, () => formula(...floats)),
      [],
      () => {
        throw new AutogradError(
          "Bessel functions, Airy functions and orthogonal polynomials have no gradient; detach() their input",
        );
      },
    ),
  );
}

/** A kernel's function, with no gradient. */
export const constant = (name: Name, ...operands: Operand[]): Tensor =>
  withoutSlope(operands, (...floats) => SPECIAL(floats, name)[0]);

/** A kernel's function of two arguments, with a slope in the second alone. */
export function binary(name: Name, first: Operand, second: Operand, slope: (a: Tensor, x: Tensor) => Tensor): Tensor {
  return onFloats([first, second], (...floats) =>
    recordOne(name[0].toUpperCase() + name.slice(1), floats, SPECIAL(floats, name)[0], floats, (g, [a, x], needs) => {
      if (needs[0]) throw new AutogradError(`${name} has no gradient in its first argument`);
      return [undefined, P.mul(g, slope(a, x))];
    }),
  );
}
