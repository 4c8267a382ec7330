// What the transforms share: checked arguments, a scope for temporaries, and the input's device.
import { bind, type Settings } from "../api/arguments.js";
import { named } from "../errors.js";
import { Sequential } from "../nn/layers/containers.js";
import { tidy } from "../runtime/lifetimes.js";
import { onDevice } from "../runtime/placement.js";
import { scoped } from "../runtime/scope.js";
import { requireTensor, type Tensor } from "../tensor/tensor.js";

/** @internal Runs the body of the transform `name`, whose arguments after the input are declared by `signature`. */
export function transform<S extends string>(
  name: string,
  input: Tensor,
  signature: S,
  args: readonly unknown[],
  body: (settings: Settings<S>) => Tensor,
): Tensor {
  return named(name, () => {
    requireTensor(input);
    const settings = bind(name, signature, args);
    return onDevice(input.device, () => scoped(() => body(settings)));
  });
}

/** Applies transforms, or any functions of a tensor, in order. What they make along the way is freed. */
export class Compose extends Sequential {
  override forward(input: Tensor): Tensor {
    return tidy(() => super.forward(input));
  }
}
