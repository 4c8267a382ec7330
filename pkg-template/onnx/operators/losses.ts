// Classification losses.
import type { Tensor } from "../../index.js";
import { type Attributes, NUMBER, oneOf, operator, type Table } from "./define.js";
import { F } from "./shared.js";

const LOSS = { ignore_index: NUMBER, reduction: oneOf("mean", "none", "sum") };

/** ONNX ignores no label by default, so the one that stands in is one that no model has. */
const nllLoss = (
  logs: Tensor,
  labels: Tensor,
  weight: Tensor | undefined,
  { ignore_index, reduction }: Attributes<typeof LOSS>,
): Tensor => F.nllLoss(logs, labels.long(), weight, { ignoreIndex: ignore_index ?? -(2 ** 31), reduction });

export const LOSSES: Table = {
  NegativeLogLikelihoodLoss: operator("tensor tensor tensor?", LOSS, (inputs, attributes) =>
    nllLoss(...inputs, attributes),
  ),
  SoftmaxCrossEntropyLoss: operator(
    "tensor tensor tensor?",
    LOSS,
    ([scores, labels, weight], attributes) => {
      const logs = scores.logSoftmax(1);
      return [nllLoss(logs, labels, weight, attributes), logs];
    },
    { outputs: 2 },
  ),
};
