// Values that a careless or an unlucky caller passes.
import * as m from "margay";
import { BLOCKS, Made, opaque, Planted, TensorSpec } from "./values.mjs";

export const COMMON_DTYPES = "float32 float64 float16 bfloat16 int64 int32 uint8 bool complex64".split(" ");
export const DTYPES = [
  ...COMMON_DTYPES,
  ..."int1 int2 int4 int8 int16 uint1 uint2 uint4 uint16 uint32 uint64 complex128 float8_e3m4 float8_e4m3".split(" "),
  ..."float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu".split(" "),
  ..."float6_e2m3fn float6_e3m2fn float4_e2m1fn".split(" "),
  ...Object.keys(BLOCKS),
];

const HUGE = [2 ** 30, 2 ** 31 - 1, 2 ** 31, 2 ** 32, 2 ** 32 + 1, 2 ** 53, 2 ** 63, 2 ** 64, 1e300];
export const EDGE_INTS = [0, 0, -0, -1, -1, -2, -3, -7, 1, 5, 33, 64, 65, -65, ...HUGE, ...HUGE.map((size) => -size)];
export const EDGE_NUMBERS = [NaN, NaN, Infinity, -Infinity, 0.5, -0.5, 1.5, 1e-320, 1 + 2 ** -52, 0, -1];

/** Empty with huge sizes, and of the highest rank. */
export const EDGE_SHAPES = [
  [],
  [0],
  [0, 0],
  [2, 0, 3],
  [0, 2 ** 30],
  [2 ** 30, 0],
  [2 ** 15, 2 ** 15, 0],
  [0, 1, 2 ** 15, 2 ** 15],
  new Array(64).fill(1),
  [...new Array(61).fill(1), 2, 2],
];

const made = (make) =>
  new Made(String(make).replace(/^\(\w*\) =>\s*/, ""), (world) => {
    const value = make(world);
    if (typeof value === "object") opaque.add(value);
    return value;
  });

function detached(view) {
  structuredClone(view.buffer, { transfer: [view.buffer] });
  return view;
}

function shrunk(view) {
  const buffer = new ArrayBuffer(32, { maxByteLength: 64 });
  const result = view(buffer);
  buffer.resize(6);
  return result;
}

function cyclic(holder, key) {
  holder[key] = holder;
  return holder;
}

const nested = (depth, wrap) => new Array(depth).fill().reduce(wrap, 1);
const withGetter = (holder, key, get) => Object.defineProperty(holder, key, { enumerable: true, get });

/** An array that is too long to go through. It throws at a caller that tries, to save the wait. */
function endless(first) {
  let reads = 0;
  const read = (name) =>
    function trap(target, key) {
      if (++reads < 10_000) return Reflect[name](target, key);
      const error = new Error("an array of 2³² − 1 holes is read to its end");
      // The reader is to blame.
      Error.captureStackTrace(error, trap);
      throw error;
    };
  return new Proxy(Object.assign(new Array(2 ** 32 - 1), first), { get: read("get"), has: read("has") });
}

export function plant() {
  throw new Planted();
}

/** A getter whose value is good at first, and bad when it is read again. */
function fickle(good, bad) {
  let reads = 0;
  return () => (reads++ === 0 ? good : bad);
}

export const BUFFERS = [
  () => new Float32Array([1, 2, 3]),
  () => new BigInt64Array([1n, 0n]),
  () => new Int32Array([2, 1]),
  () => new Uint8Array(0),
  () => new Uint8Array(33).subarray(1),
  () => new Uint8ClampedArray(4),
  () => new Float64Array(new SharedArrayBuffer(16)),
  () => new ArrayBuffer(16),
  () => new DataView(new ArrayBuffer(8)),
  () => m.allocate("float32", 4),
  () => detached(new Float32Array(4)),
  () => detached(new Uint8Array(4)).buffer,
  () => detached(new DataView(new ArrayBuffer(8))),
  () => shrunk((buffer) => new Float32Array(buffer)),
  () => shrunk((buffer) => new Float32Array(buffer, 8, 4)),
  () => shrunk((buffer) => new DataView(buffer, 8, 8)),
].map(made);

const OBJECTS = [
  () => Symbol("s"),
  () => [Symbol("s")],
  () => Object.create(null),
  () => [Object.create(null)],
  () => new Map([[1, 2]]),
  () => new Set([1]),
  () => new Date(0),
  () => new Number(1),
  () => Promise.resolve(1),
  () => () => 1,
  () => ({ length: 2 }),
  () => new Array(3),
  () => endless([]),
  () => endless([1]),
  () => new Array(300).fill(1),
  () => cyclic([], 0),
  () => cyclic([1], 1),
  () => cyclic({}, "self"),
  () => nested(70, (inner) => [inner]),
  () => nested(40, (inner) => [inner, inner]),
  () => nested(12000, (inner) => [inner]),
  () => nested(12000, (inner) => ({ inner })),
  () => JSON.parse('{"__proto__": {"polluted": 1}}'),
  () => withGetter([1, 1], 1, plant),
  () => withGetter({}, "dim", plant),
  () => withGetter([1], 0, fickle(1, -(2 ** 31))),
  () => withGetter({}, "dtype", fickle("float32", 7)),
  () => withGetter({}, "shape", fickle([1], [2 ** 20])),
  (world) => withGetter([1], 0, () => world.disposeAll() ?? 1),
  (world) => withGetter({}, "out", () => world.disposeAll()),
  () => new Proxy([1, 2], {}),
  () => new Proxy([1, 2], { get: plant }),
  () => new Proxy({}, { get: plant, ownKeys: plant, has: plant }),
  () => new m.nn.Linear(2, 2),
].map(made);

const PLAIN = [undefined, null, true, false, 1n, -1n, 2n ** 64n, [], [[]], {}, [null], [1.5], [NaN], [-1, -1]];
const LISTS = [
  [[1, 2], [3]],
  [1, [2]],
  [1, "2"],
  [65536, 65536],
  [2 ** 16, 2 ** 16, 0],
  [0, 2 ** 40],
  [true, 2n],
];
const TEXTS = ["", "1", "cpu", "webgpu", "float32", "mean", "__proto__", "constructor", "ij,jk->ik", "::0", "..."];

export function junk(random) {
  const pool = random.pick([PLAIN, PLAIN, LISTS, TEXTS, EDGE_INTS, EDGE_NUMBERS, BUFFERS, OBJECTS, OBJECTS, null]);
  return pool === null ? new TensorSpec(random.pick(EDGE_SHAPES), random.pick(DTYPES)) : random.pick(pool);
}

const tensorsAmong = (values) => values.flat().filter((value) => value instanceof m.Tensor);

/** What a callback may do in place of `good(...values)`. */
const MISDEEDS = {
  throws: plant,
  "throws afterwards": (_, good, values) => plant(good(...values)),
  "returns nothing": (_, good, values) => void good(...values),
  "returns its argument": (_, __, values) => tensorsAmong(values)[0],
  "returns a promise": (_, good, values) => Promise.resolve(good(...values)),
  "returns another shape": () => m.ones([7, 1]),
  "returns another dtype": (_, good, values) => good(...values)?.cast?.("int32"),
  "returns a disposed tensor": (_, good, values) => {
    const result = good(...values);
    for (const tensor of tensorsAmong([result])) tensor.dispose();
    return result;
  },
  "disposes its arguments": (_, good, values) => {
    const result = good(...values);
    for (const tensor of tensorsAmong(values)) tensor.dispose();
    return result;
  },
  "disposes everything": (world, good, values) => [good(...values), world.disposeAll()][0],
  "writes everything": (world, good, values) => {
    m.noGrad(() => [...tensorsAmong(values), ...world.tensors].map((tensor) => tensor.add_(1)));
    return good(...values);
  },
  "rebinds everything": (world, good, values) => {
    const result = good(...values);
    m.noGrad(() => [...tensorsAmong(values), ...world.tensors].map((tensor) => tensor.set_()));
    return result;
  },
  "runs backward": (world, good, values) => {
    const result = good(...values);
    for (const tensor of [...tensorsAmong([result]), ...world.tensors]) if (tensor.gradFn) tensor.sum().backward();
    return result;
  },
  "clears gradients": (world, good, values) => {
    for (const leaf of world.leaves) Object.assign(leaf, { grad: undefined, requiresGrad: false });
    return good(...values);
  },
  "runs in tidy": (_, good, values) => m.tidy(() => good(...values)),
  "loses its result to tidy": (_, good, values, results = []) =>
    m.tidy(() => void results.push(good(...values))) ?? results[0],
  "keeps its arguments": (world, good, values) => {
    world.escaped.push(...tensorsAmong(values));
    return good(...values);
  },
  "re-enters": (world, good, values) => {
    world.reenter();
    return good(...values);
  },
};

/** A callback that is `good` half of the time. */
export function callback(random, good) {
  if (random.chance(0.5)) return good;
  const [name, bad] = [random.pick([...Object.keys(MISDEEDS), "returns junk"]), junk(random)];
  const returnsJunk = (world) => (bad instanceof Made || bad instanceof TensorSpec ? bad.make(world) : bad);
  return new Made(`<callback that ${name}${name in MISDEEDS ? "" : ` ${bad?.text ?? String(bad)}`}>`, (world) => {
    world.meddled = true;
    return (...values) => (MISDEEDS[name] ?? returnsJunk)(world, good, values);
  });
}
