// A check of values on the GPU, which cannot be waited for.
import { table } from "../generated/table.js";
import { planLayouts } from "../runtime/frame.js";
import { contiguousLayout } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import { doubtOf, setDoubt } from "./doubts.js";
import { enqueue } from "./enqueue.js";
import { contextOf, gpuTensor } from "./tensors.js";

/** A tensor like a bool one, which is spoilt by a `ValueError` unless all of that is set. Its elements mean nothing. */
export function checkLater(holds: Tensor, complaint: string): Tensor {
  const context = contextOf([holds]);
  // An integer division faults at a zero, so the check needs no kernel of its own.
  const [op, inputs] = [table.floorDivide, [1, holds]];
  const quotient = gpuTensor(context, planLayouts(op, inputs, [], false)[0]);
  try {
    enqueue(context, op, inputs, [quotient], 0, { complaint });
    const result = gpuTensor(context, contiguousLayout(holds._layout.info, holds.shape));
    setDoubt(result, doubtOf(context, [quotient]));
    return result;
  } finally {
    quotient.dispose();
  }
}
