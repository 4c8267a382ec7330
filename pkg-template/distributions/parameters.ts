// Turns the numbers, arrays and tensors that a user gives into float tensors of one dtype on one device.
import { DTypeError } from "../errors.js";
import * as m from "../generated/namespaces/root.js";
import { tensor } from "../ops/create.js";
import { promoteAll } from "../ops/dims.js";
import { placement } from "../runtime/placement.js";
import { Tensor } from "../tensor/tensor.js";
import type { Device, DType, TensorLike } from "../types.js";

/** Where a distribution computes. */
export interface Placement {
  readonly dtype: DType;
  readonly device: Device;
}

/** Plain data follows the tensors beside it. A `Float64Array` counts as a tensor for the dtype. */
export function placementOf(values: readonly unknown[]): Placement {
  const tensors = values.filter((value) => value instanceof Tensor);
  if (tensors.some((value) => value.isComplex())) throw new DTypeError("not defined for complex tensors");
  const dtypes = tensors.filter((value) => value.isFloatingPoint()).map(({ dtype }) => dtype);
  if (values.some((value) => value instanceof Float64Array)) dtypes.push("float64");
  const device = tensors.find(({ device }) => device !== "cpu")?.device ?? tensors[0]?.device ?? placement.device;
  return { dtype: dtypes.length > 0 ? promoteAll(dtypes) : m.finfo().dtype, device };
}

/** A tensor that is in place already is itself, so that a distribution sees an optimiser's later steps on it. */
export function placed(value: TensorLike, { dtype, device }: Placement): Tensor {
  if (typeof value !== "object") return m.full([], value, { dtype, device });
  if (!(value instanceof Tensor)) return tensor(value, { dtype, device });
  return value.to(value.ndim === 0 ? device : value.device, dtype);
}
