// The limits on files that TypeScript applies. The `formats` crate has those of the headers that it parses.
import { ValueError } from "../errors.js";

export const MAX_HEADER_BYTES = 100_000_000;
export const MAX_TENSORS = 500_000;
/** Of a tensor, a key or a shard. V8 hashes much longer strings by their length alone, which makes a set of them slow. */
export const MAX_NAME_BYTES = 4096;
/** The default of `maxBytes` for a zip archive. */
export const MAX_ARCHIVE_BYTES = 2 ** 32;
/** Each becomes a JavaScript value, which may be thirty times as large as its text. */
export const MAX_JSON_VALUES = 4_000_000;
/** Of a checkpoint's state. */
export const MAX_NESTING = 64;
/** Of a BigInt, which takes more than linear time to parse. */
export const MAX_DIGITS = 4096;

/** Why `JSON.parse` should not be given a text, or `undefined` if it may be. */
export function jsonExcess(text: string): string | undefined {
  for (let [at, values, length] = [0, 0, 0]; at < text.length; at++) {
    const mark = text[at];
    if (mark === '"') for (length = 0; ++at < text.length && text[at] !== '"'; length++) at += +(text[at] === "\\");
    if (mark === ":" && length > MAX_NAME_BYTES) return `a key past the limit of ${MAX_NAME_BYTES} bytes`;
    if ((mark === "," || mark === "[" || mark === "{") && ++values > MAX_JSON_VALUES) {
      return `more values than the limit of ${MAX_JSON_VALUES}`;
    }
  }
  return undefined;
}

/** Refuses to write JSON that `load` would refuse. */
export function readableJson(value: object, indent?: number): string {
  const text = JSON.stringify(value, null, indent);
  const excess = jsonExcess(text);
  if (excess !== undefined) throw new ValueError(`the state has ${excess}`);
  return text;
}

/** Refuses to write a header that `load` would refuse. */
export function requireReadable(what: string, count: number, limit: number): void {
  if (count > limit) throw new ValueError(`${count} ${what} are past the limit of ${limit}`);
}
