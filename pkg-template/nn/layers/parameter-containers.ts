// Modules that hold parameters. A tensor that is put in one becomes a `Parameter` on the same storage.
import { named, showValue, ValueError } from "../../errors.js";
import { Tensor } from "../../tensor/tensor.js";
import { Parameter } from "../parameter.js";
import { Dict, type Entries, List } from "./containers.js";

function asParameter(entry: unknown, op: string): Tensor {
  if (!(entry instanceof Tensor)) throw new ValueError(`expected a tensor, not ${showValue(entry)}`, op);
  return entry instanceof Parameter ? entry : named(op, () => new Parameter(entry));
}

/** Parameters by index. A plain array in a field works as well. */
export class ParameterList extends List<Tensor> {
  constructor(values: Iterable<Tensor> = []) {
    super();
    this.extend(values);
  }

  /** @internal */
  protected _admit(entry: Tensor): Tensor {
    return asParameter(entry, "ParameterList");
  }
}

/** Parameters by name. A plain object in a field works as well. */
export class ParameterDict extends Dict<Tensor> {
  constructor(parameters: Entries<Tensor> = {}) {
    super();
    this.update(parameters);
  }

  /** @internal */
  protected _admit(entry: Tensor): Tensor {
    return asParameter(entry, "ParameterDict");
  }

  /** @internal */
  protected _isEntry(value: unknown): boolean {
    return value instanceof Tensor;
  }
}
