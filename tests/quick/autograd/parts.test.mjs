// Loops that read or write a small part of a tensor at each step: their gradients, and what those cost.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose } from "../../support/assert.mjs";

const index = (...at) => m.tensor(at, { dtype: "int64" });
const total = (count, term) => m.stack(Array.from({ length: count }, (_, at) => term(at).square().sum())).sum();

const LOOPS = {
  rows: (x) => m.stack([...x].map((row) => row.square().sum())).sum(),
  columns: (x) => total(x.shape[0], (at) => x.at(":", at % 4).narrow(0, at, 1)).add(total(4, (at) => x.at(":", at))),
  windows: (x) => total(x.shape[0] - 2, (at) => x.at(`${at}:${at + 3}`)),
  picks: (x) => total(x.shape[0], (at) => x.indexSelect(0, index(at, 0, at))),
  gathers: (x) => total(x.shape[0], (at) => x.gather(0, m.full([1, 4], at, "int64"))),
  lookups: (x) => total(x.shape[0], (at) => m.nn.functional.embedding(index(at, 1), x, { paddingIdx: 0 }).sub(x.at(0))),
  indexings: (x) => total(x.shape[0], (at) => x.at(index(at, 0, at))),
  additions(x) {
    const sums = m.zerosLike(x);
    for (let at = 0; at < x.shape[0]; at++) sums.indexAdd_(0, index(at >> 1), x.narrow(0, at, 1).sin());
    return sums.square().sum();
  },
  puts(x) {
    const rows = m.zerosLike(x);
    for (let at = 0; at < x.shape[0]; at++) rows.indexPut_([index(at >> 1)], x.at(at).sin());
    return rows.square().sum();
  },
  scatters(x) {
    const rows = x.mul(2);
    for (let at = 0; at < x.shape[0]; at++)
      rows.scatter_(0, m.full([1, 4], at >> 1, "int64"), x.narrow(0, at, 1).sin());
    return rows.square().sum();
  },
  writes(x) {
    const states = m.zerosLike(x);
    for (let at = 1; at < x.shape[0]; at++)
      states.set(
        at,
        states
          .at(at - 1)
          .clone()
          .sin()
          .add(x.at(at)),
      );
    return states.square().sum();
  },
};

/** The bytes that the ops of a backward pass touch. Ops by index count a whole tensor, so those are left out. */
async function backwardBytes(loop, rows) {
  const loss = loop(m.randn([rows, 64], { requiresGrad: true }));
  const { ops } = await m.profile(() => loss.backward());
  return ops.reduce(
    (sum, { name, bytes }) => sum + (/^(gather|indexAdd|indexCopy|indexSelect|scatter)$/.test(name) ? 0 : bytes),
    0,
  );
}

for (const [name, loop] of Object.entries(LOOPS)) {
  test(`the gradient through a loop of ${name} is right, and its cost is linear`, async () => {
    m.manualSeed(0);
    const x = m.randn([6, 4], { dtype: "float64", requiresGrad: true });
    const [fast] = m.autograd.grad(loop(x), x);
    const [recorded] = m.autograd.grad(loop(x), x, { createGraph: true });
    assertClose(fast, recorded.detach());
    assertClose(m.jit(m.grad(loop))(x.detach()), fast);
    if (name === "columns") return;
    const [few, many] = [await backwardBytes(loop, 50), await backwardBytes(loop, 200)];
    assert.ok(many < 5 * few, `${few} bytes for 50 rows, ${many} for 200`);
  });
}

test("a gradient that the caller still holds is not added to", () => {
  const x = m.ones([3, 2], { requiresGrad: true });
  const y = x.mul(1);
  const given = m.ones([3, 2]);
  const first = y.at(0).clone();
  y.set(1, first);
  m.autograd.backward([y], [given]);
  assert.deepEqual(given.val(), m.ones([3, 2]).val());
  assert.deepEqual(x.grad.val(), [
    [2, 2],
    [0, 0],
    [1, 1],
  ]);
});
