// Products with a quantised or half-precision weight, against float64 ones of the expanded weight.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";
import { FORMATS, randomBlocks } from "./support.mjs";

const F = m.nn.functional;
const weightOf = (dtype, shape) => (dtype in FORMATS ? randomBlocks(dtype, shape) : m.randn(shape).cast(dtype));

/** Whole numbers that reach 127 in every run of 32, which rounding the activations to 8 bits leaves as they are. */
function exactRows(shape) {
  const rows = m.randint(-127, 128, shape).float();
  rows.view(-1, 32).select(1, 5).fill_(-127);
  return rows;
}

function assertProduct(call, operands, tolerance = 1e-5) {
  const [actual, expected] = [call(...operands), call(...operands.map((operand) => operand.double()))];
  assert.deepEqual([actual.dtype, actual.shape], ["float32", expected.shape]);
  const [error, size] = [actual.sub(expected), expected].map((x) => x.abs().amax().item());
  assert.ok(error <= tolerance * size, `${operands.map(({ shape }) => `[${shape}]`)}: off by ${error} of ${size}`);
}

for (const dtype of [...Object.keys(FORMATS), "float16", "bfloat16"]) {
  test(`${dtype}: linear, for any number of rows and outputs`, () => {
    m.manualSeed(0);
    for (const outputs of [1, 3, 21, 139]) {
      const weight = weightOf(dtype, [outputs, 512]);
      for (const rows of [1, 2, 5, 8, 19, 70]) assertProduct(F.linear, [exactRows([rows, 512]), weight]);
      for (const rows of [1, 9]) assertProduct(F.linear, [exactRows([2, rows, 512]), weight, m.randn([outputs])]);
    }
    assertProduct(F.linear, [exactRows([7, 2304]), weightOf(dtype, [70, 2304])]);
  });

  test(`${dtype}: on either side, along either axis, as views and in batches`, () => {
    m.manualSeed(1);
    const weight = weightOf(dtype, [3, 20, 512]);
    const matrix = weight.select(0, 1);
    assertProduct(m.mv, [matrix, exactRows([512])]);
    assertProduct(m.dot, [matrix.select(0, 7), exactRows([512])]);
    assertProduct(m.matmul, [weight, exactRows([6, 512]).t()]);
    assertProduct(m.matmul, [exactRows([2, 1, 4, 512]), weight.transpose(1, 2)]);
    assertProduct(m.matmul, [exactRows([1, 1, 512]), matrix.t().expand(6, 512, 20)]);
    assertProduct(m.matmul, [m.randn([5, 20]), weight]);
    assertProduct(m.matmul, [m.randn([20]), matrix]);
    assertProduct(F.linear, [
      exactRows([6, 256]),
      matrix.slice([
        [null, null, -2],
        [256, 512],
      ]),
    ]);
    assertProduct(F.linear, [m.randn([2, 45]), matrix.narrow(1, 3, 45)]);
    assert.deepEqual(F.linear(m.zeros([0, 512]), matrix).shape, [0, 20]);
  });

  test(`${dtype}: activations of any size are close, and a NaN stays in its row`, () => {
    m.manualSeed(2);
    const weight = weightOf(dtype, [24, 256]);
    for (const rows of [2, 12]) {
      const x = m.randn([rows, 256]).mul(m.randn([8]).mul(3).exp().repeatInterleave(32));
      for (const size of [0, 1e-20, 1, 1e20]) assertProduct(F.linear, [x.mul(size), weight], 0.02);
      x.select(0, 1).select(0, 99).fill_(Number.NaN);
      assert.deepEqual(F.linear(x, weight).isnan().sum(1).val().slice(0, 2), [0, 24]);
    }
  });

  test(`${dtype}: the gradient flows through the weight to the input`, () => {
    m.manualSeed(3);
    const [weight, x, grad] = [weightOf(dtype, [300, 256]), m.randn([2, 3, 256]), m.randn([2, 3, 300])];
    const [through, expected] = [weight, weight.float()].map((w) => {
      const input = x.clone().requiresGrad_();
      F.linear(input, w).backward(grad);
      return input.grad;
    });
    assertClose(through, expected, { atol: 1e-5 * expected.abs().amax().item() });
  });
}

test("a half-precision weight and bias get gradients in their own dtype", () => {
  const [weight, bias] = [m.ones([2, 3], "bfloat16").requiresGrad_(), m.ones([2], "bfloat16").requiresGrad_()];
  F.linear(m.tensor([[1, 2, 3]]), weight, bias)
    .sum()
    .backward();
  assert.deepEqual([weight.grad.dtype, weight.grad.val()[1], bias.grad.val()], ["bfloat16", [1, 2, 3], [1, 1]]);
  const x = m.ones([2], "float64").requiresGrad_();
  x.dequantize().sum().backward();
  assert.deepEqual(x.grad.val(), [1, 1]);
});

test("the extremes of a half-precision weight count exactly", () => {
  for (const dtype of ["float16", "bfloat16"]) {
    const values = m.tensor([2 ** -24, -(2 ** -15), 65280, -Infinity, Number.NaN]);
    const weight = m.zeros([5, 40]);
    weight.select(1, 11).copy_(values);
    assert.deepEqual(m.mv(weight.cast(dtype), m.ones([40])).val(), values.val());
  }
});

test("two narrow operands give float32, and float64 is refused", () => {
  const weight = randomBlocks("q4_0", [8, 64]);
  assertProduct(F.linear, [randomBlocks("q8_0", [2, 64]), weight], 0.02);
  assertProduct(F.linear, [exactRows([2, 64]).half(), weight]);
  assert.equal(m.mv(weight, new Array(64).fill(1)).dtype, "float32");
  assertRefuses(() => F.linear(m.ones([64], "float64"), weight), m.DTypeError, /float64 and q4_0/);
  assertRefuses(
    () =>
      m
        .ones([2])
        .half()
        .dot(m.ones([2]).bfloat16()),
    m.DTypeError,
    /float16 and bfloat16/,
  );
});

test("the largest levels against the largest activations overflow nothing", () => {
  for (const [dtype, [size, length, scales]] of Object.entries(FORMATS)) {
    for (const byte of [0x00, 0x7f, 0x80, 0xff]) {
      const block = new Uint8Array(length).fill(byte);
      for (const at of scales) block.set([0x00, 0x3c], at);
      if (dtype === "mxfp4") block[0] = 128;
      const weight = m.frombuffer(block, dtype).view(1, size);
      for (const rows of [1, 4])
        for (const x of [1, -1]) assertProduct(F.linear, [m.ones([rows, size]).mul(x), weight]);
    }
  }
});

if (process.env.MARGAY_SIMD === undefined) {
  test("all of this holds with plain SIMD too", () => {
    const { NODE_TEST_CONTEXT, ...inherited } = process.env;
    execFileSync(process.execPath, [fileURLToPath(import.meta.url)], { env: { ...inherited, MARGAY_SIMD: "simd128" } });
  });
}
