// What safetensors cannot say, as JSON under one key of its metadata: dtypes that it lacks, the further names of tied
// weights, and the nesting and plain values of a checkpoint. `docs/files.md` defines it; every version that was
// ever written stays readable.

import { isPlainObject } from "../api/tree.js";
import { showValue, ValueError } from "../errors.js";
import { Module } from "../nn/module.js";
import { bounded } from "../ops/checks.js";
import { unknownVersion } from "../ops/json.js";
import { synchronous } from "../runtime/synchronous.js";
import { Tensor } from "../tensor/tensor.js";
import { type Contents, type Entry, parseJson, quoted } from "./headers.js";
import { MAX_DIGITS, MAX_JSON_VALUES, MAX_NESTING, MAX_TENSORS, readableJson, requireReadable } from "./limits.js";
import type { Source } from "./source.js";
import type { StoredTensor } from "./types.js";

export const NOTES_KEY = "margay";
/** Version 2 added `ties`. A file without any is written as version 1, which earlier releases read. */
const VERSION = 2;

export type Ties = ReadonlyMap<string, string>;

export interface Notes {
  /** Of the tensors that are stored as bytes. */
  dtypes?: Record<string, Omit<StoredTensor, "bytes">> | undefined;
  /** For each name that has no bytes of its own, the name of the tensor that it is. */
  ties?: Ties | undefined;
  state?: unknown;
}

/** The metadata that holds the notes, if there are any. */
export function writeNotes({ dtypes = {}, ties = new Map(), state }: Notes): Record<string, string> {
  const notes = {
    dtypes: Object.keys(dtypes).length > 0 ? dtypes : undefined,
    ties: ties.size > 0 ? Object.fromEntries(ties) : undefined,
    state,
  };
  if (Object.values(notes).every((note) => note === undefined)) return {};
  return { [NOTES_KEY]: readableJson({ version: ties.size > 0 ? VERSION : 1, ...notes }) };
}

/** Each entry, followed by a view of it for each name that is tied to it. */
function withTies(source: Source, entries: readonly Entry[], ties: Record<string, unknown>): Entry[] {
  const families = new Map(entries.map((entry) => [entry.name as unknown, [entry]]));
  const names = Object.keys(ties);
  if (entries.length + names.length > MAX_TENSORS)
    throw source.error(`the tensors are past the limit of ${MAX_TENSORS}`);
  for (const name of names) {
    const family = families.get(ties[name]);
    if (family === undefined) throw source.error(`tensor ${quoted(name)} is tied to one that is missing`);
    family.push({ ...family[0], name, view: { whole: family[0] } });
  }
  return [...families.values()].flat();
}

/** Takes the notes out of a file's metadata, gives its entries their true dtypes and further names, and returns the state. */
export function takeNotes(source: Source, contents: Omit<Contents, "format">): unknown {
  const { metadata, entries } = contents;
  if (!Object.hasOwn(metadata, NOTES_KEY)) return undefined;
  const what = `the "${NOTES_KEY}" metadata`;
  const { version, dtypes = {}, ties = {}, state } = parseJson(source, what, metadata[NOTES_KEY]);
  if (version !== 1 && version !== VERSION) throw source.error(unknownVersion(version, VERSION));
  if (!isPlainObject(dtypes) || !isPlainObject(ties)) throw source.error(`${what} is corrupt`);
  delete metadata[NOTES_KEY];
  for (const entry of entries) {
    if (!Object.hasOwn(dtypes, entry.name)) continue;
    const { dtype, shape } = Object(dtypes[entry.name]);
    if (
      entry.dtype !== "uint8" ||
      typeof dtype !== "string" ||
      !Array.isArray(shape) ||
      !shape.every((size) => Number.isInteger(size) && size >= 0)
    ) {
      throw source.error(`the noted dtype or shape of tensor ${quoted(entry.name)} is corrupt`);
    }
    Object.assign(entry, { dtype, shape });
  }
  contents.entries = withTies(source, entries, ties);
  return state;
}

const isObject = (value: unknown): value is Record<string, unknown> =>
  Object.prototype.toString.call(value) === "[object Object]";

/** For each key of a module's state whose tensor an earlier key has too, that key. */
function tiesAmong(state: unknown): [key: string, first: string][] {
  const seen = new Map<unknown, [key: string, tensor: Tensor][]>();
  return Object.entries(isObject(state) ? state : {}).flatMap(([key, tensor]) => {
    if (!(tensor instanceof Tensor)) return [];
    const others = seen.get(tensor._storage) ?? [];
    const first = others.find(([, other]) => other._layout === tensor._layout && other._offset === tensor._offset);
    if (first !== undefined) return [[key, first[0]]];
    others.push([key, tensor]);
    seen.set(tensor._storage, others);
    return [];
  });
}

/**
 * The tensors of a value by their dotted paths; the state that leads back to it, unless it is just those tensors; and
 * which of them are a module's tied weights.
 */
export function splitState(root: unknown): [tensors: Map<string, Tensor>, state: unknown, ties: Ties] {
  const tensors = new Map<string, Tensor>();
  const ties = new Map<string, string>();
  let count = 0;
  const encode = (given: unknown, path: readonly string[]): unknown => {
    requireReadable("values", ++count, MAX_JSON_VALUES);
    if (path.length > MAX_NESTING)
      throw new ValueError(`the state holds itself, or is nested over ${MAX_NESTING} deep`);
    const name = path.join(".");
    if (given instanceof Tensor) {
      if (tensors.has(name)) throw new ValueError(`two tensors would both be named ${quoted(name)}`);
      if (/\p{Surrogate}/u.test(name)) throw new ValueError(`the name ${quoted(name)} is not valid Unicode`);
      tensors.set(name, given);
      return ["tensor", name];
    }
    const value: unknown =
      isObject(given) && typeof given.stateDict === "function"
        ? synchronous(
            given instanceof Module ? given.stateDict({ spelling: "pytorch" }) : given.stateDict(),
            undefined,
            "await stateDict(), and save what it gives",
          )
        : given;
    for (const [key, first] of given instanceof Module ? tiesAmong(value) : [])
      ties.set([...path, key].join("."), [...path, first].join("."));
    if (value === null || typeof value === "string" || typeof value === "boolean") return value;
    if (value === undefined) return ["undefined"];
    if (typeof value === "bigint") {
      requireReadable("digits", String(value).length, MAX_DIGITS);
      return ["bigint", String(value)];
    }
    if (typeof value === "number") {
      return Object.is(value, -0) ? ["number", "-0"] : Number.isFinite(value) ? value : ["number", String(value)];
    }
    if (Array.isArray(value))
      return ["array", Array.from(bounded(value), (item, at) => encode(item, [...path, String(at)]))];
    if (!isObject(value)) {
      throw new ValueError(`${quoted(name)} is ${showValue(value)}; only tensors and plain data can be saved`);
    }
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, encode(item, [...path, key])]));
  };

  const list = root instanceof Tensor ? [root] : root;
  const named = Array.isArray(list)
    ? Object.fromEntries(Array.from(bounded(list), (item, at) => [`arr_${at}`, item]))
    : root;
  const state = isObject(named) ? encode(named, []) : undefined;
  if (!isObject(state))
    throw new ValueError(`expected a tensor, or an array or object of them, not ${showValue(root)}`);
  const isFlat = Object.values(state).every((node) => Array.isArray(node) && node[0] === "tensor");
  return [tensors, isFlat ? undefined : state, ties];
}

/** The inverse of `splitState`. `tensors` has `undefined` for those that were left out. */
export function joinState(
  source: Source,
  tensors: ReadonlyMap<string, Tensor | undefined>,
  state: unknown = {},
): object {
  const unused = new Map(tensors);
  const refuse = (): never => {
    throw source.error("the checkpoint's state is corrupt");
  };
  const isLeftOut = (node: unknown): boolean =>
    Array.isArray(node) && node[0] === "tensor" && tensors.has(node[1]) && tensors.get(node[1]) === undefined;
  const decode = (node: unknown, depth: number): unknown => {
    if (depth > MAX_NESTING) refuse();
    if (isPlainObject(node)) {
      const kept = Object.entries(node).filter(([, item]) => !isLeftOut(item));
      return Object.fromEntries(kept.map(([key, item]) => [key, decode(item, depth + 1)]));
    }
    if (!Array.isArray(node)) return node;
    const [tag, content] = node;
    if (tag === "undefined") return undefined;
    if (tag === "array" && Array.isArray(content)) return content.map((item) => decode(item, depth + 1));
    if (typeof content !== "string") refuse();
    if (tag === "number" && /^(NaN|-?Infinity|-0)$/.test(content)) return Number(content);
    if (tag === "bigint" && content.length <= MAX_DIGITS && /^-?\d+$/.test(content)) return BigInt(content);
    if (tag !== "tensor") refuse();
    if (!tensors.has(content))
      throw source.error(`the checkpoint's state needs tensor ${quoted(content)}, which is missing`);
    unused.delete(content);
    return tensors.get(content);
  };
  const decoded = isPlainObject(state) ? (decode(state, 0) as object) : refuse();
  return { ...Object.fromEntries([...unused].filter(([, tensor]) => tensor !== undefined)), ...decoded };
}
