// Nested arrays and plain objects, as a flat list of leaves and the way back. Anything else is a leaf.
import { ValueError } from "../errors.js";

/** The nesting of a value: `null` for a leaf. It is plain data, so its JSON can be a key. */
export type Structure = null | {
  /** `null` for an array. */
  readonly keys: readonly string[] | null;
  readonly children: readonly Structure[];
  /** An array's items that also have a name, as in `[values, indices]`. */
  readonly fields?: readonly (readonly [name: string, at: number])[];
};

const MAX_DEPTH = 100;
const MAX_ITEMS = 2 ** 20;

/** Whether a value is an object of no class, from this realm or another. */
export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

function fieldsOf(items: readonly unknown[]): [string, number][] {
  const named = Object.entries(items).slice(items.length);
  return named.map(([name, value]): [string, number] => [name, items.indexOf(value)]).filter(([, at]) => at >= 0);
}

/** The leaves, depth first, and what `unflatten` needs. */
export function flatten(root: unknown): [leaves: unknown[], structure: Structure] {
  const leaves: unknown[] = [];
  let count = 0;
  const visit = (value: unknown, depth: number): Structure => {
    if (++count + (Array.isArray(value) ? value.length : 0) > MAX_ITEMS)
      throw new ValueError(`a value holds more than the limit of ${MAX_ITEMS} items`);
    if (depth > MAX_DEPTH) throw new ValueError(`a value holds itself, or is nested more than ${MAX_DEPTH} deep`);
    if (Array.isArray(value)) {
      return { keys: null, children: Array.from(value, (item) => visit(item, depth + 1)), fields: fieldsOf(value) };
    }
    if (!isPlainObject(value)) {
      leaves.push(value);
      return null;
    }
    const keys = Object.keys(value);
    return { keys, children: keys.map((key) => visit(value[key], depth + 1)) };
  };
  return [leaves, visit(root, 0)];
}

/** A value with this nesting, made of these leaves. */
export function unflatten(structure: Structure, leaves: readonly unknown[]): unknown {
  let next = 0;
  const build = (node: Structure): unknown => {
    if (node === null) return leaves[next++];
    const items = node.children.map(build);
    if (node.keys !== null) return Object.fromEntries(node.keys.map((key, at) => [key, items[at]]));
    for (const [name, at] of node.fields ?? []) Reflect.set(items, name, items[at]);
    return items;
  };
  return build(structure);
}

/**
 * What `value` has at each leaf of a structure; the order of keys does not matter. With `spread`, a leaf of `value`
 * stands for all the leaves below its place. `what` names the value in errors.
 */
export function flattenLike(structure: Structure, value: unknown, what: string, spread = false): unknown[] {
  if (structure === null) return [value];
  const { keys, children } = structure;
  if (spread && !Array.isArray(value) && !isPlainObject(value)) {
    return children.flatMap((child) => flattenLike(child, value, what, true));
  }
  const fits =
    keys === null
      ? Array.isArray(value) && value.length === children.length
      : isPlainObject(value) &&
        Object.keys(value).length === keys.length &&
        keys.every((key) => Object.hasOwn(value, key));
  if (!fits) {
    const wanted = keys === null ? `an array of ${children.length}` : `an object with the keys ${keys.join(", ")}`;
    throw new ValueError(`${what} must be ${wanted}`);
  }
  return children.flatMap((child, at) => {
    const key = keys?.[at] ?? at;
    return flattenLike(child, (value as Record<string, unknown>)[key], `${what}[${JSON.stringify(key)}]`, spread);
  });
}
