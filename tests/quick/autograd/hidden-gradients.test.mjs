// Checkpoints and custom rules give the right gradient, or an error.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const { autograd, nn } = m;
const { checkpoint } = autograd;
const leaf = (...values) => m.tensor(values, { requiresGrad: true });
const custom = (forward, backward) => Object.assign(class extends autograd.Function {}, { forward, backward });

test("a checkpoint whose function would compute something else is refused", () => {
  const changes = [
    [(state) => state.shift.detach().add_(1), /changed in place/],
    [(state) => state.shift.replace(m.tensor([7])), /did not use/],
    [(state) => Object.assign(state, { shift: leaf(7) }), /did not use/],
    [(state) => Object.assign(state, { scale: 3 }), /other ops/],
  ];
  for (const [change, message] of changes) {
    const state = { shift: leaf(2), scale: 2 };
    const y = checkpoint((x) => x.add(state.shift).mul(state.scale).square(), leaf(1));
    m.noGrad(() => change(state));
    assertRefuses(() => y.backward(), m.AutogradError, message);
  }
  const layer = new nn.Linear(1, 1, false);
  const model = { layer, forward: (x) => checkpoint((input) => layer.forward(input), x) };
  const y = m.functionalCall(model, { "layer.weight": m.tensor([[5]]) }, leaf(1));
  assertRefuses(() => y.backward(), m.AutogradError, /did not use/);
});

for (const [name, compile] of [
  ["eagerly", (step) => step],
  ["under jit", m.jit],
]) {
  test(`what a checkpoint writes changes once, however it nests and repeats, ${name}`, () => {
    const run = (wrap) => {
      m.manualSeed(0);
      const [norm, linear, count] = [new nn.BatchNorm1d(2), new nn.Linear(2, 2), m.ones([1])];
      const inner = (x) => norm.forward(linear.forward(x)).mul(count.add_(1).clone()).tanh();
      const step = compile((x) => {
        wrap((input) => wrap(inner, wrap(inner, input.sin())).cos(), x)
          .sum()
          .backward();
      });
      for (let round = 0; round < 2; round++) step(m.randn([4, 2]));
      return [...norm.buffers(), count, linear.weight.grad];
    };
    const plain = run((body, x) => body(x));
    for (const [at, tensor] of run(checkpoint).entries()) assertClose(tensor, plain[at], { atol: 1e-5 });
  });
}

test("a checkpoint may fill a cache on its first run, and nests under vmap", () => {
  let table;
  const x = leaf(1, 2);
  checkpoint((input) => {
    table ??= m.arange(2).add(3);
    return input.mul(table).square();
  }, x)
    .sum()
    .backward();
  assert.deepEqual(x.grad.val(), [18, 64]);
  const nested = (input) => checkpoint((a) => checkpoint((b) => b.square(), a.sin()).exp(), input);
  assertClose(m.vmap(m.grad(nested))(x), m.vmap(m.grad((input) => input.sin().square().exp()))(x));
});

test("the gradient of a tensor that a custom rule closes over is refused only when it is asked for", () => {
  const w = leaf(2);
  const uses = [(x) => x.mul(w), (x) => x.clone().mul_(w.view(1, 1).t().view(1)), (x) => m.cat([w]).mul(x)];
  for (const use of [...uses, (x) => m.linalg.det(w.view(1, 1)).mul(x)]) {
    const scale = m.customVjp(use, (grad) => [grad.mul(2)]);
    for (const x of [leaf(3), m.tensor([3])])
      assertRefuses(() => scale(x).backward(), m.AutogradError, /as an argument/);
    assert.deepEqual(
      m
        .grad((x) => scale(x).sum())(m.tensor([3]))
        .val(),
      [2],
    );
  }
  for (const constant of [() => w.detach(), () => m.noGrad(() => w.clone()), () => w.gt(0).mul(2)]) {
    const x = leaf(3);
    m.customVjp(
      (input) => input.mul(constant()),
      (grad) => [grad.mul(2)],
    )(x).backward();
    assert.deepEqual(x.grad.val(), [2]);
  }
});

test("a rule may take gradients of its own, in forward and in backward", () => {
  const [w, x] = [leaf(2), leaf(3)];
  const Recomputed = custom(
    (context, input) => {
      context.saveForBackward(input);
      const own = input.detach().requiresGrad_();
      const [slope] = m.enableGrad(() => autograd.grad(own.square(), own));
      return own.mul(w).add(slope.mul(0));
    },
    (context, grad) => {
      const input = context.savedTensors[0].detach().requiresGrad_();
      m.enableGrad(() => input.mul(w).backward(grad));
      return input.grad;
    },
  );
  Recomputed.apply(x).backward();
  assert.deepEqual([x.grad.item(), w.grad.item()], [2, 3]);
});

test("a second derivative that a rule hides is refused, while the first and jvp work", () => {
  const saving = (pick) => (context, x) => {
    context.saveForBackward(pick(x));
    return x.square();
  };
  const reading = (read) =>
    custom(
      saving((x) => x),
      (context, grad) => grad.mul(2 * read(context.savedTensors[0])),
    );
  const rules = [
    ...[(x) => x.item(), (x) => x.detach().val()[0], (x) => x.value[0], (x) => x.add(0).get(0)].map(reading),
    custom(
      saving((x) => x.mul(2)),
      (context, grad) => grad.mul(context.savedTensors[0]),
    ),
    custom(
      (context, x) => Object.assign(context, { slope: 2 * x.item() }) && x.square(),
      ({ slope }, grad) => grad.mul(slope),
    ),
  ];
  for (const Rule of rules) {
    const square = (x) => Rule.apply(x).sum();
    assert.deepEqual(m.grad(square)(leaf(3)).val(), [6]);
    assert.equal(m.jvp(square, [m.tensor([3])], [m.ones([1])])[1].item(), 6);
    assertRefuses(
      () => m.grad((x) => m.grad(square)(x).sum())(m.tensor([3])),
      m.AutogradError,
      /cannot be differentiated/,
    );
  }
  const Relu = custom(
    (context, x) => {
      context.saveForBackward(x.gt(0).float());
      return x.relu();
    },
    (context, grad) => grad.mul(context.savedTensors[0]),
  );
  assert.deepEqual(
    m
      .hessian((x) => Relu.apply(x).square().sum())(m.tensor([3]))
      .val(),
    [[2]],
  );
});
