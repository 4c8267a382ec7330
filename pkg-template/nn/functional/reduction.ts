// How a loss turns its elements into its result.
import * as P from "../../generated/primitives.js";
import { cast } from "../../ops/convert.js";
import { mean, sum } from "../../ops/reduce.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { DType } from "../../types.js";

export type Reduction = "none" | "mean" | "sum";

/** `sizeAverage` and `reduce` are PyTorch's older way to name a reduction, and win where either is given. */
export function chosenReduction<R extends string>(
  sizeAverage: boolean | undefined,
  reduce: boolean | undefined,
  reduction: R,
): R | Reduction {
  if (sizeAverage === undefined && reduce === undefined) return reduction;
  return reduce === false ? "none" : sizeAverage === false ? "sum" : "mean";
}

/** With a `total`, the mean is the sum over that and not over the number of elements. */
export function reduced(losses: Tensor, reduction: Reduction, dtype: DType, total?: Tensor): Tensor {
  if (reduction !== "mean") return cast(reduction === "sum" ? sum(losses) : losses, dtype);
  return cast(total === undefined ? mean(losses) : P.div(sum(losses), total), dtype);
}
