import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";

const valuesOf = (loader) => Array.from(loader, (batch) => batch.val());

test("batches come in order, as views, with or without a short last one", () => {
  const x = m.arange(5);
  const loader = new m.DataLoader(x, { batchSize: 2 });
  assert.deepEqual([loader.length, valuesOf(loader)], [3, [[0, 1], [2, 3], [4]]]);
  assert.equal(valuesOf(new m.DataLoader(x, { batchSize: 2, dropLast: true })).length, 2);
  assert.deepEqual(valuesOf(new m.DataLoader(m.zeros([0, 2]), { shuffle: true })), []);
  [...loader][1].fill_(9);
  assert.deepEqual(x.val(), [0, 1, 9, 9, 4]);
});

test("each pass shuffles anew, keeps rows together, and follows the seed", () => {
  const ids = m.arange(20);
  const loader = new m.DataLoader({ ids, rows: ids.mul(2).unsqueeze(1) }, { batchSize: 6, shuffle: true });
  const pass = () =>
    [...loader].flatMap(({ ids, rows }) => {
      assert.deepEqual(rows.val(), ids.mul(2).unsqueeze(1).val());
      return ids.val();
    });
  m.manualSeed(3);
  const [first, second] = [pass(), pass()];
  m.manualSeed(3);
  assert.deepEqual(pass(), first);
  assert.notDeepEqual(first, second);
  assert.deepEqual(
    first.toSorted((a, b) => a - b),
    ids.val(),
  );
});

test("a pass may be advanced inside tidy", () => {
  const batches = new m.DataLoader([m.arange(3)], { shuffle: true })[Symbol.iterator]();
  const seen = [0, 1, 2].map(() => m.tidy(() => batches.next().value[0].item()));
  assert.deepEqual(seen.sort(), [0, 1, 2]);
});

test("a dataset's samples are stacked field by field, or by collateFn", () => {
  const dataset = {
    length: 3,
    get: (at) => [m.full([2], at), { label: at, pixels: Uint8Array.of(at), name: `n${at}` }],
  };
  const [[x, { label, pixels, name }]] = new m.DataLoader(dataset, { batchSize: 2 });
  assert.deepEqual(
    [x.val(), pixels.val(), pixels.dtype, name],
    [
      [
        [0, 0],
        [1, 1],
      ],
      [[0], [1]],
      "uint8",
      ["n0", "n1"],
    ],
  );
  assert.deepEqual([label.val(), label.dtype], [[0, 1], "float32"]);
  const collateFn = (samples) => samples.map(([, { name }]) => name);
  assert.deepEqual([...new m.DataLoader(dataset, { batchSize: 2, shuffle: true, collateFn })].flat().sort(), [
    "n0",
    "n1",
    "n2",
  ]);
});

test("a loader refuses what it cannot batch", () => {
  const ragged = { length: 2, get: (at) => m.zeros([at + 1]) };
  assertRefuses(() => new m.DataLoader([m.zeros([2]), m.zeros([3])]), m.ShapeError, /\[2\], \[3\]/);
  assertRefuses(() => new m.DataLoader([1, 2]), m.ValueError, /expected tensors/);
  assertRefuses(() => new m.DataLoader(m.zeros([2]), { batchSize: 0 }), m.ValueError, /positive/);
  assertRefuses(() => new m.DataLoader(m.zeros([2]), { numWorkers: 2 }), m.ValueError, /no option "numWorkers"/);
  assertRefuses(() => [...new m.DataLoader(ragged, { batchSize: 2 })], m.ShapeError, /DataLoader: /);
});
