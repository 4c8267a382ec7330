// Turns an op's plain function into its public forms: keyword options, checked arguments, a scope for its temporaries,
// and its name on errors. `generated/ops.ts` calls this for every function that is tagged `@op`.

import { applyInPlace, callInPlace, writeResult } from "../autograd/call.js";
import { mode } from "../autograd/mode.js";
import { blame, ValueError } from "../errors.js";
import { type Check, checkFor, refuseArgument } from "../ops/checks.js";
import { applyOptions } from "../ops/from-data.js";
import type { Inputs } from "../runtime/frame.js";
import { checkDevice, placement } from "../runtime/placement.js";
import type { Primitive } from "../runtime/primitive.js";
import { closeScope, openScope } from "../runtime/scope.js";
import { stackPointer, stackTop } from "../runtime/wasm.js";
import { Tensor, tensorHooks } from "../tensor/tensor.js";
import type { CreationOptions, Device } from "../types.js";

type Body = (...values: never[]) => unknown;
type Callable = (...values: unknown[]) => unknown;

interface Parameter {
  readonly name: string;
  readonly required: boolean;
  readonly check: Check;
}

/** The options that an op takes beside its parameters. */
export type Extra = "none" | "out" | "creation";
const EXTRA_OPTIONS: Record<Extra, readonly string[]> = {
  none: [],
  out: ["out"],
  creation: ["requiresGrad", "device", "name"],
};

/** PyTorch takes these other spellings too. */
const SYNONYMS = new Map([
  ["keepdims", "keepdim"],
  ["keepDim", "keepdim"],
  ["keepDims", "keepdim"],
  ["axis", "dim"],
  ["axis0", "dim0"],
  ["axis1", "dim1"],
  ["sections", "indicesOrSections"],
  ["indices", "indicesOrSections"],
  ["splitSize", "splitSizeOrSections"],
  ["train", "training"],
]);

function isOptions(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null || value instanceof Tensor) return false;
  // The test of the prototype's prototype also accepts a plain object from another realm.
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

export class Op {
  private readonly name: string;
  private readonly body: Callable;
  /** `name:type` or `name?:type` for each parameter, joined by commas. `...` marks a list that may come one by one. */
  private readonly signature: string;
  private readonly extra: Extra;
  /** Parsed on the first call, to keep start-up short. */
  private parameters: Parameter[] | null = null;
  private names: readonly string[] = [];
  private spreadAt = -1;

  constructor(name: string, body: Body, signature: string, extra: Extra = "none") {
    this.name = name;
    this.body = body as Callable;
    this.signature = signature;
    this.extra = extra;
  }

  private parse(): Parameter[] {
    const declared = this.signature.split(",").filter((parameter) => parameter !== "");
    this.spreadAt = declared.findIndex((parameter) => parameter.startsWith("..."));
    this.parameters = declared.map((parameter) => {
      const [name, type] = parameter.split(":");
      return { name: name.replace(/[.?]/g, ""), required: !name.endsWith("?"), check: checkFor(type) };
    });
    this.names = this.parameters.map(({ name }) => name);
    return this.parameters;
  }

  /** Gathers `view(2, 3)` and `meshgrid(a, b)` into one list. */
  private gather(values: unknown[]): void {
    const isItem = (value: unknown): boolean => typeof value === "number" || value instanceof Tensor;
    let end = this.spreadAt;
    while (end < values.length && isItem(values[end])) end++;
    if (end > this.spreadAt + 1) values.splice(this.spreadAt, end - this.spreadAt, values.slice(this.spreadAt, end));
  }

  private placeOptions(values: unknown[], options: Record<string, unknown>): void {
    const { names } = this;
    for (const key in options) {
      let at = names.indexOf(key);
      if (at < 0) at = names.indexOf(SYNONYMS.get(key) as string);
      if (at < 0) {
        if (EXTRA_OPTIONS[this.extra].includes(key)) continue;
        throw new ValueError(
          `there is no option "${key}"; there are ${[...names, ...EXTRA_OPTIONS[this.extra]].join(", ")}`,
        );
      }
      if (options[key] == null) continue;
      if (values[at] != null) throw new ValueError(`${key} is given both by position and by name`);
      values[at] = options[key];
    }
  }

  /** Puts every argument in its place, checked and converted, and returns the options object. */
  private bind(values: unknown[]): Record<string, unknown> | undefined {
    const parameters = this.parameters ?? this.parse();
    const options =
      values.length > 0 && isOptions(values[values.length - 1]) ? (values.pop() as Record<string, unknown>) : undefined;
    if (this.spreadAt >= 0) this.gather(values);
    if (values.length > parameters.length && values.slice(parameters.length).some((value) => value !== undefined)) {
      throw new ValueError(`too many arguments: the parameters are ${this.names.join(", ")}`);
    }
    if (options !== undefined) this.placeOptions(values, options);
    for (let at = 0; at < parameters.length; at++) {
      const { name, required, check } = parameters[at];
      const value = at < values.length ? values[at] : undefined;
      if (value != null) values[at] = check.convert(value, values) ?? refuseArgument(name, check, value);
      else if (required) refuseArgument(name, check, value);
      else if (value === null) values[at] = undefined;
    }
    return options;
  }

  private finish(result: unknown, options: Record<string, unknown>): unknown {
    if (this.extra === "creation") return applyOptions(result as Tensor, options as CreationOptions);
    if (this.extra !== "out" || options.out == null) return result;
    if (!(options.out instanceof Tensor && result instanceof Tensor))
      throw new ValueError("out must be a tensor, and the op must have one result");
    return writeResult(options.out, result);
  }

  invoke(values: unknown[]): unknown {
    const mark = openScope();
    const outer = placement.device;
    let result: unknown;
    try {
      const options = this.bind(values);
      if (placement.varies)
        placement.device = checkDevice(
          (this.extra === "creation" ? options?.device : undefined) ?? deviceAmong(values) ?? outer,
        );
      const { caster, watcher } = mode;
      const body = (tensorHooks.overloaded?.(this.name, this.body, values) ?? this.body) as Callable;
      const value =
        caster !== null && options?.out == null
          ? caster.run(this.name, body, values)
          : watcher === null
            ? body.apply(undefined, values)
            : watcher(this.name, body, values);
      result = options === undefined ? value : this.finish(value, options);
      return result;
    } catch (error) {
      // After a stack overflow inside wasm, reset its stack pointer. This is written out here, because calling a
      // function that is not compiled yet could overflow the stack again.
      if (error instanceof RangeError) stackPointer.value = stackTop;
      throw blame(error, this.name, labelsOf(values));
    } finally {
      placement.device = outer;
      // Only a tensor, or a list of them, is searched for what must outlive the scope; nested numbers may be huge.
      closeScope(
        mark,
        result instanceof Tensor || (Array.isArray(result) && result.some(holdsTensor)) ? result : undefined,
      );
    }
  }

  /** The op as a function. */
  asFunction(): Callable {
    return named(this.name, (...values) => this.invoke(values));
  }

  /** Installs the op as a method under each name. */
  asMethod(...names: string[]): this {
    const op = this;
    const method = function (this: Tensor, first: unknown): unknown {
      // biome-ignore lint/complexity/noArguments: a rest parameter would allocate a second array on every call.
      const given = arguments;
      return op.invoke(given.length === 0 ? [this] : given.length === 1 ? [this, first] : [this, ...given]);
    };
    for (const name of names)
      Object.defineProperty(Tensor.prototype, name, { value: method, writable: true, configurable: true });
    return this;
  }

  /** Installs the op's in-place form as a method under each name. A pointwise primitive needs no temporary. */
  asInPlaceMethod(primitive: Primitive | undefined, ...names: string[]): this {
    const body: Callable = (...values) =>
      primitive === undefined
        ? applyInPlace(this.body as (...values: unknown[]) => Tensor, values)
        : callInPlace(primitive, values as Inputs);
    new Op(names[0], body, this.signature).asMethod(...names);
    return this;
  }

  /** Installs the op as a static of `Tensor`. */
  asStatic(): this {
    Object.defineProperty(Tensor, this.name, { value: this.asFunction(), writable: true, configurable: true });
    return this;
  }
}

/** The device on which an op makes its own tensors: the GPU if any argument is there. */
function deviceAmong(values: readonly unknown[]): Device | undefined {
  let found: Device | undefined;
  for (const value of values) {
    const device =
      value instanceof Tensor
        ? value._storage?.device
        : Array.isArray(value) && holdsTensor(value)
          ? deviceAmong(value)
          : undefined;
    if (device === "webgpu") return device;
    found ??= device;
  }
  return found;
}

/** The names of the tensors among some arguments, and in their lists. */
function labelsOf(values: readonly unknown[]): string[] {
  const items = values.flatMap((value) => (Array.isArray(value) ? value.slice(0, 8) : [value]));
  return items.flatMap((item) => (item instanceof Tensor && item.name !== undefined ? [item.name] : []));
}

const holdsTensor = (item: unknown): boolean =>
  item instanceof Tensor || (Array.isArray(item) && item[0] instanceof Tensor);
const named = (name: string, callable: Callable): Callable => Object.defineProperty(callable, "name", { value: name });
