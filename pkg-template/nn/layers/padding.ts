// Each pads the last 1 to 3 dims. `padding` is one size for every side, or a pair for each dim, the last dim first.
import { ValueError } from "../../errors.js";
import * as F from "../../generated/namespaces/nn.functional.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Dims } from "../../types.js";
import { wrap } from "./wrap.js";

const padded =
  (dims: number, mode: "constant" | "reflect" | "replicate" | "circular") =>
  (input: Tensor, { padding, value }: { padding: Dims; value?: number }): Tensor => {
    const sides = typeof padding === "number" ? new Array<number>(2 * dims).fill(padding) : padding;
    if (sides.length !== 2 * dims) throw new ValueError(`expected 1 or ${2 * dims} sizes, not ${sides.length}`, "pad");
    return F.pad(input, sides, mode, value);
  };

const SIDES = "padding:Dims";
const FILLED = "padding:Dims, value:number";

export class ZeroPad1d extends wrap(padded(1, "constant"), SIDES) {}
export class ZeroPad2d extends wrap(padded(2, "constant"), SIDES) {}
export class ZeroPad3d extends wrap(padded(3, "constant"), SIDES) {}
export class ConstantPad1d extends wrap(padded(1, "constant"), FILLED) {}
export class ConstantPad2d extends wrap(padded(2, "constant"), FILLED) {}
export class ConstantPad3d extends wrap(padded(3, "constant"), FILLED) {}
export class ReflectionPad1d extends wrap(padded(1, "reflect"), SIDES) {}
export class ReflectionPad2d extends wrap(padded(2, "reflect"), SIDES) {}
export class ReflectionPad3d extends wrap(padded(3, "reflect"), SIDES) {}
export class ReplicationPad1d extends wrap(padded(1, "replicate"), SIDES) {}
export class ReplicationPad2d extends wrap(padded(2, "replicate"), SIDES) {}
export class ReplicationPad3d extends wrap(padded(3, "replicate"), SIDES) {}
export class CircularPad1d extends wrap(padded(1, "circular"), SIDES) {}
export class CircularPad2d extends wrap(padded(2, "circular"), SIDES) {}
export class CircularPad3d extends wrap(padded(3, "circular"), SIDES) {}
