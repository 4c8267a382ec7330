// The quantised dtypes as data: their bytes, views and copies, and what they refuse.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as m from "margay";
import * as core from "margay/core";
import { assertRefuses } from "../../support/assert.mjs";
import { FORMATS, randomBlocks, randomBytes } from "./support.mjs";

const F = m.nn.functional;
const reference = JSON.parse(readFileSync(new URL("blocks.json", import.meta.url), "utf8"));
const digest = (tensor) => createHash("sha256").update(tensor.toBytes()).digest("hex").slice(0, 32);
const assertSame = (actual, expected) => assert.ok(actual.dtype === expected.dtype && actual.equal(expected));

for (const [dtype, [size, length]] of Object.entries(FORMATS)) {
  test(`${dtype}: reads bit for bit as Python's gguf does`, () => {
    assert.equal(digest(randomBlocks(dtype, [8192]).dequantize()), reference.read[dtype]);
  });

  test(`${dtype}: any view reads as that view of the floats`, () => {
    const blocks = randomBlocks(dtype, [2, 3, 1280]);
    const floats = blocks.dequantize();
    const views = [
      (x) => x.transpose(0, 2),
      (x) => x.narrow(2, 5, 1100),
      (x) => x.slice([[], [null, null, -1], [null, null, -7]]),
      (x) => x.select(2, 37).unsqueeze(2).expand(2, 3, 4),
      (x) => x.view(-1, 10).select(0, 3).select(0, 9),
      (x) => x.narrow(1, 0, 0),
    ];
    for (const view of views) {
      for (const target of ["float32", "float64", "bfloat16", "int4"])
        assertSame(view(blocks).cast(target), view(floats).cast(target));
    }
    assertSame(m.zeros([1280, 3]).t().copy_(blocks.select(0, 1)), floats.select(0, 1));
    assert.equal(blocks.get(1, 2, 77), floats.get(1, 2, 77));
    assert.equal(String(blocks).replace(/,\s+dtype=\w+/, ""), String(floats));
  });

  test(`${dtype}: whole blocks are copied, joined and stored`, () => {
    const blocks = randomBlocks(dtype, [4, 2 * size]);
    const part = blocks.narrow(0, 1, 2).narrow(1, size, size);
    const bytes = blocks.toBytes();
    assert.equal(bytes.length, 8 * length);
    assert.deepEqual(blocks.narrow(0, 1, 1).value, bytes.subarray(2 * length, 4 * length));
    for (const copy of [part.clone(), m.deserialize(part.serialize()), m.fromJSON(JSON.parse(JSON.stringify(part)))]) {
      assert.deepEqual([copy.dtype, copy.shape], [dtype, [2, size]]);
      assert.deepEqual(
        [...copy.toBytes()],
        [3, 5].flatMap((at) => [...bytes.subarray(at * length, (at + 1) * length)]),
      );
    }
    assertSame(m.cat([part, part], 1).dequantize(), part.dequantize().repeat(1, 2));
    const expected = blocks.dequantize().index([0, 0, 1, 2]);
    blocks.narrow(0, 1, 3).copy_(blocks.narrow(0, 0, 3));
    assertSame(blocks.dequantize(), expected);
  });

  test(`${dtype}: indexing gives float32`, () => {
    const table = randomBlocks(dtype, [5, 256]);
    const floats = table.dequantize();
    assertSame(F.embedding([[4, 0, 4]], table), F.embedding([[4, 0, 4]], floats));
    assertSame(table.indexSelect(1, [255, 3]), floats.indexSelect(1, [255, 3]));
    assertRefuses(() => F.embedding([5], table), m.IndexError, /index 5/);
  });
}

test("quantize gives the bytes of Python's gguf, for ties, zeros and tiny scales too", () => {
  const steps = m.tensor(randomBytes(8192, 2)).float().sub(128);
  const sizes = m.arange(256).pow(3).float().repeatInterleave(32);
  const inputs = [
    steps.div(2),
    steps
      .add(0.25)
      .mul(sizes)
      .div(m.tensor([3e6]))
      .add(0),
  ];
  for (const [dtype, digests] of Object.entries(reference.written)) {
    assert.deepEqual(
      inputs.map((values) => digest(m.quantize(values, dtype))),
      digests,
    );
  }
});

test("quantize takes any float and any layout, and keeps a NaN", () => {
  m.manualSeed(1);
  const values = m.randn([192, 128]).bfloat16();
  for (const view of [values, values.t(), values.narrow(0, 7, 150)])
    assert.equal(digest(view.quantize("q4_0")), digest(view.float().contiguous().quantize("q4_0")));
  const weight = m.randn([2, 32], { requiresGrad: true }).quantize("q8_0");
  assert.deepEqual([weight.requiresGrad, weight.isQuantized(), values.isQuantized()], [false, true, false]);
  assert.equal(weight.quantize("q8_0"), weight);
  assert.deepEqual(m.zeros([0, 32]).quantize("q4_0").clone().dequantize().shape, [0, 32]);
  const spoilt = m.ones([64]).indexFill(0, [40], Number.NaN);
  for (const dtype of ["q4_0", "q8_0"]) assert.equal(spoilt.quantize(dtype).dequantize().isnan().sum().item(), 32);
});

test("what would split a block, or write an element, is refused", () => {
  const blocks = randomBlocks("q4_0", [32, 64]);
  assertRefuses(() => m.ones([2, 48]).quantize("q4_0"), m.ShapeError, /\[2, 48\].*multiple of 32/);
  assertRefuses(() => m.ones([256]).quantize("q4_k"), m.DTypeError, /q4_0 and q8_0/);
  assertRefuses(() => m.arange(32).quantize("q4_0"), m.DTypeError, /floating-point/);
  assertRefuses(() => m.frombuffer(new Uint8Array(9), "q4_0"), m.ShapeError, /multiple of 32/);
  for (const view of [blocks.t(), blocks.narrow(1, 2, 32), blocks.view(-1, 16)]) {
    assertRefuses(() => view.toBytes(), m.ShapeError, /not whole blocks/);
    assertRefuses(() => view.value, m.ValueError, /run of bytes/);
  }
  for (const write of [() => blocks.fill_(0), () => m.ones([32]).cast("q4_0"), () => m.zeros([32], "q8_0")])
    assertRefuses(write, m.DTypeError, /quantize\(\)/);
  for (const read of [() => blocks.add(1), () => blocks.sum(), () => blocks.mul_(2), () => blocks.sort()])
    assertRefuses(read, m.DTypeError, /dequantize\(\)/);
  assertRefuses(() => blocks.requiresGrad_(), m.DTypeError, /frozen/);
});

test("every method gives what it gives for the floats, or a typed error", () => {
  const skipped =
    /^(constructor|dispose|toBytes|serialize|toJSON|data|elementSize|untypedStorage|is[A-Z]|to[A-Z]|_)|_$/;
  const random = /rand|ropout|bernoulli|multinomial|normal|poisson|empty|gumbel/i;
  const methods = Object.entries(Object.getOwnPropertyDescriptors(m.Tensor.prototype));
  const blocks = randomBlocks("q8_0", [32, 32]);
  const floats = blocks.dequantize();
  let agreed = 0;
  for (const [name, { value: method }] of methods) {
    if (typeof method !== "function" || skipped.test(name) || random.test(name)) continue;
    for (const rest of [[], [1], [floats], [0, 1]]) {
      let result;
      try {
        [result] = [method.call(blocks.clone(), ...rest)].flat();
      } catch (error) {
        assert.ok(error instanceof m.MargayError, `${name}: ${error.stack}`);
      }
      if (!(result instanceof m.Tensor)) continue;
      const expected = [method.call(floats.clone(), ...rest)].flat()[0].double();
      const atol = 0.02 * (expected.numel > 0 ? expected.nanToNum().abs().amax().item() : 0);
      assert.ok(m.allclose(result.double(), expected, { atol, equalNan: true }), name);
      agreed++;
    }
  }
  assert.ok(agreed > 40);
});

test("margay/core holds blocks too", () => {
  const blocks = randomBlocks("q5_0", [2, 32]);
  const tensor = new core.Tensor(blocks.toBytes(), [2, 32], "q5_0");
  assert.deepEqual([...tensor.cast("float32").data()], blocks.toFlatArray());
  assert.deepEqual([...tensor.select(0, 1).value], [...blocks.select(0, 1).toBytes()]);
  assert.throws(() => tensor.transpose(0, 1).data(), /not whole blocks/);
  assert.throws(() => new core.Tensor(blocks.toBytes(), [4, 16], "q5_0"), /multiple of 32/);
});
