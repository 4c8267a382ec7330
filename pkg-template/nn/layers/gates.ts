// The arithmetic of one recurrent step. In float32 on the CPU, an LSTM's or a GRU's is one kernel each way.

import { shouldRecord, store } from "../../autograd/derivative.js";
import { attach, edgesOf } from "../../autograd/graph.js";
import { mode, withRecording } from "../../autograd/mode.js";
import { type Grads, Node, type Stored } from "../../autograd/node.js";
import * as P from "../../generated/primitives.js";
import { zerosLike } from "../../ops/create.js";
import { cat } from "../../ops/join.js";
import { chunk } from "../../ops/split.js";
import type { Tensor } from "../../tensor/tensor.js";

/** @internal The next state, from the input's share of the gates, the hidden state's share, and the state. */
export type Step = (fromInput: Tensor, fromHidden: Tensor, state: readonly Tensor[]) => Tensor[];

/** The two shares, and an LSTM's cell or a GRU's hidden state. */
type Operands = [fromInput: Tensor, fromHidden: Tensor, state: Tensor];

/** A gated step as separate ops, for other dtypes and devices, and for gradients that are differentiated again. */
interface Formulas {
  readonly parts: number;
  next(...operands: Operands): Tensor[];
  grads(operands: Operands, grads: Tensor[]): Tensor[];
}

const throughSigmoid = (grad: Tensor, gate: Tensor): Tensor => P.mul(grad, P.mul(gate, P.sub(1, gate)));
const throughTanh = (grad: Tensor, value: Tensor): Tensor => P.mul(grad, P.sub(1, P.mul(value, value)));

function lstmGates(...[fromInput, fromHidden, cell]: Operands): Tensor[] {
  const shares = chunk(P.add(fromInput, fromHidden), 4, -1);
  const [admit, forget, fresh, emit] = shares.map((share, gate) => (gate === 2 ? P.tanh(share) : P.sigmoid(share)));
  return [admit, forget, fresh, emit, P.add(P.mul(forget, cell), P.mul(admit, fresh))];
}

const LSTM_STEP: Formulas = {
  parts: 2,
  next(...operands) {
    const [emit, cell] = lstmGates(...operands).slice(3);
    return [P.mul(emit, P.tanh(cell)), cell];
  },
  grads(operands, [ofHidden, ofCell]) {
    const [admit, forget, fresh, emit, cell] = lstmGates(...operands);
    const squashed = P.tanh(cell);
    const total = P.add(ofCell, throughTanh(P.mul(ofHidden, emit), squashed));
    const ofGates = [
      throughSigmoid(P.mul(total, fresh), admit),
      throughSigmoid(P.mul(total, operands[2]), forget),
      throughTanh(P.mul(total, admit), fresh),
      throughSigmoid(P.mul(ofHidden, squashed), emit),
    ];
    const ofShares = cat(ofGates, -1);
    return [ofShares, ofShares, P.mul(total, forget)];
  },
};

/** The last is the hidden state's share of the new state. */
function gruGates(fromInput: Tensor, fromHidden: Tensor): Tensor[] {
  const [x, h] = [chunk(fromInput, 3, -1), chunk(fromHidden, 3, -1)];
  const [reset, update] = [0, 1].map((gate) => P.sigmoid(P.add(x[gate], h[gate])));
  return [reset, update, P.tanh(P.add(x[2], P.mul(reset, h[2]))), h[2]];
}

const GRU_STEP: Formulas = {
  parts: 1,
  next(fromInput, fromHidden, hidden) {
    const [, update, fresh] = gruGates(fromInput, fromHidden);
    return [P.lerp(fresh, hidden, update)];
  },
  grads([fromInput, fromHidden, hidden], [grad]) {
    const [reset, update, fresh, share] = gruGates(fromInput, fromHidden);
    const ofFresh = throughTanh(P.mul(grad, P.sub(1, update)), fresh);
    const ofGates = [
      throughSigmoid(P.mul(ofFresh, share), reset),
      throughSigmoid(P.mul(grad, P.sub(hidden, fresh)), update),
    ];
    return [cat([...ofGates, ofFresh], -1), cat([...ofGates, P.mul(ofFresh, reset)], -1), P.mul(grad, update)];
  },
};

class GatesNode extends Node {
  readonly name = "GatesBackward";
  private readonly formulas: Formulas;
  private readonly saved: Stored[];

  constructor(formulas: Formulas, operands: Operands) {
    super(...edgesOf(operands));
    this.formulas = formulas;
    this.saved = operands.map(store);
  }

  backward(given: Grads): Grads {
    const operands = this.saved.map((saved) => saved.unpack(this)) as Operands;
    const grads = this.results.map((_, at) => given[at] ?? zerosLike(operands[2]));
    if (mode.recording) return this.formulas.grads(operands, grads);
    const [ofInput, ofHidden, ofState] = P.gatesGrad(...operands, grads[0], grads[grads.length - 1]);
    return [ofInput, ofHidden.numel === 0 ? ofInput : ofHidden, ofState];
  }

  override release(): void {
    for (const saved of this.saved) saved.release();
  }
}

function gated(formulas: Formulas, ...operands: Operands): Tensor[] {
  if (!operands.every((x) => x.dtype === "float32" && x.device === "cpu" && x.numel > 0))
    return formulas.next(...operands);
  const next = withRecording(false, () => P.gates(...operands)).slice(0, formulas.parts);
  const node = shouldRecord(operands) ? new GatesNode(formulas, operands) : undefined;
  if (node !== undefined) for (const part of next) attach(part, node);
  return next;
}

/** @internal */
export const STEPS = {
  tanh: (fromInput, fromHidden) => [P.tanh(P.add(fromInput, fromHidden))],
  relu: (fromInput, fromHidden) => [P.relu(P.add(fromInput, fromHidden))],
  gru: (fromInput, fromHidden, [hidden]) => gated(GRU_STEP, fromInput, fromHidden, hidden),
  lstm: (fromInput, fromHidden, [, cell]) => gated(LSTM_STEP, fromInput, fromHidden, cell),
} satisfies Record<string, Step>;
