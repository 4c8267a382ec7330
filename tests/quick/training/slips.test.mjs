// Slips that JavaScript lets through in silence, and that would leave a model untrained or wrongly trained.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";

const { nn } = m;
const F = nn.functional;
const leaf = (...values) => m.tensor(values, { requiresGrad: true });

test("a tensor that waits for a gradient does not become a plain number or part of a list", () => {
  const [w, a] = [leaf(1, 2), leaf(3).sum()];
  const loss = w.square().sum();
  for (const slip of [() => 0.5 * loss, () => -loss, () => Math.sqrt(loss)])
    assertRefuses(slip, m.AutogradError, /t\.mul.*t\.item/);
  assertRefuses(() => m.tensor([a, a]), m.AutogradError, /stack/);
  for (const list of [[a, a], [1, a], [[a.detach(), 2]]]) assertRefuses(() => w.mul(list), m.ValueError, /stack/);
  assert.deepEqual([m.noGrad(() => 2 * loss), 2 * loss.detach(), `${w.detach()}`], [10, 10, "tensor([1., 2.])"]);
  loss.backward();
  assert.ok(loss < 6 && m.tensor([loss, loss]).sum() > 9, "after backward there is nothing to lose");
});

test("an op's several results are not one operand", () => {
  const x = m.tensor([
    [1, 5],
    [7, 3],
  ]);
  for (const slip of [() => x.sub(x.max(1, true)), () => x.gather(1, x.topk(1)), () => x.at(x.sort(0))])
    assertRefuses(slip, m.ValueError, /pick one, such as \.values/);
});

test("brackets and Python's spellings are errors that give ours, and a user's own fields stay", () => {
  const x = leaf(1, 2);
  for (const key of [0, -1, 5000, "1:", [0, 1], x.gt(1)]) {
    assertRefuses(() => Reflect.set(x, key, 5), m.ValueError, /x\.set\(/);
    assertRefuses(() => x[key], m.ValueError, /x\.at\(/);
  }
  assertRefuses(() => Reflect.set(x, "requires_grad", false), m.ValueError, /spelt requiresGrad/);
  assertRefuses(() => x.grad_fn, m.ValueError, /spelt gradFn/);
  assertRefuses(() => Reflect.set(x, "data", m.ones([2])), m.ValueError, /copy_/);
  x.my_note = "kept";
  assert.deepEqual([x.my_note, x.missing, x.val(), x.requiresGrad], ["kept", undefined, [1, 2], true]);
});

test("a loss refuses a broadcast that enlarges both sides, and takes one that enlarges one", () => {
  const [column, row] = [m.ones([4, 1]), m.ones([4])];
  for (const name of ["mseLoss", "l1Loss", "smoothL1Loss", "huberLoss", "klDiv"]) {
    assertRefuses(() => F[name](column, row), m.ShapeError, /\[4, 1\] and \[4\] broadcast to \[4, 4\].*squeeze/);
    assertRefuses(() => F[name](row, column), m.ShapeError, /every other/);
    for (const target of [m.ones([]), m.ones([3]), column]) assert.equal(F[name](m.ones([4, 3]), target).ndim, 0);
  }
  assertRefuses(() => new nn.MSELoss().forward(column, row), m.ShapeError, /every other/);
  assertRefuses(() => F.marginRankingLoss(column, column, column.t()), m.ShapeError, /every other/);
});

test("every callback that must be synchronous refuses a promise, whose rejection is not left unhandled", async () => {
  const later = async () => {
    await 0;
    throw new Error("too late");
  };
  const identity = (_context, x) => x.clone();
  const custom = (forward, backward) => Object.assign(class extends m.autograd.Function {}, { forward, backward });
  const hooked = (register) => {
    const layer = new nn.ReLU();
    layer[register](later);
    layer.forward(m.ones([1]));
  };
  m.defineOp("late", { forward: later });
  const calls = [
    ...[m.noGrad, m.enableGrad, m.tidy, m.autograd.checkpoint].map((run) => () => run(later)),
    ...[m.jit, m.grad, m.vmap, m.jacobian].map((transform) => () => transform(later)(m.ones([1]))),
    () => m.functionalCall({ forward: later }, {}),
    () => custom(later).apply(leaf(1)),
    () => custom(identity, later).apply(leaf(1)).backward(),
    () => m.customVjp(later, () => [])(leaf(1)),
    () =>
      m
        .customVjp(
          (x) => x.clone(),
          later,
        )(leaf(1))
        .backward(),
    () => m.customOp("late", m.ones([1])),
    () => m.autograd.gradcheck(later, [leaf(1).double()]),
    () => m.ones([1]).map(later),
    () => new nn.ReLU().apply(later),
    () => hooked("registerForwardHook"),
    () => hooked("registerForwardPreHook"),
    () => {
      const x = leaf(1);
      x.registerHook(later);
      x.sum().backward();
    },
  ];
  for (const call of calls) assertRefuses(call, m.ValueError, /must be synchronous/);
  assert.ok(m.isGradEnabled() && !m.autograd.isAnomalyEnabled());
  for (const run of [m.noGrad, m.tidy]) assert.deepEqual([...(await run(() => leaf(1).add(1).data()))], [2]);
});

test("a load that would do nothing is an error", () => {
  const model = new nn.Linear(1, 1);
  const prefixed = model.stateDict({ prefix: "module." });
  assertRefuses(() => nn.state.loadStateDict(model, prefixed), m.ValueError, /has weight, bias.*module\.weight/);
  assertRefuses(() => model.loadStateDict(prefixed), m.ValueError, /No key matches$/);
  for (const load of [(state) => model.loadStateDict(state, false), (state) => nn.state.loadStateDict(model, state)]) {
    assertRefuses(() => load(Promise.resolve(model.stateDict())), m.ValueError, /promise; await/);
    assertRefuses(() => load(new Map(Object.entries(model.stateDict()))), m.ValueError, /Map/);
  }
});

test("detectAnomaly checks an async body to its end, also beside another that ends first", async () => {
  const short = m.autograd.detectAnomaly(async () => 1);
  const long = m.autograd.detectAnomaly(async () => {
    await short;
    return m.tensor(-1).log();
  });
  await assert.rejects(long, { name: "AutogradError", message: /log: made a NaN/ });
  assert.equal(await short, 1);
  assert.ok(Number.isNaN(m.tensor(-1).log().item()));
});
