// The members of `Tensor` that need autograd or ops. `tensor/tensor.ts` declares and documents them.
import { dropGrad, exposeGrad, setGrad } from "../autograd/grad-field.js";
import { awaitsGradient, gradFnOf, requiresGrad, setRequiresGrad } from "../autograd/graph.js";
import { mode } from "../autograd/mode.js";
import { adjoint } from "../complex/ops.js";
import { AutogradError, blame, named, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { borrow, sequential } from "../ops/callbacks.js";
import { requireRank } from "../ops/dims.js";
import { applyOptions, upload } from "../ops/from-data.js";
import { jsonOf } from "../ops/json.js";
import { printed } from "../ops/print.js";
import type { NumberArray } from "../tensor/dtypes.js";
import { exposeValue, flatValues } from "../tensor/output.js";
import { Tensor, tensorHooks } from "../tensor/tensor.js";
import type { Callable, GradFn, TensorData, TensorJSON, TensorOptions } from "../types.js";

const members: ThisType<Tensor> = {
  get length(): number {
    return named("length", () => requireRank("the tensor", this, 1, Infinity).shape[0]);
  },

  get T(): Tensor {
    return named("T", () => P.permute(this, [...this.shape.keys()].reverse()));
  },

  get mT(): Tensor {
    return named("mT", () => P.transpose(requireRank("the tensor", this, 2, Infinity), -2, -1));
  },

  get mH(): Tensor {
    return named("mH", () => adjoint(this));
  },

  get value(): NumberArray {
    mode.observer?.read(this);
    return (this._extras?.value ?? exposeValue(this)) as NumberArray;
  },

  borrow<T>(fn: (elements: NumberArray) => T): T {
    return borrow(this, fn);
  },

  get requiresGrad(): boolean {
    return requiresGrad(this);
  },

  set requiresGrad(wanted: boolean) {
    setRequiresGrad(this, wanted);
  },

  get grad(): Tensor | undefined {
    return exposeGrad(this);
  },

  set grad(grad: Tensor | null | undefined) {
    setGrad(this, grad);
  },

  get gradFn(): GradFn | undefined {
    return gradFnOf(this);
  },

  get isLeaf(): boolean {
    return gradFnOf(this) === undefined;
  },

  [Symbol.iterator](): IterableIterator<Tensor> {
    return rowsOf(named("iterate", () => requireRank("the tensor", this, 1, Infinity)));
  },

  reduce(fn: (total: never, value: number, index: number) => unknown, ...initial: unknown[]): unknown {
    const values = named("reduce", () => {
      if (typeof fn !== "function") throw new ValueError(`fn must be a function, not ${showValue(fn)}`);
      if (this.numel + initial.length === 0) throw new ValueError("an empty tensor needs an initial value");
      mode.observer?.read(this);
      return flatValues(this);
    });
    const step = (total: unknown, value: number, index: number): never => fn(total as never, value, index) as never;
    return initial.length === 0 ? values.reduce(step) : values.reduce(step, initial[0]);
  },

  sequential(callables: readonly Callable[]): Tensor {
    return sequential(this, callables);
  },

  toString(): string {
    return printed(this);
  },

  [Symbol.toPrimitive](hint: string): number | string {
    if (hint !== "number") return this.toString();
    if (!awaitsGradient(this)) return Number(this.item());
    throw new AutogradError(
      "JavaScript's operators make a plain number of a tensor, which drops its gradient; write t.mul(0.5) for " +
        "0.5 * t, or t.item() where you want the number",
      "Number",
    );
  },

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.toString();
  },

  toJSON(): TensorJSON {
    return named("toJSON", () => jsonOf(this));
  },
};

function construct(data: TensorData, options: TensorOptions | undefined): Tensor {
  try {
    const made = upload(data, options);
    return applyOptions(
      made,
      data instanceof Tensor ? { ...options, device: options?.device ?? made.device } : options,
    );
  } catch (error) {
    throw blame(error, "tensor");
  }
}

function* rowsOf(tensor: Tensor): IterableIterator<Tensor> {
  for (let row = 0; row < tensor.shape[0]; row++) yield P.select(tensor, 0, row);
}

for (const key of Reflect.ownKeys(members)) {
  // The members of a class are not enumerable.
  Object.defineProperty(Tensor.prototype, key, { ...Object.getOwnPropertyDescriptor(members, key), enumerable: false });
}
tensorHooks.fromData = construct;
tensorHooks.dropGrad = dropGrad;
