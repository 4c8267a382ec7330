import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";

const cube = () => m.arange(24).view(2, 3, 4);
const FLAGS = [true, false, true];

/** The indices, then the shape and the elements that they pick from the cube. */
const BASIC = [
  [[1, -1, 2], [], [22]],
  [
    [0, "1:", "1:-1:2"],
    [2, 1],
    [5, 9],
  ],
  [["1, ::2, ..., 0"], [2], [12, 20]],
  [
    ["...", null, -1],
    [2, 3, 1],
    [3, 7, 11, 15, 19, 23],
  ],
  [
    ["None, 0", " 1 , : : -2 "],
    [1, 2],
    [7, 5],
  ],
  [[0, 0, "-99:99999999999"], [4], [0, 1, 2, 3]],
  [["2:1"], [0, 3, 4], []],
  [[m.tensor(1n), 2n], [4], [20, 21, 22, 23]],
  [[], [2, 3, 4], [...Array(24).keys()]],
];
const ADVANCED = [
  [
    [0, [2, -3], ":2"],
    [2, 2],
    [8, 9, 0, 1],
  ],
  [
    [":", FLAGS, 1],
    [2, 2],
    [1, 9, 13, 21],
  ],
  [
    [[[0], [1]], 0, Int32Array.of(3, 1)],
    [2, 2],
    [3, 1, 15, 13],
  ],
  [
    [":", [0, 2], [1, 3]],
    [2, 2],
    [1, 11, 13, 23],
  ],
  // Picks that a range parts come first. A position does not part them, as in PyTorch and unlike NumPy.
  [
    [[1, 0], ":", [0, 3]],
    [2, 3],
    [12, 16, 20, 3, 7, 11],
  ],
  [
    [0, ":", [0, 3]],
    [3, 2],
    [0, 3, 4, 7, 8, 11],
  ],
  [
    [null, m.tensor([FLAGS, [false, true, false]]), "3:"],
    [1, 3, 1],
    [3, 11, 19],
  ],
  [
    ["...", FLAGS, m.tensor([0, 2], { dtype: "uint8" })],
    [2, 2],
    [0, 10, 12, 22],
  ],
  [[cube().gt(21)], [2], [22, 23]],
  [
    [true, 1, 1],
    [1, 4],
    [16, 17, 18, 19],
  ],
  [[0, 0, false], [0, 4], []],
  [[[]], [0, 3, 4], []],
];

test("at reads; basic indices give views, and the others copies", () => {
  for (const entry of [...BASIC, ...ADVANCED]) {
    const [[indices, shape, elements], x] = [entry, cube()];
    const picked = x.at(...indices);
    assert.deepEqual([picked.shape, picked.toFlatArray()], [shape, elements], String(indices));
    assert.notEqual(picked, x);
    assert.equal(picked.untypedStorage() === x.untypedStorage(), BASIC.includes(entry), String(indices));
  }
});

test("set writes exactly what at reads, into any layout", () => {
  for (const [indices, shape, elements] of [...BASIC, ...ADVANCED]) {
    const wanted = (value) => Array.from({ length: 24 }, (_, at) => (elements.includes(at) ? value(at) : at));
    const values = m.tensor(elements, { shape: [1, ...shape] }).add(100);
    assert.deepEqual(
      cube().set(indices, values).toFlatArray(),
      wanted((at) => at + 100),
      String(indices),
    );
    const strided = cube().T.contiguous().T;
    assert.deepEqual(
      strided.set(indices, -1).toFlatArray(),
      wanted(() => -1),
      String(indices),
    );
  }
});

test("set takes one index without an array, and a value that overlaps", () => {
  const x = m.arange(5);
  assert.deepEqual(x.set("1:", x.at(":-1")).val(), [0, 0, 1, 2, 3]);
  assert.deepEqual(
    x
      .set(x.gt(1), [7, 8])
      .set(0, 2n ** 60n)
      .val(),
    [2n ** 60n, 0, 1, 7, 8],
  );
  assert.deepEqual(x.set([[4, 3, 2, 1, 0]], x).val(), [8, 7, 1, 0, 2n ** 60n]);
});

test("bad indices are refused", () => {
  const x = cube();
  assertRefuses(() => x.at(0, null, 3), m.IndexError, /^at: index 3 is out of range for dim 1 of \[2, 3, 4\]/);
  assertRefuses(() => x.at(0, 0, 0, ":"), m.IndexError, /4 indices are too many/);
  assertRefuses(() => x.at("..., 0, ..."), m.IndexError, /only one/);
  assertRefuses(() => x.at([2]), m.IndexError, /2/);
  assertRefuses(() => x.at(FLAGS), m.IndexError, /mask of shape \[3\]/);
  assertRefuses(() => x.at("::0"), m.ValueError, /step/);
  for (const text of ["", "1:2:3:4", "a", "1.5", "0,,1", "1 2"])
    assertRefuses(() => x.at(text), m.ValueError, /cannot read/);
  for (const index of [0.5, undefined, {}, m.tensor([1])])
    assertRefuses(() => x.at(index), m.IndexError, /an index is/);
  assertRefuses(() => x.set([0], [1, 2]), m.ShapeError, /^set: .*\[2\]/);
  assertRefuses(() => x.float().requiresGrad_().set([0], 1), m.AutogradError, /leaf/);
});
