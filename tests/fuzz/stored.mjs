// The binary and JSON forms of a tensor, whole and damaged, against `docs/serialization.md`.
import assert from "node:assert/strict";
import * as m from "margay";
import { joined, u32 } from "../quick/io/support.mjs";
import * as checks from "./parsers/checks.mjs";
import { damagedBytes, damagedText, EDGES, randomBytes, randomShape } from "./parsers/damage.mjs";
import { bytesFor, DTYPES, expectedTensor, inBlocks } from "./parsers/dtypes.mjs";

const { answerOf, demand, drained, judge, outcomeOf, product, REFUSED, times } = checks;

const ERRORS = [m.ValueError, m.ShapeError, m.DTypeError, m.OutOfMemoryError];

function randomTensor(random, dtypes = [...DTYPES.keys()]) {
  const dtype = random.pick(dtypes);
  const shape = inBlocks(dtype, randomShape(random));
  return { dtype, shape, bytes: randomBytes(random, bytesFor(dtype, shape)) };
}

const fileOf = (header, bytes) => joined("MGYT", u32(1), u32(Buffer.byteLength(header)), header, bytes);

function readBinary(file) {
  demand(file.length >= 12 && file.subarray(0, 8).equals(joined("MGYT", u32(1))));
  const start = 12 + file.readUint32LE(8);
  demand(start <= file.length);
  let header;
  try {
    header = JSON.parse(file.toString("utf8", 12, start));
  } catch {
    throw REFUSED;
  }
  return expectedTensor(header?.dtype, header?.shape, file.subarray(start));
}

async function binary(random, context) {
  const { dtype, shape, bytes } = randomTensor(random);
  const whole = JSON.stringify(
    random.pick([
      { dtype, shape },
      { shape, dtype },
    ]),
    null,
    random.pick([0, 0, 1]),
  );
  const header = (random.chance(0.4) ? damagedText(random, whole) : whole) + " ".repeat(random.below(8));
  const file = random.chance(0.3)
    ? damagedBytes(random, fileOf(header, bytes), 12 + header.length)
    : fileOf(header, bytes);
  context.log(file.toString("base64"));
  const shift = random.below(8);
  const read = () => {
    const tensor = m.deserialize(Buffer.concat([Buffer.alloc(shift), file]).subarray(shift));
    const written = Buffer.from(tensor.serialize());
    assert.equal(written.readUint32LE(8) % 8, 4);
    // The JSON form keeps the values, though not which NaN each is.
    const copy = m.fromJSON(JSON.parse(JSON.stringify(tensor)));
    assert.deepEqual([copy.dtype, copy.shape], [tensor.dtype, tensor.shape]);
    if (tensor.numel > 0) assert.deepEqual(copy.val(), tensor.val());
    copy.dispose();
    const text = drained(tensor);
    assert.equal(readBinary(written), text);
    return text;
  };
  judge(
    await outcomeOf(read, ERRORS),
    answerOf(() => readBinary(file)),
    context,
  );
}

const FLOATS = { float32: Float32Array, float64: Float64Array, complex64: Float32Array, complex128: Float64Array };
const SPELT = ["NaN", "Infinity", "-Infinity", "-0"];
/** The dtypes whose bytes the reference can work out from their values. */
const PLAIN = [...DTYPES.keys()].filter((dtype) => /^(u?int|bool|q\d)/.test(dtype) || dtype in FLOATS);

/** The least whole number of a dtype, the one after its greatest, and its bits. */
function rangeOf(dtype) {
  const bits = dtype[0] === "q" ? 8n : BigInt(DTYPES.get(dtype).bits);
  return dtype === "bool"
    ? [0n, 2n, bits]
    : dtype[0] === "i"
      ? [-(2n ** bits) / 2n, 2n ** bits / 2n, bits]
      : [0n, 2n ** bits, bits];
}

const lengthOf = (dtype, shape) =>
  dtype[0] === "q" ? bytesFor(dtype, shape) : product(shape) * (dtype[0] === "c" ? 2 : 1);

function readJson(object) {
  const { format, version, dtype, shape, data } = object ?? {};
  demand(format === "margay.tensor" && version === 1 && Array.isArray(data));
  const length = bytesFor(dtype, shape);
  demand(data.length === lengthOf(dtype, shape));
  if (!PLAIN.includes(dtype)) throw checks.OPEN;
  if (dtype in FLOATS) {
    demand(data.every((value) => typeof value === "number" || SPELT.includes(value)));
    return expectedTensor(dtype, shape, new Uint8Array(FLOATS[dtype].from(data, Number).buffer));
  }
  const [[least, end, bits], bytes] = [rangeOf(dtype), Buffer.alloc(length)];
  for (const [at, value] of data.entries()) {
    demand(typeof value === "string" ? /^-?\d{1,20}$/.test(value) : Number.isInteger(value));
    const [whole, first] = [BigInt(value), at * Number(bits)];
    demand(whole >= least && whole < end);
    const shifted = BigInt.asUintN(Number(bits), whole) << BigInt(first % 8);
    for (let byte = 0; byte < Number(bits) / 8; byte++)
      bytes[(first >> 3) + byte] |= Number((shifted >> BigInt(8 * byte)) & 255n);
  }
  return expectedTensor(dtype, shape, bytes);
}

const ODD = [
  { constructor: { name: { toString: 0 } } },
  ...[
    null,
    true,
    "",
    "1",
    "1.5",
    " 1",
    "-0",
    "NaN",
    "nan",
    [],
    [1],
    [-0],
    {},
    { toString: 0, valueOf: 0 },
    -0,
    -1,
    0.5,
    1e300,
  ],
  ...[...EDGES.map(Number), ...EDGES.map((edge) => `${-edge}`), ...EDGES.map(String)],
];

async function json(random, context) {
  const { pick, chance } = random;
  const { dtype, shape } = randomTensor(random, PLAIN);
  const element = () => {
    if (dtype in FLOATS) return chance(0.2) ? pick(SPELT) : (random.float() - 0.5) * 10 ** (random.below(90) - 45);
    const [least, end] = rangeOf(dtype);
    const whole = pick([least, end - 1n, least + (randomBytes(random, 8).readBigUint64LE() % (end - least))]);
    return Number.isSafeInteger(Number(whole)) ? Number(whole) : `${whole}`;
  };
  const object = { format: "margay.tensor", version: 1, dtype, shape, data: times(lengthOf(dtype, shape), element) };
  for (let left = pick([0, 0, 1, 1, 2]); left > 0; left--) {
    const holder = pick([object, object.shape, object.data, object.data]);
    if (typeof holder !== "object" || holder === null) continue;
    const key = Array.isArray(holder)
      ? random.below(holder.length + Number(chance(0.2)))
      : (pick(Object.keys(holder)) ?? "x");
    holder[key] = key === "dtype" && chance(0.7) ? pick([...DTYPES.keys()]) : structuredClone(pick(ODD));
  }
  context.log(JSON.stringify(object));
  judge(
    await outcomeOf(() => drained(m.fromJSON(object)), ERRORS),
    answerOf(() => readJson(object)),
    context,
  );
}

export const budgets = checks.budgetsOf(1000);
export const hangSeconds = 5;
export const run = checks.mixOf([0.5, binary], [0.5, json]);
export const { finish } = checks;
