// Distances between all pairs, at sizes that are worked on in blocks.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose } from "../../support/assert.mjs";

const F = m.nn.functional;
const leaf = (...shape) => m.randn(shape, { dtype: "float64", requiresGrad: true });

function assertSame(ours, plain, inputs) {
  const weights = m.randnLike(plain.detach());
  assertClose(ours.detach(), plain.detach());
  const [actual, expected] = [ours, plain].map((result) => m.autograd.grad(result, inputs, { gradOutputs: weights }));
  for (const [at, grad] of expected.entries()) assertClose(actual[at], grad);
}

test("cdist and pairwiseDistance agree with the norm of all the differences", () => {
  m.manualSeed(0);
  for (const p of [0.5, 1, 2, 3, Infinity]) {
    for (const [a, b] of [
      [leaf(2, 70, 30), leaf(45, 30)],
      [leaf(3, 40), leaf(2, 2000, 40)],
    ]) {
      const [rows, columns] = [a.unsqueeze(-2), b.unsqueeze(-3)];
      const plain = (eps) => rows.sub(columns).add(eps).norm(p, -1);
      assertSame(m.cdist(a, b, p, "donot_use_mm_for_euclid_dist"), plain(0), [a, b]);
      assertSame(F.pairwiseDistance(rows, columns, p), plain(1e-6), [a, b]);
    }
  }
});

test("cosineSimilarity of all pairs is that of each pair, along any dim", () => {
  m.manualSeed(1);
  for (const [a, b, dim] of [
    [leaf(5, 1, 7), leaf(4, 7), -1],
    [leaf(2, 7, 5, 1), leaf(2, 7, 1, 3), 1],
  ]) {
    const [left, right] = m.broadcastTensors(a, b);
    assertSame(F.cosineSimilarity(a, b, dim), F.cosineSimilarity(left, right, dim), [a, b]);
  }
});

test("neither pass holds all the differences", () => {
  const x = m.randn([400, 256], { requiresGrad: true });
  const size = () => m.memory().live + m.memory().cached;
  const before = size();
  m.cdist(x, x, 1).sum().backward();
  F.cosineSimilarity(x.unsqueeze(1), x.unsqueeze(0), 2).sum().backward();
  assert.ok(size() - before < (4 * 400 * 400 * 256) / 4);
});

test("pdist lists the upper triangle of cdist, whatever the number of rows", () => {
  for (const rows of [0, 1, 2, 32, 33, 70]) {
    const x = m.randn([rows, 3], "float64");
    const [first, second] = m.triuIndices(rows, rows, 1).unbind(0);
    assertClose(m.pdist(x, 3), m.cdist(x, x, 3).at(first, second));
  }
});
