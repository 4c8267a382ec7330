// Texts and pairs of texts as the rows of tokens that an encoder reads, and rows as padded batches.
import * as m from "../../index.js";
import { show } from "../options.js";
import type { Tokenizer } from "../text/tokenizer.js";
import type { EncoderInputs } from "./encoder.js";

export interface Row {
  readonly ids: readonly number[];
  /** Which text of a pair each token belongs to, if any belongs to the second. */
  readonly segments: readonly number[] | undefined;
}

export interface TextSettings {
  readonly vocabulary: number;
  /** The most tokens in a row, the special ones included. */
  readonly maxTokens: number;
  /** Whether a long text loses its start, and not its end. */
  readonly cutsStart: boolean;
  readonly lowersCase: boolean;
  readonly hasSegments: boolean;
}

/** When both texts of a pair are cut, the longer may keep one token more. They are compared up to this many tokens. */
const COMPARED_TOKENS = 8192;

/** How many tokens of each text fit in `room`: the longer is cut first, and then both alike. */
function sharesOf(lengths: readonly number[], room: number): number[] {
  if (lengths.length === 1) return [Math.min(lengths[0], room)];
  const shorter = Math.min(...lengths, room >> 1);
  const longer = Math.min(Math.max(...lengths), room - shorter);
  return lengths[0] > lengths[1] ? [longer, shorter] : [shorter, longer];
}

export class TextReader {
  constructor(
    readonly tokenizer: Tokenizer,
    readonly settings: TextSettings,
  ) {}

  /** All of a text's ids, or more than `limit` from the side that is kept. */
  #encode(text: string, limit: number): number[] {
    const { cutsStart, lowersCase } = this.settings;
    return this.tokenizer.encodeStart(lowersCase ? this.#lowered(text) : text, limit, false, cutsStart);
  }

  /** As a tokenizer lowers a text: it spares tokens such as `[SEP]`, and gives a word's last sigma no form of its own. */
  #lowered(text: string): string {
    const isToken = (part: string, at: number) => at % 2 === 1 && this.tokenizer.idOf(part) !== undefined;
    const parts = text.split(/([[<][^\s[\]<>]{1,40}[\]>])/);
    return parts.map((part, at) => (isToken(part, at) ? part : part.replaceAll("Σ", "σ").toLowerCase())).join("");
  }

  /** The row for one text or two. `name` stands for them in an error. */
  read(texts: readonly unknown[], name: string, truncate = true): Row {
    const { vocabulary, maxTokens, cutsStart, hasSegments } = this.settings;
    const room = Math.max(maxTokens - this.tokenizer.frame([], texts.length > 1 ? [] : undefined).ids.length, 0);
    const encode = (limit: number) =>
      texts.map((text) => {
        if (typeof text !== "string") throw new m.ValueError(`${name} must be a string, not ${show(text)}`);
        return this.#encode(text, limit);
      });
    let parts = encode(room);
    if (parts.length === 2 && parts.every(({ length }) => length > room)) parts = encode(COMPARED_TOKENS);
    const lengths = parts.map(({ length }) => length);
    const shares = sharesOf(lengths, room);
    if (!truncate && shares.some((share, at) => share < lengths[at]))
      throw new m.ValueError(`${name} is longer than the model's ${maxTokens} tokens`);
    const kept = parts.map((ids, at) => (cutsStart ? ids.slice(ids.length - shares[at]) : ids.slice(0, shares[at])));
    const { ids, typeIds } = this.tokenizer.frame(kept[0], kept[1]);
    if (ids.length === 0) throw new m.ValueError(`${name} has no tokens`);
    const unknown = ids.find((id) => !(id < vocabulary));
    if (unknown !== undefined)
      throw new m.ValueError(`${name} has the token ${unknown}, but the model has a vocabulary of ${vocabulary}`);
    return { ids, segments: hasSegments && typeIds.some((segment) => segment !== 0) ? typeIds : undefined };
  }

  /** How many of a row's first tokens come from this prompt, the special ones before it included. */
  promptLength(prompt: string): number {
    if (prompt === "") return 0;
    const endsInSpecial = this.tokenizer.frame([-1]).ids.at(-1) !== -1;
    return this.read([prompt], "the prompt").ids.length - Number(endsInSpecial);
  }
}

/** Padded tokens and rows in a batch. Larger products are no faster, and their operands leave the processor's cache. */
const [BATCH_TOKENS, BATCH_ROWS] = [512, 64];

/** Rows by their places, longest first, in batches that waste at most an eighth of a row on padding. */
export function batchesOf(rows: readonly Row[]): number[][] {
  const [batches, lengths] = [[] as number[][], rows.map(({ ids }) => ids.length)];
  for (const at of [...rows.keys()].sort((a, b) => lengths[b] - lengths[a])) {
    const batch = batches.at(-1) ?? [];
    const length = lengths[batch[0]] ?? Infinity;
    const hasRoom = batch.length < BATCH_ROWS && (batch.length + 1) * length <= BATCH_TOKENS;
    if (hasRoom && length - lengths[at] <= Math.max(length / 8, 4)) batch.push(at);
    else batches.push([at]);
  }
  return batches;
}

/** A batch, of which the first row is the longest, as tensors. */
export function inputsOf(rows: readonly Row[], device: m.Device): EncoderInputs {
  const { length } = rows[0].ids;
  const padded = (valuesOf: (row: Row) => readonly number[]): m.Tensor => {
    const values = new Int32Array(rows.length * length);
    for (const [at, row] of rows.entries()) values.set(valuesOf(row), at * length);
    return m.tensor(values, { shape: [rows.length, length], device });
  };
  return [
    padded(({ ids }) => ids),
    rows.some(({ ids }) => ids.length < length) ? padded(({ ids }) => ids.map(() => 1)).cast("bool") : undefined,
    rows.some(({ segments }) => segments) ? padded(({ segments = [] }) => segments) : undefined,
  ];
}

/** The texts of a call that are tokenised, and sorted into batches, together. */
export const TEXT_WINDOW = 1024;

/** A copy of a call's list, since the caller may change its own during the work. One string is a list of one. */
export function listed(texts: unknown): unknown[] {
  if (typeof texts === "string") return [texts];
  if (Array.isArray(texts)) return texts.slice();
  throw new m.ValueError(`expected a string or an array of them, not ${show(texts)}`);
}
