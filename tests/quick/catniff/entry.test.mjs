// The entry point, and how it stands to `margay`.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { test } from "node:test";
import * as m from "margay";
import * as catniff from "margay/catniff";
import { assertClose } from "../../support/assert.mjs";
import { assertIs, leaf, make, withFlag } from "./support.mjs";

const { Tensor, nn, Optim, LRScheduler } = catniff;

test("the exports are catniff's, by import and by require", () => {
  const { state, ...layers } = nn;
  const classes = { ...layers, ...Optim, ...LRScheduler };
  assert.equal(Object.keys(classes).length, 21);
  const others = ["Tensor", "nn", "Optim", "LRScheduler", "TypedArray", "dtypeHiearchy"];
  assert.deepEqual(Object.keys(catniff).sort(), [...Object.keys(classes), ...others].sort());
  for (const [name, Class] of Object.entries(classes)) assert.deepEqual([catniff[name], Class.name], [Class, name]);
  assert.deepEqual([Tensor.name, m.nn.Linear.name, m.Optim.Adam.name], ["Tensor", "Linear", "Adam"]);
  assert.deepEqual(Object.keys(state), ["getParameters", "getStateDict", "loadStateDict", "moveParameters"]);
  assert.equal(createRequire(import.meta.url)("margay/catniff").Tensor, Tensor);
});

test("margay keeps PyTorch's conventions beside it", () => {
  const x = m.tensor([2.5, -2.5], { requiresGrad: true });
  assert.deepEqual(
    [x.round().val(), x.var().item(), x.gt(0).dtype, x.max(0).indices.dtype],
    [[2, -2], 12.5, "bool", "int64"],
  );
  withFlag("noGrad", () => [1, 2].map(() => x.sum().backward()));
  assertClose(x.grad, [2, 2]);
  assert.ok(
    !(x.grad instanceof Tensor) && !("children" in x) && !("training" in m.Tensor) && !("backends" in m.Tensor),
  );
  assert.throws(() => x.backward(), m.AutogradError);
  assert.match(`${x}`, /requires_grad/);
});

test("margay's functions accept its tensors, and gradients cross in both directions", () => {
  const x = leaf([1, 2]);
  assert.ok(x instanceof m.Tensor);
  const hidden = x.mul(3);
  const foreign = m.square(hidden);
  assert.ok(!(foreign instanceof Tensor));
  make([1, 1]).mul(foreign).backward();
  assertIs(hidden.grad, [6, 12]);
  assertIs(x.grad, [18, 36]);
  foreign.sum().backward();
  assertIs(x.grad, [36, 72]);
});

test("margay's other methods give catniff's tensors", () => {
  const x = leaf([
    [3, 1],
    [2, 4],
  ]);
  const running = x.cumsum(1);
  assertIs(running.max(1), [4, 6]);
  running.backward();
  assertIs(x.grad, [
    [2, 1],
    [2, 1],
  ]);
  const { values, indices } = x.kthvalue(1);
  assertIs(values, [1, 2]);
  assertIs(indices, [1, 0], "int64");
  assertIs(x.unbind(1)[1], [1, 4]);
  assertIs(x.T, [
    [3, 2],
    [1, 4],
  ]);
  assertIs([...x][1], [2, 4]);
  assertIs(
    x.map((value) => value * 2),
    [
      [6, 2],
      [4, 8],
    ],
  );
  const data = new Float32Array([1, 2]);
  const shared = make(data);
  assert.equal(shared.add_(1), shared);
  assert.deepEqual([[...data], shared.get(1)], [[2, 3], 3]);
});

test("a subclass can add fields and override methods", () => {
  class Tagged extends Tensor {
    tag = "mine";
    add(other) {
      return super.add(other).neg();
    }
  }
  const x = new Tagged([1, 2], { requiresGrad: true });
  assertIs(x.add(1), [-2, -3]);
  assertIs(x.sum().add(x), [4, 5]);
  x.add(1).backward();
  assert.deepEqual([x.tag, x.grad.val()], ["mine", [-1, -1]]);
});
