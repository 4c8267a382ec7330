// The dtype and the device of new tensors.
import { DTypeError, named } from "../errors.js";
import { table } from "../generated/table.js";
import { type Executor, intercept } from "../runtime/dispatch.js";
import { planLayouts } from "../runtime/frame.js";
import { checkDevice, placement } from "../runtime/placement.js";
import { scoped } from "../runtime/scope.js";
import { defaults } from "../tensor/default-dtype.js";
import { Tensor } from "../tensor/tensor.js";
import type { Device, DType } from "../types.js";
import { bind } from "./arguments.js";

/** The core makes float32 of integers that meet a fraction or a float function. This casts them before it sees them. */
function promoting(next: Executor): Executor {
  return {
    execute(op, inputs, attributes, rest) {
      const makesFloat =
        op.family === "pointwise" &&
        !inputs.some((input) => input instanceof Tensor && input._layout.info.isInexact) &&
        planLayouts(op, inputs, attributes, false)[0].info.name === "float32";
      if (!makesFloat) return next.execute(op, inputs, attributes, rest);
      return scoped(() => {
        const first = op === table.where ? 1 : 0;
        const floats = inputs.map((input, at) =>
          at === first || (at > first && input instanceof Tensor)
            ? next.execute(table.cast, [input], [defaults.dtype])
            : input,
        );
        return next.execute(op, floats, attributes, rest);
      });
    },
    executeInPlace: (op, inputs, attributes) => next.executeInPlace(op, inputs, attributes),
    create: (layout, bytes) => next.create(layout, bytes),
  };
}

/**
 * Sets the dtype that takes float32's place wherever none is given: in new tensors and layers, and in what integers
 * become in a float op. It is `float32`, `float64`, `float16` or `bfloat16`.
 */
export function setDefaultDtype(dtype: DType): void {
  const { d } = bind("setDefaultDtype", "d:DType", [dtype]);
  if (!/^b?float(16|32|64)$/.test(d))
    throw new DTypeError(`the default must be float32, float64, float16 or bfloat16, not ${d}`, "setDefaultDtype");
  defaults.dtype = d;
  intercept("promote", d === "float32" ? undefined : promoting);
}

/** Sets where new tensors go. `"webgpu"` needs an earlier `init`, which also sets this. */
export function setDefaultDevice(device: Device): void {
  placement.device = named("setDefaultDevice", () => checkDevice(device));
  placement.reason = "setDefaultDevice chose it";
}

/** Where new tensors go. */
export const getDefaultDevice = (): Device => placement.device;
