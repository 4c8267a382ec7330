// One step of a recurrent network. The gates of a cell share one weight, in PyTorch's order.

import { type Arguments, bind, PLACEMENT, type Settings } from "../../api/arguments.js";
import { lowered } from "../../autograd/mode.js";
import { ShapeError, showShape, showValue, ValueError } from "../../errors.js";
import { zeros } from "../../ops/create.js";
import { linear } from "../../ops/products.js";
import { sameShape } from "../../tensor/layout.js";
import { Tensor } from "../../tensor/tensor.js";
import { Module } from "../module.js";
import { STEPS, type Step } from "./gates.js";
import { asOneOp, drawUniform, uniformParameter } from "./parameters.js";

/** @internal Refuses an input whose rank is neither `rank` nor, with a batch, one more. */
export function requireInput(input: Tensor, rank: number, features: number): void {
  if (!(input instanceof Tensor)) throw new ValueError(`the input must be a tensor, not ${showValue(input)}`);
  if ((input.ndim === rank || input.ndim === rank + 1) && input.shape.at(-1) === features) return;
  throw new ShapeError(
    `expected ${rank} or ${rank + 1} dims, the last of size ${features}, but the input has shape ${showShape(input.shape)}`,
  );
}

/** @internal The state that was given, checked against its shapes, or zeros. */
export function initialState(given: unknown, shapes: readonly (readonly number[])[], input: Tensor): Tensor[] {
  if (given == null) return shapes.map((shape) => lowered(zeros(shape, input.dtype)));
  const parts = Array.isArray(given) ? given : [given];
  if (parts.length !== shapes.length || !parts.every((part) => part instanceof Tensor)) {
    throw new ValueError(`the state must be ${shapes.length === 1 ? "a tensor" : "two tensors, [hidden, cell]"}`);
  }
  for (const [at, { shape }] of parts.entries()) {
    if (sameShape(shape, shapes[at])) continue;
    throw new ShapeError(`expected a state of shape ${showShape(shapes[at])}, not ${showShape(shape)}`);
  }
  return parts.map(lowered);
}

const SIZES = "inputSize:Int, hiddenSize:Int, bias:boolean=true";
const CELL = `${SIZES}, ${PLACEMENT}` as const;
const RNN_CELL = `${SIZES}, nonlinearity:"tanh"|"relu"="tanh", ${PLACEMENT}` as const;

/** The input is `[batch, inputSize]` or `[inputSize]`. A state that is left out is zero. */
export abstract class Cell extends Module {
  declare readonly inputSize: number;
  declare readonly hiddenSize: number;
  /** `[gates * hiddenSize, inputSize]` */
  declare weightIH: Tensor;
  /** `[gates * hiddenSize, hiddenSize]` */
  declare weightHH: Tensor;
  declare biasIH: Tensor | undefined;
  declare biasHH: Tensor | undefined;

  /** @internal */
  protected _build(gates: number, { bias, dtype, device: _, ...fields }: Settings<typeof CELL>): void {
    const { inputSize, hiddenSize } = Object.assign(this, fields);
    const make = (...rest: number[]): Tensor =>
      uniformParameter(this, [gates * hiddenSize, ...rest], hiddenSize, dtype);
    this.weightIH = make(inputSize);
    this.weightHH = make(hiddenSize);
    this.biasIH = bias ? make() : undefined;
    this.biasHH = bias ? make() : undefined;
  }

  /** Initialises the parameters again, in place. */
  resetParameters(): void {
    drawUniform(this.parameters(false), this.hiddenSize);
  }

  /** @internal */
  override _isPyTorchs(field: string): boolean {
    return /^(weight|bias)[IH]H$/.test(field);
  }

  /** @internal */
  protected _advance(step: Step, input: Tensor, given: unknown, parts: number): Tensor[] {
    return asOneOp(this, input, () => {
      requireInput(input, 1, this.inputSize);
      const state = initialState(given, Array(parts).fill([...input.shape.slice(0, -1), this.hiddenSize]), input);
      return step(linear(input, this.weightIH, this.biasIH), linear(state[0], this.weightHH, this.biasHH), state);
    });
  }
}

export class RNNCell extends Cell {
  declare nonlinearity: "tanh" | "relu";

  constructor(...args: Arguments<typeof RNN_CELL>) {
    super();
    this._build(1, bind(this, RNN_CELL, args));
  }

  forward(input: Tensor, hidden?: Tensor): Tensor {
    return this._advance(STEPS[this.nonlinearity], input, hidden, 1)[0];
  }
}

/** Its gates are reset, update and new. */
export class GRUCell extends Cell {
  constructor(...args: Arguments<typeof CELL>) {
    super();
    this._build(3, bind(this, CELL, args));
  }

  forward(input: Tensor, hidden?: Tensor): Tensor {
    return this._advance(STEPS.gru, input, hidden, 1)[0];
  }
}

/** Its gates are input, forget, cell and output. */
export class LSTMCell extends Cell {
  constructor(...args: Arguments<typeof CELL>) {
    super();
    this._build(4, bind(this, CELL, args));
  }

  forward(input: Tensor, state?: readonly [hidden: Tensor, cell: Tensor]): [hidden: Tensor, cell: Tensor];
  forward(input: Tensor, hidden: Tensor, cell: Tensor): [hidden: Tensor, cell: Tensor];
  forward(input: Tensor, state?: Tensor | readonly Tensor[], cell?: Tensor): Tensor[] {
    return this._advance(STEPS.lstm, input, cell === undefined ? state : [state, cell], 2);
  }
}
