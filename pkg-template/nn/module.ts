import { type Arguments, bind, CHOSEN, requireFunction, type Settings, switchOf } from "../api/arguments.js";
import { setRequiresGrad } from "../autograd/graph.js";
import { named, OURS, showValue, ValueError } from "../errors.js";
import { detach } from "../ops/convert.js";
import { isInexact } from "../ops/dims.js";
import { keep } from "../runtime/scope.js";
import { synchronous } from "../runtime/synchronous.js";
import { keepOutOfProxies } from "../runtime/unproxied.js";
import { Tensor } from "../tensor/tensor.js";
import type { Device, DType, HookHandle } from "../types.js";
import type { ModuleGrads } from "./backward-hooks.js";
import { clearGrads } from "./gradients.js";
import { addHook } from "./hooks.js";
import { nameLayerInErrors } from "./layer-errors.js";
import { isParameter } from "./parameter.js";
import { convertAll, loadInto, matchKeys, requireStateDict, type SavedValue, showKeys } from "./state.js";
import { follow } from "./submodules.js";
import { type Found, type Spell, tensorsOf, walk } from "./walk.js";

/** The keys that `loadStateDict` could not pair. */
export interface IncompatibleKeys {
  missingKeys: string[];
  unexpectedKeys: string[];
}

/** Each value under the first of its keys. */
function distinct<T>(found: readonly Found<T>[]): [string, T][] {
  const keys = new Map<T, string>();
  for (const { key, value } of found) if (!keys.has(value)) keys.set(value, key);
  return [...keys].map(([value, key]) => [key, value]);
}

const valuesOf = <T>(entries: [string, T][]): T[] => entries.map(([, value]) => value);

/** A bundler renames a class that names itself in its own body. */
const isModule = (value: unknown): value is Module => value instanceof Module;

const BUFFERS = Symbol("buffers");
const TRAINING = Symbol("training");

/** `undefined` for a tensor that is no buffer. */
const isPersistent = ({ owner, field }: Found<Tensor>): boolean | undefined =>
  owner instanceof Module ? owner[BUFFERS][field] : undefined;

const isOptional = ({ owner, field }: Found<Tensor>): boolean => owner instanceof Module && owner._isOptional(field);

/** The parameters and buffers, under every key that leads to one. */
const ownedBy = (module: Module, prefix = "", skipped?: WeakSet<object>, spell?: Spell): Found<Tensor>[] =>
  tensorsOf(module, prefix, skipped, true, spell).filter(
    (found) => isPersistent(found) !== undefined || isParameter(found.value),
  );

const savedBy = (module: Module, spell?: Spell): Found<Tensor>[] =>
  ownedBy(module, "", undefined, spell).filter((found) => isPersistent(found) !== false);

const inPyTorch: Spell = (owner, field) =>
  owner instanceof Module && owner._isPyTorchs(field) ? field.replace(/[A-Z]+/g, "_$&").toLowerCase() : field;

const LOADING = "strict:boolean=true, assign:boolean=false";
const LISTING = 'prefix:string="", recurse:boolean=true';

function listed(
  module: Module,
  { prefix, recurse }: Settings<typeof LISTING>,
  isWanted: (found: Found<Tensor>) => boolean,
): [string, Tensor][] {
  return distinct(ownedBy(module, prefix, new WeakSet(recurse ? [] : module.children())).filter(isWanted));
}

function modulesUnder(module: Module, deep: boolean): [string, Module][] {
  const modules: Found<Module>[] = [];
  walk(module, (found) => {
    if (!(found.value instanceof Module)) return true;
    if (found.value !== module) modules.push(found as Found<Module>);
    return deep;
  });
  return distinct(modules);
}

/** What a module's `forward` takes and gives, as far as its type tells. */
export type InputsOf<M> = M extends { forward(...inputs: infer Inputs): unknown } ? Inputs : unknown[];
export type OutputOf<M> = M extends { forward(...inputs: never): infer Output } ? Output : Tensor;

/** With two signatures, TypeScript lets a subclass's `forward` have any parameters and any result. */
interface AnyForward {
  forward<Output = Tensor>(...inputs: unknown[]): Output;
  forward<Output = Tensor>(...inputs: never[]): Output;
}

/**
 * The base of layers and models. Extend it, assign layers and parameters to fields, and write a `forward` method.
 * Fields are found by walking, also inside arrays, maps, sets and other objects; a key is the dotted path to one.
 */
export class Module {
  /**
   * `forward`, on a module whose class is not known. It gives a tensor, unless it is told otherwise, as in
   * `forward<Tensor[]>(x)`. It is declared by a pattern, so that a subclass's own `forward` needs no `override`.
   */
  [forward: `for${string}ward`]: AnyForward["forward"];

  /** @internal */
  [TRAINING] = true;
  /** @internal For each buffer's field, whether it is saved. It is replaced, never changed, so copies may share it. */
  [BUFFERS]: Readonly<Record<string, boolean>> = {};

  constructor() {
    nameLayerInErrors(new.target.prototype);
  }

  /** @internal Whether a state may lack this field's key, in which case the field keeps its value. */
  _isOptional(_field: string): boolean {
    return false;
  }

  /** @internal Whether a field is a built-in layer's own, which PyTorch spells with underscores. */
  _isPyTorchs(_field: string): boolean {
    return false;
  }

  /** Whether layers such as `Dropout` and `BatchNorm` act as in training. `train` and `eval` set it throughout. */
  get training(): boolean {
    return this[TRAINING];
  }

  set training(training: boolean) {
    this[TRAINING] = training;
  }

  /**
   * Sets the field `name` to a tensor that is state, but is not trained. It follows `to`, and is in `stateDict` if it
   * is `persistent`. Returns the tensor, so `mask = this.registerBuffer("mask", ...)` declares a typed field.
   */
  registerBuffer<T extends Tensor | undefined>(
    name: string,
    tensor: T,
    persistent: boolean | { persistent?: boolean } = true,
  ): T {
    if (typeof name !== "string" || name === "" || name.includes(".") || name in Object.getPrototypeOf(this)) {
      throw new ValueError(`${showValue(name)} cannot name a buffer`, "registerBuffer");
    }
    if (tensor !== undefined && !(tensor instanceof Tensor)) {
      throw new ValueError(`expected a tensor or undefined, not ${showValue(tensor)}`, "registerBuffer");
    }
    const isSaved = switchOf("registerBuffer", "persistent", persistent);
    this[BUFFERS] = { ...this[BUFFERS], [name]: isSaved };
    Object.assign(this, { [name]: tensor && keep(tensor) });
    return tensor;
  }

  /** Each `Parameter`, and each other leaf that requires a gradient, once. Without `recurse`, none of a child. */
  parameters(recurse: boolean | { recurse?: boolean } = true): Tensor[] {
    return valuesOf(this.namedParameters("", switchOf("parameters", "recurse", recurse)));
  }

  namedParameters(...args: Arguments<typeof LISTING>): [string, Tensor][] {
    return listed(this, bind("namedParameters", LISTING, args), (found) => isPersistent(found) === undefined);
  }

  buffers(recurse: boolean | { recurse?: boolean } = true): Tensor[] {
    return valuesOf(this.namedBuffers("", switchOf("buffers", "recurse", recurse)));
  }

  namedBuffers(...args: Arguments<typeof LISTING>): [string, Tensor][] {
    return listed(this, bind("namedBuffers", LISTING, args), (found) => isPersistent(found) !== undefined);
  }

  /** The modules that this one holds with no other between. */
  children(): Module[] {
    return valuesOf(this.namedChildren());
  }

  namedChildren(): [string, Module][] {
    return modulesUnder(this, false);
  }

  /** This module and all under it. */
  modules(): Module[] {
    return valuesOf(this.namedModules());
  }

  namedModules(): [string, Module][] {
    return [["", this], ...modulesUnder(this, true)];
  }

  /** The module at a dotted path, such as `"encoder.layers.0"`. The empty path gives this one. */
  getSubmodule<T extends Module = Module>(target: string): T {
    const found = target === "" ? this : follow("getSubmodule", this, target, false)[1]?.value;
    if (isModule(found)) return found as T;
    throw new ValueError(`${showValue(target)} is not a module`, "getSubmodule");
  }

  /** Puts a module at a dotted path, in place of the one there. Unless `strict`, the path's last part may be new. */
  setSubmodule(target: string, module: Module, ...args: Arguments<"strict:boolean=false">): void {
    const { strict } = bind("setSubmodule", "strict:boolean=false", args);
    if (!isModule(module)) throw new ValueError(`expected a module, not ${showValue(module)}`, "setSubmodule");
    const [owner, found] = follow("setSubmodule", this, target, !strict);
    const name = target.slice(target.lastIndexOf(".") + 1);
    // A list would not count an entry that is put past its end.
    const isFree = isModule(owner) && !/^\d*$/.test(name) && Reflect.get(owner, name) === undefined;
    if (found !== undefined && isModule(found.value)) found.replace(module);
    else if (found === undefined && isFree) Reflect.set(owner, name, module);
    else throw new ValueError(`${showValue(target)} is neither a module nor a free name for one`, "setSubmodule");
  }

  /** Calls `visit` on each module once, children before their parent. */
  apply(visit: (module: Module) => void): this {
    requireFunction("apply", visit);
    const seen = new Set<Module>();
    const enter = (module: Module): void => {
      if (seen.has(module)) return;
      seen.add(module);
      module.children().forEach(enter);
      synchronous(visit(module), "apply");
    };
    enter(this);
    return this;
  }

  /** Calls `hook` before each `forward`. If it returns a tensor or an array, that takes the place of the arguments. */
  registerForwardPreHook<Inputs extends unknown[] = Tensor[]>(
    hook: (module: this, inputs: Inputs) => unknown,
  ): HookHandle {
    return addHook("registerForwardPreHook", this, "before", hook);
  }

  /** Calls `hook` after each `forward`. If it returns a tensor or an array, that takes the place of the output. */
  registerForwardHook<Output = OutputOf<this>, Inputs extends unknown[] = Tensor[]>(
    hook: (module: this, inputs: Inputs, output: Output) => unknown,
  ): HookHandle {
    return addHook("registerForwardHook", this, "after", hook);
  }

  /** Calls `hook` when a backward pass reaches the outputs. If it returns an array, that takes the place of `gradOutput`. */
  registerFullBackwardPreHook(hook: (module: this, gradOutput: ModuleGrads) => unknown): HookHandle {
    return addHook("registerFullBackwardPreHook", this, "beforeBackward", hook);
  }

  /** Calls `hook` once the inputs have their gradients. If it returns an array, that takes the place of `gradInput`. */
  registerFullBackwardHook(
    hook: (module: this, gradInput: ModuleGrads, gradOutput: ModuleGrads) => unknown,
  ): HookHandle {
    return addHook("registerFullBackwardHook", this, "afterBackward", hook);
  }

  /**
   * The parameters and persistent buffers by key, detached. They share storage with the model: clone to keep them. With
   * the `spelling` `"pytorch"`, built-in layers' keys are PyTorch's, such as `running_mean`; other fields keep their names.
   */
  stateDict(options: { prefix?: string; spelling?: "margay" | "pytorch" } = {}): Record<string, Tensor> {
    const { prefix, spelling } = bind("stateDict", 'prefix:string="", spelling?:"margay"|"pytorch"', [options]);
    const found = savedBy(this, spelling === "pytorch" ? inPyTorch : undefined);
    return named("stateDict", () => Object.fromEntries(found.map(({ key, value }) => [prefix + key, detach(value)])));
  }

  /**
   * Copies values into the model, in its own dtypes. Keys may be spelt as in PyTorch, such as `running_mean`. A wrong
   * shape is an error, as is a missing or unexpected key if `strict`; the model is then unchanged.
   *
   * With `assign` nothing is copied: each tensor of the model takes the storage, dtype and device of the given one. It
   * stays the same object, so ties and optimisers hold. A parameter that becomes quantised or whole-numbered is frozen.
   */
  loadStateDict(stateDict: Readonly<Record<string, SavedValue>>, ...args: Arguments<typeof LOADING>): IncompatibleKeys {
    requireStateDict(stateDict);
    const { strict, assign } = bind("loadStateDict", LOADING, args);
    const targets = savedBy(this);
    const own = targets.map(({ key }) => key);
    const keys = matchKeys(own, stateDict);
    const used = new Set(keys);
    // A tensor that has several keys needs only one of them.
    const loaded = new Set(targets.flatMap(({ value }, at) => (keys[at] === undefined ? [] : value)));
    const missingKeys = targets.filter((found) => !loaded.has(found.value) && !isOptional(found)).map(({ key }) => key);
    const unexpectedKeys = Object.keys(stateDict).filter((key) => !used.has(key));
    const faults = [
      ...(missingKeys.length > 0 ? [`missing keys: ${showKeys(missingKeys)}`] : []),
      ...(unexpectedKeys.length > 0 ? [`unexpected keys: ${showKeys(unexpectedKeys)}`] : []),
    ];
    if (faults.length > 0 && strict) {
      const remedy = loaded.size > 0 ? "Pass { strict: false } to load the rest" : "No key matches";
      throw new ValueError(`${faults.join("; ")}. ${remedy}`, "loadStateDict");
    }
    loadInto(targets, keys, stateDict, assign);
    return { missingKeys, unexpectedKeys };
  }

  /** Sets `training` here, and calls `train` on each child. */
  train(mode = true): this {
    if (typeof mode !== "boolean") throw new ValueError(`expected true or false, not ${showValue(mode)}`, "train");
    if (switching.has(this)) return this;
    switching.add(this);
    try {
      this.training = mode;
      for (const child of this.children()) child.train(mode);
    } finally {
      switching.delete(this);
    }
    return this;
  }

  eval(): this {
    return this.train(false);
  }

  /** Moves parameters, gradients and buffers in place. Only floating-point ones take the dtype. */
  to(device: Device | DType | Tensor | { device?: Device; dtype?: DType }, dtype?: DType): this {
    convertAll(ownedBy(this), dtype === undefined ? [device] : [device, dtype]);
    return this;
  }

  /** Freezes or thaws every floating-point parameter. */
  requiresGrad_(requiresGrad = true): this {
    for (const parameter of this.parameters()) if (isInexact(parameter)) setRequiresGrad(parameter, requiresGrad);
    return this;
  }

  /** Clears every parameter's gradient, or fills it with zeros. */
  zeroGrad(setToNone: boolean | { setToNone?: boolean } = true): void {
    clearGrads(this.parameters(), setToNone);
  }

  /** Frees the parameters, their gradients and the buffers now. */
  dispose(): void {
    for (const { value } of ownedBy(this)) value.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** The class and its settings, then each child on a line of its own. */
  toString(): string {
    const show = (module: Module, indent: string, outer: readonly Module[]): string => {
      const settings: string = Reflect.get(module, CHOSEN) ?? "";
      const children = module.namedChildren().filter(([, child]) => !outer.includes(child));
      const lines = children.map(
        ([key, child]) => `\n${indent}  (${key}): ${show(child, `${indent}  `, [...outer, module])}`,
      );
      return `${module.constructor.name}(${settings}${lines.join("")}${lines.length > 0 ? `\n${indent}` : ""})`;
    };
    return show(this, "", []);
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.toString();
  }
}

Object.defineProperty(Module.prototype, OURS, { value: true });
keepOutOfProxies(Module);

/** The modules whose `train` is running, as a child may hold its parent. */
const switching = new Set<Module>();
