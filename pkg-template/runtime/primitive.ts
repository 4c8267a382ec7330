// A row of Rust's op table, and the encoding of its attributes as numbers.
// biome-ignore lint/style/noRestrictedImports: only a type, which loads no code.
import type { Derivative } from "../autograd/derivative.js";
import { showValue, ValueError } from "../errors.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import type { Layout } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
// biome-ignore lint/style/noRestrictedImports: only a type, which loads no code.
import type { BatchingRule } from "../transforms/call.js";
import type { Inputs } from "./frame.js";
import { isComparison } from "./integer-scalars.js";

/** An attribute's type, as `Attribute::KIND` names it in Rust, or the names of a choice. */
export type Kind = "int" | "int?" | "float" | "bool" | "ints" | "dtype" | "dtype?" | readonly string[];

/** The rule and the CPU kernel of a primitive that is not in Rust's op table. */
export interface Script<Attributes extends readonly unknown[] = readonly unknown[]> {
  /** Checks a call, reading no element, and gives each result's row-major layout. */
  plan(inputs: Inputs, attributes: Attributes): Layout[];
  /** Fills the results. They and the inputs are on the CPU. */
  run(inputs: Inputs, results: readonly Tensor[], attributes: Attributes): void;
  /** Makes the results on the GPU, to which some input belongs. If it makes none, the inputs are read back for `run`. */
  gpu?(inputs: Inputs, attributes: Attributes): Tensor[] | undefined;
  /** Its rule under `vmap`. Without one it must take an added first dim on all its tensors, with the same attributes. */
  batch?: BatchingRule;
}

export class Primitive<Attributes extends readonly unknown[] = readonly unknown[]> {
  readonly id: number;
  readonly name: string;
  readonly family: "pointwise" | "view" | "compute";
  /** How many leading inputs it writes. */
  readonly written: number;
  readonly kinds: readonly Kind[];
  /** Whether it is `lt`, `eq` or another comparison. */
  readonly compares: boolean;
  /** Set by the files in `derivatives`; `null` for an op whose result never needs a gradient. */
  derivative: Derivative<Attributes> | null | undefined = undefined;

  /** Set for an op whose kernel is outside the core, which has no id. */
  script: Script<Attributes> | null = null;

  /** Whether `dense.ts` can run it; asked of the core on first use. */
  hasDensePath: boolean | undefined = undefined;

  constructor(id: number, name: string, family: Primitive["family"], written = 0, kinds: readonly Kind[] = []) {
    this.id = id;
    this.name = name;
    this.family = family;
    this.written = written;
    this.kinds = kinds;
    this.compares = isComparison(name);
  }
}

/** A primitive that computes new tensors with a kernel outside the core. */
export function scripted<A extends readonly unknown[]>(name: string, script: Script<A>): Primitive<A> {
  const op = new Primitive<A>(-1, name, "compute");
  op.script = script;
  op.hasDensePath = false;
  return op;
}

function toNumber(value: unknown): number {
  if (typeof value !== "number") throw new ValueError(`expected a number, not ${showValue(value)}`);
  return value;
}

/** Writes an op's attributes as `src/ops/attributes.rs` reads them, and returns how many numbers they took. */
export function encodeAttributes(kinds: readonly Kind[], values: readonly unknown[], numbers: Float64Array): number {
  let count = 0;
  for (let at = 0; at < kinds.length; at++) {
    const kind = kinds[at];
    const value = values[at];
    if (kind === "ints") {
      if (!Array.isArray(value)) throw new ValueError(`expected an array of whole numbers, not ${showValue(value)}`);
      if (value.length > 64) throw new ValueError(`${value.length} dims are more than the limit of 64`);
      numbers[count++] = value.length;
      for (let item = 0; item < value.length; item++) numbers[count++] = toNumber(value[item]);
    } else if (value === undefined && (kind === "int?" || kind === "dtype?")) {
      numbers[count++] = Number.NaN;
    } else if (kind === "dtype" || kind === "dtype?") {
      numbers[count++] = dtypeInfo(value).id;
    } else if (kind === "bool") {
      numbers[count++] = value ? 1 : 0;
    } else if (typeof kind === "string") {
      numbers[count++] = toNumber(value);
    } else {
      if (!kind.includes(value as string))
        throw new ValueError(`expected one of ${kind.join(", ")}, not ${showValue(value)}`);
      numbers[count++] = kind.indexOf(value as string);
    }
  }
  return count;
}

/** Whether two calls have the same attributes. */
export function sameSettings(a: readonly unknown[], b: readonly unknown[]): boolean {
  if (a.length !== b.length) return false;
  for (let at = 0; at < a.length; at++) {
    const ours = a[at];
    const theirs = b[at];
    if (ours === theirs && ours !== 0) continue;
    if (Array.isArray(ours) ? !(Array.isArray(theirs) && sameSettings(ours, theirs)) : !Object.is(ours, theirs))
      return false;
  }
  return true;
}

/** Attributes that are safe to keep, as their caller may reuse its arrays. */
export const copyOfSettings = (settings: readonly unknown[]): unknown[] =>
  settings.map((item) => (Array.isArray(item) ? [...item] : item));
