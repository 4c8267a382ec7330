import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";

const valuesOf = (loader) => Array.from(loader, (batch) => batch.val());

test("batches come in order, with or without a short last one", () => {
  const x = m.arange(5);
  const loader = new m.DataLoader(x, { batchSize: 2 });
  assert.deepEqual([loader.length, valuesOf(loader)], [3, [[0, 1], [2, 3], [4]]]);
  assert.equal(valuesOf(new m.DataLoader(x, { batchSize: 2, dropLast: true })).length, 2);
});

test("writing to a batch leaves the source as it is", () => {
  const x = m.ones([4, 2]);
  const sources = [x, [x], { x }, x.t().t(), { length: 4, get: (at) => x.select(0, at) }];
  for (const [source, batchSize, shuffle] of sources.flatMap((s) => [
    [s, 1, false],
    [s, 4, false],
    [s, 3, true],
  ]))
    for (const batch of new m.DataLoader(source, { batchSize, shuffle })) (batch.x ?? [batch].flat()[0]).zero_();
  assert.equal(x.sum().item(), 8);
  const [blocks] = new m.DataLoader(m.quantize(m.ones([3, 32]), "q8_0"), { batchSize: 2 });
  assert.deepEqual([blocks.dtype, blocks.shape], ["q8_0", [2, 32]]);
});

test("for await gives the batches of an async dataset in order, and a plain loop says to use it", async () => {
  const gathered = async (loader) => {
    const batches = [];
    for await (const batch of loader) batches.push(batch.val());
    return batches;
  };
  const slow = { length: 5, get: (at) => setTimeout(5 - at, at) };
  const [plain, options] = [
    { length: 5, get: (at) => at },
    { batchSize: 2, shuffle: true },
  ];
  m.manualSeed(1);
  const expected = valuesOf(new m.DataLoader(plain, options));
  const collateFn = async (samples) => m.tensor(samples);
  for (const [source, more] of [[slow], [plain], [m.arange(5)], [slow, { collateFn }]]) {
    m.manualSeed(1);
    assert.deepEqual(await gathered(new m.DataLoader(source, { ...options, ...more })), expected);
  }
  const failing = { length: 4, get: (at) => Promise.reject(new Error(`no sample ${at}`)) };
  await assert.rejects(gathered(new m.DataLoader(failing, { batchSize: 4 })), /no sample 0/);

  const nested = { length: 2, get: (at) => ({ image: Promise.resolve(at) }) };
  for (const [source, more] of [
    [slow],
    [failing],
    [nested],
    [slow, { collateFn: (all) => all }],
    [plain, { collateFn }],
  ])
    assertRefuses(() => [...new m.DataLoader(source, more)], m.ValueError, /^DataLoader: .*for await/);
  await assert.rejects(gathered(new m.DataLoader(nested)), /DataLoader: .*await a sample's field image/);
});

test("a sample's whole number keeps its digits or is refused, and so is an object with nothing to stack", () => {
  const batchOf = (...values) => {
    const [batch] = new m.DataLoader(
      { length: values.length, get: (at) => ({ row: { id: values[at] } }) },
      { batchSize: 9 },
    );
    return batch.row.id.val();
  };
  assert.deepEqual(batchOf(3n, 123456789n), [3, 123456789]);
  assert.deepEqual(batchOf(2 ** 24, 0.5, 1e12), [2 ** 24, 0.5, Math.fround(1e12)]);
  assertRefuses(() => batchOf(3, 123456789), m.ValueError, /field row.id is 123456789.*BigInt.*dtype/);
  assertRefuses(() => batchOf([1, 2 ** 24 + 1]), m.ValueError, /field row.id.1 is 16777217/);
  for (const value of [new Date(), new Map([[1, 2]])]) assertRefuses(() => batchOf(value), m.ValueError, /collateFn/);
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
  assertRefuses(() => new m.DataLoader({ x: 1 }), m.ValueError, /expected tensors/);
  assertRefuses(() => new m.DataLoader(m.zeros([2]), { batchSize: 0 }), m.ValueError, /positive/);
  assertRefuses(() => new m.DataLoader(m.zeros([2]), { numWorkers: 2 }), m.ValueError, /no option "numWorkers"/);
  assertRefuses(() => [...new m.DataLoader(ragged, { batchSize: 2 })], m.ShapeError, /DataLoader: /);
});
