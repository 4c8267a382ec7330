// Each way of multiplying matrices, on both sides of its tiles and thresholds, against plain loops.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import * as m from "margay";
import { workersUp } from "../../support/threaded-ops.mjs";

m.manualSeed(5);
/** Small whole numbers, whose sums are exact in any order. */
const whole = (...shape) => m.randint(-4, 5, shape).float();

/** The products of two stacks of matrices, whose elements are numbers or else bigints. */
function looped(a, b) {
  const [x, y] = [a.toFlatArray(), b.toFlatArray()];
  const [rows, depth, columns] = [a.shape.at(-2), ...b.shape.slice(-2)];
  return Array.from({ length: (x.length / depth) * columns }, (_, at) => {
    const row = Math.floor(at / columns);
    const first = Math.floor(row / rows) * depth * columns + (at % columns);
    let sum = x[row * depth] * y[first];
    for (let k = 1; k < depth; k++) sum += x[row * depth + k] * y[first + k * columns];
    return sum;
  });
}

function assertElements(actual, expected, label) {
  const elements = actual.toFlatArray();
  const wrong = expected.findIndex((value, at) => value !== elements[at]);
  assert.ok(wrong < 0 && elements.length === expected.length, `${label}: ${elements[wrong]} at ${wrong}`);
}

/** Checks a product in both float types, with and without a bias. A "t" in the layout makes that side column-major. */
function assertProduct(rows, depth, columns, layout) {
  const matrix = (order, down, across) => (order === "t" ? whole(across, down).t() : whole(down, across));
  m.tidy(() => {
    const [a, b, bias] = [matrix(layout[0], rows, depth), matrix(layout[1], depth, columns), whole(columns)];
    const expected = looped(a, b);
    for (const dtype of ["float32", "float64"]) {
      const [x, y] = [a, b].map((side, at) => (layout[at] === "t" ? side.t().cast(dtype).t() : side.cast(dtype)));
      const label = [dtype, rows, depth, columns, layout].join();
      assertElements(x.matmul(y), expected, label);
      assertElements(m.nn.functional.linear(x, y.t(), bias.cast(dtype)).sub(bias), expected, label);
    }
  });
}

test("tiles of every height and width, packed and in place", () => {
  for (let columns = 1; columns <= 45; columns++) {
    for (const rows of [1 + (columns % 13), 47 + (columns % 4)]) {
      for (const layout of ["nn", "tt"]) assertProduct(rows, 1 + ((rows + columns) % 9), columns, layout);
    }
  }
});

test("blocks that end at, before and after a threshold", () => {
  for (const depth of [255, 256, 257]) assertProduct(13, depth, depth - 59, "nn");
  for (const columns of [16, 20, 64, 67, 68]) for (const rows of [24, 25, 49]) assertProduct(rows, 256, columns, "nn");
  for (const columns of [783, 784]) assertProduct(25, 64, columns, "tn");
  for (const rows of [256, 257]) for (const depth of [32, 33]) assertProduct(rows, depth, 16, "nn");
});

test("a linear layer on a short input", () => {
  for (const rows of [6, 7, 8, 9, 12, 13, 16, 17, 20, 27, 28]) assertProduct(rows, 129 + rows, 95 + (rows % 3), "nt");
  for (const depth of [2048, 2049]) assertProduct(7, depth, 49, "tt");
  for (const columns of [31, 32]) assertProduct(8, 32, columns, "nt");
  // Products of these sizes are checked against the other layout, as loops would take long.
  for (const rows of [128, 129]) {
    const [x, weight] = [whole(rows, 513), whole(515, 513)];
    assert.ok(x.matmul(weight.t()).equal(x.matmul(weight.t().contiguous())));
  }
});

test("dot products with every remainder of rows", () => {
  for (let many = 2; many <= 13; many++) {
    assertProduct(many, 17 + many, 1 + (many % 3), "nn");
    assertProduct(1 + (many % 5), 21 + many, many, "nt");
  }
  for (const depth of [4096, 4097]) assertProduct(5, depth, 1, "nn");
});

test("an infinity in a short input stays in its row", () => {
  const x = m.ones([9, 64]);
  x.select(0, 8).select(0, 3).fill_(Infinity);
  const y = m.nn.functional.linear(x, m.ones([50, 64]));
  assertElements(y, [...Array(400).fill(64), ...Array(50).fill(Infinity)], "linear");
});

test("batches of small matrices that are broadcast, sliced or reversed", () => {
  for (const columns of [4, 7, 8]) {
    const [a, b] = [whole(3, 50, 5, 8), whole(3, 50, 8, columns)];
    for (const [x, y] of [
      [a, b],
      [a.narrow(1, 1, 47), b.narrow(1, 2, 47)],
      [a.narrow(1, 0, 1), b.narrow(0, 0, 1)],
      [a.at(":", "::-1"), b.transpose(0, 1).contiguous().transpose(0, 1)],
    ]) {
      const product = x.matmul(y);
      const [left, right] = [x, y].map((side) => side.expand([...product.shape.slice(0, 2), -1, -1]));
      assertElements(product, looped(left, right), `${x.shape} by ${y.shape}`);
    }
  }
});

test("integer products are exact on both sides of what float64 holds, and wrap", () => {
  for (const [dtype, bits, peaks] of [
    ["int64", 64, [2 ** 24 - 1, 2 ** 24 + 1, 2 ** 25 - 1, 2 ** 40 - 1]],
    ["int32", 32, [2 ** 13 - 1, 2 ** 13 + 2, 2 ** 30 - 1]],
    ["int8", 8, [127]],
  ]) {
    for (const peak of peaks) {
      const near = (...shape) => m.randint(peak - 2, peak + 1, shape);
      for (const rows of [2, 30]) {
        const [a, b] = [near(rows, 32).neg(), near(32, 29)];
        const big = (tensor) => ({ shape: tensor.shape, toFlatArray: () => Array.from(tensor.toFlatArray(), BigInt) });
        const expected = looped(big(a), big(b)).map((sum) => BigInt.asIntN(bits, sum));
        const actual = new BigInt64Array(a.cast(dtype).matmul(b.cast(dtype)).long().toBytes().slice().buffer);
        assert.deepEqual([...actual], expected, `${dtype} near ${peak}`);
      }
    }
  }
});

test("the same on three threads", async () => {
  await workersUp(m, 3);
  for (const layout of ["nn", "nt", "tn"]) {
    for (const rows of [1, 3, 16, 50]) assertProduct(rows, 150, 301, layout);
  }
  assertProduct(9, 70, 1301, "nt");
  const [a, b] = [whole(7, 301, 8, 8), whole(7, 1, 8, 8)];
  assertElements(a.mT.contiguous().mT.matmul(b), looped(a, b.expand([7, 301, 8, 8])), "batched");
});

if (process.env.MARGAY_SIMD === undefined) {
  test("all of this holds with plain SIMD too", () => {
    const { NODE_TEST_CONTEXT: _, ...inherited } = process.env;
    execFileSync(process.execPath, [fileURLToPath(import.meta.url)], { env: { ...inherited, MARGAY_SIMD: "simd128" } });
  });
}
