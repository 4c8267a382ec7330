// `.npy` files in every spelling, and `.npz` archives in every layout, whole and damaged.
import assert from "node:assert/strict";
import { npyFile } from "../quick/io/support.mjs";
import * as checks from "./parsers/checks.mjs";
import { damagedBytes, damagedText, randomBytes, randomNames, randomShape } from "./parsers/damage.mjs";
import { bytesFor, expectedTensor } from "./parsers/dtypes.mjs";
import { randomZip } from "./parsers/zip.mjs";

const { answerOf, demand, indicesOf, judge, loadEveryWay, OPEN, product, REFUSED, shuffled, times } = checks;

const DTYPES = `b1 ? bool, u1 B uint8, u2 H uint16, u4 I uint32, u8 Q uint64, i1 b int8, i2 h int16, i4 i int32,
  i8 q int64, f2 e float16, f4 f float32, f8 d float64, c8 F complex64, c16 D complex128`
  .split(/,\s+/)
  .map((row) => row.split(" "));

/** The three fields of a header. What nests is a record, which margay refuses either way. */
function readDictionary(text) {
  if (text.includes("\\")) throw OPEN;
  const tokens = text.match(/u?'[ -&(-\xff]*'|u?"[ !#-\xff]*"|\d+|True|False|[^ \t\r\n]/g) ?? [];
  const eat = (token) => tokens[0] === token && tokens.shift();
  const items = (open, close, item) => {
    const all = [];
    demand(eat(open));
    while (!eat(close)) {
      all.push(item());
      demand(eat(",") || tokens[0] === close);
    }
    return all;
  };
  const take = (pattern) => pattern.exec(tokens.shift() ?? "")?.[1] ?? demand(false);
  const string = () => take(/^u?['"](.*)['"]$/s);
  const size = () => [Number(take(/^(0|[1-9]\d*)$/)), eat("L")][0];
  const values = {
    descr: string,
    fortran_order: () => take(/^(True|False)$/) === "True",
    shape: () => items("(", ")", size),
  };
  const fields = items("{", "}", () => {
    const key = string();
    demand(eat(":") && Object.hasOwn(values, key));
    return [key, values[key]()];
  });
  demand(tokens.length === 0 && fields.length === 3 && new Map(fields).size === 3);
  return Object.fromEntries(fields);
}

/** More may follow the array in a file, but not in an archive. */
function reference(file, isMember = false) {
  demand(
    file.length >= 12 && file.toString("latin1", 0, 6) === "\x93NUMPY" && [1, 2, 3].includes(file.readUint16LE(6)),
  );
  const start = file[6] === 1 ? 10 : 12;
  const end = start + file.readUintLE(8, start - 8);
  demand(end <= file.length);
  const { descr, fortran_order: isFortran, shape } = readDictionary(file.toString("latin1", start, end));
  const [, , dtype] = DTYPES.find((row) => row.includes(descr.replace(/^[<>|=]/, ""))) ?? [];
  const length = bytesFor(dtype, shape);
  demand(isMember ? end + length === file.length : end + length <= file.length);
  const width = bytesFor(dtype, []);
  const number = dtype.startsWith("complex") ? width / 2 : width;
  const bytes = Buffer.alloc(length);
  for (const [at, index] of (length === 0 ? [] : indicesOf(shape)).entries()) {
    const from = isFortran ? index.reduceRight((offset, item, dim) => offset * shape[dim] + item, 0) : at;
    for (let byte = 0; byte < width; byte++) {
      bytes[at * width + byte] = file[end + from * width + (descr[0] === ">" ? byte ^ (number - 1) : byte)];
    }
  }
  return expectedTensor(dtype, shape, bytes);
}

function randomNpy(random, isDamaged) {
  const { pick, chance } = random;
  const [row, shape, version] = [pick(DTYPES), randomShape(random), pick([1, 1, 2, 3])];
  const gap = () => pick(["", "", " ", " ", "  ", "\t", "\n"]);
  const quoted = (text, quote = pick(["'", "'", '"'])) => `${chance(0.1) ? "u" : ""}${quote}${text}${quote}`;
  const list = (items, mustEnd) =>
    gap() + items.join(`${gap()},${gap()}`) + (items.length > 0 && (mustEnd || chance(0.5)) ? "," : "") + gap();
  const sizes = shape.map((size) => size + (version < 3 && chance(0.2) ? "L" : ""));
  const fields = Object.entries({
    descr: quoted(chance(0.1) ? row[2] : pick(["<", "<", ">", ">", "|", "=", ""]) + pick([row[0], row[0], row[1]])),
    fortran_order: pick(["True", "False"]),
    shape: `(${list(sizes, shape.length === 1)})`,
  }).map(([key, value]) => `${quoted(key)}${gap()}:${gap()}${value}`);
  const whole = `{${list(shuffled(random, fields))}}`;
  const text = isDamaged && chance(0.6) ? damagedText(random, whole) : whole;
  const [alignment, used] = [pick([1, 16, 64, 64, 512]), text.length + (version === 1 ? 11 : 13)];
  const header = Buffer.from(`${text}${" ".repeat(-used & (alignment - 1))}${pick(["\n", "\n", " "])}`, "latin1");
  const file = npyFile(header, randomBytes(random, product(shape) * bytesFor(row[2], [])), version);
  return isDamaged && text === whole ? damagedBytes(random, file, 12) : file;
}

async function single(random, context) {
  const isDamaged = random.chance(0.6);
  const file = randomNpy(random, isDamaged);
  const answer = answerOf(() => ({ arr_0: reference(file) }));
  assert.ok(isDamaged || typeof answer === "object", "the reference refuses a sound file");
  judge(await loadEveryWay(random, file, context), answer, context);
}

const OTHERS = [
  ["folder/", Buffer.of()],
  ["notes.txt", Buffer.from("text")],
  ["__MACOSX/._w.npy", Buffer.alloc(40)],
];

async function archive(random, context) {
  const arrays = randomNames(random, 4).map((name) => [name, randomNpy(random, random.chance(0.1))]);
  if (random.chance(0.01)) {
    // Large enough to be inflated in several steps.
    const data = Buffer.concat(times(40, () => Buffer.alloc(500, randomBytes(random, 1 + random.below(500)))));
    arrays.push(["large", npyFile("{'descr': '>u2', 'fortran_order': True, 'shape': (100, 100)}", data)]);
  }
  const others = OTHERS.filter(() => arrays.length > 0 && random.chance(0.1));
  const file = randomZip(
    random,
    shuffled(random, [...arrays.map(([name, bytes]) => [`${name}.npy`, bytes]), ...others]),
  );
  const answers = arrays.map(([name, bytes]) => [name, answerOf(() => reference(bytes, true))]);
  const verdict = [REFUSED, OPEN].find((kind) => answers.some(([, answer]) => answer === kind));
  judge(await loadEveryWay(random, file, context), verdict ?? Object.fromEntries(answers), context);
  // A member has a checksum and two copies of its name, so damage changes neither.
  for (let round = 0; round < 4 && verdict === undefined; round++) {
    const outcome = await loadEveryWay(random, damagedBytes(random, file), context);
    context.count("damaged archives");
    if (outcome === REFUSED) continue;
    for (const [name, tensor] of Object.entries(outcome)) assert.equal(tensor, new Map(answers).get(name));
  }
}

export const budgets = checks.budgetsOf(600);
export const hangSeconds = 5;
export const run = checks.mixOf([0.8, single], [0.2, archive]);
export const { finish } = checks;
