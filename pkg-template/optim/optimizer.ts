// What all optimisers share: parameter groups, settings, and state that can be saved and freed.

import { requireFunction } from "../api/arguments.js";
import { peekGrad } from "../autograd/grad-field.js";
import { withRecording } from "../autograd/mode.js";
import { blame, named, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { clearGrads, tensorList, untracked } from "../nn/gradients.js";
import { type SavedValue, spelling } from "../nn/state.js";
import { itemsOf } from "../ops/checks.js";
import { undoLog } from "../runtime/deferral.js";
import { closeScope, openScope } from "../runtime/scope.js";
import { synchronous } from "../runtime/synchronous.js";
import { keepOutOfProxies } from "../runtime/unproxied.js";
import { Tensor } from "../tensor/tensor.js";
import { CUSTOM, kindOf } from "./kinds.js";
import { isSameSetting, type OptimizerState, type PyTorchOptimizerState, readState, type SavedEntry } from "./saved.js";
import { refuseOtherSpellings } from "./spellings.js";
import { type Reader, readBuffer, StateMap, type StateValue, tensorsAmong } from "./state.js";

/** Parameters with settings of their own. */
export interface BaseParamGroup {
  params: Tensor | Iterable<Tensor>;
  name?: string;
}

/** A group inside an optimiser. Reading a setting that it has not been given reads the optimiser's. */
export type ParamGroup<Settings> = Settings & { params: Tensor[]; name?: string; initialLr?: number };

/** An optimiser's first argument: tensors, or groups of them. */
export type Params<Settings> = Iterable<Tensor> | Iterable<BaseParamGroup & Partial<Settings>>;

/** Gives an object a setting of its own, which goes back to its value if an earlier op fails inside `jit`. */
function defineSetting(owner: object, name: string, first: unknown): void {
  let value = first;
  Object.defineProperty(owner, name, {
    enumerable: true,
    configurable: true,
    get: () => value,
    set(next: unknown) {
      const old = value;
      undoLog()?.onFailure(() => Reflect.set(owner, name, old));
      value = next;
    },
  });
}

/** @internal An optimiser's state, by name and then by parameter. */
export type StateMaps = ReadonlyMap<string, Map<Tensor, StateValue>>;

/** @internal While a `GradScaler` steps an optimiser on the GPU, `around` runs each parameter's update. */
export const stepping = {
  around: null as ((parameter: Tensor, group: object, maps: StateMaps, update: () => void) => void) | null,
};

const UNNEEDED = ["RMSprop.step", "Adadelta.step", "LBFGS.al"];

const copied = <T>(value: T): T => (Array.isArray(value) ? (named("optimiser", () => itemsOf(value)) as T) : value);
const copyOf = (value: Tensor | number): Tensor | number =>
  value instanceof Tensor ? P.cast(value, value.dtype) : value;
const copiedAll = (settings: object): Record<string, unknown> =>
  Object.fromEntries(
    Object.entries(settings).flatMap(([key, value]) => (value === undefined ? [] : [[key, copied(value)]])),
  );

/**
 * The base of optimisers. Pass the settings to the constructor, make state with `stateMap`, and write either `update`,
 * for one parameter, or the whole of `step`.
 */
export class BaseOptimizer<Settings extends object = Record<never, never>> {
  /** The name of the update rule in a saved state. The state of another kind is refused. */
  static readonly kind: string = CUSTOM;
  /** @internal Whether a built-in rule takes sparse gradients. A user's own gets them as they are. */
  static readonly _takesSparse: boolean = false;

  // Private, so that a model that holds its optimiser does not list its parameters a second time.
  readonly #groups: ParamGroup<Settings>[] = [];
  readonly #state = new Map<string, StateMap<StateValue>>();
  /** The parameters that have been added, of which a user may have removed some since. */
  readonly #added = new WeakSet<Tensor>();
  readonly #names: string[];
  /** The prototype of the groups. */
  readonly #inherited = {};

  /** Each of `defaults` becomes a field, which the groups follow unless they have their own. */
  constructor(params: Params<Settings>, defaults = {} as Settings) {
    if (typeof defaults !== "object" || defaults === null) {
      this.#refuse(`the settings must be an object, not ${showValue(defaults)}`);
    }
    this.#names = Object.keys(defaults);
    for (const name of this.#names) {
      defineSetting(this, name, copied(Reflect.get(defaults, name)));
      Object.defineProperty(this.#inherited, name, {
        get: () => Reflect.get(this, name),
        set(value: unknown) {
          defineSetting(this, name, value);
          undoLog()?.onFailure(() => Reflect.deleteProperty(this, name));
        },
      });
    }
    const spelt = [...this.#names, "initialLr"];
    refuseOtherSpellings(this.#inherited, spelt, new.target.name);
    // A user's own optimiser may well have a field called `learningRate`.
    refuseOtherSpellings(
      this,
      kindOf(this) === CUSTOM ? spelt.filter((name) => name !== "lr") : spelt,
      new.target.name,
    );
    const entries =
      named(this.constructor.name, () => itemsOf(params)) ??
      this.#refuse(`expected an array of parameters, such as model.parameters(), not ${showValue(params)}`);
    if (entries.length === 0) this.#refuse("there are no parameters");
    const groups = entries[0] instanceof Tensor ? [{ params: entries }] : entries;
    for (const group of groups) this.addParamGroup(group as BaseParamGroup & Partial<Settings>);
  }

  #refuse(message: string): never {
    throw new ValueError(message, this.constructor.name);
  }

  get paramGroups(): ParamGroup<Settings>[] {
    return this.#groups;
  }

  /** A group with no `lr` starts at the rate that the optimiser had before any schedule, as in PyTorch. */
  addParamGroup(group: BaseParamGroup & Partial<Settings>): void {
    if (group?.params === undefined) this.#refuse(`expected a group such as { params }, not ${showValue(group)}`);
    const known = [...this.#names, "params", "name", "initialLr"];
    const unknown = this.#names.length === 0 ? undefined : Object.keys(group).find((key) => !known.includes(key));
    if (unknown !== undefined) this.#refuse(`there is no option "${unknown}"; there are ${this.#names.join(", ")}`);
    const params = [...new Set(tensorList(this.constructor.name, group.params))];
    if (params.some((parameter) => this.#holds(parameter))) this.#refuse("a parameter is in two groups");
    if (params.some((parameter) => !parameter.isLeaf)) this.#refuse("a parameter must be a leaf; detach() it first");
    const added: ParamGroup<Settings> = Object.assign(Object.create(this.#inherited), copiedAll(group), { params });
    const { lr, initialLr } = this as { lr?: number; initialLr?: number };
    if (initialLr !== undefined && initialLr !== lr && !Object.hasOwn(added, "lr"))
      Object.assign(added, { lr: initialLr });
    this._check(added);
    this.#groups.push(added);
    for (const parameter of params) this.#added.add(parameter);
  }

  #holds(parameter: Tensor): boolean {
    return this.#added.has(parameter) && this.#groups.some(({ params }) => params.includes(parameter));
  }

  #parameters(): Tensor[] {
    return this.#groups.flatMap(({ params }) => params);
  }

  /** @internal */
  protected _check(settings: Settings, op?: string): void {
    try {
      synchronous(this.checkSettings(settings));
    } catch (error) {
      throw blame(error, op ?? this.constructor.name);
    }
  }

  /** Throws if a group's settings make no sense. It runs when the group is added or loaded, and before each step. */
  protected checkSettings(_settings: Settings): void {}

  /** A map from parameters to numbers, or to tensors of their shape, that `stateDict` and `dispose` include. */
  protected stateMap<Value extends Tensor | number = Tensor>(name: string): Map<Tensor, Value> {
    return this._stateMap(
      name,
      (saved, key, parameter) => (typeof saved === "number" ? saved : readBuffer(saved, key, parameter)) as Value,
    );
  }

  /** @internal A `stateMap` whose entries are loaded by `read`. */
  protected _stateMap<Value extends StateValue>(name: string, read: Reader<Value>): Map<Tensor, Value> {
    const map = new StateMap(read);
    this.#state.set(name, map);
    return map;
  }

  /** Changes one parameter in place. Nothing is recorded, and tensors that are not in a `stateMap` die afterwards. */
  protected update(_parameter: Tensor, _grad: Tensor, _group: ParamGroup<Settings>): void {
    this.#refuse("an optimiser must define update or step");
  }

  /** Updates each parameter that requires a gradient and has one. `closure` runs first, and its result is returned. */
  step(): void;
  step<Loss>(closure: () => Loss): Loss;
  step(closure?: () => unknown): unknown {
    if (closure !== undefined) requireFunction("step", closure);
    const loss = closure === undefined ? undefined : synchronous(withRecording(true, closure), "step");
    for (const group of this.paramGroups) this._check(group);
    withRecording(false, () => {
      for (const group of this.paramGroups) for (const parameter of group.params) this.#update(parameter, group);
    });
    return loss;
  }

  #update(parameter: Tensor, group: ParamGroup<Settings>): void {
    const grad = peekGrad(parameter);
    if (grad === undefined || !parameter.requiresGrad) return;
    if (grad.isSparse && kindOf(this) !== CUSTOM && !(this.constructor as typeof BaseOptimizer)._takesSparse)
      this.#refuse("a gradient is sparse; use SparseAdam, SGD or Adagrad for that parameter");
    const mark = openScope();
    try {
      if (stepping.around === null) synchronous(this.update(parameter, grad, group));
      else stepping.around(parameter, group, this.#state, this.update.bind(this, parameter, grad, group));
    } catch (error) {
      throw blame(error, this.constructor.name);
    } finally {
      closeScope(mark);
    }
  }

  /** Clears every gradient, or fills it with zeros. */
  zeroGrad(setToNone: boolean | { setToNone?: boolean } = true): void {
    for (const { params } of this.#groups) clearGrads(params, setToNone);
  }

  #settingsOf(holder: object): Record<string, unknown> {
    return copiedAll(
      Object.fromEntries([...this.#names, "initialLr"].map((name) => [name, Reflect.get(holder, name)])),
    );
  }

  /** A copy of the settings and the state. */
  stateDict(): OptimizerState {
    const state: OptimizerState["state"] = {};
    for (const [at, parameter] of this.#parameters().entries()) {
      for (const [name, map] of this.#state) {
        const value = map.get(parameter);
        if (value === undefined) continue;
        state[at] ??= {};
        state[at][name] = untracked(() => (Array.isArray(value) ? value.map(copyOf) : copyOf(value)) as StateValue);
      }
    }
    let next = 0;
    const paramGroups = this.#groups.map((group) => ({
      ...copiedAll(group),
      ...this.#settingsOf(group),
      params: group.params.map(() => next++),
    }));
    return { kind: kindOf(this), state, paramGroups, defaults: this.#settingsOf(this) };
  }

  /**
   * Takes copies of the settings and state of another of its kind, or of PyTorch's. The groups must have as many
   * parameters, of the same shapes.
   */
  loadStateDict(saved: OptimizerState<SavedEntry> | PyTorchOptimizerState): void {
    try {
      untracked(() => this.#load(saved));
    } catch (error) {
      throw blame(error, "loadStateDict");
    }
  }

  #load(saved: OptimizerState<SavedEntry> | PyTorchOptimizerState): void {
    const { state, groups, defaults } = readState(this, this.#names, saved);
    const [theirs, ours] = [groups, this.#groups].map((list) => list.map(({ params }) => params.length));
    if (theirs.join() !== ours.join()) {
      throw new ValueError(`the groups have [${ours.join(", ")}] parameters, but [${theirs.join(", ")}] were saved`);
    }
    for (const group of [defaults, ...groups])
      this._check({ ...this.#settingsOf(this), ...group } as Settings, "loadStateDict");
    const numbers = groups.flatMap(({ params }) => params);
    const entries = this.#parameters().flatMap((parameter, at) =>
      Object.entries(state[numbers[at]] ?? {}).flatMap(([key, value]) => {
        const map = [...this.#state].find(([name]) => spelling(name) === spelling(key))?.[1];
        // PyTorch saves null for a buffer that it has not made, and some entries that the rules here do not need.
        if (value === null || (map === undefined && UNNEEDED.includes(`${kindOf(this)}.${key}`))) return [];
        if (map === undefined) throw new ValueError(`${this.constructor.name} has no state "${key}"`);
        return { map, parameter, loaded: map.read(value as SavedValue, `${numbers[at]}.${key}`, parameter) };
      }),
    );
    this.dispose();
    for (const { map, parameter, loaded } of entries) map.set(parameter, loaded);
    Object.assign(this, this.#settingsOf(defaults));
    for (const [at, group] of this.#groups.entries()) {
      // A group that agrees with the optimiser goes on following it.
      const changed = Object.entries(copiedAll(groups[at])).filter(
        ([key, value]) => key !== "params" && !isSameSetting(Reflect.get(group, key), value),
      );
      Object.assign(group, Object.fromEntries(changed));
    }
  }

  /** Frees the state now. The parameters stay, and a further step starts afresh. */
  dispose(): void {
    for (const map of this.#state.values()) {
      for (const tensor of [...map.values()].flatMap(tensorsAmong)) tensor.dispose();
      map.clear();
    }
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

keepOutOfProxies(BaseOptimizer);
