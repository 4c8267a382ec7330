import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

test("ops on a placeholder record, and run again after each bind", async () => {
  const x = m.placeholder([2, 2], { name: "x" });
  const y = x
    .mul(2)
    .add(m.tensor([1, 2]))
    .sum(0);
  assert.deepEqual([y.shape, y.dtype, x.hasData, y.hasData], [[2], "float32", false, false]);
  assert.equal(String(x), 'tensor(..., size=(2, 2), name="x")');
  assertRefuses(() => y.eval(), m.ValueError, /^eval: the placeholder "x" has no data/);
  assertRefuses(() => y.val(), m.ValueError, /bind/);
  assertRefuses(() => x.matmul(m.ones([3])), m.ShapeError, /matmul/);
  assert.equal(
    x.bind([
      [1, 2],
      [3, 4],
    ]),
    x,
  );
  const first = y.eval();
  assert.deepEqual([first.val(), y.hasData, String(y)], [[10, 16], true, "tensor([10., 16.])"]);
  x.bind(Float32Array.of(0, 0, 0, 1));
  assert.deepEqual(
    [y.val(), [...(await y.data())], y.eval().val(), first.val()],
    [
      [2, 6],
      [2, 6],
      [2, 6],
      [10, 16],
    ],
  );
  x.bind(
    m.tensor([
      [1, 0],
      [2, 0],
    ]).T,
  );
  assert.deepEqual(
    [x.T.val(), y.get(1), x.eval().add_(1).val(), x.val()],
    [
      [
        [1, 0],
        [2, 0],
      ],
      8,
      [
        [2, 3],
        [1, 1],
      ],
      [
        [1, 2],
        [0, 0],
      ],
    ],
  );
});

test("an ordinary tensor has data, and is its own value", () => {
  const t = m.ones([1]);
  assert.deepEqual([t.hasData, t.eval() === t], [true, true]);
});

test("bad data and misuse are refused", () => {
  const x = m.placeholder([2, 3], "int32");
  assertRefuses(() => x.bind([1, 2]), m.ShapeError, /\[2\] to a placeholder of shape \[2, 3\]/);
  assertRefuses(() => x.bind(m.ones([3, 2], "int32")), m.ShapeError, /\[3, 2\]/);
  assertRefuses(() => x.bind(m.ones([2, 3])), m.DTypeError, /float32/);
  for (const other of [x.add(1), x.T, m.ones([1])])
    assertRefuses(() => other.bind([1]), m.ValueError, /only a placeholder/);
  assertRefuses(() => x.add_(1), m.ValueError, /clone/);
  assertRefuses(() => x.bind([1, 2, 3, 4, 5, 6]).value, m.ValueError, /eval/);
  assert.equal(
    m
      .jit((y) => y.mul(2).add(x))(m.ones([1]))
      .get(1, 2),
    8,
  );
  assertRefuses(() => m.traceGraph((y) => y.add(x), m.ones([1])), m.ValueError, /lazy tensor/);
  assert.deepEqual(
    m
      .jit((y) => y.sum())(x)
      .val(),
    21,
  );
});

test("joins and writes in place keep their order", () => {
  const x = m.placeholder([2]);
  const y = x.clone();
  const before = y.mul(10);
  y.narrow(0, 1, 1).add_(5);
  const ordinary = m.tensor([100, 200]);
  const old = ordinary.add(x);
  ordinary.sub_(y);
  const joined = m.cat([m.ones([1]), before, y, old, ordinary]);
  assert.deepEqual(
    [
      [1, 2],
      [3, 4],
    ].map((data) => [x.bind(data), joined.val()][1]),
    [
      [1, 10, 20, 1, 7, 101, 202, 99, 193],
      [1, 30, 40, 3, 9, 103, 204, 97, 191],
    ],
  );
});

test("a model's weights are read at each evaluation, and gradients are lazy too", () => {
  const layer = new m.nn.Linear(3, 2);
  const x = m.placeholder([4, 3], { requiresGrad: true });
  const loss = layer.forward(x).tanh().sum();
  const [grad] = m.autograd.grad(loss, x);
  for (let round = 0; round < 2; round++) {
    const data = m.randn([4, 3], { requiresGrad: true });
    const expected = layer.forward(data).tanh().sum();
    x.bind(data);
    assertClose(loss, expected);
    assertClose(grad.eval(), m.autograd.grad(expected, data)[0]);
    m.noGrad(() => layer.weight.mul_(2));
    assertClose(loss, layer.forward(data).tanh().sum());
  }
});

test("a check on elements is made at evaluation, and a long chain is no trouble", () => {
  const p = m.placeholder([1]);
  const loss = m.nn.functional.binaryCrossEntropy(p, m.ones([1]));
  assertRefuses(() => [p.bind([2]), loss.eval()], m.ValueError, /between 0 and 1/);
  let sum = p;
  for (let step = 0; step < 20000; step++) sum = sum.add(1);
  assert.equal(sum.item(), 20002);
});
