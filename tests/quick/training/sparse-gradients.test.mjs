// Embeddings with sparse gradients, and the optimisers that take them.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const { batches, runs } = JSON.parse(readFileSync(new URL("sparse-answers.json", import.meta.url)));
const ids = (list) => m.tensor(list, { dtype: "int64" });
const camelCase = ([key, value]) => [key.replace(/_(.)/g, (_, letter) => letter.toUpperCase()), value];
const newTable = (sparse = true) =>
  m.nn.Embedding.fromPretrained(m.arange(12).double().sin().view(6, 2), { freeze: false, paddingIdx: 2, sparse });

for (const [name, options, expected] of runs) {
  test(`${name} ${JSON.stringify(options)} follows PyTorch, eagerly and under jit`, () => {
    for (const wrap of [(step) => step, m.jit]) {
      const table = newTable();
      const optimizer = new m.Optim[name](
        table.parameters(),
        Object.fromEntries(Object.entries(options).map(camelCase)),
      );
      const step = wrap((batch) => {
        optimizer.zeroGrad();
        for (const part of [batch, batch.at(":1")]) table.forward(part).add(1).square().sum().backward();
        optimizer.step();
      });
      for (const batch of batches) step(ids(batch));
      assertClose(table.weight.detach().flatten(), expected, { rtol: 1e-12 });
    }
  });
}

test("the gradient is the dense one, through two lookups, a hook, another use and clipping", () => {
  const uses = [
    (table) =>
      table
        .forward(
          ids([
            [1, 1],
            [2, 5],
          ]),
        )
        .mul(table.forward(ids([5, 0])))
        .sum(),
    (table) =>
      table
        .forward(ids([1, 1]))
        .sum()
        .add(table.weight.square().sum()),
    (table) =>
      table.weight
        .square()
        .sum()
        .add(table.forward(ids([1, 1])).sum()),
    (table) => table.weight.registerHook((grad) => grad.mul(2)) && table.forward(ids([4, 4])).sum(),
  ];
  for (const [at, use] of uses.entries()) {
    const [sparse, dense] = [true, false].map((isSparse) => {
      const table = newTable(isSparse);
      use(table).backward();
      const norm = m.nn.utils.clipGradNorm_(table.parameters(), 0.5);
      m.nn.utils.clipGradValue_(table.parameters(), 0.3);
      return [table.weight.grad, norm];
    });
    assert.equal(sparse[0].isSparse, at % 3 === 0);
    assertClose(sparse[0].toDense(), dense[0]);
    assertClose(sparse[1], dense[1]);
  }
});

test("a step holds nothing as large as the table, and leaves nothing behind", () => {
  const table = new m.nn.Embedding(100_000, 16, { sparse: true });
  const optimizer = new m.SGD(table.parameters(), 0.1);
  const before = m.memory().live;
  for (let step = 0; step < 50; step++) {
    optimizer.zeroGrad();
    m.tidy(() =>
      table
        .forward(m.randint(100_000, [256]))
        .sum()
        .backward(),
    );
    optimizer.step();
  }
  assert.ok(m.memory({ collect: false }).live - before < 100_000);
});

test("an optimiser of the other kind names the right one", () => {
  const [sparse, dense] = [newTable(), newTable(false)];
  for (const table of [sparse, dense])
    table
      .forward(ids([1]))
      .sum()
      .backward();
  assertRefuses(() => new m.Adam(sparse.parameters()).step(), m.ValueError, /SparseAdam/);
  assertRefuses(() => new m.Optim.SparseAdam(dense.parameters()).step(), m.ValueError, /use Adam/);
});
