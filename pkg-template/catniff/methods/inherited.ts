// The methods that only margay has. They keep margay's meaning, and give catniff's tensors back.
import type { TensorMethods } from "../../generated/ops.js";
import { Tensor as MargayTensor } from "../../tensor/tensor.js";
import type { ValuesAndIndices } from "../../types.js";
import { apply, defineMethod } from "../apply.js";
import { Tensor } from "../tensor.js";

type Swapped<Result> = Result extends MargayTensor
  ? Tensor
  : Result extends ValuesAndIndices
    ? [values: Tensor, indices: Tensor] & { values: Tensor; indices: Tensor }
    : Result extends [MargayTensor, MargayTensor]
      ? [Tensor, Tensor] & { [Name in Exclude<keyof Result, keyof unknown[] | "0" | "1">]: Tensor }
      : Result extends MargayTensor[]
        ? Tensor[]
        : Result;

/** A method with catniff's tensors in the results of its last four signatures. */
type Rebound<Method> = Method extends {
  (...values: infer A): infer RA;
  (...values: infer B): infer RB;
  (...values: infer C): infer RC;
  (...values: infer D): infer RD;
}
  ? {
      (...values: A): Swapped<RA>;
      (...values: B): Swapped<RB>;
      (...values: C): Swapped<RC>;
      (...values: D): Swapped<RD>;
    }
  : Method;

export type Inherited<Own> = { [Name in Exclude<keyof TensorMethods, Own>]: Rebound<TensorMethods[Name]> } & {
  readonly T: Tensor;
  readonly mT: Tensor;
  [Symbol.iterator](): IterableIterator<Tensor>;
};

type Method = (this: MargayTensor, ...values: unknown[]) => unknown;

/** These make no tensor of their own. */
const LEFT_ALONE = ["borrow", "constructor", "dispose", "item", "reduce", "sequential", "toJSON", "val"];
/** The fields that are views. */
const VIEWS = ["T", "mT"];

function wrapped(name: string, method: Method): (this: Tensor, ...values: unknown[]) => unknown {
  const body = (input: MargayTensor, ...values: unknown[]): unknown => method.apply(input, values);
  return function (...values) {
    return apply<unknown, [MargayTensor, ...unknown[]]>(name, body, [this, ...values], "view");
  };
}

export function inheritMethods(): void {
  const { prototype } = MargayTensor;
  for (const name of Object.getOwnPropertyNames(prototype)) {
    if (Object.hasOwn(Tensor.prototype, name) || LEFT_ALONE.includes(name)) continue;
    const descriptor = Object.getOwnPropertyDescriptor(prototype, name) as PropertyDescriptor;
    if (typeof descriptor.value === "function") defineMethod(name, wrapped(name, descriptor.value));
    else if (descriptor.get !== undefined && VIEWS.includes(name))
      Object.defineProperty(Tensor.prototype, name, { ...descriptor, get: wrapped(name, descriptor.get) });
  }
  defineMethod(Symbol.iterator, function* (this: Tensor) {
    for (let row = 0; row < this.length; row++) yield this.select(0, row);
  });
}
