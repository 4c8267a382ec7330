// A graph as a module.
import * as m from "../index.js";
import type { Value } from "./graph/graph.js";
import type { Folds } from "./run/folds.js";
import type { Plan } from "./run/plan.js";
import { Run, type Setting } from "./run/run.js";
import { checkedInputs, type OnnxValue, type ValueInfo } from "./signature.js";
import { isShared } from "./storage.js";
import { type Datum, isFloat, Sequence } from "./values.js";

/** @internal What a model is made of. */
export interface Parts {
  readonly plan: Plan;
  readonly folds: Folds;
  readonly producer: string;
  readonly inputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  readonly weights: ReadonlyMap<Value, m.Tensor>;
  /** An empty float32 tensor on the model's device. */
  readonly placement: m.Tensor;
}

/** A weight's place in the tree of modules, and the tensor that was put there. */
interface Field {
  readonly owner: m.nn.Module;
  readonly name: string;
  readonly original: m.Tensor;
}

/** The parts of a name past these are kept as one, since a model's fields may nest only so deep. */
const MAX_NESTING = 32;

/** Puts a weight where its dotted name leads, so that the name is its key. A part that is taken gets a `_` after it. */
function attach(root: m.nn.Module, weight: Value, tensor: m.Tensor, taken: Map<string, number>): Field {
  const parts = weight.name.split(".").map((part) => part || "_");
  parts.push(parts.splice(Math.min(MAX_NESTING, parts.length - 1)).join("_"));
  let [owner, name] = [root, parts.pop() as string];
  for (let part of parts) {
    while (part in owner && !(Reflect.get(owner, part) instanceof m.nn.Module)) part += "_";
    if (!(part in owner)) Reflect.set(owner, part, new m.nn.Module());
    owner = Reflect.get(owner, part);
  }
  // Subgraphs may each have a weight of one name.
  const earlier = taken.get(weight.name) ?? 0;
  taken.set(weight.name, earlier + 1);
  if (earlier > 0) name += `_${earlier}`;
  while (name in owner) name += "_";
  if (weight.isBuffer || !isFloat(tensor.dtype)) return { owner, name, original: owner.registerBuffer(name, tensor) };
  const original = new m.nn.Parameter(tensor, false);
  tensor.dispose();
  Reflect.set(owner, name, original);
  return { owner, name, original };
}

/**
 * A model from an ONNX file. Its float initialisers are its parameters, under their own names, and are frozen until
 * `requiresGrad_()`.
 */
export class OnnxModel extends m.nn.Module {
  /** What `forward` takes. */
  readonly inputs: readonly ValueInfo[];
  /** What `forward` gives. */
  readonly outputs: readonly ValueInfo[];
  /** @internal It follows `to`, and so tells the device and the float dtype even of a model with no weights. */
  declare _placement: m.Tensor;
  readonly #fields = new Map<Value, Field>();
  readonly #folds: Folds;
  readonly #constants: readonly (Datum | undefined)[];
  #setting: Setting;
  #isDisposed = false;

  /** @internal */
  constructor({ plan, folds, producer, inputs, outputs, weights, placement }: Parts) {
    super();
    [this.inputs, this.outputs] = [inputs, outputs];
    this.registerBuffer("_placement", placement, false);
    const taken = new Map<string, number>();
    for (const [weight, tensor] of weights) this.#fields.set(weight, attach(this, weight, tensor, taken));
    this.#folds = folds;
    this.#constants = plan.values.map(({ known }) => known);
    this.#setting = { plan, producer, device: placement.device, float: placement.dtype, placed: new Map() };
    this.eval();
  }

  /** Runs the graph on its inputs by name, and gives its outputs by name. `Outputs` can name their types. */
  forward<Outputs = Record<string, m.Tensor>>(inputs: Readonly<Record<string, OnnxValue | undefined>> = {}): Outputs {
    const { device, dtype: float } = this._placement;
    if (this.#isDisposed) throw new m.DisposedError("the model has been disposed", "forward");
    if (device !== this.#setting.device || float !== this.#setting.float) {
      this.#release();
      this.#setting = { ...this.#setting, device, float };
    }
    const { plan } = this.#setting;
    const slots = [...this.#constants];
    for (const [{ slot }, { owner, name }] of this.#fields) slots[slot] = Reflect.get(owner, name);
    // `functionalCall` and the transforms put other tensors in the weights' places for the length of a call.
    this.#folds.prepare(slots, (weight) => slots[weight.slot] === this.#fields.get(weight)?.original);
    const run = new Run(this.#setting, slots);
    return m.tidy(() => {
      const results = run.graph(plan.graph, checkedInputs(inputs, this.inputs, device, float));
      // The caller may write into a result, so it must not be a view of a weight, a fold or an input.
      const own = (datum: Datum): m.Tensor => {
        const tensor = run.tensor(datum, device).contiguous();
        return isShared(tensor) ? tensor.clone() : tensor;
      };
      const entries = results.map((result, at) => [
        this.outputs[at].name,
        result instanceof Sequence ? result.items.map(own) : result && own(result),
      ]);
      return Object.fromEntries(entries);
    });
  }

  #release(): void {
    this.#folds.clear();
    for (const tensor of this.#setting.placed.values()) tensor.dispose();
    this.#setting.placed.clear();
  }

  /** Frees the weights, the constants and what was folded from them now. */
  override dispose(): void {
    super.dispose();
    this.#isDisposed = true;
    this.#release();
    for (const constant of this.#constants) if (constant instanceof m.Tensor) constant.dispose();
  }
}
