// Modules that hold others. Each entry is a field, so its key is its index or name, as in PyTorch.

import { IndexError, named, showValue, ValueError } from "../../errors.js";
import { itemsOf } from "../../ops/checks.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Callable } from "../../types.js";
import { Module } from "../module.js";

const LENGTH = Symbol("length");

/** What `Sequential` and `ModuleList` share. */
export abstract class List<T> extends Module {
  [index: number]: T;
  /** @internal */
  [LENGTH] = 0;

  /** @internal */
  protected abstract _check(entry: unknown): void;

  get length(): number {
    return this[LENGTH];
  }

  /** A negative index counts from the end. */
  at(index: number): T {
    const entry = Number.isInteger(index) ? this[index < 0 ? index + this[LENGTH] : index] : undefined;
    if (entry === undefined)
      throw new IndexError(`index ${showValue(index)} is out of range for ${this[LENGTH]} entries`, "at");
    return entry;
  }

  append(entry: T): this {
    this._check(entry);
    this[this[LENGTH]++] = entry;
    return this;
  }

  extend(entries: Iterable<T>): this {
    const { name } = this.constructor;
    const items = named(name, () => itemsOf(entries));
    if (items === undefined) throw new ValueError(`expected an array of modules, not ${showValue(entries)}`, name);
    for (const entry of items) this.append(entry as T);
    return this;
  }

  *[Symbol.iterator](): IterableIterator<T> {
    for (let at = 0; at < this[LENGTH]; at++) yield this[at];
  }
}

/** Passes its input through layers or plain functions, given one by one or as an array. */
export class Sequential extends List<Callable> {
  constructor(...steps: Callable[] | [readonly Callable[]]) {
    super();
    for (const step of steps) this.extend(Array.isArray(step) ? step : [step]);
  }

  /** @internal */
  protected _check(step: unknown): void {
    if (typeof step === "function" && step.prototype instanceof Module) {
      throw new ValueError(`a step is a class; make a layer of it with new ${step.name}(...)`, "Sequential");
    }
    if (typeof step !== "function" && typeof (step as { forward?: unknown } | null)?.forward !== "function") {
      throw new ValueError(`a step must be a function or have a forward method, not ${showValue(step)}`, "Sequential");
    }
  }

  /** The steps, in a new array. */
  get callables(): readonly Callable[] {
    return [...this];
  }

  forward(input: Tensor): Tensor {
    let output = input;
    for (let at = 0; at < this.length; at++) {
      const step = this[at];
      output = typeof step === "function" ? step(output) : step.forward(output);
      if (output === undefined)
        throw new ValueError(`step ${at} gave undefined; it must return its result`, "Sequential");
    }
    return output;
  }
}

function requireModule(entry: unknown, op: string): void {
  if (!(entry instanceof Module)) throw new ValueError(`expected a module, not ${showValue(entry)}`, op);
}

/** Modules by index. A plain array in a field works as well. */
export class ModuleList<T extends Module = Module> extends List<T> {
  constructor(modules: Iterable<T> = []) {
    super();
    this.extend(modules);
  }

  /** @internal */
  protected _check(entry: unknown): void {
    requireModule(entry, "ModuleList");
  }
}

/** Modules by name. A plain object in a field works as well. */
export class ModuleDict<T extends Module = Module> extends Module {
  constructor(modules: Readonly<Record<string, T>> | Iterable<readonly [string, T]> = {}) {
    super();
    const isObject = typeof modules === "object" && modules !== null;
    const entries = isObject ? (named("ModuleDict", () => itemsOf(modules)) ?? Object.entries(modules)) : undefined;
    if (!entries?.every(Array.isArray)) {
      throw new ValueError(`expected modules by name, not ${showValue(modules)}`, "ModuleDict");
    }
    for (const [name, module] of entries) this.set(name, module);
  }

  has(name: string): boolean {
    return typeof name === "string" && Object.hasOwn(this, name) && Reflect.get(this, name) instanceof Module;
  }

  get(name: string): T {
    if (!this.has(name)) {
      throw new ValueError(`there is no ${showValue(name)}; there are ${this.keys().join(", ")}`, "ModuleDict");
    }
    return Reflect.get(this, name) as T;
  }

  set(name: string, module: T): this {
    requireModule(module, "ModuleDict");
    if (typeof name !== "string" || name === "" || name.includes(".") || (name in this && !this.has(name))) {
      throw new ValueError(`${showValue(name)} cannot name an entry`, "ModuleDict");
    }
    return Object.assign(this, { [name]: module });
  }

  delete(name: string): boolean {
    return this.has(name) && Reflect.deleteProperty(this, name);
  }

  keys(): string[] {
    return Object.keys(this).filter((name) => this.has(name));
  }

  values(): T[] {
    return this.keys().map((name) => this.get(name));
  }

  entries(): [string, T][] {
    return this.keys().map((name) => [name, this.get(name)]);
  }
}
