// Functions with a derivative that the user writes.

import { shouldRecord, store } from "../autograd/derivative.js";
import { alias, attach, detachedAlias, edgesOf, requiresGrad } from "../autograd/graph.js";
import { mode, withObserver, withRecording } from "../autograd/mode.js";
import { type Grads, Node, type Stored } from "../autograd/node.js";
import { AutogradError, named, showShape, showValue, ValueError } from "../errors.js";
import { bounded } from "../ops/checks.js";
import { zeros } from "../ops/create.js";
import { keep, track, unscoped } from "../runtime/scope.js";
import { synchronous } from "../runtime/synchronous.js";
import type { Layout } from "../tensor/layout.js";
import { storageOf, Tensor } from "../tensor/tensor.js";
import { passCount } from "./engine.js";
import { type Edge, edgeTo, Origins, Readings, withMissingDerivative } from "./origins.js";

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
  /** For each of `forward`'s results, its layout if it is a tensor, and its index if it is differentiable. */
  private readonly outputs: { layout?: Layout; resultIndex?: number }[] = [];

  /** How many of `next` are for arguments. The rest are for the tensors that `forward` closed over. */
  private readonly arity: number;
  /** What `forward` computed its saved values from, where those have no history of their own. */
  private hidden: Edge[] = [];
  private readings: Readings | null = null;

  /** `inputs` has no tensors unless the call is recorded. */
  constructor(definition: Definition, inputs: readonly unknown[]) {
    super(...edgesOf(inputs));
    this.name = `${definition.name}Backward`;
    this.definition = definition;
    this.arity = inputs.length;
    this.needs = this.next.map((next) => next !== null);
    const node = this;
    this.context = {
      get needsInputGrad() {
        return node.needs;
      },
      get savedTensors() {
        const tensors = named(definition.name, () => node.saved.map((saved) => saved?.unpack(node) as Tensor));
        node.readings?.given.push(...tensors.filter((tensor) => tensor !== undefined));
        return tensors;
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

  /** Ties the node to tensors that its results depend on, but that were no arguments. */
  closeOver(tensors: readonly Tensor[]): void {
    const [next, resultIndices] = edgesOf(tensors);
    this.next.push(...next);
    this.resultIndices.push(...resultIndices);
    // A leaf gets its node on first use, and this one has to be younger than all that it leads to.
    this.makeYoungest();
  }

  /** Gives each differentiable result a new holder in the graph, since it may be an argument or be held elsewhere. */
  adopt(args: readonly unknown[], results: readonly unknown[], origins: Origins): unknown[] {
    const adopted = results.map((result) => {
      if (!(result instanceof Tensor)) {
        this.outputs.push({});
        return result;
      }
      const output = track(detachedAlias(result));
      const isDifferentiable = result._layout.info.isInexact && !this.constants.has(result);
      if (isDifferentiable) attach(output, this);
      this.outputs.push({ layout: output._layout, resultIndex: isDifferentiable ? output._resultIndex : undefined });
      return output;
    });
    this.saved = this.toSave.map((tensor) => {
      if (tensor == null) return undefined;
      return store(args.includes(tensor) ? tensor : ((adopted[results.indexOf(tensor)] as Tensor) ?? tensor));
    });
    const descriptors = Object.values(Object.getOwnPropertyDescriptors(this.context));
    const fields = descriptors
      .map(({ value }) => value)
      .filter((value) => value != null && typeof value !== "function");
    for (const field of fields) if (field instanceof Tensor) keep(field);
    const hidden = [...this.toSave.filter((tensor) => !results.includes(tensor)), ...fields]
      .filter((value) => value !== undefined && !args.includes(value))
      .flatMap((value) => [...(value instanceof Tensor ? origins.sourcesOf(value) : origins.readFrom)]);
    this.hidden = [...new Set(hidden)].flatMap(edgeTo);
    this.toSave = [];
    this.constants.clear();
    return adopted;
  }

  backward(grads: Grads, needs: readonly boolean[]): Grads {
    const { definition, context } = this;
    const backward = definition.backward as ((context: FunctionContext, ...grads: Grads) => unknown) | undefined;
    if (backward === undefined) throw new AutogradError(`${definition.name} has no static backward method`);
    this.needs = needs.slice(0, this.arity);
    const [readings, passes] = [mode.recording ? new Readings() : null, passCount()];
    this.readings = readings;
    const returned = unscoped(() => {
      const given = this.outputs.map(({ layout, resultIndex }) => {
        const grad = resultIndex === undefined ? undefined : grads[resultIndex];
        if (grad !== undefined) return alias(grad);
        return layout !== undefined && this.materialize ? zeros(layout.shape, layout.info.name) : undefined;
      });
      readings?.given.push(...given.filter((grad) => grad !== undefined));
      return synchronous(
        withObserver(readings, () => backward.call(definition, context, ...given)),
        definition.name,
      );
    });
    this.readings = null;
    // A `backward` that runs a pass of its own, as a reversible layer's does, gives those gradients by itself.
    if (needs.includes(true, this.arity) && passCount() === passes) {
      throw new AutogradError(
        `${definition.name} uses a tensor that requires a gradient but is not one of its arguments, so its rule cannot ` +
          "give that gradient; pass the tensor as an argument, or detach it",
      );
    }
    const results = this.checked(Array.isArray(returned) ? returned : [returned]);
    const missing = readings === null ? [] : [...this.hidden, ...readings.edges];
    if (missing.length === 0) return results;
    const message =
      `the gradient of ${definition.name} cannot be differentiated: it uses plain numbers that were read from a ` +
      "tensor, or a value from inside forward; write it with ops on the saved arguments and results";
    return results.map((grad) => grad && withMissingDerivative(grad, missing, message));
  }

  private checked(grads: readonly unknown[]): Grads {
    const label = `${this.definition.name}.backward`;
    const edges = this.next.slice(0, this.arity);
    const wanted = edges.findLastIndex((next) => next !== null) + 1;
    if (grads.length < wanted || grads.slice(this.arity).some((grad) => grad != null)) {
      throw new AutogradError(`${label} gave ${grads.length} gradients for ${this.arity} arguments`);
    }
    return edges.map((next, at) => {
      const grad = grads[at];
      if (grad == null || next === null) return undefined;
      if (!(grad instanceof Tensor)) throw new AutogradError(`${label} gave ${showValue(grad)} for argument ${at}`);
      const { shape } = next.results[this.resultIndices[at]];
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
 * `null` where there is none. If it is written with ops on saved arguments and results, it can be differentiated again; else that is an error.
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
  const origins = mode.recording || mode.observer !== null ? new Origins(args) : null;
  const forward = (): unknown => synchronous(definition.forward(node.context as never, ...(args as never[])));
  const result = withRecording(false, () => withObserver(origins, forward));
  if (watched.some((arg, at) => storageOf(arg).version !== versions[at])) {
    throw new AutogradError("forward changed an argument that requires a gradient in place; clone it", definition.name);
  }
  if (origins === null) return result;
  const results = Array.isArray(result) ? bounded(result) : [result];
  const sources = new Set(results.flatMap((value) => [...origins.sourcesOf(value)]));
  const closedOver = [...sources].filter((source) => !args.includes(source));
  for (const value of results) if (value instanceof Tensor) mode.observer?.derive([...args, ...closedOver], value);
  if (!recorded && !shouldRecord(closedOver)) return result;
  if (closedOver.length > 0) node.closeOver(closedOver);
  const adopted = node.adopt(args, results, origins);
  return Array.isArray(result) ? adopted : adopted[0];
}
