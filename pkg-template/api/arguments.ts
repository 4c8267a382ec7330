// The arguments of constructors. A signature such as `"size:Int, bias:boolean=true, dtype?:DType"` gives both their
// static types and their checks, which are those of ops (`api/checks.ts`). A default is JSON.

import { showShape, showValue, ValueError } from "../errors.js";
import { getDefaultDtype } from "../tensor/default-dtype.js";
import { Tensor } from "../tensor/tensor.js";
import type { Device, Dims, DType, Generator, Scalar, TensorLike } from "../types.js";
import { Op } from "./publish.js";

interface Types {
  Int: number;
  Dims: Dims;
  Tensor: Tensor;
  DType: DType;
  Device: Device;
  Generator: Generator;
  Scalar: Scalar;
  TensorLike: TensorLike;
  number: number;
  "number[]": readonly number[];
  boolean: boolean;
  string: string;
  null: null;
  /** The one type that ops check for themselves: sizes, of which `null` keeps the input's. */
  unchecked: number | readonly (number | null)[];
  function: (input: Tensor) => Tensor;
  "function(number)": (value: number) => number;
}

type TypeOf<T> = T extends `${infer First}|${infer Rest}`
  ? TypeOf<First> | TypeOf<Rest>
  : T extends `"${infer Literal}"`
    ? Literal
    : Types[T & keyof Types];

type Given<P> = P extends `${infer Name}?:${infer T}`
  ? { [K in Name]?: TypeOf<T> | undefined }
  : P extends `${infer Name}:${infer T}=${string}`
    ? { [K in Name]?: TypeOf<T> | undefined }
    : Bound<P>;

type Bound<P> = P extends `${infer Name}?:${infer T}`
  ? { [K in Name]: TypeOf<T> | undefined }
  : P extends `${infer Name}:${infer T}`
    ? { [K in Name]: TypeOf<T extends `${infer Plain}=${string}` ? Plain : T> }
    : unknown;

type Options<S> = S extends `${infer First}, ${infer Rest}` ? Given<First> & Options<Rest> : Given<S>;
type Only<T> = T[keyof T];

/** The settings that a signature declares, with their defaults filled in. */
export type Settings<S> = S extends `${infer First}, ${infer Rest}` ? Bound<First> & Settings<Rest> : Bound<S>;

/** Any number of a signature's arguments by position, then the others in one options object. */
export type Arguments<S> = S extends ""
  ? []
  :
      | [options: Options<S>]
      | (Record<never, never> extends Options<S> ? [] : never)
      | (S extends `${infer First}, ${infer Rest}` ? [Only<Given<First>>, ...Arguments<Rest>] : [Only<Given<S>>]);

/** Every layer with tensors of its own ends in these. `bind` puts the default dtype in place of `"default"`. */
export const PLACEMENT = 'device?:Device, dtype:DType="default"';

/** The most layers that one constructor makes. */
export const MAX_LAYERS = 10_000;

/** Where `bind` leaves an object's settings, apart from those at their defaults, for printing. */
export const CHOSEN = Symbol("settings");

/** The `device` that each layer's constructor was given. */
export const chosenDevices = new WeakMap<object, unknown>();

interface Declared {
  readonly name: string;
  readonly optional: boolean;
  readonly type: string;
  readonly usual: unknown;
}

export function declaredIn(signature: string): Declared[] {
  return (signature === "" ? [] : signature.split(", ")).map((parameter) => {
    const [name, type, fallback] = parameter.split(/[:=]/);
    const usual: unknown = fallback === undefined ? undefined : JSON.parse(fallback);
    return { name: name.replace("?", ""), optional: name.endsWith("?") || fallback !== undefined, type, usual };
  });
}

const resolved = (usual: unknown): unknown => (usual === "default" ? getDefaultDtype() : usual);

const parsed = new Map<string, [Declared[], Op]>();

function parse(label: string, signature: string): [Declared[], Op] {
  const key = `${label} ${signature}`;
  let entry = parsed.get(key);
  if (entry === undefined) {
    const declared = declaredIn(signature);
    const checks = declared.map(
      ({ name, optional, type }) => `${name}${optional ? "?" : ""}:${type.replace(/\|null|\(number\)/, "")}`,
    );
    entry = [declared, new Op(label, (...checked) => checked, checks.join())];
    parsed.set(key, entry);
  }
  return entry;
}

/** Checks arguments against a signature. Errors name `owner`, or its class. */
export function bind<S extends string>(owner: string | object, signature: S, args: readonly unknown[]): Settings<S> {
  const [declared, op] = parse(typeof owner === "string" ? owner : owner.constructor.name, signature);
  const values = op.invoke([...args]) as unknown[];
  const options = args.at(-1) as Record<string, unknown> | undefined;
  const settings: Record<string, unknown> = {};
  for (const [at, { name, type, usual }] of declared.entries()) {
    const isNull = type.endsWith("|null") && (args[at] === null || options?.[name] === null);
    settings[name] = isNull ? null : (values[at] ?? resolved(usual));
  }
  if (typeof owner === "object") {
    if (settings.device !== undefined) chosenDevices.set(owner, settings.device);
    const chosen = declared.filter(({ name, usual }) => settings[name] !== resolved(usual));
    Object.defineProperty(owner, CHOSEN, {
      value: chosen.map(({ name }) => `${name}=${show(settings[name])}`).join(", "),
    });
  }
  return settings as Settings<S>;
}

/** A switch that is on unless it is given, by itself or as `{ [name]: false }`. */
export function switchOf(op: string, name: string, given: unknown): boolean {
  return (bind<string>(op, `${name}:boolean=true`, [given]) as Record<string, boolean>)[name];
}

export function requireFunction(op: string, value: unknown): void {
  if (typeof value !== "function") throw new ValueError(`expected a function, not ${showValue(value)}`, op);
}

function show(value: unknown): string {
  if (value instanceof Tensor) return `tensor${showShape(value.shape)}`;
  if (Array.isArray(value)) return `[${value.slice(0, 64).map(showValue).join(", ")}]`;
  return typeof value === "function" ? value.name || "function" : showValue(value);
}
