// What safetensors cannot say, as JSON under one key of its metadata: dtypes that it lacks, and the nesting and plain
// values of a checkpoint. `docs/files.md` defines it; every version that was ever written stays readable.

import { isPlainObject } from "../api/tree.js";
import { showValue, ValueError } from "../errors.js";
import { bounded } from "../ops/checks.js";
import { unknownVersion } from "../ops/json.js";
import { synchronous } from "../runtime/synchronous.js";
import { Tensor } from "../tensor/tensor.js";
import { type Contents, parseJson, quoted } from "./headers.js";
import { MAX_JSON_VALUES, readableJson, requireReadable } from "./limits.js";
import type { Source } from "./source.js";
import type { StoredTensor } from "./types.js";

export const NOTES_KEY = "margay";
const VERSION = 1;
const MAX_NESTING = 64;
/** Of a BigInt, which takes more than linear time to parse. */
const MAX_DIGITS = 4096;

export interface Notes {
  /** Of the tensors that are stored as bytes. */
  dtypes?: Record<string, Omit<StoredTensor, "bytes">> | undefined;
  state?: unknown;
}

/** The metadata that holds the notes, if there are any. */
export function writeNotes({ dtypes = {}, state }: Notes): Record<string, string> {
  const notes = { version: VERSION, dtypes: Object.keys(dtypes).length > 0 ? dtypes : undefined, state };
  return notes.dtypes === undefined && state === undefined ? {} : { [NOTES_KEY]: readableJson(notes) };
}

/** Takes the notes out of a file's metadata, gives its entries their true dtypes, and returns the state. */
export function takeNotes(source: Source, { metadata, entries }: Omit<Contents, "format">): unknown {
  if (!Object.hasOwn(metadata, NOTES_KEY)) return undefined;
  const what = `the "${NOTES_KEY}" metadata`;
  const { version, dtypes = {}, state } = parseJson(source, what, metadata[NOTES_KEY]);
  if (version !== VERSION) throw source.error(unknownVersion(version, VERSION));
  if (!isPlainObject(dtypes)) throw source.error(`${what} is corrupt`);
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
  return state;
}

const isObject = (value: unknown): value is Record<string, unknown> =>
  Object.prototype.toString.call(value) === "[object Object]";

/** The tensors of a value by their dotted paths, and the state that leads back to it, unless it is just those tensors. */
export function splitState(root: unknown): [tensors: Map<string, Tensor>, state: unknown] {
  const tensors = new Map<string, Tensor>();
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
        ? synchronous(given.stateDict(), undefined, "await stateDict(), and save what it gives")
        : given;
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
  return [tensors, isFlat ? undefined : state];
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
