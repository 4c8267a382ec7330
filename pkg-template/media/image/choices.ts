// Transforms that draw which of some others to apply.
import { type Arguments, bind } from "../../api/arguments.js";
import { named, ValueError } from "../../errors.js";
import { withGenerator } from "../../ops/stream.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Callable, Generator } from "../../types.js";
import { Compose } from "../transform.js";
import { happens, uniform } from "./draws.js";

const APPLY = "p:number=0.5, generator?:Generator";

/** Applies all of the transforms with probability `p`, and otherwise none. */
export class RandomApply extends Compose {
  declare p: number;
  declare generator: Generator | undefined;

  constructor(transforms: readonly Callable[], ...args: Arguments<typeof APPLY>) {
    super(transforms);
    Object.assign(this, bind(this, APPLY, args));
  }

  override forward(input: Tensor): Tensor {
    const applies = named("RandomApply", () => withGenerator(this.generator, () => happens(this.p)));
    return applies ? super.forward(input) : input;
  }
}

const CHOICE = "p?:number[], generator?:Generator";

/** Applies one of the transforms, each with a chance in proportion to its number in `p`, or all alike. */
export class RandomChoice extends Compose {
  declare p: readonly number[] | undefined;
  declare generator: Generator | undefined;

  constructor(transforms: readonly Callable[], ...args: Arguments<typeof CHOICE>) {
    super(transforms);
    Object.assign(this, bind(this, CHOICE, args));
  }

  override forward(input: Tensor): Tensor {
    const weights = this.p ?? this.callables.map(() => 1);
    const total = weights.reduce((sum, weight) => sum + weight, 0);
    if (weights.length !== this.length || weights.some((weight) => weight < 0) || !(total > 0 && total < Infinity))
      throw new ValueError("needs transforms, and in p a number from 0 up for each, not all 0", "RandomChoice");
    let left = withGenerator(this.generator, () => uniform(0, total));
    const at = weights.findIndex((weight) => {
      left -= weight;
      return left < 0;
    });
    const chosen = this.at(at);
    return typeof chosen === "function" ? chosen(input) : chosen.forward(input);
  }
}
