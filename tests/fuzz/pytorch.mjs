// What `torch.save` writes, in both containers and several pickle protocols: whole, with a fault, and damaged.
import { joined, u32, u64 } from "../quick/io/support.mjs";
import * as checks from "./parsers/checks.mjs";
import { damagedBytes, randomBytes, randomNames, randomShape } from "./parsers/damage.mjs";
import { bytesFor, expectedTensor } from "./parsers/dtypes.mjs";
import { randomZip } from "./parsers/zip.mjs";

const { indicesOf, judge, loadEveryWay, OPEN, REFUSED, shuffled, times } = checks;

/** A dtype and its storage class. Those with none are saved as untyped storage. */
const DTYPES = `bool Bool, uint8 Byte, int16 Short, int64 Long, float16 Half, bfloat16 BFloat16, float32 Float,
  float64 Double, complex64 ComplexFloat, uint16, uint64, float8_e5m2`
  .split(/,\s+/)
  .map((row) => row.split(" "));
const FORBIDDEN = ["os system", "builtins eval", "torch load", "torch.storage _load_from_bytes", "constructor name"];

const code = (...bytes) => Buffer.of(...bytes);

/** Writes the parts of a pickle, with the choices that the format leaves made at random. */
function pickler({ pick, below }, protocol) {
  const memoised = (part) => [part, pick([[], code(0x71, below(256)), protocol > 3 ? code(0x94) : []])];
  const text = (value) => memoised(["X", u32(Buffer.byteLength(value)), value]);
  const int = (value) =>
    pick([["J", u32(value)], [code(0x8a, 8), u64(value)], value < 256 ? code(0x4b, value) : `I${value}\n`]);
  const tuple = (...items) =>
    items.length > 0 && items.length < 4 ? [items, code(0x84 + items.length)] : ["(", items, "t"];
  const global = (module, name) => (protocol > 3 ? [text(module), text(name), code(0x93)] : `c${module}\n${name}\n`);
  const call = (module, name, ...args) => memoised([global(module, name), tuple(...args), "R"]);
  const dictionary = (pairs) => [
    pick(["}", call("collections", "OrderedDict")]),
    pick([["(", pairs, "u"], pairs.map((pair) => [pair, "s"])]),
  ];
  const list = (items) => pick([tuple(...items), ["](", items, "e"]]);
  const whole = (value) => joined(code(0x80, protocol), protocol > 3 ? [code(0x95), u64(13)] : [], value, ".");
  return { text, int, tuple, global, call, dictionary, list, whole };
}

/** The elements of a view, one by one. */
function gathered({ dtype, bytes }, offset, shape, strides, isBigEndian) {
  const width = bytesFor(dtype, []);
  const number = dtype.startsWith("complex") ? width / 2 : width;
  const starts = indicesOf(shape).map(
    (index) => width * index.reduce((sum, at, dim) => sum + at * strides[dim], offset),
  );
  if (starts.some((start) => start >= bytes.length)) return REFUSED;
  const elements = starts.flatMap((start) =>
    times(width, (at) => bytes[start + (isBigEndian ? at ^ (number - 1) : at)]),
  );
  return expectedTensor(dtype, shape, Buffer.from(elements));
}

/** A checkpoint's pickle, its storages, and the tensors that it should give. */
function randomCheckpoint(random, write, isLegacy, isBigEndian) {
  const { pick, below, chance } = random;
  const { text, int, tuple, global, call, dictionary, list } = write;
  const storages = times(1 + below(3), (at) => {
    const [dtype, kind] = pick(DTYPES);
    const bytes = randomBytes(random, bytesFor(dtype, [pick([0, 6, 40, 40, 40, 40, 40, 40])]));
    return { key: `${at}`, dtype, kind, bytes, count: bytes.length / (kind ? bytesFor(dtype, []) : 1), isUsed: false };
  });
  const found = [];
  const tensor = (path) => {
    const [storage, shape, offset] = [pick(storages), randomShape(random), below(4)];
    const { key, dtype, kind, count } = Object.assign(storage, { isUsed: true });
    const strides = shape.map(() => pick([0, 1, 1, 2, 3]));
    found.push([path.join("."), gathered(storage, offset, shape, strides, isBigEndian)]);
    const type = kind ? global("torch", `${kind}Storage`) : global("torch.storage", "UntypedStorage");
    const id = [tuple(text("storage"), type, text(key), text("cuda:0"), int(count), ...(isLegacy ? ["N"] : [])), "Q"];
    const args = [id, int(offset), tuple(...shape.map(int)), tuple(...strides.map(int)), code(0x89), dictionary([])];
    const data = kind
      ? call("torch._utils", "_rebuild_tensor_v2", ...args)
      : call("torch._utils", "_rebuild_tensor_v3", ...args, global("torch", dtype));
    return chance(0.2) ? call("torch._utils", "_rebuild_parameter", data, code(0x88), dictionary([])) : data;
  };
  const fields = (path) => dictionary(randomNames(random, 4).map((name) => [text(name), value([...path, name])]));
  const value = (path) => {
    if (chance(0.02)) {
      found.push(["", REFUSED]);
      return call(...pick(FORBIDDEN).split(" "), text("1"));
    }
    if (chance(0.2)) return pick(["N", int(7), text("plain"), ["G", u64(2n ** 62n)]]);
    if (path.length > 2 || chance(0.7)) return tensor(path);
    return chance(0.5) ? fields(path) : list(times(below(3), (at) => value([...path, at])));
  };
  const pickle = write.whole(fields([]));
  const isRefused = found.some(([, answer]) => answer === REFUSED) || new Map(found).size < found.length;
  return [pickle, storages.filter(({ isUsed }) => isUsed), isRefused ? REFUSED : Object.fromEntries(found)];
}

async function checkpoint(random, context) {
  const { pick, chance } = random;
  const [write, isLegacy] = [pickler(random, pick([2, 2, 3, 4, 5])), chance(0.5)];
  const isBigEndian = !isLegacy && chance(0.2);
  const [sound, used, answer] = randomCheckpoint(random, write, isLegacy, isBigEndian);
  const storages = shuffled(random, used);
  const legacy = (pickle) => {
    const head = [Buffer.from("8a0a6cfc9c46f9206aa85019", "hex"), write.int(1001), write.dictionary([])].map(
      write.whole,
    );
    const keys = write.whole(write.list(storages.map(({ key }) => write.text(key))));
    return joined(
      head,
      pickle,
      keys,
      storages.map(({ count, bytes }) => [u64(count), bytes]),
    );
  };
  const zip = (pickle) => {
    const members = [["data.pkl", pickle], ...storages.map(({ key, bytes }) => [`data/${key}`, bytes])];
    if (isBigEndian || chance(0.5)) members.push(["byteorder", Buffer.from(isBigEndian ? "big" : "little")]);
    return randomZip(
      random,
      shuffled(random, members).map(([name, bytes]) => [`run/${name}`, bytes]),
    );
  };
  const pack = isLegacy ? legacy : zip;
  judge(await loadEveryWay(random, pack(sound), context), answer, context);
  // Damage to a pickle may leave another sound one, so all that can be asked is a value or a typed refusal.
  judge(await loadEveryWay(random, pack(damagedBytes(random, sound)), context), OPEN, context);
  judge(await loadEveryWay(random, damagedBytes(random, pack(sound)), context), OPEN, context);
}

export const budgets = checks.budgetsOf(200);
export const hangSeconds = 5;
export const run = checks.mixOf([1, checkpoint]);
export const { finish } = checks;
