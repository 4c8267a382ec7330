// A script's output, on its way to the page. A worker runs one script, so the state here is that script's.
import type { Drawing } from "./layout.js";

export type Output =
  | { kind: "text" | "warning"; text: string }
  | { kind: "heatmap"; title: string; image: ImageData; extent: [low: number, high: number] }
  | { kind: "plot"; title: string; values: number[] }
  | { kind: "graph"; title: string; drawing: Drawing; text: string };

/** A loop that prints for ever must not bury the page. A picture counts as many lines. */
const MAX_WEIGHT = 1000;
const PICTURE_WEIGHT = 25;
export const MAX_CHARACTERS = 10_000;
const MAX_ITEMS = 100;
const MAX_DEPTH = 4;
const INSPECT = Symbol.for("nodejs.util.inspect.custom");

let send: (output: Output) => void;
let weight = 0;

export function sendOutputTo(receiver: typeof send): void {
  send = receiver;
}

/** Whether all further output is left out. */
export const isFull = (): boolean => weight > MAX_WEIGHT;

export function print(output: Output): void {
  if (isFull()) return;
  weight += "title" in output ? PICTURE_WEIGHT : 1 + Math.floor(output.text.length / 500);
  send(isFull() ? { kind: "warning", text: "There is too much output, so the rest is left out." } : output);
}

function listed<Item>(items: Iterable<Item>, count: number, show: (item: Item) => string): string {
  const shown: string[] = [];
  for (const item of items) if (shown.push(show(item)) === MAX_ITEMS) break;
  return [...shown, ...(count > shown.length ? [`… ${count - shown.length} more`] : [])].join(", ");
}

/** A value roughly as Node prints it. Tensors, modules and graphs print themselves. */
export function inspect(value: unknown, parents: readonly unknown[] = []): string {
  if (typeof value === "string") return parents.length > 0 ? JSON.stringify(value) : value;
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "function") return `[function ${value.name}]`;
  if (typeof value !== "object" || value === null) return String(value);
  if (INSPECT in value || [Error, Date, RegExp].some((Class) => value instanceof Class)) return String(value);
  if (parents.includes(value)) return "[circular]";
  if (parents.length === MAX_DEPTH) return "…";
  const inner = (item: unknown): string => inspect(item, [...parents, value]);
  const kind = value.constructor?.name ?? "Object";
  const name = kind === "Object" || kind === "Array" ? "" : `${kind} `;
  if (Symbol.iterator in value && ("length" in value || "size" in value)) {
    const count = Number("length" in value ? value.length : value.size);
    return `${name}[${listed(value as Iterable<unknown>, count, inner)}]`;
  }
  const fields = Object.entries(value);
  return `${name}{ ${listed(fields, fields.length, ([key, item]) => `${key}: ${inner(item)}`)} }`;
}

const printer =
  (kind: "text" | "warning") =>
  (...values: unknown[]): void => {
    if (isFull()) return;
    const text = values.map((value) => inspect(value)).join(" ");
    print({ kind, text: text.length > MAX_CHARACTERS ? `${text.slice(0, MAX_CHARACTERS)}…` : text });
  };
const [log, warn] = [printer("text"), printer("warning")];

export const scriptConsole = { ...console, log, info: log, debug: log, dir: log, table: log, warn, error: warn };
