// How an operator is declared: the kinds of its inputs, its attributes with their defaults, and a function of both.
import type { Device, DType, Tensor } from "../../index.js";
import type { Graph, Value } from "../graph/graph.js";
import type { Datum, Sequence, Small } from "../values.js";

/** What an operator is given for each kind of input. */
interface Kinds {
  /** On the device where the node runs. */
  tensor: Tensor;
  /** As `tensor`, but a scalar that the host has is a plain number, if another operand is a tensor of its dtype. */
  operand: Tensor | number;
  /** The elements, on the host. The nodes that compute them run on the CPU where they can. */
  list: number[];
  number: number;
  /** As it comes, for an operator that reads it on the host and also needs its dtype. */
  typed: Tensor | Small;
  /** Only its shape and dtype are used, so it stays where it is. */
  like: Tensor | Small;
  sequence: Sequence;
  /** As it comes. */
  any: Datum;
  /** An optional input that margay does not follow. A model that gives it is refused. */
  refused: undefined;
}

export type Kind = keyof Kinds;

type Inputs<Signature extends string> = Signature extends `${infer First} ${infer Rest}`
  ? [...Inputs<First>, ...Inputs<Rest>]
  : Signature extends `${infer Name extends Kind}?`
    ? [Kinds[Name] | undefined]
    : Signature extends `${infer Name extends Kind}...`
      ? Kinds[Name][]
      : Signature extends Kind
        ? [Kinds[Signature]]
        : [];

export interface Attribute<T> {
  readonly kind: "number" | "numbers" | "text" | "texts" | "dtype" | "tensor" | "graph" | "unread";
  readonly fallback?: T;
  readonly isRequired?: boolean;
  /** The values that margay follows. A model with another is refused. */
  readonly choices?: readonly unknown[];
}

export const NUMBER: Attribute<number | undefined> = { kind: "number" };
export const NUMBERS: Attribute<number[] | undefined> = { kind: "numbers" };
export const TEXT: Attribute<string | undefined> = { kind: "text" };
export const DTYPE: Attribute<DType | null | undefined> = { kind: "dtype" };
export const TENSOR: Attribute<Value | undefined> = { kind: "tensor" };
export const GRAPH: Attribute<Graph | undefined> = { kind: "graph" };
/** An attribute that cannot change the result, such as a hint for another runtime's kernels. */
export const UNREAD: Attribute<unknown> = { kind: "unread" };

export const required = <T>(attribute: Attribute<T>) =>
  ({ ...attribute, isRequired: true }) as Attribute<NonNullable<T>>;

/** One of some strings or numbers, of which the first is the default. */
export const oneOf = <const T extends string | number>(...choices: T[]): Attribute<T> => ({
  kind: typeof choices[0] === "string" ? "text" : "number",
  fallback: choices[0],
  choices,
});

/** A plain number declares a numeric attribute with that default. */
export type Declared = Readonly<Record<string, number | Attribute<unknown>>>;
export type Attributes<D extends Declared> = { [Name in keyof D]: D[Name] extends Attribute<infer T> ? T : number };

/** The node that is running. */
export interface Call {
  readonly opset: number;
  /** How many results the graph takes. */
  readonly outputs: number;
  /** For each of those, `undefined` if the graph leaves it out. */
  readonly wanted: readonly unknown[];
  /** Where new tensors go. */
  readonly device: Device;
  /** The program that wrote the model. */
  readonly producer: string;
  /** A value as a tensor on that device. */
  tensor(datum: Datum | undefined): Tensor;
  /** Runs a subgraph. The tensors that it gives are new handles, which the caller may dispose. */
  run(graph: Graph, inputs: readonly Datum[]): Datum[];
}

export type Results = Datum | readonly (Datum | undefined)[];

interface Traits {
  /** The most results that it gives; 1. */
  readonly outputs: number;
  /** The first opset in which it means what margay does; 1. */
  readonly since: number;
  /** Whether its results may be kept while its inputs stay the same. Random ones and sequences may not; true. */
  readonly folds: boolean;
  /** Whether it calls `linalg` or `fft`, which a page has to download first; false. */
  readonly needsLinalg: boolean;
}

export interface Operator extends Traits {
  readonly inputs: readonly { readonly kind: Kind; readonly isOptional: boolean }[];
  /** The kind of any further inputs. */
  readonly rest: Kind | undefined;
  readonly attributes: Readonly<Record<string, Attribute<unknown>>>;
  run(inputs: unknown[], attributes: Record<string, unknown>, call: Call): Results;
}

export type Table = Readonly<Record<string, Operator>>;

/**
 * Declares an operator. `signature` names the kind of each input, with `?` after an optional one, and `...` after a last
 * one that repeats. A model that has any other input or attribute is refused when it loads. `run` is called in a `tidy`,
 * and must not change its inputs.
 */
export function operator<Signature extends string, D extends Declared>(
  signature: Signature,
  attributes: D,
  run: (inputs: Inputs<Signature>, attributes: Attributes<D>, call: Call) => Results,
  traits: Partial<Traits> = {},
): Operator {
  const words = signature.split(" ").filter(Boolean);
  const rest = words.at(-1)?.endsWith("...") ? (words.pop()?.slice(0, -3) as Kind) : undefined;
  const declared = Object.entries(attributes).map(([name, attribute]) => [
    name,
    typeof attribute === "number" ? { kind: "number", fallback: attribute } : attribute,
  ]);
  return {
    inputs: words.map((word) => ({ kind: word.replace("?", "") as Kind, isOptional: word.endsWith("?") })),
    rest,
    attributes: Object.fromEntries(declared),
    run: run as unknown as Operator["run"],
    outputs: 1,
    since: 1,
    folds: true,
    needsLinalg: false,
    ...traits,
  };
}

export const kindOf = ({ inputs, rest }: Operator, at: number): Kind => inputs[at]?.kind ?? rest;

/** Whether an input of this kind is read on the host. */
export const isRead = (kind: Kind): boolean => kind === "list" || kind === "number" || kind === "typed";
