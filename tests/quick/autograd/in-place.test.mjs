// Seeded random programs of views and in-place writes, checked against finite differences.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import * as m from "margay";
import { valuesOf } from "../../support/records.mjs";

/** Each gives a 2 by 2 view of a 3 by 4 tensor; they overlap each other in many ways. */
const VIEWS = [
  (x) =>
    x.slice([
      [0, 2],
      [1, 3],
    ]),
  (x) => x.t().slice([[0, 4, 2], [1]]),
  (x) => x.select(0, 1).view(2, 2),
  (x) =>
    x.slice([
      [2, 0, -1],
      [3, 1, -1],
    ]),
  (x) => x.view(-1).unfold(0, 2, 5).narrow(0, 1, 2),
];

const WRITES = [
  (target, source) => target.add_(source, { alpha: 0.5 }),
  (target, source) => target.mul_(source.clone()),
  (target, source) => target.copy_(source.clone().sin()),
  (target, source) => target.sub_(source.select(0, 0)),
  (target, source) => target.fill_(source.sum()),
  (target) => target.tanh_(),
  (target) => target.square_(),
  (target) => target.mul_(target),
  (target) => target.zero_(),
];

const index = (items) => fc.nat(items.length - 1);
const program = fc.array(
  fc.record({ to: index(VIEWS), from: index(VIEWS), write: index(WRITES), across: fc.boolean() }),
  { minLength: 1, maxLength: 4 },
);

test("gradients through in-place writes to views are right at first and second order", () => {
  const inputs = [0, 1].map((seed) =>
    m.tensor(valuesOf({ shape: [3, 4], low: -1, high: 1 }, seed), { shape: [3, 4], requiresGrad: true }),
  );
  const check = (steps) => {
    const run = (a, b) => {
      const base = a.clone();
      // These views are older than every write, so their histories have to follow the base's.
      const views = VIEWS.map((view) => view(base));
      for (const { to, from, write, across } of steps) WRITES[write](views[to], across ? VIEWS[from](b) : views[from]);
      return base.mul(b).sum().add(views[1].sum());
    };
    assert.ok(m.autograd.gradcheck(run, inputs) && m.autograd.gradgradcheck(run, inputs));
  };
  fc.assert(fc.property(program, check), { seed: 1, numRuns: 40 });
});

test("an in-place op reads an overlapping operand as it was before the write", () => {
  for (const length of [4, 7, 3000]) {
    const x = m.arange(length);
    x.narrow(0, 1, length - 1).add_(x.narrow(0, 0, length - 1));
    assert.deepEqual(
      x.val(),
      Array.from({ length }, (_, at) => Math.max(0, 2 * at - 1)),
    );
  }
  const square = m.tensor([
    [1, 2],
    [3, 4],
  ]);
  assert.deepEqual(square.copy_(square.t()).val(), [
    [1, 3],
    [2, 4],
  ]);
});
