// safetensors files, checkpoints and sharded models, whole and damaged; and what `save` writes.
import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import * as m from "margay";
import { safetensorsFile, scratch } from "../quick/io/support.mjs";
import * as checks from "./parsers/checks.mjs";
import { damagedBytes, damagedText, randomBytes, randomNames, randomShape } from "./parsers/damage.mjs";
import { bytesFor, DTYPES, expectedTensor, inBlocks } from "./parsers/dtypes.mjs";

const { answerOf, demand, drained, FILE_ERRORS, judge, loadEveryWay, outcomeOf, product, shuffled, times } = checks;

const CODES = new Map([
  ...[8, 16, 32, 64].flatMap((bits) => [
    [`U${bits}`, `uint${bits}`],
    [`I${bits}`, `int${bits}`],
  ]),
  ...[16, 32, 64].map((bits) => [`F${bits}`, `float${bits}`]),
  ...["E4M3FNUZ", "E5M2", "E5M2FNUZ"].map((name) => [`F8_${name}`, `float8_${name.toLowerCase()}`]),
  ...Object.entries({ BOOL: "bool", BF16: "bfloat16", C64: "complex64", F4: "float4_e2m1fn" }),
  ...Object.entries({ F8_E4M3: "float8_e4m3fn", F8_E8M0: "float8_e8m0fnu" }),
  ...Object.entries({ F6_E2M3: "float6_e2m3fn", F6_E3M2: "float6_e3m2fn" }),
]);

/** Whether elements fill a whole number of bytes under a code. */
const fillsBytes = (code, shape) => product(shape) % (code === "F4" ? 2 : code.startsWith("F6_") ? 4 : 1) === 0;

/** A byte for each six bits of a stream whose low bits come first. */
function unpackedSixes(bytes) {
  const elementAt = (_, at) => (bytes.readUintLE(3 * (at >> 2), 3) >> (6 * (at % 4))) & 63;
  return Buffer.from(Array.from({ length: 4 * Math.floor(bytes.length / 3) }, elementAt));
}

const isRecord = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

function parsed(text) {
  demand(typeof text === "string");
  try {
    return JSON.parse(text);
  } catch {
    throw checks.REFUSED;
  }
}

/** JSON as a strict reader sees it: an object is `{ fields }`, repeats included, and only plain digits are a number. */
function strictJson(bytes) {
  const text = bytes.toString();
  demand(Buffer.from(text).equals(bytes));
  parsed(text);
  const tokens = text.match(/"(?:[^"\\]|\\.)*"|[\w.+-]+|[[\]{}]/g);
  const until = (close, item) => {
    const items = [];
    while (tokens[0] !== close) items.push(item());
    tokens.shift();
    return items;
  };
  const value = () => {
    const token = tokens.shift();
    if (token === "{") return { fields: until("}", () => [value(), value()]) };
    if (token === "[") return until("]", value);
    if (token[0] !== '"') return token === "null" ? null : /^\d+$/.test(token) ? Number(token) : NaN;
    demand(JSON.parse(token).isWellFormed());
    return JSON.parse(token);
  };
  return value();
}

function distinct(object) {
  demand(object?.fields !== undefined && new Map(object.fields).size === object.fields.length);
  return object.fields;
}

function readNotes(text) {
  const notes = text === undefined ? { version: 1 } : parsed(text);
  const { version, dtypes = {}, state = {} } = notes ?? {};
  demand([1, 2].includes(version) && isRecord(dtypes));
  return { dtypes, state };
}

/** A file's tensors by name, its metadata and its state. */
function readFile(file) {
  demand(file.length >= 8 && file.readBigUint64LE() <= file.length - 8);
  const start = 8 + file.readUint32LE();
  const fields = new Map(distinct(strictJson(file.subarray(8, start))));
  const metadata = new Map(
    fields.get("__metadata__") === null ? [] : distinct(fields.get("__metadata__") ?? { fields: [] }),
  );
  demand([...metadata.values()].every((value) => typeof value === "string"));
  const { dtypes, state } = readNotes(metadata.get("margay"));
  fields.delete("__metadata__");
  metadata.delete("margay");
  const entries = [...fields].map(([name, entry]) => {
    const [code, shape, span] = ["dtype", "shape", "data_offsets"].map((wanted) => {
      const found = entry?.fields?.filter(([key]) => key === wanted);
      demand(found?.length === 1);
      return found[0][1];
    });
    const dtype = CODES.get(code);
    demand(Array.isArray(span) && span.length === 2 && span.every(Number.isInteger));
    const isPacked = dtype?.startsWith("float6_");
    demand(bytesFor(dtype, shape) * (isPacked ? 0.75 : 1) === span[1] - span[0] && fillsBytes(code, shape));
    const bytes = file.subarray(start + span[0], start + span[1]);
    demand(!Object.hasOwn(dtypes, name) || code === "U8");
    const stated = Object.hasOwn(dtypes, name) ? dtypes[name] : { dtype, shape };
    return [name, span, expectedTensor(stated?.dtype, stated?.shape, isPacked ? unpackedSixes(bytes) : bytes)];
  });
  let end = 0;
  for (const [, span] of entries.sort(([, a], [, b]) => a[0] - b[0] || a[1] - b[1])) {
    demand(span[0] === end);
    end = span[1];
  }
  demand(start + end === file.length);
  return { tensors: new Map(entries.map(([name, , text]) => [name, text])), metadata, state };
}

/** What `load` gives for some tensors and a state, by the layout in `docs/files.md`. */
function assemble({ tensors, state }) {
  const unused = new Map(tensors);
  const decode = (node) => {
    if (isRecord(node)) return Object.fromEntries(Object.entries(node).map(([key, item]) => [key, decode(item)]));
    if (!Array.isArray(node)) return node;
    const [tag, content] = node;
    if (tag === "undefined") return undefined;
    if (tag === "array" && Array.isArray(content)) return content.map(decode);
    if (tag === "number" && ["NaN", "Infinity", "-Infinity", "-0"].includes(content)) return Number(content);
    if (tag === "bigint" && typeof content === "string" && /^-?\d+$/.test(content)) return BigInt(content);
    demand(tag === "tensor" && tensors.has(content));
    unused.delete(content);
    return tensors.get(content);
  };
  demand(isRecord(state));
  const decoded = decode(state);
  return { ...Object.fromEntries(unused), ...decoded };
}

/** JSON with any spacing, order of keys and escapes. */
function spelt(random, value) {
  const gap = () => random.pick(["", "", "", "", " ", "\n\t", "\r"]);
  const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const spell = (item) => {
    if (typeof item === "string" && random.chance(0.1)) return `"${item.split("").map(escaped).join("")}"`;
    if (Array.isArray(item)) return `[${gap()}${item.map(spell).join(`${gap()},${gap()}`)}]`;
    if (!isRecord(item)) return JSON.stringify(item).replace("/", random.pick(["/", "\\/"]));
    const fields = shuffled(random, Object.entries(item)).map((field) => field.map(spell).join(`${gap()}:${gap()}`));
    return `{${gap()}${fields.join(`,${gap()}`)}${gap()}}`;
  };
  return gap() + spell(value) + gap();
}

function randomTensor(random) {
  const dtype = random.pick(random.chance(0.7) ? [...CODES.values()] : [...DTYPES.keys()]);
  const shape = inBlocks(dtype, randomShape(random));
  return { dtype, shape, bytes: randomBytes(random, bytesFor(dtype, shape)) };
}

/** A tensor as a file has it, with its code if there is one. */
function randomStored(random) {
  const { dtype, shape, bytes } = randomTensor(random);
  const [code] = [...CODES].find(([code, name]) => name === dtype && fillsBytes(code, shape)) ?? [];
  return { dtype, code, shape, bytes: code?.startsWith("F6_") ? bytes.subarray(bytes.length / 4) : bytes };
}

/** A tree of plain values, and of what `leaf` gives. */
function randomTree(random, leaf, depth = 0) {
  const child = () => randomTree(random, leaf, depth + 1);
  const kind = depth === 0 ? 0 : depth > 3 ? 2 + random.below(2) : random.below(4);
  if (kind === 0) return Object.fromEntries(randomNames(random, 3).map((name) => [name, child()]));
  if (kind === 1) return times(random.below(4), child);
  const plain = [0.1, -0, NaN, -Infinity, 1e300, -(2n ** 70n), null, undefined, true, "é\n", "tensor", "\ud800"];
  return (kind === 2 && leaf()) || random.pick(plain);
}

function randomState(random, names) {
  const encode = (value) => {
    if (typeof value === "function") return ["tensor", value()];
    if (Array.isArray(value)) return ["array", value.map(encode)];
    if (isRecord(value)) return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, encode(item)]));
    if (typeof value === "bigint") return ["bigint", `${value}`];
    if (Object.is(value, -0)) return ["number", "-0"];
    return value === undefined
      ? ["undefined"]
      : typeof value === "number" && !Number.isFinite(value)
        ? ["number", `${value}`]
        : value;
  };
  return encode(randomTree(random, () => names.length > 0 && (() => random.pick(names))));
}

/** `harmed` is the part to damage: "notes", "header" or "bytes". */
function randomFile(random, names, state, harmed) {
  const harm = (part, text) => (part === harmed ? damagedText(random, text) : text);
  const [tensors, dtypes] = [names.map(() => randomStored(random)), []];
  let end = 0;
  const entries = tensors.map(({ dtype, code, shape, bytes }, at) => {
    if (code === undefined) dtypes.push([names[at], { dtype, shape }]);
    const extra = random.chance(0.1) ? { more: [{ a: null }, -1.5e-30, true, "x"] } : {};
    end += bytes.length;
    const entry = {
      dtype: code ?? "U8",
      shape: code ? shape : [bytes.length],
      data_offsets: [end - bytes.length, end],
    };
    return [names[at], { ...entry, ...extra }];
  });
  const metadata = randomNames(random, 2).map((name) => [name, name.repeat(2)]);
  if (state !== undefined || dtypes.length > 0 || harmed === "notes") {
    metadata.push(["margay", harm("notes", JSON.stringify({ version: 1, dtypes: Object.fromEntries(dtypes), state }))]);
  }
  if (metadata.length > 0 || random.chance(0.1))
    entries.push(["__metadata__", metadata.length > 0 ? Object.fromEntries(metadata) : null]);
  const header =
    harm("header", spelt(random, Object.fromEntries(entries))) + " ".repeat(random.pick([0, 1, 3, 7, 600]));
  const file = safetensorsFile(
    header,
    tensors.map(({ bytes }) => bytes),
  );
  return harmed === "bytes" ? damagedBytes(random, file, file.length - end) : file;
}

async function single(random, context) {
  const [names, harmed] = [
    randomNames(random, 4),
    random.pick([undefined, undefined, "notes", "header", "header", "bytes"]),
  ];
  const file = randomFile(random, names, random.chance(0.4) ? randomState(random, names) : undefined, harmed);
  const answer = answerOf(() => assemble(readFile(file)));
  assert.ok(harmed !== undefined || answer !== checks.REFUSED, "the reference refuses a sound file");
  judge(await loadEveryWay(random, file, context), answer, context);
  const header = await outcomeOf(() => m.inspectFile(file), FILE_ERRORS);
  if (typeof answer === "object") assert.deepEqual(header.metadata, Object.fromEntries(readFile(file).metadata));
}

let pathOf;

async function sharded(random, context) {
  pathOf ??= scratch();
  const write = (name, contents) => {
    // Some file systems flush a file that is overwritten.
    rmSync(pathOf(name), { force: true });
    writeFileSync(pathOf(name), contents);
  };
  const names = randomNames(random, 4);
  // Each shard has every name, so that the index has to decide.
  const shards = new Map(["s0", "s1"].map((name) => [name, randomFile(random, names)]));
  for (const shard of shards) write(...shard);
  const margay = JSON.stringify({ version: 1, state: randomState(random, names) });
  const map = Object.fromEntries(names.map((name) => [name, random.pick([...shards.keys()])]));
  const whole = spelt(random, { metadata: random.chance(0.5) ? { margay } : { total_size: 1 }, weight_map: map });
  const text = random.chance(0.6) ? damagedText(random, whole) : whole;
  context.log(text);
  write("index.json", text);
  const answer = answerOf(() => {
    const index = parsed(text);
    demand(isRecord(index?.weight_map));
    const tensors = Object.entries(index.weight_map).map(([name, shard]) => {
      demand(shards.has(shard));
      return [name, readFile(shards.get(shard)).tensors.get(name) ?? demand(false)];
    });
    return assemble({ tensors: new Map(tensors), state: readNotes(index.metadata?.margay).state });
  });
  judge(await outcomeOf(() => drained(m.load(pathOf("index.json"))), FILE_ERRORS), answer, context);
}

async function saved(random, context) {
  const tensor = ({ dtype, shape, bytes } = randomTensor(random)) =>
    m.tidy(() => m.frombuffer(bytes, dtype, product(shape)).view(shape));
  const state = randomTree(random, tensor);
  let file;
  try {
    file = Buffer.from(m.save(state));
  } catch (error) {
    assert.match(error.message, /would both be named/);
  }
  const expected = drained(state);
  if (file === undefined) return;
  assert.deepEqual(assemble(readFile(file)), expected);
  judge(await loadEveryWay(random, file, context), expected, context);
}

export const budgets = checks.budgetsOf(600);
export const hangSeconds = 5;
export const run = checks.mixOf([0.82, single], [0.08, sharded], [0.1, saved]);
export const { finish } = checks;
