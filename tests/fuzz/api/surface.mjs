// Finds the public functions, and asks each for its parameters by reading how it refuses bad arguments.
import { readFileSync } from "node:fs";
import * as m from "margay";
import { filesUnder, inRoot } from "../../../scripts/lib/steps.mjs";

/** How a refusal words each type, longest first, and a value of the type. */
const TYPES = {
  "a whole number or an array of them": ["Dims", () => 1],
  "an array of whole numbers": ["Ints", () => [1]],
  "a tensor of indices": ["Indices", () => m.zeros([1], "int64")],
  "an array of tensors": ["Tensors", () => [m.ones([1])]],
  "an array of numbers": ["numbers", () => [1]],
  "a whole number": ["Int", () => 1],
  "true or false": ["boolean", () => false],
  "a function": ["function", () => () => 1],
  "a tensor": ["Tensor", () => m.ones([1])],
  "a number": ["number", () => 1],
  "a string": ["string", () => "i"],
  "a dtype": ["DType", () => "float32"],
};
const TYPE = new RegExp(`${Object.keys(TYPES).join("|")}|"[^"]*"`, "g");
const BAD = Symbol("bad");

function refusal(call, values) {
  try {
    call(...values)?.catch?.(() => {});
  } catch (error) {
    return String(error.message);
  }
  return "";
}

/** `{ name, types, required }` for each parameter, or `undefined` for a function that does not declare them. */
export function parametersOf(call) {
  const names = /the parameters are (.*)/.exec(refusal(call, new Array(24).fill(BAD)))?.[1].split(", ");
  const good = [];
  return names?.filter(Boolean).map((name, at) => {
    const rest = new Array(names.length - at - 1).fill(BAD);
    const wanted = (value) =>
      new RegExp(`: ${name} must be (.*), not`).exec(refusal(call, [...good, value, ...rest]))?.[1];
    const [words, required] = [wanted(BAD)?.match(TYPE) ?? [], wanted(undefined) !== undefined];
    good.push(words.length === 0 ? (required ? 1 : undefined) : (TYPES[words[0]]?.[1]() ?? JSON.parse(words[0])));
    return { name, required, types: words.map((word) => TYPES[word]?.[0] ?? word) };
  });
}

export const isClass = (value) =>
  typeof value === "function" && /^class\b/.test(Function.prototype.toString.call(value));

/** `[path, function]` for everything callable in a namespace and those inside it, each once. */
export function functionsIn(namespace, path, seen = new Set()) {
  return Object.entries(namespace).flatMap(([name, value]) => {
    if (seen.has(value) || name === "default") return [];
    seen.add(value);
    if (typeof value === "function") return /\[native code\]/.test(value) ? [] : [[`${path}.${name}`, value]];
    return typeof value === "object" && value !== null ? functionsIn(value, `${path}.${name}`, seen) : [];
  });
}

const ROOTS = [null, Object.prototype, Function.prototype, EventTarget.prototype];
const members = new WeakMap();

/** `{ name, kind }` for an object's methods, getters and setters. */
export function membersOf(holder) {
  if (ROOTS.includes(holder)) return [];
  if (!members.has(holder)) {
    const own = Object.entries(Object.getOwnPropertyDescriptors(holder))
      .filter(([name]) => name !== "constructor" && !name.startsWith("_"))
      .flatMap(([name, { value, get, set }]) =>
        [typeof value === "function" && "method", get && "get", set && "set"].flatMap((kind) =>
          kind ? [{ name, kind }] : [],
        ),
      );
    const inherited = membersOf(Object.getPrototypeOf(holder)).filter(({ name }) => !Object.hasOwn(holder, name));
    members.set(holder, [...own, ...inherited]);
  }
  return members.get(holder);
}

const HIDDEN =
  /^ {2}(?:private |protected |\/\*\*(?:\n {3}\*)? @internal(?:.*\n {3}\*)*.*\n {2})(?:override |abstract |async |get )*(\w+)[(<]/gm;
const sources = filesUnder("pkg-template").filter((file) => /^(?!.*generated).*\.ts$/.test(file));

/** The methods that are there at run time, but that the types hide. */
export const hidden = new Set(
  sources.flatMap((file) => [...readFileSync(inRoot(file), "utf8").matchAll(HIDDEN)].map(([, name]) => name)),
);

/** A member as a function whose first argument is the object. */
export function asFunction({ name, kind }) {
  if (kind === "method") return (self, ...values) => self[name](...values);
  return kind === "get" ? (self) => self[name] : (self, value) => void Reflect.set(self, name, value);
}
