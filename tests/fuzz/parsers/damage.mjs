// Random contents for files, and random damage to them.
import { u64 } from "../../quick/io/support.mjs";
import { times } from "./checks.mjs";

export const EDGES = [
  ...[0n, 1n, 2n, 8n, 9n, 13n, 64n, 65n, 255n, 4097n],
  ...[16n, 31n, 32n, 53n, 63n, 64n].flatMap((bits) => [2n ** bits - 1n, 2n ** (bits - 1n)]),
];
const WORDS = [
  ...EDGES.map(String),
  ..."-1 -0 01 1.0 1e0 1e99 1. null true True False [] {} () [[ ] } \" ' \\ \\u \\ud800 , : é 2L u".split(" "),
  ..."F4 BOOL U8 >c8 |O int4 q8_0 bool tensor array bigint __proto__ constructor __metadata__ shape".split(" "),
  ...["", " ", "\f", "\n", "\0", '{"constructor":{"name":{"toString":0}}}'],
];

export function randomBytes(random, length) {
  const bytes = Buffer.alloc(length);
  for (let at = 0; at < length; at++) bytes[at] = random.below(256);
  return bytes;
}

export const randomShape = (random) =>
  times(random.pick([0, 1, 1, 2, 2, 3, 4]), () => random.pick([0, 1, 1, 2, 2, 3, 3, 5]));

const NAMES = ["w", "a.b", "é", "😀", "a/b", "__proto__", "constructor", "0", " ", 'q"\\', "\n", "\ufeffx", "", "then"];

/** Some different names, awkward ones among them. */
export const randomNames = (random, most) => [
  ...new Set(times(random.below(most + 1), (at) => random.pick(NAMES) + random.pick(["", "", at]))),
];

const spliced = (file, at, removed, added) => Buffer.concat([file.subarray(0, at), added, file.subarray(at + removed)]);

/** Changes up to three places. Half of the changes fall in the first `headBytes`. */
export function damagedBytes(random, original, headBytes = original.length) {
  const { below, pick } = random;
  let file = original;
  for (let left = pick([1, 1, 2, 3]); left > 0 && file.length > 0; left--) {
    const [at, from, width] = [
      below(Math.min(pick([headBytes, Infinity]), file.length)),
      below(file.length),
      pick([2, 4, 8]),
    ];
    const change = pick([
      () => [1, Buffer.of(file[at] ^ (1 << below(8)))],
      () => [1, Buffer.of(pick([file[at] + 1, file[at] - 1, below(256)]))],
      () => [width, u64(pick(EDGES)).subarray(0, width)],
      () => [pick([0, width]), file.subarray(from, from + width)],
      () => [pick([1, 4, file.length]), Buffer.of()],
    ]);
    file = spliced(file, at, ...change());
  }
  return file;
}

/** Replaces, repeats, inserts or drops up to three of a text's tokens. */
export function damagedText(random, text, words = WORDS, tokens = text.match(/\w+|./gsu) ?? []) {
  const { below, pick } = random;
  for (let left = pick([1, 1, 2, 3]); left > 0; left--) {
    const [at, from] = [below(tokens.length + 1), below(tokens.length)];
    const added = pick([[pick(words)], [pick(words)], [], tokens.slice(from, from + pick([1, 1, 4, 12]))]);
    tokens.splice(at, added.length === 0 ? 1 : pick([0, 1, 1]), ...added);
  }
  return tokens.join("");
}
