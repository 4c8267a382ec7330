// Seeded damage to files of each format. `MARGAY_FUZZ_SECONDS` runs each parser for that long in place of the quick
// count, and `MARGAY_FUZZ_SEED` picks another stream.
import assert from "node:assert/strict";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import * as m from "margay";
import { describe, scratch, stored, streamOf, u64 } from "./support.mjs";

const SECONDS = Number(process.env.MARGAY_FUZZ_SECONDS ?? 0);
const QUICK_ROUNDS = 1000;
let state = Number(process.env.MARGAY_FUZZ_SEED ?? 1) >>> 0 || 1;

function below(bound) {
  state ^= state << 13;
  state ^= state >>> 17;
  state ^= state << 5;
  return (state >>> 0) % bound;
}
const pick = (items) => items[below(items.length)];

const EDGES = [
  0n,
  1n,
  8n,
  9n,
  65n,
  255n,
  ...[16n, 31n, 32n, 53n, 63n, 64n].flatMap((n) => [2n ** n - 1n, 2n ** (n - 1n)]),
];
const WORDS = [...EDGES.map(String), ..."-1 1.5 1e99 null [] {} () [[ \" ' \\ \\u , : True é F4 BOOL >c8".split(" ")];
const spliced = (file, at, removed, added) => Buffer.concat([file.subarray(0, at), added, file.subarray(at + removed)]);

/** Replaces a word of a header's text, and mends the header's length so that the parser gets that far. */
function reword(file, at) {
  const found = /[\w.]+/.exec(file.toString("latin1", at, at + 40));
  if (found === null) return file;
  const result = spliced(file, at + found.index, found[0].length, Buffer.from(pick(WORDS)));
  const field = file[0] === 0x93 ? 8 : file[8] === 0x7b && file[7] === 0 ? 0 : Infinity;
  if (field + 2 <= result.length)
    result.writeUint16LE((result.readUint16LE(field) + result.length - file.length) & 0xffff, field);
  return result;
}

const DAMAGE = [
  (file, at) => spliced(file, at, 1, Buffer.of(file[at] ^ (1 << below(8)))),
  (file, at) => spliced(file, at, 1, Buffer.of(below(256))),
  (file, at, width = pick([2, 4, 8])) => spliced(file, at, width, u64(pick(EDGES)).subarray(0, width)),
  (file, at, from = below(file.length)) => spliced(file, at, pick([0, 8]), file.subarray(from, from + 8)),
  (file, at) => spliced(file, at, pick([1, 4, file.length]), Buffer.of()),
  reword,
];

function damaged(original) {
  let file = original;
  for (let left = 1 + below(3); left > 0 && file.length > 0; left--) file = pick(DAMAGE)(file, below(file.length));
  return file;
}

/** What a load gave, with tensors described; or `undefined` for a proper refusal. */
async function outcome(load) {
  const show = (value) => {
    if (!(value instanceof m.Tensor))
      return typeof value === "object" && value ? Object.entries(value).map(([key, item]) => [key, show(item)]) : value;
    const { shown } = describe({ shown: value });
    value.dispose();
    return shown;
  };
  try {
    return show(await load());
  } catch (error) {
    if ([m.FileError, m.DTypeError, m.OutOfMemoryError].some((Class) => error instanceof Class)) return undefined;
    throw error;
  }
}

const at = scratch();
m.save({ a: m.ones([2]), b: [m.arange(3), 0.5] }, at("seed.index.json"), { maxShardBytes: 8 });
const SEEDS = {
  safetensors: ["plain.safetensors", "checkpoint-v1.safetensors"].map(stored),
  gguf: ["v2.gguf", "v3-aligned-64.gguf"].map(stored),
  npy: ["v1.npy", "v2-big-endian-fortran.npy", "v3-scalar.npy"].map(stored),
  npz: ["stored.npz", "deflated.npz", "piped.npz", "zip64.npz"].map(stored),
  index: [readFileSync(at("seed.index.json"))],
};

for (const [format, seeds] of Object.entries(SEEDS)) {
  const load = (file) => {
    if (format !== "index") return m.load(file);
    // Some file systems flush a file that is overwritten.
    rmSync(at("damaged.json"), { force: true });
    writeFileSync(at("damaged.json"), file);
    return m.load(at("damaged.json"));
  };

  test(`a damaged ${format} file loads or is refused, and never traps or leaks`, async (context) => {
    const intact = new Set();
    for (const seed of seeds) for (const [, tensor] of await outcome(() => load(seed))) intact.add(tensor);
    const [{ live }, deadline] = [m.memory(), performance.now() + 1000 * SECONDS];
    let [rounds, loaded] = [0, 0];
    for (; SECONDS > 0 ? performance.now() < deadline : rounds < QUICK_ROUNDS; rounds++) {
      const file = damaged(pick(seeds));
      try {
        const result = await outcome(() => load(file));
        if (result !== undefined) loaded++;
        // An archive has checksums, so damage never changes an element.
        if (format === "npz") for (const [, tensor] of result ?? []) assert.ok(intact.has(tensor), tensor);
        if (format === "index" || rounds % 8 > 0) continue;
        // A stream's length is unknown, so it may get further than bytes do, but never less far.
        const streamed = await outcome(() => m.loadFrom(streamOf(file, 50 + below(500)), { maxBytes: 2 ** 24 }));
        if (result !== undefined) assert.deepEqual(streamed, result);
      } catch (cause) {
        throw new Error(`round ${rounds}, with the file ${file.toString("base64")}`, { cause });
      }
    }
    context.diagnostic(`${loaded} of ${rounds} loaded`);
    assert.ok(loaded > 0 && loaded < rounds);
    assert.ok(m.memory({ collect: false }).live - live < 2 ** 20);
  });
}
