// Valid calls to start from: those that the ops' records make, and some for what has no record.
import { readdirSync, readFileSync } from "node:fs";
import * as m from "margay";
import { valuesOf } from "../../support/records.mjs";
import { BUFFERS } from "./junk.mjs";
import { calls, spied } from "./spy.mjs";
import { Made, show, TensorSpec } from "./values.mjs";

const RECORDS = new URL("../../quick/ops/records/", import.meta.url);
const MOST_SEEDS = 16;

/** A file of records, with the spy in the place of `margay`. */
function importSpied(file) {
  const source = readFileSync(new URL(file, RECORDS), "utf8")
    .replace('import * as m from "margay"', `import m from "${new URL("spy.mjs", import.meta.url)}"`)
    .replace(/from "(\.[^"]*)"/g, (_, path) => `from "${new URL(path, RECORDS)}"`);
  return import(`data:text/javascript,${encodeURIComponent(source)}`);
}

async function runRecords() {
  const families = await Promise.all(readdirSync(RECORDS).map(importSpied));
  const { prototype } = m.Tensor;
  const methods = Object.entries(Object.getOwnPropertyDescriptors(prototype)).filter(
    ([name, { value }]) => typeof value === "function" && !["constructor", "dispose"].includes(name),
  );
  for (const [name, { value }] of methods) prototype[name] = spied(name, value, true);
  for (const { inputs, call } of families.flatMap((family) => Object.values(family.default).flat()))
    m.tidy(
      () =>
        void call(...inputs.map((spec, at) => m.tensor(valuesOf(spec, at), { shape: spec.shape, dtype: "float32" }))),
    );
  for (const [name, { value }] of methods) prototype[name] = value;
}

export const t = (...shape) => new TensorSpec(shape, "float32", { seed: shape.length });
export const unit = (...shape) => t(...shape).with({ fill: "unit" });
export const index = (...shape) => new TensorSpec(shape, "int64", { fill: "index" });
const from = (text, make) => new Made(text, () => make(m.arange(6).float().view(2, 3)));
const quantized = new TensorSpec([2, 32], "q8_0");

const OTHERS = {
  tensor: [
    [
      [
        [1, 2],
        [3, 4],
      ],
      { dtype: "int32" },
    ],
    [BUFFERS[0], { shape: [3, 1], requiresGrad: true, name: "x" }],
    [[t(2), t(2)]],
  ],
  FloatTensor: [[[1, 2]]],
  LongTensor: [[[1, 2]]],
  newTensor: [[t(2), [[1], [2]]]],
  frombuffer: [[BUFFERS[7], "int16", 2, 2]],
  fromJSON: [[m.tensor([1, NaN]).toJSON()]],
  deserialize: [[from("<serialised>", (x) => x.serialize())]],
  fromHandle: [[{ ...m.ones([2, 3]).shareMemory_().toHandle(), shape: [2, 3], strides: [3, 1] }]],
  fromImage: [[{ width: 1, height: 1, data: BUFFERS[5] }]],
  toImageData: [[unit(3, 2, 2)]],
  save: [[{ a: t(2), b: [index(1), 0.5] }], [{ a: t(2) }, { metadata: {} }]],
  load: [[from("<saved>", (x) => m.save({ x }))]],
  inspectFile: [[from("<saved>", (x) => m.save({ x }))]],
  setRngState: [[new Made("getRngState()", m.getRngState)]],
  set_: [
    [t(2), t(2, 3), 1, [2, 2], [1, 2]],
    [t(2), from("<storage>", (x) => x.untypedStorage())],
  ],
  slice: [
    [
      t(3, 4),
      [
        [1, 3],
        [0, 4, 2],
      ],
    ],
  ],
  quantize: [
    [t(2, 32), "q4_0"],
    [t(64), "q8_0"],
  ],
  dequantize: [[quantized]],
  linear: [[t(3, 32), quantized, t(2)]],
  matmul: [
    [t(17, 33), t(33, 9)],
    [quantized, t(32, 3)],
  ],
  embedding: [
    [index(3), quantized],
    [index(3), t(3, 2), 0, 1],
  ],
  conv2d: [
    [t(2, 8, 8, 8), t(8, 8, 3, 3), t(8), 1, 1],
    [t(1, 4, 5, 5), t(4, 1, 3, 3), null, 1, 1, 1, 4],
  ],
  searchsorted: [[new TensorSpec([4], "float32", { data: [0, 1, 2, 3] }), t(3)]],
  multinomial: [[unit(2, 3), 2]],
  bernoulli: [[unit(2, 3)]],
  randint: [
    [0, 5, [2, 3]],
    [[2], 0, 5],
  ],
  item: [[t()]],
  get: [[t(2, 3), 1, 2]],
  reduce: [[t(3), (_, value) => value, 0]],
  map: [[t(3), (value) => value + 1]],
  calculateGain: [["leaky_relu", 0.1]],
  clipGradNorm_: [[[t(2).with({ state: "grad" })], 1]],
  clipGradValue_: [[[t(2).with({ state: "grad" })], 1]],
  flattenValue: [[[[1], [2]]]],
  getShape: [[[[1], [2]]]],
  getStrides: [[[2, 3]]],
  shapeToSize: [[[2, 3]]],
  broadcastShapes: [
    [
      [2, 1],
      [1, 3],
    ],
  ],
  padShape: [[[1], [3, 1], [3], [2, 3]]],
  normalizeDims: [[[-1], 2]],
  indexToCoords: [[4, [3, 1]]],
  coordsToIndex: [
    [
      [1, 1],
      [3, 1],
    ],
  ],
  coordsToUnbroadcastedIndex: [
    [
      [1, 1],
      [1, 3],
      [3, 1],
    ],
  ],
  getResultDtype: [["int8", "float32"]],
  elementWiseSelf: [[t(2), (x) => x]],
  elementWiseAB: [[t(2), t(2), (x, y) => x + y]],
  elementWiseSelfDAG: [[t(2), (x) => x, (_, grad) => grad]],
  elementWiseABDAG: [[t(2), t(2), (x, y) => x + y, (_, __, grad) => grad, (_, __, grad) => grad]],
  addGrad: [[t(2), t(3, 2)]],
};

/** The ops of `margay/core` whose arguments differ from the main entry's. */
export const CORE_SEEDS = {
  Tensor: [
    [BUFFERS[0], [3, 1], "float32"],
    [BUFFERS[4], [2], "int4"],
  ],
  slice: [[t(4, 2), 0, 1, 3, 1]],
  squeeze: [[t(1, 2), [0]]],
  view: [[t(2, 3), [3, 2]]],
  conv: [[t(1, 2, 4, 4), t(2, 1, 2, 2), [1, 1], [1, 1], [1, 1], 2, t(2)]],
  assign: [[t(2, 3), t(3)]],
  gather: [[t(2, 3), index(2, 2), 1]],
  scatter: [[t(2, 3), index(2, 2), t(2, 2), 1, "sum"]],
  indexSelect: [[t(2, 3), index(2), 1]],
  indexAdd: [[t(2, 3), index(2), t(2, 2), 1]],
  matmul: [[t(2, 3), t(3, 4), t(4)]],
  softmax: [[t(2, 3), 1, true]],
  layerNorm: [[t(2, 3), 1e-5, true, t(3), t(3)]],
  crossEntropy: [[t(2, 3), index(2), -100]],
  maxPool: [[t(1, 2, 4, 4), [2, 2], [1, 1], [1, 1], [1, 1], true]],
  avgPool: [[t(1, 2, 4, 4), [2, 2], [1, 1], [1, 1], true, false, 2]],
  ...Object.fromEntries(["sum", "mean", "prod", "amax", "amin"].map((name) => [name, [[t(2, 3), [1], false]]])),
};

/** Lists of arguments, by the name of the function or method. */
export async function findSeeds() {
  await runRecords();
  const seeds = new Map(Object.entries(OTHERS).map(([name, lists]) => [name, new Map(lists.entries())]));
  for (const [name, values] of calls) {
    if (!seeds.has(name)) seeds.set(name, new Map());
    if (seeds.get(name).size < MOST_SEEDS) seeds.get(name).set(show(values), values);
  }
  return new Map([...seeds].map(([name, lists]) => [name, [...lists.values()]]));
}
