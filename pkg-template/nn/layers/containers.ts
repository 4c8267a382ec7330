// Modules that hold others. Each entry is a field, so its key is its index or name, as in PyTorch.

import { IndexError, named, showValue, ValueError } from "../../errors.js";
import { itemsOf } from "../../ops/checks.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Callable } from "../../types.js";
import { Module } from "../module.js";

const LENGTH = Symbol("length");

/** What `Sequential`, `ModuleList` and `ParameterList` share. */
export abstract class List<T> extends Module {
  [index: number]: T;
  /** @internal */
  [LENGTH] = 0;

  /** @internal Checks an entry, and gives what is stored for it. */
  protected abstract _admit(entry: T): T;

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
    this[this[LENGTH]] = this._admit(entry);
    this[LENGTH]++;
    return this;
  }

  extend(entries: Iterable<T>): this {
    const { name } = this.constructor;
    const items = named(name, () => itemsOf(entries));
    if (items === undefined) throw new ValueError(`expected an array, not ${showValue(entries)}`, name);
    for (const entry of items) this.append(entry as T);
    return this;
  }

  *[Symbol.iterator](): IterableIterator<T> {
    for (let at = 0; at < this[LENGTH]; at++) yield this[at];
  }
}

/** Passes its input through layers or plain functions, given one by one or as an array. */
export class Sequential extends List<Callable> {
  constructor(...steps: (Callable | Module)[] | [readonly (Callable | Module)[]]) {
    super();
    for (const step of steps) this.extend((Array.isArray(step) ? step : [step]) as Callable[]);
  }

  /** @internal */
  protected _admit(step: Callable): Callable {
    if (typeof step === "function" && step.prototype instanceof Module) {
      throw new ValueError(`a step is a class; make a layer of it with new ${step.name}(...)`, "Sequential");
    }
    if (typeof step !== "function" && typeof (step as { forward?: unknown } | null)?.forward !== "function") {
      throw new ValueError(`a step must be a function or have a forward method, not ${showValue(step)}`, "Sequential");
    }
    return step;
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

/** @internal */
export function requireModule<T>(entry: T, op?: string): T {
  if (entry instanceof Module) return entry;
  throw new ValueError(`expected a module, not ${showValue(entry)}`, op);
}

/** Modules by index. A plain array in a field works as well. */
export class ModuleList<T extends Module = Module> extends List<T> {
  constructor(modules: Iterable<T> = []) {
    super();
    this.extend(modules);
  }

  /** @internal */
  protected _admit(entry: T): T {
    return requireModule(entry, "ModuleList");
  }
}

/** Values by name, in an object or as pairs. */
export type Entries<T> = Readonly<Record<string, T>> | Iterable<readonly [string, T]>;

/** What `ModuleDict` and `ParameterDict` share. */
export abstract class Dict<T> extends Module {
  /** @internal Checks an entry, and gives what is stored for it. */
  protected abstract _admit(entry: T): T;
  /** @internal */
  protected abstract _isEntry(value: unknown): boolean;

  update(entries: Entries<T>): this {
    const { name } = this.constructor;
    const isObject = typeof entries === "object" && entries !== null;
    const pairs = isObject ? (named(name, () => itemsOf(entries)) ?? Object.entries(entries)) : undefined;
    if (!pairs?.every(Array.isArray)) throw new ValueError(`expected entries by name, not ${showValue(entries)}`, name);
    for (const [key, entry] of pairs) this.set(key, entry);
    return this;
  }

  has(name: string): boolean {
    return typeof name === "string" && Object.hasOwn(this, name) && this._isEntry(Reflect.get(this, name));
  }

  get(name: string): T {
    if (!this.has(name)) {
      throw new ValueError(
        `there is no ${showValue(name)}; there are ${this.keys().join(", ")}`,
        this.constructor.name,
      );
    }
    return Reflect.get(this, name) as T;
  }

  set(name: string, entry: T): this {
    const admitted = this._admit(entry);
    if (typeof name !== "string" || name === "" || name.includes(".") || (name in this && !this.has(name))) {
      throw new ValueError(`${showValue(name)} cannot name an entry`, this.constructor.name);
    }
    return Object.assign(this, { [name]: admitted });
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

/** Modules by name. A plain object in a field works as well. */
export class ModuleDict<T extends Module = Module> extends Dict<T> {
  constructor(modules: Entries<T> = {}) {
    super();
    this.update(modules);
  }

  /** @internal */
  protected _admit(entry: T): T {
    return requireModule(entry, "ModuleDict");
  }

  /** @internal */
  protected _isEntry(value: unknown): boolean {
    return value instanceof Module;
  }
}
