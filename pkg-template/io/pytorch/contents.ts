// Turns the value of a pickle into a list of tensors by their dotted paths, and the state that leads back to it.
import { product } from "../../ops/dims.js";
import { type Contents, type Entry, quoted } from "../headers.js";
import { MAX_HEADER_BYTES, MAX_JSON_VALUES, MAX_NAME_BYTES, MAX_NESTING, MAX_TENSORS } from "../limits.js";
import type { Source } from "../source.js";
import { ElementType, type StorageRecord, TensorRecord } from "./meanings.js";
import { NumpyType } from "./numpy.js";
import { Dictionary, Stateful } from "./pickle.js";

/** Where a storage's bytes are. */
export type Place = Pick<Entry, "offset" | "position" | "open" | "verify">;

/** PyTorch counts these in pairs along the last dim, and margay one by one. */
const FLOAT4_PAIRS = "float4_e2m1fn_x2";

/** Makes the entry of each tensor. The tensors of one storage and dtype are views of one entry, which is read once. */
function entryMaker(source: Source, locate: (storage: StorageRecord) => Place, isBigEndian: boolean) {
  const wholes = new Map<string, Entry>();
  return (name: string, { storage, type, isConjugated, isNegated, ...layout }: TensorRecord): Entry => {
    let { shape, strides, offset } = layout;
    const isPairs = type.name === FLOAT4_PAIRS;
    const dtype = isPairs ? "float4_e2m1fn" : type.name;
    const bytes = product(shape) * type.width;
    if (isPairs) {
      if ((shape.at(-1) ?? 1) > 1 && strides.at(-1) !== 1)
        throw source.error(`tensor ${quoted(name)} has pairs of 4-bit floats that are not side by side`);
      shape = [...shape.slice(0, -1), 2 * (shape.at(-1) ?? 1)];
      strides = [...strides.slice(0, -1).map((stride) => 2 * stride), 1];
      offset *= 2;
    }
    const id = `${dtype} ${storage.key}`;
    let whole = wholes.get(id);
    if (whole === undefined) {
      const count = Math.floor(storage.bytes / type.width);
      const swap = isBigEndian && type.width > 1 ? type.width / (dtype.startsWith("complex") ? 2 : 1) : 0;
      const stored = { name, dtype, shape: [isPairs ? 2 * count : count], bytes: count * type.width };
      whole = { ...stored, ...locate(storage), swap, columnMajor: false, isPacked: false };
      wholes.set(id, whole);
    }
    return { ...whole, name, shape: [...shape], bytes, view: { whole, strides, offset, isConjugated, isNegated } };
  };
}

/** The state has the form that `joinState` reads. A pickle may hold one value at many paths, so they are counted. */
export function contentsOf(
  source: Source,
  root: unknown,
  locate: (storage: StorageRecord) => Place,
  isBigEndian = false,
): Contents {
  const entryOf = entryMaker(source, locate, isBigEndian);
  const entries: Entry[] = [];
  let [values, letters] = [0, 0];
  const limit = (what: string, count: number, most: number): void => {
    if (count > most) throw source.error(`the pickle is past the limit of ${most} ${what}`);
  };

  const keyOf = (key: unknown, isPart = false): string => {
    if (Array.isArray(key) && !isPart && key.length <= MAX_NESTING) return key.map((part) => keyOf(part, true)).join();
    if (key instanceof ElementType) return `torch.${key.name}`;
    if (key !== null && (typeof key === "object" || typeof key === "function"))
      throw source.error("the pickle has a dictionary whose key is not text, a number or a tuple of those");
    const text = String(key);
    letters += text.length + 1;
    limit("bytes in a name", text.length, MAX_NAME_BYTES);
    limit("bytes in all names", letters, MAX_HEADER_BYTES);
    return text;
  };

  const encode = (value: unknown, path: string | undefined, depth: number): unknown => {
    limit("values", ++values, MAX_JSON_VALUES);
    if (depth > MAX_NESTING) throw source.error(`the pickle holds itself, or is nested over ${MAX_NESTING} deep`);
    const child = (key: string | number, item: unknown): unknown =>
      encode(item, path === undefined ? `${key}` : `${path}.${key}`, depth + 1);
    if (value instanceof TensorRecord) {
      limit("tensors", entries.length + 1, MAX_TENSORS);
      entries.push(entryOf(keyOf(path), value));
      return ["tensor", path];
    }
    if (value instanceof Stateful) return encode(value.value, path, depth);
    if (value instanceof NumpyType) return value.code;
    if (Array.isArray(value)) return ["array", value.map((item, at) => child(at, item))];
    if (value instanceof ElementType) return `torch.${value.name}`;
    if (typeof value === "function") throw source.error(`the pickle holds a function at ${quoted(path ?? "")}`);
    if (!(value instanceof Dictionary)) return value;
    const fields = new Map<string, unknown>();
    for (let at = 0; at < value.items.length; at += 2) {
      const key = keyOf(value.items[at]);
      if (fields.has(key)) throw source.error(`the pickle has a dictionary with two keys that read ${quoted(key)}`);
      fields.set(key, child(key, value.items[at + 1]));
    }
    return Object.fromEntries(fields);
  };

  // What has no name is named as `save` would name it.
  const named = root instanceof Dictionary ? root : new Dictionary();
  if (named !== root) for (const [at, item] of [root].flat().entries()) named.items.push(`arr_${at}`, item);
  return { format: "pytorch", metadata: {}, state: encode(named, undefined, 0), entries };
}
