import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";

/** What a tensor of version 1 looks like in users' files. These never change: a new version adds its own. */
const VERSION_1 = [
  {
    dtype: "float32",
    values: [
      [1.5, -0],
      [NaN, -Infinity],
    ],
    header: '{"dtype":"float32","shape":[2,2]}   ',
    hex: ["4d4759540100000024000000", "0000c03f000000800000c07f000080ff"],
    json: '{"format":"margay.tensor","version":1,"dtype":"float32","shape":[2,2],"data":[1.5,"-0","NaN","-Infinity"]}',
  },
  {
    dtype: "uint64",
    values: 2n ** 64n - 1n,
    header: '{"dtype":"uint64","shape":[]}       ',
    hex: ["4d4759540100000024000000", "ffffffffffffffff"],
    json: '{"format":"margay.tensor","version":1,"dtype":"uint64","shape":[],"data":["18446744073709551615"]}',
  },
  {
    dtype: "int4",
    values: [1, -2, 7],
    header: '{"dtype":"int4","shape":[3]}',
    hex: ["4d475954010000001c000000", "e107"],
    json: '{"format":"margay.tensor","version":1,"dtype":"int4","shape":[3],"data":[1,-2,7]}',
  },
];

const bytesOf = ({ header, hex }) =>
  Buffer.concat([Buffer.from(hex[0], "hex"), Buffer.from(header), Buffer.from(hex[1], "hex")]);

test("version 1 is read, at any alignment, and is what is written", () => {
  for (const stored of VERSION_1) {
    const shifted = Buffer.concat([Buffer.of(0), bytesOf(stored)]).subarray(1);
    for (const tensor of [m.deserialize(shifted), m.fromJSON(JSON.parse(stored.json))])
      assert.deepEqual([tensor.dtype, tensor.val()], [stored.dtype, stored.values]);
    const tensor = m.tensor(stored.values, { dtype: stored.dtype });
    assert.deepEqual(Buffer.from(tensor.serialize()), bytesOf(stored));
    assert.equal(JSON.stringify(tensor), stored.json);
  }
});

test("views and empty tensors come back, with options", () => {
  for (const x of [m.arange(6).view(2, 3).t().float(), m.zeros([2, 0, 3])]) {
    const options = { requiresGrad: true, name: "x" };
    for (const copy of [m.deserialize(x.serialize().buffer, options), m.fromJSON(x.toJSON(), options)])
      assert.deepEqual([copy.shape, copy.val(), copy.requiresGrad, copy.name], [x.shape, x.val(), true, "x"]);
  }
});

test("damaged bytes are refused before anything is allocated", () => {
  const good = bytesOf(VERSION_1[0]);
  for (let length = 0; length < good.length; length++)
    assertRefuses(() => m.deserialize(good.subarray(0, length)), m.MargayError, /^deserialize: /);
  const withHeader = (header) => () => m.deserialize(bytesOf({ ...VERSION_1[0], header: header.padEnd(36) }));
  assertRefuses(withHeader('{"dtype":"float64","shape":[2e9]}'), m.ShapeError, /needs 16000000000 bytes, but 16/);
  assertRefuses(withHeader('{"dtype":"float32","shape":[-4]}'), m.ShapeError, /dim 0/);
  assertRefuses(withHeader('{"dtype":"float99","shape":[4]}'), m.DTypeError, /float99/);
  assertRefuses(withHeader("null"), m.ValueError, /not a JSON object/);
  assertRefuses(() => m.deserialize(Buffer.from(good).fill(2, 4, 5)), m.ValueError, /version is 2/);
  const detached = new Uint8Array(good);
  structuredClone(detached.buffer, { transfer: [detached.buffer] });
  for (const bytes of [detached, detached.buffer]) assertRefuses(() => m.deserialize(bytes), m.ValueError, /detached/);
  assertRefuses(() => m.deserialize("text"), m.ValueError, /ArrayBuffer/);
});

test("damaged JSON is refused", () => {
  const changed = (fields) => () => m.fromJSON({ ...JSON.parse(VERSION_1[2].json), ...fields });
  assertRefuses(changed({ shape: [2e9] }), m.ShapeError, /^fromJSON: .*needs 2000000000 numbers/);
  assertRefuses(changed({ data: [1, null, 2] }), m.ValueError, /element 1 is null/);
  assertRefuses(changed({ data: [1, 2, "NaN"] }), m.ValueError, /element 2/);
  for (const value of [8, -9, "8", 1e300]) assertRefuses(changed({ data: [1, 2, value] }), m.ValueError, /not of int4/);
  assertRefuses(changed({ dtype: "bool", data: [0, 1, 2] }), m.ValueError, /not of bool/);
  assertRefuses(changed({ dtype: "uint64", data: [0, 1, `${2n ** 64n}`] }), m.ValueError, /not of uint64/);
  assertRefuses(changed({ dtype: "q4_0", shape: [32], data: Array(18) }), m.ValueError, /element 0 is undefined/);
  assertRefuses(changed({ data: Array(2 ** 32 - 1) }), m.ShapeError, /needs 3 numbers/);
  assertRefuses(changed({ version: 2 }), m.ValueError, /version is 2/);
  assertRefuses(() => m.fromJSON(null), m.ValueError, /margay.tensor/);
});

test("frombuffer takes a count and a byte offset, and toBytes undoes it", () => {
  const bytes = Uint8Array.of(9, 1, 0, 255, 255, 0, 1);
  const x = m.frombuffer(bytes.buffer, { dtype: "int16", offset: 1 });
  assert.deepEqual(x.val(), [1, -1, 256]);
  assert.deepEqual(m.frombuffer(bytes.subarray(3), { dtype: "uint16", count: 1 }).val(), [65535]);
  assert.deepEqual(m.frombuffer(bytes, "bool").sum().item(), 5);
  assert.deepEqual([...x.slice([[0, 3, 2]]).toBytes()], [1, 0, 0, 1]);
  assertRefuses(() => m.frombuffer(bytes, "int16"), m.ValueError, /7 bytes are not a whole number/);
  assertRefuses(() => m.frombuffer(bytes, "int16", 4), m.ValueError, /need 8 bytes, but there are 7/);
  assertRefuses(() => m.frombuffer(bytes, "int16", 1, 8), m.ValueError, /offset 8/);
});
