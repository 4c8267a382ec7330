// What every dtype can do, on values that it holds exactly.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as m from "margay";

const DTYPES = JSON.parse(readFileSync(new URL("casts.json", import.meta.url), "utf8")).targets.split(" ");

function pairOf(dtype) {
  if (dtype === "float8_e8m0fnu") return [1, 2];
  if (dtype.includes("float")) return [0.5, -1.5];
  return dtype.startsWith("int") ? [0, -1] : [0, 1];
}

for (const dtype of DTYPES) {
  const [low, high] = pairOf(dtype);
  // No period that divides a byte, so that a wrong offset shows.
  const values = Array.from({ length: 21 }, (_, at) => ((at * at + 1) % 7 < 3 ? high : low));
  const make = () => m.tensor(values, { dtype });

  test(`${dtype}: made, viewed and sliced at any offset`, () => {
    const x = make();
    assert.equal(x.dtype, dtype);
    assert.deepEqual(m.full([3], high, dtype).val(), [high, high, high]);
    assert.equal(x.untypedStorage().nbytes(), Math.ceil(21 * x.elementSize()));
    assert.deepEqual(x.view(3, 7).t().contiguous().select(0, 3).val(), [values[3], values[10], values[17]]);
    assert.deepEqual(x.slice([[null, null, -1]]).val(), values.toReversed());
    for (let start = 0; start < 10; start++) {
      const [part, wanted] = [x.narrow(0, start, 11), values.slice(start, start + 11)];
      assert.equal(x.get(start), values[start]);
      assert.deepEqual(part.toFlatArray(), wanted);
      assert.deepEqual(m.cat([part, part]).val(), [...wanted, ...wanted]);
      assert.deepEqual(part.index([10, 0, 3]).val(), [wanted[10], wanted[0], wanted[3]]);
      assert.deepEqual(m.frombuffer(part.toBytes(), dtype, 11).val(), wanted);
      for (const copy of [m.deserialize(part.serialize()), m.fromJSON(JSON.parse(JSON.stringify(part)))])
        assert.deepEqual([copy.dtype, copy.val()], [dtype, wanted]);
    }
  });

  test(`${dtype}: a write leaves its neighbours alone`, () => {
    for (let start = 0; start < 10; start++) {
      const x = make();
      x.narrow(0, start, 9).fill_(high);
      assert.deepEqual(x.val(), [...values].fill(high, start, start + 9));
      const y = make();
      y.narrow(0, start, 9).copy_(y.narrow(0, 3, 9));
      assert.deepEqual(y.val(), [...values].copyWithin(start, 3, 12));
    }
  });

  test(`${dtype}: arithmetic rounds or wraps into the dtype`, () => {
    const [x, y] = [make().narrow(0, 1, 19), make().narrow(0, 2, 19)];
    for (const op of ["add", "mul", "maximum"]) {
      const exact = x.double()[op](y.double());
      const wanted = (x.isFloatingPoint() ? exact : exact.long()).cast(dtype);
      assert.deepEqual([x[op](y).dtype, x[op](y).val()], [dtype, wanted.val()], op);
    }
    assert.equal(x.eq(high).sum().item(), values.slice(1, 20).filter((value) => value === high).length);
    assert.equal(x.amax().item(), Math.max(low, high));
    assert.deepEqual(
      x.mul(m.tensor([2], { dtype: "float64" })).val(),
      values.slice(1, 20).map((value) => 2 * value),
    );
  });

  test(`${dtype}: printed`, () => {
    const note = ["float32", "int64", "bool"].includes(dtype) ? "" : `, dtype=${dtype}`;
    const text = dtype === "bool" ? "True" : high === 2 ? "2." : high === -1.5 ? "-1.5000" : high;
    assert.equal(String(make().narrow(0, 7, 1)), `tensor([${text}]${note})`);
  });
}

test("a packed integer wraps with a plain number as with a tensor", () => {
  const x = m.tensor([7, -8, 3], { dtype: "int4" });
  assert.deepEqual(x.add(9).val(), [0, 1, -4]);
  assert.deepEqual(x.sum().val(), 2);
  assert.deepEqual(x.clone().mul_(3).val(), [5, -8, -7]);
  assert.deepEqual(m.tensor([1, 15], { dtype: "uint4" }).sub(2).val(), [15, 13]);
});

test("packed elements fill a byte from its low bits up", () => {
  assert.deepEqual([...m.tensor([1, 2, 15], { dtype: "uint4" }).toBytes()], [0x21, 0x0f]);
  assert.deepEqual([...m.tensor([1, 0, 1, 1], { dtype: "uint1" }).narrow(0, 1, 2).toBytes()], [0b10]);
});

test("the shorthands cast, and new tensors take the receiver's dtype", () => {
  const x = m.tensor([1.75, 0]);
  const names = { float: "float32", double: "float64", half: "float16", bfloat16: "bfloat16", long: "int64" };
  for (const [method, dtype] of Object.entries({
    ...names,
    int: "int32",
    short: "int16",
    char: "int8",
    byte: "uint8",
    bool: "bool",
  }))
    assert.deepEqual([x[method]().dtype, x[method]().val()], [dtype, [dtype.includes("float") ? 1.75 : 1, 0]]);
  const like = x.short();
  const made = [like.newZeros(1, 2), like.newOnes([1, 2]), like.newFull([1, 2], 7), like.newTensor([[3, 4]])];
  assert.deepEqual(m.cat(made).val(), [
    [0, 0],
    [1, 1],
    [7, 7],
    [3, 4],
  ]);
  assert.ok([...made, like.newEmpty([2]), x.typeAs(like)].every(({ dtype }) => dtype === "int16"));
  assert.ok(like.newZeros([2], { dtype: "float64", requiresGrad: true }).requiresGrad);
  assert.deepEqual([x.isFloatingPoint(), m.isFloatingPoint(like), x.isComplex()], [true, false, false]);
  assert.deepEqual(m.FloatTensor(Float64Array.of(0.1)).val(), [Math.fround(0.1)]);
  const long = m.LongTensor([1.9, -1.9, 2n ** 60n + 1n]);
  assert.deepEqual([long.dtype, long.val()], ["int64", [1, -1, 2n ** 60n + 1n]]);
});
