// GGUF files, whole and damaged; and the models and tokenizers that their metadata describes.
import assert from "node:assert/strict";
import { isUtf8 } from "node:buffer";
import * as m from "margay";
import { ggufFile, ggufText, u32, u64 } from "../quick/io/support.mjs";
import * as checks from "./parsers/checks.mjs";
import { damagedBytes, EDGES, randomBytes, randomNames, randomShape } from "./parsers/damage.mjs";
import { bytesFor, expectedTensor, inBlocks } from "./parsers/dtypes.mjs";
import { oddModel, soundModel } from "./parsers/gguf-model.mjs";

const { answerOf, demand, FILE_ERRORS, judge, loadEveryWay, outcomeOf, REFUSED, shuffled, times } = checks;

// biome-ignore format: a table
const TYPES = {
  0: "float32", 1: "float16", 2: "q4_0", 3: "q4_1", 6: "q5_0", 7: "q5_1", 8: "q8_0", 12: "q4_k", 13: "q5_k", 14: "q6_k",
  10: "q2_k", 11: "q3_k", 20: "iq4_nl", 23: "iq4_xs", 39: "mxfp4",
  24: "int8", 25: "int16", 26: "int32", 27: "int64", 28: "float64", 30: "bfloat16",
};
const [BOOL, STRING, ARRAY] = [7, 8, 9];
/** By metadata type: the bytes of a value, and the method of `Buffer` that reads it. */
// biome-ignore format: a table
const SCALARS = {
  0: [1, "UInt8"], 1: [1, "Int8"], 2: [2, "UInt16LE"], 3: [2, "Int16LE"], 4: [4, "UInt32LE"], 5: [4, "Int32LE"],
  6: [4, "FloatLE"], 7: [1, "UInt8"], 10: [8, "BigUInt64LE"], 11: [8, "BigInt64LE"], 12: [8, "DoubleLE"],
};

function reference(file) {
  let at = 0;
  const take = (length) => {
    demand(at + Number(length) <= file.length);
    at += length;
    return file.subarray(at - length, at);
  };
  const repeat = (count, item) => {
    demand(count <= file.length);
    return times(count, item);
  };
  const value = (kind, depth = 0) => {
    if (kind === STRING) {
      const bytes = take(value(10));
      demand(bytes.length <= 4096 || isUtf8(bytes));
      return bytes.toString();
    }
    if (kind === ARRAY) {
      const inner = value(4);
      demand(inner <= 12 && depth < 8);
      return repeat(value(10), () => value(inner, depth + 1));
    }
    const [width, method] = SCALARS[kind] ?? demand(false);
    const number = take(width)[`read${method}`]();
    demand(kind !== BOOL || number <= 1);
    if (kind === BOOL) return number === 1;
    return typeof number === "bigint" && number <= 2n ** 53n && number >= -(2n ** 53n) ? Number(number) : number;
  };
  const name = () => {
    const length = value(10);
    demand(length <= 4096);
    return take(length).toString();
  };
  demand(take(4).toString() === "GGUF" && [2, 3].includes(value(4)));
  const [tensorCount, keyCount] = [value(10), value(10)];
  let alignment = 32;
  const metadata = repeat(keyCount, () => {
    const [key, kind] = [name(), value(4)];
    const found = value(kind);
    if (key === "general.alignment") {
      demand(
        [0, 2, 4, 10].includes(kind) && found < 2 ** 32 && found > 0 && ([1, 2, 4].includes(found) || found % 8 === 0),
      );
      alignment = found;
    }
    return [key, found];
  });
  const entries = repeat(tensorCount, () => {
    const [key, shape, dtype, offset] = [
      name(),
      repeat(value(4), () => value(10)).reverse(),
      TYPES[value(4)],
      value(10),
    ];
    demand(typeof offset === "number" && offset % alignment === 0);
    return { key, shape, dtype, offset, length: bytesFor(dtype, shape) };
  });
  const start = Math.ceil(at / alignment) * alignment;
  const tensors = entries
    .sort((a, b) => a.offset - b.offset || a.length - b.length)
    .map(({ key, shape, dtype, offset, length }) => {
      demand(start + offset >= at);
      at = start + offset;
      return [key, expectedTensor(dtype, shape, take(length))];
    });
  demand([metadata, tensors].every((pairs) => new Map(pairs).size === pairs.length));
  return { metadata: Object.fromEntries(metadata), tensors: Object.fromEntries(tensors) };
}

function randomValue(random, kind, depth = 0) {
  if (kind === BOOL) return Buffer.of(random.below(2));
  if (kind === STRING)
    return ggufText(random.chance(0.2) ? randomBytes(random, random.below(6)) : randomNames(random, 3).join(""));
  if (kind !== ARRAY) {
    const [width] = SCALARS[kind];
    return random.chance(0.5) ? u64(random.pick(EDGES)).subarray(0, width) : randomBytes(random, width);
  }
  const inner =
    depth < 2 && random.chance(0.2) ? ARRAY : random.pick([STRING, STRING, ...Object.keys(SCALARS).map(Number)]);
  // A long array makes the header outgrow the first reads.
  const length = depth === 0 && inner !== ARRAY && random.chance(0.003) ? 6000 : random.below(4);
  return [u32(inner), u64(length), times(length, () => randomValue(random, inner, depth + 1))];
}

/** A file, and about how many of its bytes are the header. */
function randomFile(random) {
  const { pick, chance, below } = random;
  const alignment = pick([32, 32, 32, 1, 4, 8, 24, 64, 1024]);
  const keys = randomNames(random, 4).map((name) => {
    const kind = chance(0.3) ? ARRAY : below(13);
    return [name, kind, randomValue(random, kind)];
  });
  if (alignment !== 32 || chance(0.2))
    keys.push([
      "general.alignment",
      ...pick([
        [4, u32(alignment)],
        [10, u64(alignment)],
      ]),
    ]);
  const data = [];
  let end = 0;
  const tensors = randomNames(random, 4).map((name) => {
    const [type, dtype] = pick(Object.entries(TYPES));
    const shape = inBlocks(dtype, randomShape(random));
    const offset = (Math.ceil(end / alignment) + pick([0, 0, 0, 1])) * alignment;
    data.push(Buffer.alloc(offset - end), randomBytes(random, bytesFor(dtype, shape)));
    end = offset + data.at(-1).length;
    return [name, shape.toReversed(), Number(type), offset];
  });
  data.push(Buffer.alloc(pick([0, (alignment - (end % alignment)) % alignment])));
  const file = ggufFile({
    version: pick([2, 3]),
    keys: shuffled(random, keys),
    tensors: shuffled(random, tensors),
    data,
    alignment,
  });
  return [file, file.length - end];
}

async function container(random, context) {
  const [[whole, headBytes], isDamaged] = [randomFile(random), random.chance(0.7)];
  const file = isDamaged ? damagedBytes(random, whole, headBytes) : whole;
  const answer = answerOf(() => reference(file));
  assert.ok(isDamaged || answer !== REFUSED, "the reference refuses a sound file");
  const tensors = await loadEveryWay(random, file, context);
  const { metadata } = await outcomeOf(() => m.inspectFile(file), FILE_ERRORS);
  judge(tensors === REFUSED ? REFUSED : { metadata, tensors }, answer, context);
}

export const budgets = checks.budgetsOf(500);
export const hangSeconds = 5;
export const run = checks.mixOf([0.9, container], [0.03, soundModel], [0.07, oddModel]);
export const { finish } = checks;
