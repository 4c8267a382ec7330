// An esbuild plugin that inlines a wasm file as text which compresses as well as the file does.
//
// Base64 spells a run of bytes in three ways, by where it starts, and so gzips to 40% more. Here a byte is always the
// same one or two characters, the commonest bytes one.
import { readFileSync } from "node:fs";
import { inRoot } from "./steps.mjs";

/** The characters from `(` to `~` that no kind of string has to escape. */
const DIGITS = Array.from({ length: 87 }, (_, at) => String.fromCharCode(40 + at)).filter((c) => !"\\`<".includes(c));
const CODES = ["", "!", "#", "%"].flatMap((prefix) => DIGITS.map((digit) => prefix + digit));

function toModule(bytes) {
  const [counts, codes] = [new Array(256).fill(0), new Array(256)];
  for (const byte of bytes) counts[byte]++;
  for (const [rank, byte] of [...counts.keys()].sort((a, b) => counts[b] - counts[a]).entries())
    codes[byte] = CODES[rank];
  const text = Array.from(bytes, (byte) => codes[byte]).join("");
  return `import { fromText } from "./inline.js";
    export default /* @__PURE__ */ fromText("${text}", "${codes.join("")}", ${bytes.length});`;
}

export const inlineWasm = {
  name: "inline-wasm",
  setup: (plugin) =>
    plugin.onLoad({ filter: /\.wasm$/ }, ({ path }) => ({
      contents: toModule(readFileSync(path)),
      resolveDir: inRoot("pkg-template/runtime"),
    })),
};
