// Copies, devices, printing and the backward pass.

import { blame, ShapeError, showShape, ValueError } from "../../errors.js";
import { clone, contiguous, detach } from "../../ops/convert.js";
import { rebind } from "../../ops/rebind.js";
import { scoped, track, unscoped } from "../../runtime/scope.js";
import { sameShape } from "../../tensor/layout.js";
import { Tensor as MargayTensor } from "../../tensor/tensor.js";
import type { DType } from "../../types.js";
import { adopt, defineMethod, defineMethods } from "../apply.js";
import { backward } from "../backward.js";
import { backendFor, moveTo, requireSameDevice } from "../devices.js";
import { castWrapping } from "../input.js";
import { toTensor } from "../operands.js";
import { print } from "../print.js";
import { Tensor } from "../tensor.js";
import type { Callable, Other, TensorValue } from "../types.js";

interface Copies {
  /** A dense copy, which stays in the graph. */
  clone(): Tensor;
  /** The tensor itself if its elements are in row-major order, else a copy in which they are. */
  contiguous(): Tensor;
  /** The tensor in another dtype, or itself if it has that one. */
  cast(dtype: DType): Tensor;
}

interface Detach {
  /** A view outside the graph. */
  detach(): Tensor;
}

interface Direct {
  /**
   * Gives a `grad` to every tensor that this one was computed from, starting from ones. The old ones are dropped, unless
   * `zeroGrad` is false. The graph survives.
   */
  backward(options?: { zeroGrad?: boolean | undefined }): void;
  /**
   * Rebinds this tensor to the storage, dtype and device of another of its shape. Nothing is recorded, and earlier views
   * keep the old numbers.
   */
  replace(other: Other): Tensor;
  /** The tensor on a device: what that back end's `transfer` gives. */
  to(device: string): Tensor;
  /** Moves the tensor in place, through that back end's `create`. */
  to_(device: string): Tensor;
  /** A tensor unchanged, and a plain value as a tensor with this one's dtype and device. */
  handleOther(other: Tensor | TensorValue, forceSameDevice?: boolean): Tensor;
  /** Every digit of every element. */
  toString(): string;
}

export interface DataMethods extends Copies, Detach, Direct {
  /** Passes this tensor through each function, or object with a `forward` method, in turn. */
  sequential(callables: readonly Callable[]): Tensor;
}

/** Rebinds a tensor to the elements of another, or of a plain value. */
function replace(tensor: MargayTensor, other: Other): void {
  scoped(() => {
    const source = toTensor(other, tensor.dtype);
    if (!sameShape(source.shape, tensor.shape))
      throw new ShapeError(`cannot replace a tensor of shape ${showShape(tensor.shape)} by ${showShape(source.shape)}`);
    rebind(tensor, source);
  });
  if (tensor instanceof Tensor && other instanceof MargayTensor) tensor._device = other.device;
}

defineMethods<Copies>({ clone, contiguous, cast: castWrapping });
defineMethods<Detach>({ detach }, "view");

const direct: Direct & ThisType<Tensor> = {
  backward(options = {}) {
    if (typeof options !== "object" || options instanceof MargayTensor || Array.isArray(options))
      throw new ValueError("expected { zeroGrad }; to start from a gradient, multiply by it first");
    backward(this, options?.zeroGrad ?? true);
  },
  replace(other) {
    replace(this, other);
    return this;
  },
  to(device) {
    if (device !== "cpu") return unscoped(() => backendFor(this, device).transfer(this));
    if (this._device === "cpu") return this;
    return scoped(() => track(adopt(clone(this))) as Tensor);
  },
  to_(device) {
    moveTo(this, device);
    return this;
  },
  handleOther(other, forceSameDevice = true) {
    if (!(other instanceof MargayTensor))
      return new Tensor(other as TensorValue, { dtype: this.dtype, device: this._device });
    if (forceSameDevice) requireSameDevice(this, other);
    return other as Tensor;
  },
  toString() {
    return print(this);
  },
};

// `console.log` keeps margay's summary, as every digit of a large tensor is of no use there.
defineMethod(Symbol.for("nodejs.util.inspect.custom"), MargayTensor.prototype.toString);

for (const [name, method] of Object.entries(direct)) {
  defineMethod(name, function (...values: unknown[]) {
    try {
      return method.apply(this, values);
    } catch (error) {
      throw blame(error, name);
    }
  });
}
