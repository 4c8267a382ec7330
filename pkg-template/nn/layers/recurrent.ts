// Recurrent networks over whole sequences.

import { type Arguments, bind, MAX_LAYERS, PLACEMENT, type Settings } from "../../api/arguments.js";
import { ShapeError, showShape, ValueError } from "../../errors.js";
import * as F from "../../generated/namespaces/nn.functional.js";
import * as P from "../../generated/primitives.js";
import { cat, stack } from "../../ops/join.js";
import { linear } from "../../ops/products.js";
import { split, unbind } from "../../ops/split.js";
import { scoped } from "../../runtime/scope.js";
import type { Tensor } from "../../tensor/tensor.js";
import { Module } from "../module.js";
import { PackedSequence, sizesOf } from "../packed.js";
import { initialState, requireInput } from "./cells.js";
import { STEPS, type Step } from "./gates.js";
import { asOneOp, drawUniform, uniformParameter } from "./parameters.js";
import { repeatedLinear } from "./repeated-linear.js";

const SIZES = "inputSize:Int, hiddenSize:Int, numLayers:Int=1";
const LAYOUT = "bias:boolean=true, batchFirst:boolean=false, dropout:number=0, bidirectional:boolean=false";
const GRU_SETTINGS = `${SIZES}, ${LAYOUT}, ${PLACEMENT}` as const;
const RNN_SETTINGS = `${SIZES}, nonlinearity:"tanh"|"relu"="tanh", ${LAYOUT}, ${PLACEMENT}` as const;
const LSTM_SETTINGS = `${SIZES}, ${LAYOUT}, projSize:Int=0, ${PLACEMENT}` as const;

const suffixOf = (layer: number, direction: number): string => `L${layer}${direction === 1 ? "Reverse" : ""}`;

/** Some sequences of each part of a state. */
const rowsOf = (state: readonly Tensor[], start: number, end: number): Tensor[] =>
  state.map((part) => P.slice(part, 0, start, end, 1));
const joinRows = (states: readonly Tensor[][]): Tensor[] =>
  states[0].map((_, part) => cat(states.map((state) => state[part])));

/** The input of a recurrent layer. Its output has the same form. */
type Sequences = Tensor | PackedSequence;

/**
 * The input is `[length, batch, inputSize]`, `[batch, length, inputSize]` with `batchFirst`, or `[length, inputSize]`.
 * It may also be a `PackedSequence`, and then the output is one, and each final state is from its sequence's own end.
 * A state is `[numLayers * directions, batch, hiddenSize]`, and zero if it is left out. `forward` gives the last
 * layer's output at each step, and the final state.
 */
export abstract class Recurrent extends Module {
  /** Named as in PyTorch: `weightIhL0`, `weightHhL1Reverse`, `biasIhL0`. */
  [parameter: `${"weight" | "bias"}${"Ih" | "Hh" | "Hr"}${string}`]: Tensor;
  declare readonly inputSize: number;
  declare readonly hiddenSize: number;
  declare readonly numLayers: number;
  declare readonly bidirectional: boolean;
  /** The size that an LSTM projects its hidden state to; 0 for no projection. */
  readonly projSize: number = 0;
  declare batchFirst: boolean;
  /** In training, the dropout between layers. */
  declare dropout: number;

  private get directions(): number {
    return this.bidirectional ? 2 : 1;
  }

  /** @internal */
  protected _build(gates: number, { bias, dtype, device: _, ...fields }: Settings<typeof GRU_SETTINGS>): void {
    const { inputSize, hiddenSize, numLayers, projSize, dropout } = Object.assign(this, fields);
    const refuse = (message: string): never => {
      throw new ValueError(message, this.constructor.name);
    };
    if (hiddenSize < 1 || numLayers < 1) refuse(`hiddenSize ${hiddenSize} and numLayers ${numLayers} must be positive`);
    if (numLayers > MAX_LAYERS) refuse(`numLayers must be a whole number up to ${MAX_LAYERS}, not ${numLayers}`);
    if (projSize < 0 || projSize >= hiddenSize) refuse(`projSize must be from 0 to below hiddenSize, not ${projSize}`);
    if (!(dropout >= 0 && dropout <= 1)) refuse(`dropout must be from 0 to 1, not ${dropout}`);
    const make = (...shape: number[]): Tensor => uniformParameter(this, shape, hiddenSize, dtype);
    const [rows, outputSize] = [gates * hiddenSize, projSize || hiddenSize];
    for (let layer = 0; layer < numLayers; layer++) {
      for (let direction = 0; direction < this.directions; direction++) {
        const suffix = suffixOf(layer, direction);
        this[`weightIh${suffix}`] = make(rows, layer === 0 ? inputSize : this.directions * outputSize);
        this[`weightHh${suffix}`] = make(rows, outputSize);
        if (bias) this[`biasIh${suffix}`] = make(rows);
        if (bias) this[`biasHh${suffix}`] = make(rows);
        if (projSize > 0) this[`weightHr${suffix}`] = make(projSize, hiddenSize);
      }
    }
  }

  /** Initialises the parameters again, in place. */
  resetParameters(): void {
    drawUniform(this.parameters(false), this.hiddenSize);
  }

  /** @internal */
  override _isPyTorchs(field: string): boolean {
    return /^(weight|bias)(Ih|Hh|Hr)L\d+(Reverse)?$/.test(field);
  }

  /** One layer in one direction: its outputs, then its final state. A packed input has `sizes[time]` rows for each step. */
  private sweep(
    step: Step,
    input: Tensor,
    start: Tensor[],
    layer: number,
    direction: number,
    sizes?: number[],
  ): Tensor[] {
    const suffix = suffixOf(layer, direction);
    const steps = sizes?.length ?? input.shape[0];
    const fromHidden = repeatedLinear(steps, this[`weightHh${suffix}`], this[`biasHh${suffix}`]);
    const project = this.projSize > 0 ? repeatedLinear(steps, this[`weightHr${suffix}`]) : undefined;
    // The input's share of the gates takes one product for all steps.
    const all = linear(input, this[`weightIh${suffix}`], this[`biasIh${suffix}`]);
    const shares = sizes === undefined ? unbind(all, 0) : split(all, sizes);
    const outputs: Tensor[] = Array(shares.length);
    let state = sizes !== undefined && direction === 1 ? rowsOf(start, 0, sizes[sizes.length - 1]) : start;
    // Going forward, packed sequences end and leave their states here, shortest first. Going back, they join the batch.
    const ended: Tensor[][] = [];
    for (let count = 0; count < shares.length; count++) {
      const time = direction === 1 ? shares.length - 1 - count : count;
      const [have, need] = [state[0].shape[0], sizes?.[time] ?? state[0].shape[0]];
      if (need < have) {
        ended.push(rowsOf(state, need, have));
        state = rowsOf(state, 0, need);
      } else if (need > have) {
        state = joinRows([state, rowsOf(start, have, need)]);
      }
      state = scoped(() => {
        const [hidden, ...rest] = step(shares[time], fromHidden(state[0]), state);
        return [project?.(hidden) ?? hidden, ...rest];
      });
      outputs[time] = state[0];
    }
    return sizes === undefined ? [stack(outputs), ...state] : [cat(outputs), ...joinRows([state, ...ended.reverse()])];
  }

  /** All the layers: the last one's outputs, then each part of the final state. */
  private sweepAll(step: Step, input: Tensor, state: Tensor[], sizes?: number[]): Tensor[] {
    const starts = state.map((part) => unbind(part, 0));
    const ends: Tensor[][] = [];
    let sequence = input;
    for (let layer = 0; layer < this.numLayers; layer++) {
      if (layer > 0) sequence = F.dropout(sequence, this.dropout, this.training);
      const outputs: Tensor[] = [];
      for (let direction = 0; direction < this.directions; direction++) {
        const start = starts.map((part) => part[ends.length]);
        const [output, ...end] = scoped(() => this.sweep(step, sequence, start, layer, direction, sizes));
        outputs.push(output);
        ends.push(end);
      }
      sequence = outputs.length === 1 ? outputs[0] : cat(outputs, -1);
    }
    return [sequence, ...starts.map((_, part) => stack(ends.map((end) => end[part])))];
  }

  private firstState(given: unknown, parts: number, batch: readonly number[], input: Tensor): Tensor[] {
    const shapes = [this.projSize || this.hiddenSize, this.hiddenSize].map((size) => [
      this.numLayers * this.directions,
      ...batch,
      size,
    ]);
    return initialState(given, shapes.slice(0, parts), input);
  }

  /** States are given and returned in the order of the batch, and the sweeps take them in the order by length. */
  private unrollPacked(step: Step, input: PackedSequence, given: unknown, parts: number): Sequences[] {
    const [{ data, sortedIndices, unsortedIndices }, sizes] = [input, sizesOf(input)];
    if (data.ndim !== 2 || data.shape[1] !== this.inputSize)
      throw new ShapeError(
        `expected packed steps of size ${this.inputSize}, but the data has shape ${showShape(data.shape)}`,
      );
    const ordered = (state: Tensor[], order: Tensor | undefined): Tensor[] =>
      order === undefined ? state : state.map((part) => P.indexSelect(part, order, 1));
    const [output, ...final] = this.sweepAll(
      step,
      data,
      ordered(this.firstState(given, parts, [sizes[0]], data), sortedIndices),
      sizes,
    );
    return [input.withData(output), ...ordered(final, unsortedIndices)];
  }

  /** @internal The output, then each of the `parts` of the final state. */
  protected _unroll(step: Step, input: Sequences, given: unknown, parts: number): Sequences[] {
    if (input instanceof PackedSequence)
      return asOneOp(this, input.data, () => this.unrollPacked(step, input, given, parts));
    return asOneOp(this, input, () => {
      requireInput(input, 2, this.inputSize);
      const swaps = this.batchFirst && input.ndim === 3;
      const sequence = swaps ? P.transpose(input, 0, 1) : input;
      if (sequence.shape[0] === 0) throw new ShapeError("the sequence has no steps");
      const [output, ...final] = this.sweepAll(
        step,
        sequence,
        this.firstState(given, parts, sequence.shape.slice(1, -1), input),
      );
      return [swaps ? P.transpose(output, 0, 1) : output, ...final];
    });
  }
}

export class RNN extends Recurrent {
  declare nonlinearity: "tanh" | "relu";

  constructor(...args: Arguments<typeof RNN_SETTINGS>) {
    super();
    this._build(1, bind(this, RNN_SETTINGS, args));
  }

  forward(input: PackedSequence, hidden?: Tensor): [output: PackedSequence, hidden: Tensor];
  forward(input: Tensor, hidden?: Tensor): [output: Tensor, hidden: Tensor];
  forward(input: Sequences, hidden?: Tensor): Sequences[] {
    return this._unroll(STEPS[this.nonlinearity], input, hidden, 1);
  }
}

export class GRU extends Recurrent {
  constructor(...args: Arguments<typeof GRU_SETTINGS>) {
    super();
    this._build(3, bind(this, GRU_SETTINGS, args));
  }

  forward(input: PackedSequence, hidden?: Tensor): [output: PackedSequence, hidden: Tensor];
  forward(input: Tensor, hidden?: Tensor): [output: Tensor, hidden: Tensor];
  forward(input: Sequences, hidden?: Tensor): Sequences[] {
    return this._unroll(STEPS.gru, input, hidden, 1);
  }
}

export class LSTM extends Recurrent {
  constructor(...args: Arguments<typeof LSTM_SETTINGS>) {
    super();
    this._build(4, bind(this, LSTM_SETTINGS, args));
  }

  forward(
    input: PackedSequence,
    state?: readonly [Tensor, Tensor],
  ): [output: PackedSequence, state: [hidden: Tensor, cell: Tensor]];
  forward(input: Tensor, state?: readonly [Tensor, Tensor]): [output: Tensor, state: [hidden: Tensor, cell: Tensor]];
  forward(input: Sequences, state?: readonly [Tensor, Tensor]): [Sequences, Sequences[]] {
    const [output, hidden, cell] = this._unroll(STEPS.lstm, input, state, 2);
    return [output, [hidden, cell]];
  }
}
