// The float32 kernels that have ways of their own for large or special shapes, against other routes to the same result.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose } from "../../support/assert.mjs";

const F = m.nn.functional;
m.manualSeed(3);
/** Small whole numbers, whose sums are exact in any order. */
const whole = (...shape) => m.randint(-4, 5, shape).float();

function assertSame(actual, expected, label) {
  assert.deepEqual(actual.shape, expected.shape, label);
  assert.ok(actual.double().equal(expected.double()), label);
}

test("each way of multiplying matches integer products", () => {
  const sizes = [1, 2, 3, 4, 5, 16, 17, 64, 67, 200, 301];
  for (let round = 0; round < 250; round++) {
    const [rows, depth, columns] = m
      .randint(0, sizes.length, [3])
      .val()
      .map((at) => sizes[at]);
    const a = round % 4 === 0 ? whole(depth, rows).t() : whole(rows, depth);
    const b = round % 2 === 0 ? whole(depth, columns) : whole(columns, depth).t();
    const [dtype, bias] = [round % 5 === 0 ? "float64" : "float32", whole(columns)];
    const product = F.linear(a.cast(dtype), b.t().cast(dtype), bias.cast(dtype));
    assertSame(product, a.long().matmul(b.long()).add(bias), `${[round, rows, depth, columns]}`);
  }
  for (const [rows, depth, columns] of [
    [2, 9001, 7],
    [40, 2501, 6],
    [1, 19, 5003],
    [4, 21, 1101],
  ]) {
    const [a, b] = [whole(rows, depth), whole(depth, columns)];
    for (const laid of [b, b.t().contiguous().t()]) assertSame(a.matmul(laid), a.long().matmul(b.long()));
  }
});

test("an infinity in a dot product's last, overlapping vector is counted once", () => {
  const [a, b] = [m.ones([2, 17]), m.ones([5, 17])];
  b.select(0, 1).select(0, 14).fill_(Infinity);
  assertClose(a.matmul(b.t()).select(0, 0), [17, Infinity, 17, 17, 17]);
});

/** A convolution's result and the gradient of its input, in a dtype. */
function convolved(dtype, [x, w, bias], ...settings) {
  const input = x.cast(dtype).detach().requiresGrad_();
  const result = F.conv2d(input, w.cast(dtype), bias.cast(dtype), ...settings);
  const grad = m.arange(result.numel).remainder(5).reshape(result.shape).cast(dtype);
  return [result, ...m.autograd.grad(result, [input], { gradOutputs: [grad] })];
}

function assertConvolves(inputs, ...settings) {
  const [narrow, wide] = ["float32", "float64"].map((dtype) => convolved(dtype, inputs, ...settings));
  for (const at of [0, 1]) assertSame(narrow[at], wide[at], JSON.stringify([inputs[0].shape, settings]));
}

test("3 by 3 convolutions match float64 at every edge and padding", () => {
  for (const padding of [0, 1, 2, [2, 0]]) {
    for (const width of [8, 9, 14, 15, 16, 23]) {
      assertConvolves([whole(3, 9, 9 + (width % 2), width), whole(10, 9, 3, 3), whole(10)], 1, padding);
    }
  }
});

test("a 3 by 3 convolution keeps an infinity, and keeps it in its place", () => {
  const x = m.ones([1, 8, 16, 16]);
  x.select(0, 0).select(0, 0).select(0, 5).select(0, 5).fill_(Infinity);
  const y = F.conv2d(x, m.ones([8, 8, 3, 3]), null, 1, 1);
  assert.deepEqual([y.eq(Infinity).sum().item(), y.isnan().sum().item()], [72, 0]);
});

test("depthwise convolutions match float64 for any stride, padding and dilation", () => {
  for (const [side, kernel, stride, padding, dilation, each] of [
    [9, 3, 1, 1, 1, 1],
    [3, 3, 1, 0, 1, 2],
    [10, 3, 2, 1, 1, 1],
    [11, 5, 3, 4, 2, 2],
    [2, 1, 3, 2, 1, 1],
    [17, 2, [1, 2], [0, 3], [3, 1], 1],
  ]) {
    const inputs = [whole(2, 3, side, side + 1), whole(3 * each, 1, kernel, kernel), whole(3 * each)];
    assertConvolves(inputs, stride, padding, dilation, 3);
  }
});

test("long reductions that are cut into parts miss no element", () => {
  const x = whole(3, 517, 211);
  const total = x
    .flatten()
    .val()
    .reduce((sum, value) => sum + value);
  assert.deepEqual([x.sum().item(), x.int().sum().item(), x.flip([1]).mT.sum().item()], [total, total, total]);
  assertSame(x.sum([0, 1]), m.ones([3 * 517]).matmul(x.view(-1, 211)));
  assertSame(x.sum([1, 2]), x.view(3, -1).matmul(m.ones([517 * 211])));
  assertClose(x.mean(), [total / x.numel]);
  x.select(0, 2).select(0, 516).select(0, 210).fill_(9);
  assert.deepEqual([x.amax().item(), x.amax([0, 1]).get(210)], [9, 9]);
});

test("softmax over short rows matches float64, and keeps a NaN in its own row", () => {
  for (const length of [1, 3, 10, 15]) {
    const x = whole(7, length).mul(5);
    x.select(0, 2).select(0, 0).fill_(Number.NaN);
    x.select(0, 6).select(0, 0).fill_(-Infinity);
    for (const op of ["softmax", "logSoftmax"]) assertClose(x[op](1), x.double()[op](1));
  }
});

test("a large transposed operand and 32-bit products give what their plain forms give", () => {
  const [x, y] = [whole(300, 260), whole(260, 300)];
  assertSame(x.t().sub(y), x.t().contiguous().sub(y));
  const [a, b] = [x.int().mul(70_001), y.int().mul(50_003)];
  assertSame(a.matmul(b), a.long().matmul(b.long()).int());
});

test("large transposed copies put every element in its place", () => {
  for (const dtype of ["float32", "float64", "int16", "uint8"]) {
    const [rows, columns] = [m.arange(259).unsqueeze(1), m.arange(531)];
    const copy = rows.mul(7).add(columns).cast(dtype).t().contiguous();
    assertSame(copy, columns.unsqueeze(1).add(rows.view(-1).mul(7)).cast(dtype), dtype);
  }
});
