import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const leaf = (data, dtype) => m.tensor(data, { dtype, requiresGrad: true });

test("gradients accumulate in leaves, with the leaf's shape and dtype", () => {
  const [w, b] = [leaf([[1], [2]]), leaf(3, "float64")];
  const inner = w.mul(m.tensor([1, 10, 100])).mul(b);
  inner.sum().backward({ retainGraph: true });
  inner.backward(m.ones([2, 3]));
  assert.deepEqual(
    [w.grad.val(), w.grad.dtype, b.grad.val(), b.grad.dtype],
    [[[666], [666]], "float32", 666, "float64"],
  );
  assert.deepEqual([inner.grad, inner.isLeaf, w.isLeaf, inner.gradFn.name], [undefined, false, true, "MulBackward"]);
  assertRefuses(() => inner.sum().backward(), m.AutogradError, /retainGraph/);
});

test("two leaves never share one gradient, nor a leaf the caller's", () => {
  const [a, b, start] = [leaf([1, 2]), leaf([3, 4]), m.ones([2])];
  a.add(b).backward(start);
  a.grad.mul_(5);
  assert.deepEqual(
    [a.grad.val(), b.grad.val(), start.val()],
    [
      [5, 5],
      [1, 1],
      [1, 1],
    ],
  );
});

test("grad works to any order, leaves the grad fields alone, and knows unused inputs", () => {
  const [x, unused] = [leaf(2), leaf(1)];
  const derivatives = [x.pow(5)];
  for (let order = 0; order < 4; order++)
    derivatives.push(m.autograd.grad(derivatives.at(-1), x, { createGraph: true })[0]);
  assertClose(
    derivatives.map((derivative) => derivative.item()),
    [32, 80, 160, 240, 240],
  );
  assert.equal(x.grad, undefined);
  assertRefuses(() => m.autograd.grad([x.exp()], [x, unused]), m.AutogradError, /allowUnused/);
  assert.equal(m.autograd.grad([x.exp()], [x, unused], { allowUnused: true })[1], null);
});

test("noGrad records nothing, lets a leaf change, and ends with an error too", () => {
  const w = leaf([1, 2]);
  assert.equal(m.noGrad(() => w.mul(2)).requiresGrad, false);
  assert.equal(m.noGrad(() => m.enableGrad(() => w.mul(2))).requiresGrad, true);
  assertRefuses(() => w.sub_(1), m.AutogradError, /leaf.*noGrad/);
  assertRefuses(() => w.select(0, 0).zero_(), m.AutogradError, /view of a leaf/);
  assert.throws(() => m.noGrad(() => w.sub_(1).view(7)), m.ShapeError);
  assert.deepEqual([w.val(), m.isGradEnabled()], [[0, 1], true]);
  assertRefuses(() => w.mul(2).backward(), m.AutogradError, /starting gradient/);
  assertRefuses(() => m.ones([]).backward(), m.AutogradError, /does not require a gradient/);
});

test("an in-place change to a saved tensor is an error, and to any other is not", () => {
  const w = leaf([1, 2]);
  const saved = w.exp();
  const loss = saved.sum();
  saved.detach().narrow(0, 0, 1).zero_();
  assertRefuses(() => loss.backward(), m.AutogradError, /ExpBackward .*changed in place/);

  const doubled = w.mul(2);
  const total = doubled.add(1).sum();
  doubled.relu_().add_(5);
  total.add(doubled.sum()).backward();
  assert.deepEqual(w.grad.val(), [4, 4]);
});

test("a write to a view of a plain tensor brings the base and its other views into the graph", () => {
  const [base, w] = [m.zeros([2, 2]), leaf([1, 2])];
  const column = base.select(1, 1);
  base.select(0, 0).copy_(w.square());
  assert.deepEqual([base.requiresGrad, column.requiresGrad], [true, true]);
  column.sum().backward();
  assert.deepEqual(w.grad.val(), [0, 4]);
});

test("hooks see and replace gradients, and retainGrad keeps one", () => {
  const [w, seen] = [leaf([1, 2]), []];
  const y = w.mul(3);
  y.retainGrad();
  const handle = y.registerHook((grad) => {
    seen.push(grad);
    return grad.mul(10);
  });
  y.sum().backward({ retainGraph: true });
  handle.remove();
  y.sum().backward();
  assert.deepEqual([seen.map((grad) => grad.val()), y.grad.val(), w.grad.val()], [[[1, 1]], [11, 11], [33, 33]]);
});

test("a graph 200,000 nodes deep does not overflow the stack", () => {
  const x = leaf(1);
  let y = x;
  for (let at = 0; at < 200_000; at++) y = y.add(x);
  y.backward();
  assert.equal(x.grad.item(), 200_001);
});

test("gradcheck finds a wrong gradient at each order", () => {
  const x = leaf([0.5, 1.5], "float64");
  assertRefuses(() => m.autograd.gradcheck((v) => v.mul(v.detach()), [x]), m.AutogradError, /finite differences/);
  const rightAtFirstOrder = (v) =>
    v
      .detach()
      .square()
      .add(v.sub(v.detach()).mul(v.detach().mul(2)));
  assert.equal(m.autograd.gradcheck(rightAtFirstOrder, [x]), true);
  assert.equal(m.autograd.gradgradcheck(rightAtFirstOrder, [x], { raiseException: false }), false);
});

test("a view taken before its base was rebound has a history of its own", () => {
  const [base, w] = [m.zeros([2]), leaf([1, 2])];
  const old = base.view(2);
  base.replace(m.ones([2]));
  old.add_(w).square().sum().backward();
  assert.deepEqual([base.requiresGrad, base.val(), w.grad.val()], [false, [1, 1], [2, 4]]);
});
