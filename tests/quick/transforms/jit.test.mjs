// The transforms and custom ops with `jit` and lazy tensors.
import assert from "node:assert/strict";
import { afterEach, test } from "node:test";
import * as m from "margay";
import { assertClose } from "../../support/assert.mjs";

const F = m.nn.functional;
const features = (w, x) => m.cat([F.conv1d(x, w).tanh().flatten(), F.pad(x, [1, 0]).flatten()]);
const loss = (w, x) => features(w, x).square().sum();

m.defineOp("cube", {
  forward: ([x], output) => output.set(x.map((value) => value ** 3)),
  backward: (grad, [x]) => grad.mul(x.square()).mul(3),
});
const cube = (x) => m.customOp("cube", x);
const clipped = m.customVjp(m.exp, (grad, _, output) => grad.mul(output).clamp(-1, 1));

afterEach(() => m.useKernels("default"));

/** Each takes a way to wrap the innermost function. */
const CALLS = {
  grad: (wrap) => (w, x) => m.valueAndGrad(wrap(loss), [0, 1])(w, x).flat(),
  vjp: (wrap) => (w, x) => m.vjp(wrap(features), w, x)[1](features(w, x)),
  jvp: (wrap) => (w, x) => m.jvp(wrap(features), [w, x], [w, x]),
  "vmap of grad": (wrap) => m.vmap(m.grad(wrap(loss), [0, 1]), [null, 0]),
  "grad of vmap": (wrap) => m.grad((w, x) => m.vmap(wrap(loss), [null, 0])(w, x).sum(), [0, 1]),
  hessian: (wrap) => (w, x) => [m.hessian(wrap(loss))(w, x)],
  customOp: (wrap) => (w, x) => [wrap(cube)(w.mT), m.vmap(m.grad((row) => wrap(cube)(row).sum()))(x)],
  customVjp: (wrap) => (_, x) => [m.grad((x) => wrap(clipped)(x).sum())(x)],
};

for (const [name, make] of Object.entries(CALLS)) {
  test(`${name}: inside jit its traces are reused, and around jit it is right`, () => {
    m.manualSeed(0);
    const eager = make((fn) => fn);
    const inside = m.jit(eager);
    for (const fn of [inside, make(m.jit)]) {
      for (let round = 0; round < 3; round++) {
        const inputs = [m.randn([2, 1, 3]), m.randn([4, 1, 5])];
        const [actual, expected] = [fn(...inputs), eager(...inputs)];
        for (const [at, value] of expected.entries()) assertClose(actual[at], value, { rtol: 1e-4, atol: 1e-4 });
      }
    }
    const { traces } = inside;
    inside(m.randn([2, 1, 3]), m.randn([4, 1, 5]));
    assert.equal(inside.traces, traces);
  });
}

test("a replay of vmap draws afresh for each sample", () => {
  const noisy = m.jit(m.vmap((x) => x.add(m.rand([])), { randomness: "different" }));
  const values = [0, 1, 2].flatMap(() => noisy(m.zeros([4])).val());
  assert.equal(new Set(values).size, 12);
});

test("custom ops and transforms run lazily", () => {
  const x = m.placeholder([2]);
  const results = [cube(x), m.vmap(m.grad(cube))(x), m.grad((x) => clipped(x).sum())(x)];
  for (const value of [2, 3]) {
    x.bind(m.tensor([0, value]));
    assertClose(
      results.map((result) => result.eval().val()),
      [
        [0, value ** 3],
        [0, 3 * value ** 2],
        [1, 1],
      ],
    );
  }
});

test("swapped kernels reach a function that is compiled already, and a lazy graph", () => {
  const [fn, x, zero] = [m.jit((x) => x.exp().add(1)), m.placeholder([1]), m.zeros([1])];
  const lazy = x.exp().add(1);
  const both = () => {
    x.bind(zero);
    return [fn(zero).item(), lazy.eval().item()];
  };
  assert.deepEqual(both(), [2, 2]);
  m.useKernels("seven", { exp: (_, output) => output.fill(7) });
  assert.deepEqual(both(), [8, 8]);
  m.useKernels("default");
  assert.deepEqual(both(), [2, 2]);
});
