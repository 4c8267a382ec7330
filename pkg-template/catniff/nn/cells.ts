// Recurrent cells with PyTorch's equations, and a tensor of its own for each gate.
import * as P from "../../generated/primitives.js";
import { Tensor as MargayTensor } from "../../tensor/tensor.js";
import { apply } from "../apply.js";
import type { dtype } from "../dtypes.js";
import { affine } from "../methods/layers.js";
import type { Tensor } from "../tensor.js";
import type { Other } from "../types.js";
import { asInput, initialiser, requireSizes } from "./shared.js";

/** One step of a cell, as one op of the given values and of the cell's own tensors. */
function step<Result>(
  name: string,
  cell: object,
  given: Other[],
  body: (...values: MargayTensor[]) => unknown,
): Result {
  const own = Object.values(cell).filter((value) => value instanceof MargayTensor) as Tensor[];
  return apply<Result, MargayTensor[]>(name, body, [...given.map((value) => asInput(value, own[0])), ...own]);
}

/** `tanh` of the projected input plus the projected hidden state. */
export class RNNCell {
  weightIH: Tensor;
  weightHH: Tensor;
  biasIH?: Tensor | undefined;
  biasHH?: Tensor | undefined;

  constructor(inputSize: number, hiddenSize: number, bias = true, device?: string, dtype?: dtype) {
    requireSizes(new.target.name, { inputSize, hiddenSize });
    const draw = initialiser(hiddenSize, device, dtype);
    this.weightIH = draw(hiddenSize, inputSize);
    this.weightHH = draw(hiddenSize, hiddenSize);
    this.biasIH = bias ? draw(hiddenSize) : undefined;
    this.biasHH = bias ? draw(hiddenSize) : undefined;
  }

  forward(input: Other, hidden: Other): Tensor {
    return step("RNNCell", this, [input, hidden], (x, h) =>
      P.tanh(P.add(affine(x, this.weightIH, this.biasIH), affine(h, this.weightHH, this.biasHH))),
    );
  }
}

/** A gated recurrent unit. R is the reset gate, Z the update gate and N the candidate. */
export class GRUCell {
  weightIR: Tensor;
  weightIZ: Tensor;
  weightIN: Tensor;
  weightHR: Tensor;
  weightHZ: Tensor;
  weightHN: Tensor;
  biasIR?: Tensor | undefined;
  biasIZ?: Tensor | undefined;
  biasIN?: Tensor | undefined;
  biasHR?: Tensor | undefined;
  biasHZ?: Tensor | undefined;
  biasHN?: Tensor | undefined;

  constructor(inputSize: number, hiddenSize: number, bias = true, device?: string, dtype?: dtype) {
    requireSizes(new.target.name, { inputSize, hiddenSize });
    const draw = initialiser(hiddenSize, device, dtype);
    this.weightIR = draw(hiddenSize, inputSize);
    this.weightIZ = draw(hiddenSize, inputSize);
    this.weightIN = draw(hiddenSize, inputSize);
    this.weightHR = draw(hiddenSize, hiddenSize);
    this.weightHZ = draw(hiddenSize, hiddenSize);
    this.weightHN = draw(hiddenSize, hiddenSize);
    this.biasIR = bias ? draw(hiddenSize) : undefined;
    this.biasIZ = bias ? draw(hiddenSize) : undefined;
    this.biasIN = bias ? draw(hiddenSize) : undefined;
    this.biasHR = bias ? draw(hiddenSize) : undefined;
    this.biasHZ = bias ? draw(hiddenSize) : undefined;
    this.biasHN = bias ? draw(hiddenSize) : undefined;
  }

  forward(input: Other, hidden: Other): Tensor {
    return step("GRUCell", this, [input, hidden], (x, h) => {
      const reset = P.sigmoid(P.add(affine(x, this.weightIR, this.biasIR), affine(h, this.weightHR, this.biasHR)));
      const update = P.sigmoid(P.add(affine(x, this.weightIZ, this.biasIZ), affine(h, this.weightHZ, this.biasHZ)));
      const recalled = affine(h, this.weightHN, this.biasHN);
      return P.lerp(P.tanh(P.addScaled(affine(x, this.weightIN, this.biasIN), recalled, reset)), h, update);
    });
  }
}

/** A long short-term memory cell. I, F and O are the input, forget and output gates, and G is the candidate. */
export class LSTMCell {
  weightII: Tensor;
  weightIF: Tensor;
  weightIG: Tensor;
  weightIO: Tensor;
  weightHI: Tensor;
  weightHF: Tensor;
  weightHG: Tensor;
  weightHO: Tensor;
  biasII?: Tensor | undefined;
  biasIF?: Tensor | undefined;
  biasIG?: Tensor | undefined;
  biasIO?: Tensor | undefined;
  biasHI?: Tensor | undefined;
  biasHF?: Tensor | undefined;
  biasHG?: Tensor | undefined;
  biasHO?: Tensor | undefined;

  constructor(inputSize: number, hiddenSize: number, bias = true, device?: string, dtype?: dtype) {
    requireSizes(new.target.name, { inputSize, hiddenSize });
    const draw = initialiser(hiddenSize, device, dtype);
    this.weightII = draw(hiddenSize, inputSize);
    this.weightIF = draw(hiddenSize, inputSize);
    this.weightIG = draw(hiddenSize, inputSize);
    this.weightIO = draw(hiddenSize, inputSize);
    this.weightHI = draw(hiddenSize, hiddenSize);
    this.weightHF = draw(hiddenSize, hiddenSize);
    this.weightHG = draw(hiddenSize, hiddenSize);
    this.weightHO = draw(hiddenSize, hiddenSize);
    this.biasII = bias ? draw(hiddenSize) : undefined;
    this.biasIF = bias ? draw(hiddenSize) : undefined;
    this.biasIG = bias ? draw(hiddenSize) : undefined;
    this.biasIO = bias ? draw(hiddenSize) : undefined;
    this.biasHI = bias ? draw(hiddenSize) : undefined;
    this.biasHF = bias ? draw(hiddenSize) : undefined;
    this.biasHG = bias ? draw(hiddenSize) : undefined;
    this.biasHO = bias ? draw(hiddenSize) : undefined;
  }

  forward(input: Other, hidden: Other, cell: Other): [hidden: Tensor, cell: Tensor] {
    return step("LSTMCell", this, [input, hidden, cell], (x, h, c) => {
      const gate = (name: "I" | "F" | "G" | "O"): MargayTensor =>
        P.add(
          affine(x, this[`weightI${name}`], this[`biasI${name}`]),
          affine(h, this[`weightH${name}`], this[`biasH${name}`]),
        );
      const next = P.addScaled(P.mul(P.sigmoid(gate("F")), c), P.sigmoid(gate("I")), P.tanh(gate("G")));
      return [P.mul(P.sigmoid(gate("O")), P.tanh(next)), next];
    });
  }
}
