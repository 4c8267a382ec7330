// A module's tensor that is computed from others each time that it is read.
import { showValue, ValueError } from "../../errors.js";
import { Tensor } from "../../tensor/tensor.js";
import { requireModule } from "../layers/containers.js";
import { Module } from "../module.js";

/** @internal The getter of a computed field. */
export const getterOf = (module: Module, name: string): (() => unknown) | undefined =>
  Object.getOwnPropertyDescriptor(module, name)?.get;

/** @internal The tensor in one of a module's fields. */
export function tensorAt(module: Module, name: string): Tensor {
  requireModule(module);
  const tensor: unknown = typeof name === "string" ? Reflect.get(module, name) : undefined;
  if (tensor instanceof Tensor) return tensor;
  throw new ValueError(`${module.constructor.name} has no tensor ${showValue(name)}`);
}

/** @internal As `tensorAt`, for a field that is about to become a computed one. */
export function storedAt(module: Module, name: string): Tensor {
  if (module instanceof Module && getterOf(module, name) !== undefined)
    throw new ValueError(`${showValue(name)} is already computed from other tensors`);
  return tensorAt(module, name);
}

/** @internal The field is not enumerable, so no walk finds it. Its functions use `this`, so they suit a copy of the module. */
export function defineComputed(
  module: Module,
  name: string,
  get: (this: Module) => Tensor,
  set?: (this: Module, value: Tensor) => void,
): void {
  const refuse = (): never => {
    throw new ValueError(`${showValue(name)} is computed from other tensors, so it cannot be assigned`);
  };
  Object.defineProperty(module, name, { get, set: set ?? refuse, enumerable: false, configurable: true });
}

/** @internal Makes a computed field an ordinary one again. As in PyTorch, it then comes last. */
export function defineStored(module: Module, name: string, tensor: Tensor): void {
  Reflect.deleteProperty(module, name);
  Reflect.set(module, name, tensor);
}

/** @internal Has more of a module's fields spelt with underscores for PyTorch. */
export function spellForPyTorch(module: Module, isPyTorchs: (field: string) => boolean): void {
  const earlier = module._isPyTorchs;
  const value = function (this: Module, field: string): boolean {
    return isPyTorchs(field) || earlier.call(this, field);
  };
  Object.defineProperty(module, "_isPyTorchs", { value, configurable: true });
}
