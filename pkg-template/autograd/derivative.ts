// How a derivative is declared, and the node that applies one.

import { table } from "../generated/table.js";
import { execute } from "../runtime/dispatch.js";
import type { Inputs } from "../runtime/frame.js";
import { onDevice, placement } from "../runtime/placement.js";
import { scalarTensor } from "../tensor/input.js";
import type { Layout } from "../tensor/layout.js";
import { Tensor } from "../tensor/tensor.js";
import type { Scalar } from "../types.js";
import { anyRequiresGrad, attach, edgesOf, Saved } from "./graph.js";
import { mode } from "./mode.js";
import { type Grads, Node, type Stored } from "./node.js";

/** What a formula can ask to have saved: the first six inputs, and the first two results. */
const SAVEABLE = ["a", "b", "c", "d", "e", "f", "out", "out2"];
const FIRST_RESULT = 6;

/** What a formula sees. Of the tensors, it may read only those that it declared. A number arrives as a 0-d float64. */
export interface Context<Attributes> {
  readonly a: Tensor;
  readonly b: Tensor;
  readonly c: Tensor;
  readonly d: Tensor;
  readonly e: Tensor;
  readonly f: Tensor;
  readonly out: Tensor;
  readonly out2: Tensor;
  readonly attributes: Attributes;
  /** The shape of an input; empty for a number. */
  shape(input: number): readonly number[];
  strides(input: number): readonly number[];
  /** Whether an optional input was given. */
  has(input: number): boolean;
}

export interface Derivative<Attributes> {
  /** What to save, as bits in the order of `SAVEABLE`, for the inputs that have a node. */
  saves(next: readonly unknown[]): number;
  backward(grad: Tensor, context: Context<Attributes>, needs: readonly boolean[]): Grads;
  /** See `Node.addInto`. */
  addInto?(total: Tensor, grad: Tensor, context: Context<Attributes>): void;
}

/** The gradient of one input. */
export interface Partial<Attributes> {
  readonly saves: number;
  formula(grad: Tensor, context: Context<Attributes>): Tensor;
}

const maskOf = (uses: string): number =>
  SAVEABLE.reduce((mask, name, bit) => mask | (Number(uses.split(" ").includes(name)) << bit), 0);

/** One input's gradient, from the result's and from the tensors that `uses` names, such as `"b out"`. */
export function wrt<Attributes>(uses: string, formula: Partial<Attributes>["formula"]): Partial<Attributes> {
  return { saves: maskOf(uses), formula };
}

/** A derivative with a formula for each input, or `null` where no gradient flows. */
export function each<Attributes>(...partials: (Partial<Attributes> | null)[]): Derivative<Attributes> {
  return {
    saves: (next) =>
      partials.reduce((mask, partial, at) => (partial !== null && next[at] ? mask | partial.saves : mask), 0),
    backward: (grad, context, needs) =>
      partials.map((partial, at) => (needs[at] ? partial?.formula(grad, context) : undefined)),
  };
}

/** A derivative that gives all the inputs' gradients together. */
export function joint<Attributes>(uses: string, backward: Derivative<Attributes>["backward"]): Derivative<Attributes> {
  const mask = maskOf(uses);
  return { saves: () => mask, backward };
}

/** How every node saves a tensor, so that a checkpoint can compute it again instead. */
export const store = (tensor: Tensor): Stored => (mode.saver === null ? new Saved(tensor) : mode.saver(tensor));

/** The op that a node needs for complex gradients. `derivatives/index.ts` supplies it. */
export const complexFormulas = {} as { conj(input: Tensor): Tensor };

export class OpNode<Attributes> extends Node implements Context<Attributes> {
  readonly attributes: Attributes;
  private readonly op: string;
  readonly derivative: Derivative<Attributes>;
  /** A layout for a tensor, `null` for a number, and `undefined` for an absent input. */
  private readonly layouts: (Layout | null | undefined)[];
  private saved: (Stored | Scalar | undefined)[] | null = null;

  constructor(op: string, derivative: Derivative<Attributes>, inputs: Inputs, attributes: Attributes) {
    const [next, resultIndices] = edgesOf(inputs);
    super(next, resultIndices);
    this.op = op;
    this.derivative = derivative;
    this.attributes = attributes;
    this.layouts = inputs.map((input) =>
      input instanceof Tensor ? input._layout : input === undefined ? undefined : null,
    );
  }

  get name(): string {
    return `${this.op[0].toUpperCase()}${this.op.slice(1)}Backward`;
  }

  save(inputs: Inputs, result: Tensor, second: Tensor | undefined): void {
    const mask = this.derivative.saves(this.next);
    if (mask === 0) return;
    this.saved = [];
    for (let bit = 0; mask >> bit !== 0; bit++) {
      const value = bit < FIRST_RESULT ? inputs[bit] : bit === FIRST_RESULT ? result : second;
      this.saved.push((mask & (1 << bit)) === 0 ? undefined : value instanceof Tensor ? store(value) : value);
    }
  }

  private unpack(bit: number): Tensor {
    const value = this.saved?.[bit];
    if (value === undefined) throw new Error(`${this.name} reads ${SAVEABLE[bit]}, which it did not save`);
    if (typeof value === "object") return value.unpack(this);
    if (placement.device === "cpu") return scalarTensor(Number(value));
    // It stays with the host, and a float64 would take an op on 0-d tensors off the GPU.
    const isWide = /float64|complex128/.test(this.results[0].info.name);
    return onDevice("cpu", () =>
      isWide ? scalarTensor(Number(value)) : execute(table.cast, [Number(value)], ["float32"]),
    );
  }

  get a(): Tensor {
    return this.unpack(0);
  }

  get b(): Tensor {
    return this.unpack(1);
  }

  get c(): Tensor {
    return this.unpack(2);
  }

  get d(): Tensor {
    return this.unpack(3);
  }

  get e(): Tensor {
    return this.unpack(4);
  }

  get f(): Tensor {
    return this.unpack(5);
  }

  get out(): Tensor {
    return this.unpack(6);
  }

  get out2(): Tensor {
    return this.unpack(7);
  }

  shape(input: number): readonly number[] {
    return this.layouts[input]?.shape ?? [];
  }

  strides(input: number): readonly number[] {
    return this.layouts[input]?.strides ?? [];
  }

  has(input: number): boolean {
    return this.layouts[input] !== undefined;
  }

  backward(grads: Grads, needs: readonly boolean[]): Grads {
    const grad = grads[0] as Tensor;
    if (grad._layout.info.part === null || this.saved === null) return this.derivative.backward(grad, this, needs);
    // A formula multiplies by an analytic function's slope, and a complex gradient takes that slope's conjugate.
    const { conj } = complexFormulas;
    return this.derivative.backward(conj(grad), this, needs).map((result) => result && conj(result));
  }

  override addInto(total: Tensor, grads: Grads): boolean {
    this.derivative.addInto?.(total, grads[0] as Tensor, this);
    return this.derivative.addInto !== undefined;
  }

  override release(): void {
    if (this.saved !== null) for (const value of this.saved) if (typeof value === "object") value.release();
  }
}

/** Whether an op on these inputs has to be recorded. */
export function shouldRecord(inputs: readonly unknown[]): boolean {
  return mode.recording && anyRequiresGrad(inputs);
}

/**
 * Records that `result`, which was computed with nothing recorded, came from `inputs`. Only the first result is
 * differentiable; `second` is there to be saved.
 */
export function record<Attributes>(
  op: string,
  derivative: Derivative<Attributes>,
  inputs: Inputs,
  attributes: Attributes,
  result: Tensor,
  second?: Tensor,
): Tensor {
  if (result._layout.info.isInexact && shouldRecord(inputs)) {
    const node = new OpNode(op, derivative, inputs, attributes);
    attach(result, node);
    node.save(inputs, result, second);
  } else {
    mode.observer?.derive(inputs, result);
  }
  return result;
}
