// Hooks on the gradients that pass through a module. Its inputs and its outputs each go through a node that changes no
// value, and that shows their gradients to the hooks when a backward pass reaches it.

import { shouldRecord } from "../autograd/derivative.js";
import { alias, attach, detachedAlias, edgesOf, requiresGrad } from "../autograd/graph.js";
import { mode } from "../autograd/mode.js";
import { type Grads, Node } from "../autograd/node.js";
import { AutogradError } from "../errors.js";
import { zeros } from "../ops/create.js";
import { onDevice } from "../runtime/placement.js";
import { track, unscoped } from "../runtime/scope.js";
import { HOOK_REMEDY, synchronous } from "../runtime/synchronous.js";
import { sameShape } from "../tensor/layout.js";
import { storageOf, Tensor } from "../tensor/tensor.js";

/** A gradient for each input or output of a module. It is `undefined` for one that is no tensor, and may be for one that has none. */
export type ModuleGrads = (Tensor | undefined)[];

type Watch = (grads: ModuleGrads) => ModuleGrads;
type Hook = (module: object, ...grads: ModuleGrads[]) => unknown;

const isTapped = (value: unknown): value is Tensor => value instanceof Tensor && requiresGrad(value);

class TapNode extends Node {
  readonly name = "ModuleHookBackward";
  readonly #areTapped: readonly boolean[];
  readonly #watch: Watch;

  constructor(values: readonly unknown[], watch: Watch) {
    super(...edgesOf(values.filter(isTapped)));
    this.#areTapped = values.map(isTapped);
    this.#watch = watch;
  }

  backward(grads: Grads): Grads {
    let next = 0;
    const spread = this.#areTapped.map((isOwn) => (isOwn ? grads[next++] : undefined));
    // A hook may store what it is shown.
    return unscoped(() => this.#watch(spread.map((grad) => grad && alias(grad)))).filter(
      (_, at) => this.#areTapped[at],
    );
  }
}

/** The same values, whose gradients `watch` will see. */
function tapped(values: readonly unknown[], watch: Watch): unknown[] {
  const node = new TapNode(values, watch);
  return values.map((value) => {
    if (!isTapped(value)) return value;
    const holder = track(detachedAlias(value));
    attach(holder, node);
    mode.observer?.derive([value], holder);
    return holder;
  });
}

/** A function that makes zeros like a tensor. It does not keep the tensor alive. */
function zerosFor(value: unknown): (() => Tensor) | undefined {
  if (!(value instanceof Tensor) || value._layout.info.blockSize > 1) return undefined;
  const { shape, dtype, device } = value;
  return () => onDevice(device, () => zeros(shape, dtype));
}

/** Passes gradients through hooks, each of which may give an array to take their place. */
function through(hooks: readonly Hook[], module: object, grads: ModuleGrads, ...others: ModuleGrads[]): ModuleGrads {
  return hooks.reduce((current, hook) => {
    const made = synchronous(hook(module, current, ...others), "backward hook", HOOK_REMEDY);
    if (!Array.isArray(made)) return current;
    const fits = (grad: Tensor | undefined, at: number): boolean =>
      made[at] == null || (made[at] instanceof Tensor && sameShape(made[at].shape, grad?.shape ?? made[at].shape));
    if (made.length === current.length && current.every(fits)) return made.map((grad) => grad ?? undefined);
    throw new AutogradError(
      `a backward hook of ${module.constructor.name} must give ${current.length} gradients, of the shapes that it got`,
    );
  }, grads);
}

/** @internal Calls `forward` so that a backward pass runs `before` on the outputs' gradients, and `after` on the inputs'. */
export function withBackwardHooks(
  module: object,
  before: readonly Hook[],
  after: readonly Hook[],
  inputs: unknown[],
  forward: (inputs: unknown[]) => unknown,
): unknown {
  let gradOutput: ModuleGrads | undefined;
  const blanks = inputs.map(zerosFor);
  const watchInputs: Watch = (grads) => {
    const shown = gradOutput;
    gradOutput = undefined;
    // A pass for a second derivative can reach the inputs without going through the outputs.
    if (shown === undefined) return grads;
    // As in PyTorch, once one input has a gradient, each other tensor among them is shown zeros.
    const filled = versions.length === 0 ? grads : grads.map((grad, at) => grad ?? blanks[at]?.());
    return through(after, module, filled, shown);
  };
  const watched = after.length > 0 && shouldRecord(inputs) ? inputs.filter(isTapped).map(storageOf) : [];
  const versions = watched.map(({ version }) => version);
  const output = forward(watched.length > 0 ? tapped(inputs, watchInputs) : inputs);
  if (watched.some(({ version }, at) => version !== versions[at]))
    throw new AutogradError(
      "a module with a backward hook must not change its input in place",
      module.constructor.name,
    );
  const outputs = Array.isArray(output) ? output : [output];
  if (!shouldRecord(outputs)) return output;
  const { length } = inputs;
  const results = tapped(outputs, (grads) => {
    const passed = through(before, module, grads);
    gradOutput = passed;
    if (versions.length === 0) watchInputs(Array(length).fill(undefined));
    return passed;
  });
  return Array.isArray(output) ? Object.assign([], output, results) : results[0];
}
