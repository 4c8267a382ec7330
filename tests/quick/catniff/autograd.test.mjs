import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { Tensor } from "margay/catniff";
import { assertRefuses } from "../../support/assert.mjs";
import { assertIs, assertNear, gradOf, leaf, make, withFlag } from "./support.mjs";

test("backward starts from ones, and gives every reached tensor a grad", () => {
  const [x, scale, constant] = [leaf([1, 2]), leaf(3, "float64"), make([1, 1])];
  const product = x.mul(scale);
  const root = product.add(constant).square();
  assert.deepEqual(
    [product.children.length, product.children[0] === x, product.children[1] === scale],
    [2, true, true],
  );
  assert.equal(constant.add(x).children[0], x);
  assert.equal(root.backward(), undefined);
  assertIs(root.grad, [1, 1], "float64");
  assertIs(product.grad, [8, 14], "float64");
  assertIs(x.grad, [24, 42]);
  assertIs(scale.grad, 36, "float64");
  assert.deepEqual([constant.backward(), constant.grad, x.grad.requiresGrad], [undefined, undefined, false]);
  assertRefuses(() => root.backward(constant), m.ValueError, /zeroGrad/);
});

test("each grad is dense and has its own storage", () => {
  const [a, b] = [leaf([1, 2]), leaf([3, 4])];
  const total = a.add(b);
  const copy = total.clone();
  copy.sum().backward();
  for (const [at, tensor] of [total, copy, a, b].entries()) tensor.grad.value[1] += at + 1;
  assert.deepEqual(
    [total, copy, a, b].map(({ grad }) => [...grad.value]),
    [
      [1, 2],
      [1, 3],
      [1, 4],
      [1, 5],
    ],
  );
  assert.equal(total.grad, total.grad);
});

test("a pass drops the grads that it reaches, unless told to add", () => {
  const [x, other] = [leaf(1), leaf(1)];
  const middle = x.mul(2);
  const y = middle.mul(3);
  other.mul(5).backward();
  y.backward();
  const first = x.grad;
  y.backward({ zeroGrad: false });
  assert.deepEqual(
    [x, middle, other].map(({ grad }) => grad.val()),
    [12, 6, 5],
  );
  middle.square().backward();
  assert.deepEqual([x.grad.val(), y.grad.val(), first.val()], [8, 2, 6]);
  x.grad = make(100);
  y.backward({ zeroGrad: false });
  assertIs(x.grad, 106);
  for (const tensor of [x, middle]) {
    delete tensor.grad;
    assert.equal(tensor.grad, undefined);
  }
  y.backward({ zeroGrad: false });
  assertIs(x.grad, 6);
  x.grad = undefined;
  assert.equal(x.grad, undefined);
});

test("requiresGrad can be assigned at any time", () => {
  const x = make([2]);
  const early = x.view([1, 1]);
  x.requiresGrad = true;
  assert.equal(early.requiresGrad, false);
  const frozen = x.mul(3);
  frozen.requiresGrad = false;
  const y = frozen.mul(x);
  y.backward();
  assert.deepEqual([x.grad.val(), frozen.grad], [[6], undefined]);
  x.grad = undefined;
  x.requiresGrad = false;
  y.backward();
  assert.equal(x.grad, undefined);
  assertIs(
    gradOf((counts) => counts.mul(make([3])), [1], "int32"),
    [3],
    "int32",
  );
});

test("noGrad silences backward, and ops are still recorded", () => {
  const x = leaf(2);
  x.mul(5).backward();
  const y = withFlag("noGrad", () => x.square());
  withFlag("noGrad", () => y.backward());
  assertIs(x.grad, 5);
  y.backward();
  assertIs(x.grad, 4);
  assert.equal(m.noGrad(() => x.square()).requiresGrad, false);
});

test("with createGraph, each backward gives the next derivative", () => {
  withFlag("createGraph", () => {
    const x = leaf(2);
    x.pow(3).backward();
    for (const derivative of [12, 12, 6, 0, 0]) {
      assertIs(x.grad, derivative);
      x.grad.backward();
    }
    const [w, input] = [leaf(3), leaf(5)];
    w.mul(input).backward();
    input.grad.backward();
    assert.deepEqual([input.grad.val(), w.grad.val()], [0, 1]);
  });
  const [w, x] = [leaf(3), leaf(2)];
  withFlag("createGraph", () => w.mul(x).square().backward());
  x.grad.square().backward();
  assertIs(w.grad, 2 * 36 * 24);
  assert.equal(w.grad.requiresGrad, false);
});

test("second derivatives pass through every op that moves elements", () => {
  for (const [move, expected] of [
    [(x) => x.slice([[1]]), [0, 12, 18]],
    [(x) => x.chunk(2)[0], [6, 12, 0]],
    [(x) => x.index([0, 0]), [12, 0, 0]],
    [(x) => x.pad([1, -1]), [6, 12, 0]],
    [(x) => x.unfold(0, 2, 1), [6, 24, 18]],
    [(x) => x.sort(0, true), [6, 12, 18]],
    [(x) => x.view([1, 1, 1, 3]).conv2d([[[[1]]]]), [6, 12, 18]],
    [(x) => x.view([3, 1]).prod(1), [6, 12, 18]],
  ]) {
    const x = leaf([1, 2, 3]);
    withFlag("createGraph", () => move(x).pow(3).backward());
    x.grad.backward();
    assertIs(x.grad, expected);
  }
});

test("a gradient is taken at the values of the forward pass", () => {
  const x = leaf([3]);
  const y = x.square();
  x.replace([10]);
  y.backward();
  assertIs(x.grad, [6]);
});

test("a chain of 20,000 ops works, with a hand-made node in it too", () => {
  const x = leaf(1);
  let y = x;
  for (let step = 0; step < 20_000; step++) y = y.add(x);
  y.backward();
  assertIs(x.grad, 20_001);
  const top = new Tensor(0, { requiresGrad: true, children: [y], gradFn: () => Tensor.addGrad(y, top.grad.mul(2)) });
  top.backward();
  assertIs(x.grad, 40_002);
});

test("gradFn sends a grad to the children, and no further", () => {
  const x = leaf([2]);
  const square = x.square();
  const y = square.mul(x);
  y.grad = make([10]);
  y.gradFn();
  assert.deepEqual([square.grad.val(), x.grad.val()], [[20], [40]]);
  square.gradFn();
  assertIs(x.grad, [120]);
  y.backward();
  assertIs(x.grad, [12]);
});

test("a node can be made by hand, in any order", () => {
  const x = leaf([1, 2]);
  const input = x.mul(3);
  const custom = make([5, 5]);
  custom.requiresGrad = true;
  const y = custom.square().add(input);
  custom.gradFn = () => Tensor.addGrad(input, custom.grad.mul(input));
  custom.children.push(input);
  y.backward();
  assertIs(x.grad, [93, 183]);
  assert.equal(input.grad.requiresGrad, false);
  y.backward({ zeroGrad: false });
  assertIs(x.grad, [186, 366]);

  const rounded = x.round();
  rounded.gradFn = () => Tensor.addGrad(x, rounded.grad);
  rounded.mul(4).backward();
  assertIs(x.grad, [4, 4]);

  const [watched, seen] = [x.square(), []];
  const { gradFn } = watched;
  watched.gradFn = () => seen.push(watched.grad.val(), gradFn());
  watched.mul(5).backward();
  assert.deepEqual(
    [seen[0], x.grad.val()],
    [
      [5, 5],
      [10, 20],
    ],
  );

  input.children = [];
  input.mul(7).backward();
  assert.deepEqual(
    [input.grad.val(), x.grad.val()],
    [
      [7, 7],
      [10, 20],
    ],
  );
});

test("addGrad sums down, casts and adds", () => {
  const x = leaf([[1], [1]], "float64");
  Tensor.addGrad(x, Tensor.ones([4, 2, 3]));
  Tensor.addGrad(x, make(1));
  assertIs(x.grad, [[13], [13]], "float64");
  assertRefuses(() => Tensor.addGrad(x, Tensor.ones([3, 1])), m.ShapeError, /^addGrad/);
});

test("custom elementwise ops", () => {
  const mapped = Tensor.elementWiseSelf(leaf([[1, 2]]).t(), (value) => value * 10);
  assertIs(mapped, [[10], [20]]);
  assert.equal(mapped.requiresGrad, false);
  assertIs(
    Tensor.elementWiseAB(make([[1], [2]], "uint8"), make([1, 5], "int8"), (a, b) => a - b),
    [
      [0, -4],
      [1, -3],
    ],
    "int8",
  );
  const seen = [];
  const cube = (x) =>
    x.elementWiseSelfDAG(
      (value) => value ** 3,
      (self, outGrad) => {
        seen.push(self);
        return outGrad.mul(self.square().mul(3));
      },
    );
  assertIs(
    gradOf((x) => cube(x).sum(), [1, 2]),
    [3, 12],
  );
  const x = leaf([1, 2]);
  withFlag("createGraph", () => cube(x).backward());
  x.grad.backward();
  assertIs(x.grad, [6, 12]);
  assert.deepEqual(
    seen.map((self) => [self.requiresGrad, self.val()]),
    [
      [false, [1, 2]],
      [true, [1, 2]],
    ],
  );
  assertIs(
    gradOf((y) => y.elementWiseSelfDAG(Math.sin), [1]),
    [0],
  );
  const other = leaf(5);
  const product = x.elementWiseABDAG(
    other,
    (a, b) => a * b,
    (_, b, grad) => grad.mul(b),
    (a, _, grad) => grad.mul(a),
  );
  product.backward();
  assert.deepEqual([product.val(), x.grad.val(), other.grad.val()], [[5, 10], [5, 5], 3]);
  assertNear(
    gradOf((y) => y.elementWiseABDAG(2, Math.hypot), [1]),
    [0],
  );
  assertRefuses(() => x.elementWiseSelfDAG(Math.sin, () => 1).backward(), m.ValueError, /must return a tensor/);
});
