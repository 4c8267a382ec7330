import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";

const { nn } = m;

test("hooks run in order around a nested layer, and may replace its input and output", () => {
  const model = new nn.Sequential(new nn.ReLU());
  const seen = [];
  const handles = [
    model[0].registerForwardHook((_, __, output) => output.mul(10)),
    model[0].registerForwardHook((module, [x], output) => seen.push(module === model[0], x.val(), output.val())),
    model[0].registerForwardPreHook((_, [x]) => x.neg()),
  ];
  const x = m.tensor([-1, 2], { requiresGrad: true });
  model.forward(x).sum().backward();
  assert.deepEqual(seen, [true, [1, -2], [10, 0]]);
  assert.deepEqual(x.grad.abs().val(), [10, 0]);
  assert.deepEqual(Object.keys(model[0]), Object.keys(new nn.ReLU()));
  for (const handle of [...handles, ...handles]) handle.remove();
  assert.deepEqual(model.forward(x).val(), [0, 2]);
  assert.equal(Object.hasOwn(model[0], "forward"), false);
});

test("a hook may remove itself, and a forward that is a field comes back", () => {
  class Sum extends nn.Module {
    forward = (a, b) => a.add(b);
  }
  const layer = new Sum();
  const { forward } = layer;
  const once = layer.registerForwardPreHook((_, [a]) => {
    once.remove();
    return [a, a];
  });
  assert.equal(layer.forward(m.tensor(1), m.tensor(5)).item(), 2);
  assert.equal(layer.forward(m.tensor(1), m.tensor(5)).item(), 6);
  assert.equal(layer.forward, forward);
});

test("a copy of a hooked layer computes with its own weights", () => {
  const block = new nn.TransformerEncoderLayer(2, 1, 2);
  const seen = [];
  block.linear1.registerForwardHook((module, _, output) => seen.push(module, output.abs().sum().item()));
  const { linear1 } = new nn.TransformerEncoder(block, 1).layers[0];
  for (const parameter of linear1.parameters()) nn.init.zeros_(parameter);
  linear1.forward(m.ones([2]));
  assert.ok(seen[0] === linear1 && seen[1] === 0);
});

test("a hook must be a function, on a module that has a forward", () => {
  assertRefuses(() => new nn.ReLU().registerForwardHook(1), m.ValueError, /function/);
  assertRefuses(() => new nn.ModuleList().registerForwardHook(() => {}), m.ValueError, /ModuleList has no forward/);
});
