// The node of an op with several differentiable results, or whose derivative is not that of an analytic function.

import { shouldRecord, store } from "../autograd/derivative.js";
import { attach, edgesOf } from "../autograd/graph.js";
import { mode } from "../autograd/mode.js";
import { type Grads, Node, type Stored } from "../autograd/node.js";
import type { Tensor } from "../tensor/tensor.js";

/** From the results' gradients, of which one at least is there, and the saved tensors. It uses differentiable ops. */
type Formula = (grads: Grads, saved: Tensor[], needs: readonly boolean[]) => Grads;

class FormulaNode extends Node {
  readonly name: string;
  private readonly formula: Formula;
  private readonly saved: Stored[];

  constructor(
    op: string,
    inputs: readonly Tensor[],
    results: readonly Tensor[],
    saved: readonly Tensor[],
    formula: Formula,
  ) {
    super(...edgesOf(inputs));
    this.name = `${op}Backward`;
    this.formula = formula;
    for (const result of results) attach(result, this);
    this.saved = saved.map(store);
  }

  backward(grads: Grads, needs: readonly boolean[]): Grads {
    return this.formula(
      grads,
      this.saved.map((saved) => saved.unpack(this)),
      needs,
    );
  }

  override release(): void {
    for (const saved of this.saved) saved.release();
  }
}

/** Records that `results`, which are no views and were computed with nothing recorded, came from `inputs`. */
export function recordAll(
  op: string,
  inputs: readonly Tensor[],
  results: Tensor[],
  saved: readonly Tensor[],
  formula: Formula,
): Tensor[] {
  if (shouldRecord(inputs)) new FormulaNode(op, inputs, results, saved, formula);
  else for (const result of results) mode.observer?.derive(inputs, result);
  return results;
}

/** `recordAll` for one result. */
export function recordOne(
  op: string,
  inputs: readonly Tensor[],
  result: Tensor,
  saved: readonly Tensor[],
  formula: (grad: Tensor, saved: Tensor[], needs: readonly boolean[]) => Grads,
): Tensor {
  return recordAll(op, inputs, [result], saved, ([grad], ...rest) => formula(grad as Tensor, ...rest))[0];
}
