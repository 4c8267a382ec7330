// Reading a model's text and JSON files, and naming what is there in their place.
import { FileError } from "../../index.js";
import { isRecord, messageOf, show } from "../options.js";
import { readBytes, sizeOf } from "./host.js";
import type { Found, Stored } from "./types.js";

/** The largest `tokenizer.json` files have a third of these bytes, and a quarter of these values. */
const [MAX_TEXT_BYTES, MAX_JSON_VALUES] = [100_000_000, 8_000_000];

/** A byte order mark is dropped, and bytes that are not UTF-8 throw. */
export const readText = async (file: Stored): Promise<string> =>
  new TextDecoder("utf-8", { fatal: true }).decode(await readBytes(file));

/** Refuses a file, and takes it out of the cache. */
async function refuse({ label, evict }: Found, fault: string, cause?: unknown): Promise<never> {
  await evict();
  throw new FileError(`${label} ${fault}`, undefined, { cause });
}

export async function textOf(found: Found): Promise<string> {
  if (sizeOf(found.stored) > MAX_TEXT_BYTES)
    throw new FileError(`${found.label} is past the limit of ${MAX_TEXT_BYTES} bytes`);
  const text = await readText(found.stored).catch((cause) =>
    cause?.name === "TypeError" ? refuse(found, "is not UTF-8 text", cause) : Promise.reject(cause),
  );
  if (text.startsWith("version https://git-lfs"))
    await refuse(found, "is a Git LFS pointer in place of the file; run `git lfs pull`");
  if (/^\s*<(!doctype html|html)\b/i.test(text)) await refuse(found, "is an HTML page in place of the file");
  if (/^\s*\{\s*"(error|message|detail)"\s*:\s*"[^"]*"\s*(,\s*"\w+"\s*:\s*(\d+|"[^"]*")\s*)?\}\s*$/.test(text))
    await refuse(found, `is a server's error in place of the file: ${show(text)}`);
  return text;
}

/** A string, which is left as it is, or one of the numbers that Python writes and JSON lacks. */
const PYTHON_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"?|Infinity|NaN/gs;

function parseJson(text: string): unknown {
  const opener = /[[{,]/g;
  for (let values = 0; opener.test(text); ) {
    if (++values > MAX_JSON_VALUES) throw new Error(`it has more values than the limit of ${MAX_JSON_VALUES}`);
  }
  try {
    return JSON.parse(text);
  } catch {
    return JSON.parse(
      text.replace(PYTHON_NUMBER, (word) => (word === "Infinity" ? "1e999" : word === "NaN" ? '"NaN"' : word)),
    );
  }
}

/** A JSON file's fields. A list's items are its fields. */
export async function fieldsOf(found: Found): Promise<Record<string, unknown>> {
  const text = await textOf(found);
  try {
    const values = parseJson(text);
    if (isRecord(values)) return values;
    if (Array.isArray(values)) return Object.fromEntries(values.entries());
    throw new Error(`it holds ${show(values)}`);
  } catch (cause) {
    return refuse(
      found,
      /^\s*</.test(text) ? "is an HTML page in place of the file" : `is not a JSON object: ${messageOf(cause)}`,
      cause,
    );
  }
}
