// The float32 kernels of LSTMs and GRUs, against the same layers in float64, which are made of separate ops.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose } from "../../support/assert.mjs";

/** The output, the gradients, and the gradients of those. */
function outcomes(layer, input) {
  const leaves = [input.detach().requiresGrad_(), ...layer.parameters()];
  const [output, state] = layer.forward(leaves[0]);
  const loss = output.sin().sum().add([state].flat().at(-1).square().sum());
  const fast = m.autograd.grad(loss, leaves, { retainGraph: true });
  const recorded = m.autograd.grad(loss, leaves, { createGraph: true });
  const second = m.autograd.grad(m.stack(recorded.map((grad) => grad.square().sum())).sum(), leaves);
  return [output, ...fast, ...recorded, ...second].map((x) => x.detach().double());
}

for (const [name, options] of [
  ["LSTM", {}],
  ["LSTM", { projSize: 2 }],
  ["GRU", {}],
  ["GRU", { bias: false }],
]) {
  test(`${name} ${JSON.stringify(options)} agrees at both orders, for any width`, () => {
    m.manualSeed(0);
    for (const [width, shape] of [
      [3, [4, 2]],
      [8, [3, 2, 2]],
      [70, [2, 3, 2]],
    ]) {
      const [layer, input] = [new m.nn[name](2, width, { bidirectional: true, ...options }), m.randn(shape)];
      const actual = outcomes(layer, input);
      for (const [at, expected] of outcomes(layer.to("float64"), input.double()).entries())
        assertClose(actual[at], expected, { rtol: 1e-4, atol: 1e-4 * (1 + expected.abs().amax().item()) });
    }
  });
}

test("a sweep's gradients are right against differences, under vmap, and in a checkpoint", () => {
  m.manualSeed(1);
  const layer = new m.nn.LSTM(2, 3, { projSize: 2, dtype: "float64" });
  const x = m.randn([3, 2, 2], { dtype: "float64" });
  const run = (weightHhL0, input = x) => m.functionalCall(layer, { weightHhL0 }, [input])[0];
  assert.ok(m.autograd.gradgradcheck((weight) => run(weight), [layer.weightHhL0]));
  layer.to("float32");
  const [weight, samples] = [layer.weightHhL0.detach(), x.float().transpose(0, 1)];
  const gradOf = m.grad((w, input) => run(w, input).square().sum());
  assertClose(
    m.vmap((input) => gradOf(weight, input))(samples),
    m.stack([...samples].map((input) => gradOf(weight, input))),
  );
  const grads = [(f) => f(), m.autograd.checkpoint].map(
    (call) =>
      m.autograd.grad(
        call(() => layer.forward(x.float())[0].sum()),
        layer.weightHhL0,
      )[0],
  );
  assertClose(...grads);
});
