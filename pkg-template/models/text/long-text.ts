// Tokenises a long text a piece at a time, so that the event loop can run in between.
import { nextTask } from "../files/host.js";
import type { Tokenizer } from "./tokenizer.js";

/** The characters in a piece, at least; and those on either side of a cut that can change the tokens there. */
const [PIECE, CONTEXT] = [2048, 128];
const MOST_TRIES = 16;

/** The end of a word, from `from` on, at which the text that follows changes no token of the text before. */
function cutAfter(text: string, from: number, encode: (start: number, end: number) => number[]): number | undefined {
  const ends = [...text.slice(from, from + PIECE).matchAll(/(?<=\p{L})[\s\p{P}]/gu)].slice(0, MOST_TRIES);
  return ends
    .map(({ index }) => from + index)
    .find((cut) => {
      const [before, across] = [encode(cut - CONTEXT, cut), encode(cut - CONTEXT, cut + CONTEXT)];
      return before.every((id, at) => id === across[at]);
    });
}

/** The ids of a text, without special tokens round them. Once there are more than `limit`, the rest are left out. */
export async function encodeInPieces(
  tokenizer: Tokenizer,
  text: string,
  limit: number,
  signal?: AbortSignal,
): Promise<number[]> {
  const encode = (start: number, end: number) =>
    tokenizer.encodeStart(text.slice(Math.max(start, 0), end), limit + 4 * CONTEXT, false);
  const ids: number[] = [];
  for (let start = 0; start < text.length && ids.length <= limit; ) {
    if (text.length > PIECE) await nextTask();
    signal?.throwIfAborted();
    const end = cutAfter(text, start + PIECE, encode) ?? text.length;
    // A piece is read with the text before it, since a tokenizer may treat the start of a text in a way of its own.
    for (const id of encode(start - CONTEXT, end).slice(encode(start - CONTEXT, start).length)) ids.push(id);
    start = end;
  }
  return ids;
}
