// `npm run bench -- --sweep`: looks for cliffs. Each case is timed against its contiguous, round-sized neighbour.
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import * as m from "../dist/node/index.mjs";
import { median, table } from "./table.mjs";

/** A case that costs more than this many times its neighbour, for each unit of work, is a cliff. */
const CLIFF = 3;
const F = m.nn.functional;
const random = (shape, dtype = "float32") => m.rand(shape).mul(4).cast(dtype);
const DTYPES = ["float64", "float16", "bfloat16", "int32", "int64", "uint8"];
const FLOATS = DTYPES.slice(0, 3);

/** Ways to hold about 512 by 512 elements. */
const LAYOUTS = {
  round: () => random([512, 512]),
  odd: () => random([509, 515]),
  "ten times": () => random([5120, 512]),
  transposed: () => random([512, 512]).t(),
  sliced: () => random([512, 700]).narrow(1, 3, 512),
  "every other": () => random([512, 512, 2]).select(2, 0),
  "rows of 3": () => random([87_381, 3]),
  "rows of 16": () => random([16_384, 16]),
  "3 rows": () => random([3, 87_381]),
};

/** An op on each layout and dtype. The work is counted in elements, of which one wider than 4 bytes counts double. */
function over(run, dtypes = DTYPES, other = () => undefined) {
  const makers = { ...LAYOUTS, ...Object.fromEntries(dtypes.map((dtype) => [dtype, () => random([512, 512], dtype)])) };
  const prepare = (make) => () => {
    const x = make();
    const y = other(x);
    return [() => run(x, y), x.numel * (x.dtype.endsWith("64") ? 2 : 1)];
  };
  return Object.fromEntries(Object.entries(makers).map(([name, make]) => [name, prepare(make)]));
}

function product(batch, [rows, depth, columns], layout = "nn", dtype = "float32") {
  const matrix = (flips, a, b) =>
    flips === "t" ? random([...batch, b, a], dtype).mT : random([...batch, a, b], dtype);
  return () => {
    const [a, b] = [matrix(layout[0], rows, depth), matrix(layout[1], depth, columns)];
    return [() => a.matmul(b), a.numel * columns * (dtype.endsWith("64") ? 2 : 1)];
  };
}

function convolution([batch, inputs, side], outputs, kernel, { stride = 1, groups = 1, dtype } = {}) {
  return () => {
    const [x, w] = [
      random([batch, inputs, side, side], dtype),
      random([outputs, inputs / groups, kernel, kernel], dtype),
    ];
    const run = () => F.conv2d(x, w, null, stride, kernel >> 1, 1, groups);
    return [run, batch * w.numel * Math.ceil(side / stride) ** 2 * (dtype === "float64" ? 2 : 1)];
  };
}

/** The first case of each family is the neighbour. */
const FAMILIES = {
  add: over(
    (x, y) => x.add(y),
    DTYPES,
    (x) => random(x.shape, x.dtype),
  ),
  "add a row": over(
    (x, y) => x.add(y),
    DTYPES,
    (x) => random([x.shape[1]], x.dtype),
  ),
  "add a column": over(
    (x, y) => x.add(y),
    DTYPES,
    (x) => random([x.shape[0], 1], x.dtype),
  ),
  exp: over((x) => x.exp(), FLOATS),
  sum: over((x) => x.sum()),
  "sum dim 0": over((x) => x.sum(0)),
  "sum dim 1": over((x) => x.sum(1)),
  "amax dim 1": over((x) => x.amax(1)),
  softmax: over((x) => x.softmax(1), FLOATS),
  "softmax dim 0": over((x) => x.softmax(0), FLOATS),
  layerNorm: over((x) => F.layerNorm(x, [x.shape[1]]), FLOATS),
  cast: over((x) => x.cast(x.dtype === "int32" ? "float32" : "int32")),
  compare: over(
    (x, y) => x.lt(y),
    DTYPES,
    (x) => random(x.shape, x.dtype),
  ),
  where: over(
    (x, mask) => m.where(mask, x, 0),
    DTYPES,
    (x) => random(x.shape).lt(2),
  ),
  "argmax dim 1": over((x) => x.argmax(1)),
  "cumsum dim 1": over((x) => x.cumsum(1)),
  crossEntropy: over(
    (x, labels) => F.crossEntropy(x, labels),
    FLOATS,
    (x) => m.randint(0, x.shape[1], [x.shape[0]]),
  ),
  "gather dim 1": over(
    (x, index) => x.gather(1, index),
    DTYPES,
    (x) => m.randint(0, x.shape[1], x.shape),
  ),
  matmul: {
    round: product([], [192, 192, 192]),
    odd: product([], [191, 193, 197]),
    "ten times": product([], [416, 416, 416]),
    ...Object.fromEntries(["nt", "tn", "tt"].map((layout) => [layout, product([], [192, 192, 192], layout)])),
    "16 rows": product([], [16, 384, 1536]),
    "16 rows nt": product([], [16, 384, 1536], "nt"),
    "10 columns": product([], [2048, 256, 10]),
    "depth 8": product([], [768, 8, 768]),
    deep: product([], [16, 16_384, 16], "tn"),
    "batched 32": product([256], [32, 32, 32]),
    "batched 8": product([2048], [8, 8, 8]),
    ...Object.fromEntries(DTYPES.slice(0, 5).map((dtype) => [dtype, product([], [192, 192, 192], "nn", dtype)])),
  },
  matvec: {
    round: product([], [1024, 1024, 1]),
    odd: product([], [1021, 1027, 1]),
    transposed: product([], [1024, 1024, 1], "tn"),
    "vector first": product([], [1, 1024, 1024]),
    "vector first nt": product([], [1, 1024, 1024], "nt"),
    float64: product([], [1024, 1024, 1], "nn", "float64"),
  },
  conv2d: {
    round: convolution([2, 32, 32], 32, 3),
    odd: convolution([2, 31, 29], 33, 3),
    "stride 2": convolution([2, 32, 64], 32, 3, { stride: 2 }),
    "1 by 1": convolution([2, 64, 32], 128, 1),
    "5 by 5": convolution([2, 16, 32], 32, 5),
    "3 channels": convolution([2, 3, 64], 32, 3),
    "small image": convolution([8, 64, 7], 64, 3),
    "4 groups": convolution([2, 64, 32], 64, 3, { groups: 4 }),
    float64: convolution([2, 32, 32], 32, 3, { dtype: "float64" }),
  },
  depthwise: {
    round: convolution([2, 32, 64], 32, 3, { groups: 32 }),
    "small image": convolution([8, 256, 7], 256, 3, { groups: 256 }),
    "stride 2": convolution([2, 32, 64], 32, 3, { groups: 32, stride: 2 }),
    "7 by 7": convolution([2, 32, 32], 32, 7, { groups: 32 }),
  },
};

/** The best nanoseconds for each unit of work, over a few milliseconds. */
function cost([run, work]) {
  let least = Infinity;
  for (let calls = 0, start = performance.now(); calls < 2 || performance.now() - start < 3; calls++) {
    const before = performance.now();
    m.tidy(() => void run());
    least = Math.min(least, performance.now() - before);
  }
  return (least * 1e6) / work;
}

const { values: args } = parseArgs({
  options: { sweep: { type: "boolean" }, threads: { type: "string", default: "1" }, cases: { type: "string" } },
});
const families = args.cases?.split(",") ?? Object.keys(FAMILIES);
for (const name of families.filter((name) => !Object.hasOwn(FAMILIES, name))) {
  console.error(`unknown case ${name}; choose from ${Object.keys(FAMILIES).join(", ")}`);
  process.exit(2);
}
for (const threads of args.threads.split(",").map(Number)) {
  m.setNumThreads(threads);
  const rows = [];
  for (const family of families) {
    const [[, neighbour], ...cases] = Object.entries(FAMILIES[family]).map(([name, prepare]) => [name, prepare()]);
    for (const job of [neighbour, ...cases.map(([, job]) => job)]) cost(job);
    await sleep(100); // for the optimising compiler, and the workers
    const ratios = cases.map(([name, job]) => [name, median([0, 1, 2].map(() => cost(job) / cost(neighbour)))]);
    const show = (list) => list.map(([name, ratio]) => `${name} ${ratio.toFixed(1)}x`).join(", ") || "-";
    const [cliffs, rest] = [ratios.filter(([, ratio]) => ratio > CLIFF), ratios.filter(([, ratio]) => ratio <= CLIFF)];
    const worst = rest.sort((a, b) => b[1] - a[1]).slice(0, 1);
    rows.push([
      family,
      cost(neighbour).toPrecision(2),
      `${rest.length} of ${ratios.length}`,
      show(worst),
      show(cliffs),
    ]);
  }
  console.log(`${threads} thread(s), ${m.info().simd}\n`);
  console.log(table(["op", "ns a unit", `within ${CLIFF}x`, "worst of those", "cliffs"], rows).join("\n"));
}
