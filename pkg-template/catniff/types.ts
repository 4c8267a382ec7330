// The types that catniff's tensors are used with.
import type { Tensor as MargayTensor } from "../tensor/tensor.js";
import type { DType } from "../types.js";
import type { dtype } from "./dtypes.js";
import type { Tensor } from "./tensor.js";

/** A number, or array-likes of numbers nested to any depth. */
export type TensorValue = number | ArrayLike<TensorValue>;

/** A tensor of either entry point. A subclass that overrides methods fits the first type alone. */
export type AnyTensor = Tensor | MargayTensor;

/** What a method takes as an operand. A plain value takes the receiver's dtype. */
export type Other = AnyTensor | TensorValue;

export interface TensorOptions {
  /** Gives flat data a shape. */
  shape?: readonly number[] | undefined;
  /** With `offset`, describes a view of the data, in elements. */
  strides?: readonly number[] | undefined;
  offset?: number | undefined;
  /** The product of the shape. */
  numel?: number | undefined;
  /** `"float32"` unless given. margay's other dtypes work too. */
  dtype?: dtype | DType | undefined;
  device?: string | undefined;
  requiresGrad?: boolean | undefined;
  grad?: Tensor | undefined;
  children?: Tensor[] | undefined;
  gradFn?: (() => void) | undefined;
}

/** A function from a tensor to a tensor, or an object whose `forward` is one. */
export type Callable = ((input: Tensor) => Tensor) | { forward(input: Tensor): Tensor };

/** A device of the user's own. It supplies kernels by assigning methods on each tensor. */
export interface Backend {
  /** Moves a tensor to the device in place. */
  create(tensor: Tensor): void;
  /** Gives a tensor's counterpart on the device. */
  transfer(tensor: Tensor): Tensor;
}
