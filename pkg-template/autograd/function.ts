// Functions with a derivative that the user writes.
import { bounded } from "../api/checks.js";
import { AutogradError, named, showShape, showValue, ValueError } from "../errors.js";
import { zeros } from "../ops/create.js";
import { keep, track, unscoped } from "../runtime/scope.js";
import type { Layout } from "../tensor/layout.js";
import { storageOf, Tensor } from "../tensor/tensor.js";
import { shouldRecord, store } from "./derivative.js";
import { alias, attach, detachedAlias, edgesOf, requiresGrad } from "./graph.js";
import { withRecording } from "./mode.js";
import { type Grads, Node, type Stored } from "./node.js";

/** What a custom function's `forward` leaves for its `backward`. Other values may go in fields of your own. */
export interface FunctionContext {
  /** For each argument, whether it is a tensor whose gradient is wanted. */
  readonly needsInputGrad: readonly boolean[];
  /** What `saveForBackward` was given. Arguments and results keep their history, so higher orders work through them. */
  readonly savedTensors: readonly Tensor[];
  /** Keeps tensors until `backward` has run. Changing one in place before then is an error. */
  saveForBackward(...tensors: (Tensor | undefined)[]): void;
  /** These results need no gradient. */
  markNonDifferentiable(...results: Tensor[]): void;
  /** With `false`, `backward` gets `undefined` instead of zeros for a result that was not used. */
  setMaterializeGrads(materialize: boolean): void;
  [field: string]: unknown;
}

interface Definition {
  readonly name: string;
  forward(context: never, ...args: never[]): unknown;
  backward?(context: never, ...grads: never[]): unknown;
}

type ArgumentsOf<Forward> = Forward extends (context: never, ...args: infer Rest) => unknown ? Rest : never;

/** Whether `shape` is `target` after broadcasting. */
const isBroadcastOf = (shape: readonly number[], target: readonly number[]): boolean =>
  shape.length >= target.length && target.every((size, dim) => size === 1 || size === shape.at(dim - target.length));

class FunctionNode extends Node {
  readonly name: string;
  readonly context: FunctionContext;
  private readonly definition: Definition;
  private readonly constants = new Set<Tensor>();
  private materialize = true;
  private needs: readonly boolean[];
  private toSave: (Tensor | undefined)[] = [];
  private saved: (Stored | undefined)[] = [];
  /** For each of `forward`'s results, its layout if it is a tensor, and its slot if it is differentiable. */
  private readonly outputs: { layout?: Layout; slot?: number }[] = [];

  /** `inputs` has no tensors unless the call is recorded. */
  constructor(definition: Definition, inputs: readonly unknown[]) {
    super(...edgesOf(inputs));
    this.name = `${definition.name}Backward`;
    this.definition = definition;
    this.needs = this.next.map((next) => next !== null);
    const node = this;
    this.context = {
      get needsInputGrad() {
        return node.needs;
      },
      get savedTensors() {
        return named(definition.name, () => node.saved.map((saved) => saved?.unpack(node) as Tensor));
      },
      saveForBackward(...tensors) {
        const other = tensors.find((tensor) => tensor != null && !(tensor instanceof Tensor));
        if (other !== undefined) {
          throw new ValueError(
            `only tensors can be saved, not ${showValue(other)}; put it in a field`,
            definition.name,
          );
        }
        node.toSave = tensors;
      },
      markNonDifferentiable(...results) {
        for (const result of results) node.constants.add(result);
      },
      setMaterializeGrads(materialize) {
        node.materialize = materialize;
      },
    };
  }

  /** Gives each differentiable result a new holder in the graph, since it may be an argument or be held elsewhere. */
  adopt(args: readonly unknown[], results: readonly unknown[]): unknown[] {
    const adopted = results.map((result) => {
      if (!(result instanceof Tensor)) {
        this.outputs.push({});
        return result;
      }
      const output = track(detachedAlias(result));
      const isDifferentiable = result._layout.info.isInexact && !this.constants.has(result);
      if (isDifferentiable) attach(output, this);
      this.outputs.push({ layout: output._layout, slot: isDifferentiable ? output._slot : undefined });
      return output;
    });
    this.saved = this.toSave.map((tensor) => {
      if (tensor == null) return undefined;
      return store(args.includes(tensor) ? tensor : ((adopted[results.indexOf(tensor)] as Tensor) ?? tensor));
    });
    this.toSave = [];
    this.constants.clear();
    for (const { value } of Object.values(Object.getOwnPropertyDescriptors(this.context))) {
      if (value instanceof Tensor) keep(value);
    }
    return adopted;
  }

  backward(grads: Grads, needs: readonly boolean[]): Grads {
    const { definition, context } = this;
    const backward = definition.backward as ((context: FunctionContext, ...grads: Grads) => unknown) | undefined;
    if (backward === undefined) throw new AutogradError(`${definition.name} has no static backward method`);
    this.needs = needs;
    const returned = unscoped(() => {
      const given = this.outputs.map(({ layout, slot }) => {
        const grad = slot === undefined ? undefined : grads[slot];
        if (grad !== undefined) return alias(grad);
        return layout !== undefined && this.materialize ? zeros(layout.shape, layout.info.name) : undefined;
      });
      return backward.call(definition, context, ...given);
    });
    return this.checked(Array.isArray(returned) ? returned : [returned]);
  }

  private checked(grads: readonly unknown[]): Grads {
    const label = `${this.definition.name}.backward`;
    const wanted = this.next.findLastIndex((next) => next !== null) + 1;
    if (grads.length < wanted || grads.slice(this.next.length).some((grad) => grad != null)) {
      throw new AutogradError(`${label} gave ${grads.length} gradients for ${this.next.length} arguments`);
    }
    return this.next.map((next, at) => {
      const grad = grads[at];
      if (grad == null || next === null) return undefined;
      if (!(grad instanceof Tensor)) throw new AutogradError(`${label} gave ${showValue(grad)} for argument ${at}`);
      const { shape } = next.results[this.slots[at]];
      if (isBroadcastOf(grad.shape, shape)) return grad;
      throw new AutogradError(
        `${label} gave a gradient of shape ${showShape(grad.shape)} for argument ${at}, of shape ${showShape(shape)}`,
      );
    });
  }

  override release(): void {
    for (const saved of this.saved) saved?.release();
  }
}

/**
 * Extend it with two static methods, and call `apply`. `forward(context, ...args)` runs unrecorded, and gives a tensor
 * or an array. `backward(context, ...grads)` gets a gradient for each result, and gives one for each argument, with
 * `null` where there is none. If it is written with ops, it can be differentiated again.
 */
// biome-ignore lint/complexity/noStaticOnlyClass: users extend it, as in PyTorch.
export class CustomFunction {
  static apply<Class extends Definition>(
    this: Class,
    ...args: ArgumentsOf<Class["forward"]>
  ): ReturnType<Class["forward"]> {
    // biome-ignore lint/complexity/noThisInStatic: it is the user's subclass.
    return named(this?.name, () => applyFunction(this, args)) as ReturnType<Class["forward"]>;
  }
}

function applyFunction(definition: Definition, args: readonly unknown[]): unknown {
  if (typeof definition?.forward !== "function") {
    throw new AutogradError("call it as MyFunction.apply(...), on a subclass with a static forward method", "apply");
  }
  const recorded = shouldRecord(args);
  const node = new FunctionNode(definition, recorded ? args : args.map(() => undefined));
  const watched = recorded ? args.filter((arg): arg is Tensor => arg instanceof Tensor && requiresGrad(arg)) : [];
  const versions = watched.map((arg) => storageOf(arg).version);
  const result = withRecording(false, () => definition.forward(node.context as never, ...(args as never[])));
  if (watched.some((arg, at) => storageOf(arg).version !== versions[at])) {
    throw new AutogradError("forward changed an argument that requires a gradient in place; clone it", definition.name);
  }
  if (!recorded) return result;
  return Array.isArray(result) ? node.adopt(args, bounded(result)) : node.adopt(args, [result])[0];
}
