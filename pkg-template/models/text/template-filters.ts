// The filters and tests of Python's Jinja that `@huggingface/jinja` lacks, or has only for some types.
import { isRecord } from "../options.js";

/** Takes plain values and the keyword arguments. It gives `undefined` to leave the case to the library. */
type Filter = (value: unknown, args: unknown[], named: Record<string, unknown>) => unknown;

/** What a `for` would go through. A missing value is empty. */
function itemsOf(value: unknown): unknown[] {
  if (value === undefined) return [];
  if (typeof value === "string" || Array.isArray(value)) return [...value];
  if (isRecord(value)) return Object.keys(value);
  throw new Error(`${textOf(value)} is not iterable`);
}

const isTrue = (value: unknown): boolean =>
  typeof value === "object" && value !== null ? itemsOf(value).length > 0 : Boolean(value);
const isSame = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b);

function quoted(text: string): string {
  const mark = text.includes("'") && !text.includes('"') ? '"' : "'";
  const escaped = JSON.stringify(text).slice(1, -1).replaceAll('\\"', '"');
  return mark + escaped.replaceAll(mark, `\\${mark}`) + mark;
}

/** Python's `str`. */
export function textOf(value: unknown, isInner = false): string {
  if (typeof value === "string") return isInner ? quoted(value) : value;
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map((item) => textOf(item, true)).join(", ")}]`;
  if (!isRecord(value)) return value === null ? "None" : `${value ?? ""}`;
  const entries = Object.entries(value).map(([key, item]) => `${quoted(key)}: ${textOf(item, true)}`);
  return `{${entries.join(", ")}}`;
}

type Test = (value: never, other: never) => boolean;
const differs: Test = (a, b) => !isSame(a, b);

/** Those that `select`, `selectattr` and their opposites can name. */
// biome-ignore format: a table
const TESTS: Readonly<Record<string, Test>> = {
  eq: isSame, equalto: isSame, "==": isSame, sameas: isSame, ne: differs, "!=": differs,
  gt: (a, b) => a > b, ge: (a, b) => a >= b, lt: (a, b) => a < b, le: (a, b) => a <= b,
  ">": (a, b) => a > b, ">=": (a, b) => a >= b, "<": (a, b) => a < b, "<=": (a, b) => a <= b,
  odd: (a) => a % 2 !== 0, even: (a) => a % 2 === 0, divisibleby: (a, b) => a % b === 0,
  defined: (a) => a !== undefined, undefined: (a) => a === undefined, none: (a) => a === null,
  true: (a) => a === true, false: (a) => a === false, boolean: (a) => typeof a === "boolean",
  string: (a) => typeof a === "string", number: (a) => typeof a === "number", mapping: isRecord,
  in: (a, b: unknown) => (typeof b === "string" ? b.includes(a) : itemsOf(b).some((item) => isSame(item, a))),
};

const attribute = (item: unknown, path: unknown): unknown =>
  path === undefined
    ? item
    : `${path}`
        .split(".")
        .reduce((at, key) => (Object.hasOwn(Object(at), key) ? Reflect.get(Object(at), key) : undefined), item);

function selecting(keeps: boolean, hasAttribute: boolean): Filter {
  return (value, args) => {
    const [path, name, other] = hasAttribute ? args : [undefined, ...args];
    if (name !== undefined && !Object.hasOwn(TESTS, `${name}`)) return undefined;
    const test = name === undefined ? isTrue : TESTS[`${name}`];
    return itemsOf(value ?? undefined).filter((item) => test(attribute(item, path) as never, other as never) === keeps);
  };
}

function extreme(sign: number): Filter {
  return (value, _, named) => {
    const key = (item: unknown) => {
      const own = attribute(item, named.attribute);
      return (typeof own === "string" ? own.toLowerCase() : own) as number;
    };
    return itemsOf(value).reduce((best, item) =>
      (sign > 0 ? key(item) > key(best) : key(item) < key(best)) ? item : best,
    );
  };
}

function trimmed(value: unknown, letters: unknown): string {
  if (typeof letters !== "string") return textOf(value).trim();
  const all = [...textOf(value)];
  let [start, end] = [0, all.length];
  while (start < end && letters.includes(all[start])) start++;
  while (start < end && letters.includes(all[end - 1])) end--;
  return all.slice(start, end).join("");
}

const length: Filter = (value) => itemsOf(value).length;
const fallback: Filter = (value, [other = "", isLoose], named) =>
  value === undefined || ((isLoose ?? named.boolean) && !isTrue(value)) ? other : value;
const ENTITIES: Readonly<Record<string, string>> = {
  "&": "&amp;",
  "<": "&lt;",
  ">": "&gt;",
  '"': "&#34;",
  "'": "&#39;",
};
const escaped: Filter = (value) => textOf(value).replace(/[&<>"']/g, (letter) => ENTITIES[letter]);

export const FILTERS: Readonly<Record<string, Filter>> = {
  length,
  count: length,
  default: fallback,
  d: fallback,
  escape: escaped,
  e: escaped,
  list: itemsOf,
  string: (value) => (typeof value === "number" ? undefined : textOf(value)),
  trim: (value, [letters]) => trimmed(value, letters),
  upper: (value) => textOf(value).toUpperCase(),
  lower: (value) => textOf(value).toLowerCase(),
  first: (value) => (Array.isArray(value) ? undefined : itemsOf(value)[0]),
  last: (value) => (Array.isArray(value) ? undefined : itemsOf(value).at(-1)),
  reverse: (value) => (typeof value === "string" ? itemsOf(value).reverse().join("") : undefined),
  items: (value) => (value === undefined ? [] : undefined),
  wordcount: (value) => textOf(value).match(/[\p{L}\p{N}_]+/gu)?.length ?? 0,
  select: selecting(true, false),
  reject: selecting(false, false),
  selectattr: selecting(true, true),
  rejectattr: selecting(false, true),
  max: extreme(1),
  min: extreme(-1),
  sum: (value, _, named) =>
    itemsOf(value).reduce((sum: number, item) => sum + Number(attribute(item, named.attribute)), 0),
  join: (value, [between = ""], named) =>
    itemsOf(value)
      .map((item) => textOf(attribute(item, named.attribute)))
      .join(`${named.d ?? named.separator ?? between}`),
  map(value, [name, ...args]) {
    if (!Object.hasOwn(FILTERS, `${name}`)) return undefined;
    return itemsOf(value).map((item) => FILTERS[`${name}`](item, args, {}) ?? textOf(item));
  },
};
