// Finds the layers and tensors of a model, which is any object that holds them.
import { isFromAnotherCopy, showValue, ValueError } from "../errors.js";
import { Tensor } from "../tensor/tensor.js";

/** @internal An object that the walk met, in a field of `owner` or among its entries. `key` is its dotted path. */
export interface Found<T> {
  readonly key: string;
  readonly value: T;
  readonly owner: object;
  readonly field: string;
  /** Puts another value in its place. */
  replace(value: unknown): void;
}

/** @internal A field's name as it stands in a key. */
export type Spell = (owner: object, field: string) => string;

type Collection = Map<unknown, unknown> | Set<unknown>;

/** @internal Whether an object is a `Map` or a `Set`, from this realm or another. */
export const isCollection = (value: object): value is Collection =>
  !Array.isArray(value) && /^\[object (Map|Set)\]$/.test(Object.prototype.toString.call(value));

type Entry = [field: string, value: unknown, replace: (value: unknown) => void];

/** A map's entry goes by its key, if that is text or a number. Any other goes by its position, as a set's do. */
function entriesOf(collection: Collection): Entry[] {
  if ("get" in collection) {
    return [...collection].map(([key, value], at) => [
      typeof key === "object" || typeof key === "function" || typeof key === "symbol" ? `${at}` : `${key}`,
      value,
      (other) => collection.set(key, other),
    ]);
  }
  const items = [...collection];
  return items.map((value, at) => [
    `${at}`,
    value,
    (other) => {
      if (items[at] === other) return;
      items[at] = other;
      collection.clear();
      for (const item of items) collection.add(item);
    },
  ]);
}

const isWalkable = (value: unknown): value is object =>
  typeof value === "object" && value !== null && !ArrayBuffer.isView(value);

interface Route {
  prefix?: string;
  visited?: WeakSet<object> | undefined;
  repeats?: boolean;
  spell?: Spell | undefined;
}

const MAX_DEPTH = 1000;
const MAX_PATHS = 2 ** 20;

/**
 * @internal Shows `visit` every object under `owner`, depth first through own enumerable properties, maps and sets, and enters those
 * for which it returns true. It enters none that is in `visited`. With `repeats` an object leaves that set afterwards,
 * so it is entered once for each path to it.
 */
export function walk(
  owner: object,
  visit: (found: Found<object>) => boolean,
  { prefix = "", visited = new WeakSet(), repeats = false, spell = (_, field) => field }: Route = {},
): void {
  let paths = 0;
  const entered = repeats ? new Set<object>() : undefined;
  const enter = (owner: object, path: string, depth: number): void => {
    if (visited.has(owner)) return;
    if (depth > MAX_DEPTH || (entered?.has(owner) && ++paths > MAX_PATHS))
      throw new ValueError(`the fields nest past ${MAX_DEPTH} deep, or have over ${MAX_PATHS} paths`, "nn.state");
    visited.add(owner);
    entered?.add(owner);
    const meet = (field: string, value: unknown, replace: Found<object>["replace"]): void => {
      if (!isWalkable(value)) return;
      const key = (path === "" ? "" : `${path}.`) + spell(owner, field);
      if (!(value instanceof Tensor) && isFromAnotherCopy(value))
        throw new ValueError(`the field "${key}" is ${showValue(value)}`, "nn.state");
      if (visit({ key, value, owner, field, replace }) && !(value instanceof Tensor)) enter(value, key, depth + 1);
    };
    for (const field of Object.keys(owner)) {
      const value: unknown = (owner as Record<string, unknown>)[field];
      if (isWalkable(value)) meet(field, value, (other) => Reflect.set(owner, field, other));
    }
    if (isCollection(owner)) for (const entry of entriesOf(owner)) meet(...entry);
    if (repeats) visited.delete(owner);
  };
  enter(owner, prefix, 0);
}

/** @internal Every tensor under `model`. A tied one is listed under each of its keys. */
export function tensorsOf(
  model: object,
  prefix = "",
  visited?: WeakSet<object>,
  repeats = false,
  spell?: Spell,
): Found<Tensor>[] {
  const tensors: Found<Tensor>[] = [];
  if (typeof model !== "object" || model === null) return tensors;
  if (typeof prefix !== "string") throw new ValueError(`prefix must be a string, not ${showValue(prefix)}`, "nn.state");
  if (visited !== undefined && !(visited instanceof WeakSet || (visited as unknown) instanceof Set)) {
    throw new ValueError(`visited must be a WeakSet, not ${showValue(visited)}`, "nn.state");
  }
  const visit = (found: Found<object>): boolean => {
    if (found.value instanceof Tensor) tensors.push(found as Found<Tensor>);
    return true;
  };
  walk(model, visit, { prefix, visited, repeats, spell });
  return tensors;
}
