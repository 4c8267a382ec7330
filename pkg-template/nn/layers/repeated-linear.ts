// A linear map that is applied at each step of a sequence. Its weight's gradient is one large product over all the steps,
// where `linear` would make a whole gradient for each step and add them up.

import { each, record, shouldRecord, store, wrt } from "../../autograd/derivative.js";
import { attach, edgesOf } from "../../autograd/graph.js";
import { lowered, withRecording } from "../../autograd/mode.js";
import { type Grads, Node, type Stored } from "../../autograd/node.js";
import * as P from "../../generated/primitives.js";
import { contiguous, detach } from "../../ops/convert.js";
import { vstack } from "../../ops/join.js";
import type { Tensor } from "../../tensor/tensor.js";

/** It has a result for each step, which stands for the weight's and the bias's part in that step. */
class ParametersNode extends Node {
  readonly name = "RepeatedLinearBackward";
  readonly inputs: Stored[] = [];

  backward(grads: Grads, needs: readonly boolean[]): Grads {
    const steps = [...grads.keys()].filter((step) => grads[step] !== undefined);
    const outputs = vstack(steps.map((step) => grads[step] as Tensor));
    const inputs = (): Tensor => vstack(steps.map((step) => this.inputs[step].unpack(this)));
    return [
      needs[0] ? P.matmul(P.transpose(outputs, 0, 1), inputs(), undefined) : undefined,
      needs[1] ? P.sum(outputs, [0], false, undefined) : undefined,
    ];
  }

  override release(): void {
    for (const input of this.inputs) input.release();
  }
}

const STEP = each<null>(
  wrt("c", (g, { c: weight }) => P.matmul(g, weight, undefined)),
  wrt("", (g) => g),
  null,
);

/** From this many steps on, a transposed copy of the weight repays itself: each input's gradient would pack it anew. */
const MANY_STEPS = 8;

/** @internal `linear` with this weight and bias, for `steps` inputs of one or two dims. */
export function repeatedLinear(steps: number, givenWeight: Tensor, givenBias?: Tensor): (input: Tensor) => Tensor {
  const [weight, bias] = [lowered(givenWeight), lowered(givenBias)];
  const turned = P.transpose(weight, 0, 1);
  if (!shouldRecord([weight, bias]) || weight._layout.info.part !== null)
    return (input) => P.matmul(lowered(input), turned, bias);
  const node = new ParametersNode(...edgesOf([weight, bias]));
  const saved = steps >= MANY_STEPS && weight.device === "cpu" ? P.transpose(contiguous(turned), 0, 1) : weight;
  return (given) => {
    const input = lowered(given);
    const result = withRecording(false, () => P.matmul(input, turned, bias));
    const part = detach(result);
    attach(part, node);
    node.inputs.push(store(input));
    return record("linear", STEP, [input, part, saved], null, result);
  };
}
