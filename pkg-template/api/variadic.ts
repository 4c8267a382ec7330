// Methods whose declaration ends in a rest parameter. They have no keyword options, and `null` is a value like any other.
import { Tensor } from "../tensor/tensor.js";
import { Op } from "./publish.js";

/** Installs a function of a tensor and any number of items, which it checks for itself, as a method under each name. */
export function asVariadicMethod(body: (input: Tensor, ...items: never[]) => unknown, ...names: string[]): void {
  const op = new Op(names[0], (input: Tensor, items: never[]) => body(input, ...items), "input:Tensor,items:unchecked");
  const method = function (this: Tensor, ...items: unknown[]): unknown {
    return op.invoke([this, items]);
  };
  for (const name of names)
    Object.defineProperty(Tensor.prototype, name, { value: method, writable: true, configurable: true });
}
