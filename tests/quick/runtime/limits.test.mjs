// The rows of `docs/limits.md`. A refusal that came after the work would end the process, or show in its peak memory.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { Mesh } from "margay/distributed";
import { runScript } from "../../support/process.mjs";

const MOST = 2 ** 31 - 1;
const ones = (length) => new Array(length).fill(1);
const wide = (...shape) => m.ones([1]).expand(shape);
const nested = (depth, wrap, inner = 1) => ones(depth).reduce(wrap, inner);
const holes = () => new Array(2 ** 32 - 1);

/** Each call runs in the child, from its text. */
const REFUSALS = [
  [() => m.zeros(ones(65)), /^ShapeError.* 65 dims/],
  [() => m.zeros(ones(64)).unsqueeze(0), /^ShapeError.*64/],
  [() => m.zeros(ones(64), "complex64"), /^ShapeError.*63 dims/],
  [() => m.zeros([65536, 65536]), /^OutOfMemoryError.*2147483647 elements/],
  [() => m.zeros([0, 65536, 65536]), /^OutOfMemoryError.*2147483647 elements/],
  [() => wide(MOST + 1), /^OutOfMemoryError|^ValueError/],
  [() => wide(65536, 1).add(wide(65536)), /^OutOfMemoryError/],
  [() => m.zeros([2 ** 29]), /^OutOfMemoryError.*2 GiB/],
  [() => wide(MOST).contiguous(), /^OutOfMemoryError.*2 GiB/],
  [() => m.ones([2]).repeat(2 ** 30), /^OutOfMemoryError/],
  ...[
    () => wide(2 ** 26 + 1).val(),
    () => wide(2 ** 26 + 1).toFlatArray(),
    () => wide(2 ** 26 + 1).toJSON(),
    () => wide(2 ** 26 + 1).map((x) => x),
    () => wide(2 ** 26 + 1).reduce((x) => x),
    () => m.zeros([2 ** 30, 0]).val(),
    () => m.tensor([m.zeros([2 ** 30, 0])]),
  ].map((call) => [call, /^OutOfMemoryError.*too many for plain arrays/]),
  ...[
    () => wide(2 ** 22 + 1).unbind(),
    () => wide(2 ** 22 + 1).split(1),
    () => m.zeros([0]).chunk(MOST),
    () => m.zeros([3]).tensorSplit(MOST),
  ].map((call) => [call, /^ValueError.*pieces are more than the limit of 4194304/]),
  ...[
    () => m.ones([2]).indexPut(holes(), 1),
    () => new m.nn.Sequential(holes()),
    () => new m.nn.ModuleDict(holes()),
    () => new m.SGD(holes()),
    () => m.nn.utils.clipGradNorm_(holes(), 1),
  ].map((call) => [call, /^ValueError.*4294967295 items is past the limit of 67108864/]),
  [() => m.zeros(holes()), /^ValueError.*an array of whole numbers/],
  [() => m.ones([2]).add(holes()), /^OutOfMemoryError/],
  [() => m.ones([2]).add(nested(40, (row) => [row, row])), /^OutOfMemoryError/],
  [() => m.ones([2]).add([1, nested(40, (row) => [row, row])]), /^ShapeError.*ragged/],
  [() => m.tensor(nested(65, (row) => [row])), /^ShapeError.*64 deep/],
  [() => m.vmap((x) => x)(holes()), /^ValueError.*1048576 items/],
  [() => m.grad((x) => x)(nested(101, (row) => [row])), /^ValueError.*100 deep/],
  [() => m.nn.state.getParameters(nested(1002, (inner) => ({ inner }))), /^ValueError.*1000 deep/],
  [() => new m.nn.GRU(1, 1, 10_001), /^ValueError.*up to 10000/],
  [() => new m.nn.Transformer(2, 1, 2 ** 32, 1, 2), /^ValueError.*up to 10000/],
  [() => m.special.legendrePolynomialP(m.tensor(2), 1e6 + 1), /^ValueError.*a million/],
  [() => m.polygamma(171, m.tensor(2)), /^ValueError.*0 to 170/],
  [() => m.setNumThreads(65), /^ValueError.*64/],
  [() => new Mesh([0], ones(17)), /^ValueError.*1 to 16 names/],
];

test("what is past a limit is refused in a 32 MB heap, and the process stays small", () => {
  const output = runScript(
    `const [m, { Mesh }] = [await import("margay"), await import("margay/distributed")];
    const [MOST, ones, wide, nested, holes] = [${[MOST, ones, wide, nested, holes]}];
    const kept = m.tensor([1, 2]);
    const errors = [${REFUSALS.map(([call]) => call)}].map((call) => {
      try {
        return void call();
      } catch (error) {
        return String(error);
      }
    });
    console.log(JSON.stringify([errors, kept.val(), process.resourceUsage().maxRSS / 1024]));`,
    ["--max-old-space-size=32"],
  );
  const [errors, kept, peak] = JSON.parse(output);
  for (const [at, [call, pattern]] of REFUSALS.entries())
    assert.match(String(errors[at]), pattern, `${call}: ${errors[at]}`);
  assert.deepEqual(kept, [1, 2]);
  assert.ok(peak < 200, `the peak is ${peak} MB`);
});

test("what is at a limit works", () => {
  assert.equal(
    m
      .tensor(nested(64, (row) => [row], 3))
      .mul(2)
      .item(),
    6,
  );
  assert.equal(m.ones(ones(63), "complex64").abs().item(), 1);
  assert.equal(wide(MOST).at(-1).item(), 1);
  assert.deepEqual(m.zeros([MOST, 0]).add(1).shape, [MOST, 0]);
  const leaf = m.ones([1], { requiresGrad: true });
  assert.deepEqual(m.nn.state.getParameters(nested(1000, (inner) => ({ inner }), leaf)), [leaf]);
});

test("values that share their parts are refused once their paths are too many", () => {
  const shared = nested(40, (part) => [part, part]);
  assert.throws(() => m.vmap((x) => x)(shared), /1048576 items/);
  assert.throws(() => Object.assign(new m.nn.Module(), { shared }).parameters(), /1048576 paths/);
});
