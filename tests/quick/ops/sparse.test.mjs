// Sparse tensors against their dense forms.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

/** With repeated places. */
function sample(shape = [5, 7], entries = 30, inner = []) {
  const indices = m.stack(shape.map((size) => m.randint(size, [entries])));
  const values = m.randn([entries, ...inner], { dtype: "float64", requiresGrad: true });
  return [m.sparseCooTensor(indices, values, [...shape, ...inner]), values];
}
const dense = (...shape) => m.randn(shape, { dtype: "float64", requiresGrad: true });

test("a sparse tensor adds up its entries, and knows its shape", () => {
  const s = m.sparseCooTensor(
    [
      [1, 0, 1],
      [2, 0, 2],
    ],
    [3, 4, 5],
  );
  assert.deepEqual([s.isSparse, s.shape, s.dtype, s.device, s.isCoalesced()], [true, [2, 3], "float32", "cpu", false]);
  assert.deepEqual(s.toDense().val(), [
    [4, 0, 0],
    [0, 0, 8],
  ]);
  for (const tidy of [s.coalesce(), s.toDense().toSparse()])
    assert.deepEqual(
      [tidy.indices().tolist().flat().map(Number), tidy.values().val(), tidy.isCoalesced()],
      [[0, 1, 0, 2], [4, 8], true],
    );
  assert.match(`${s}`, /sparse tensor of shape \[2, 3\] with 3 entries/);
  assert.equal(m.ones([1]).isSparse, false);
});

test("each op gives what it gives for the dense form, and so do the gradients", () => {
  m.manualSeed(0);
  const [right, left, vector, same, column] = [dense(7, 3), dense(2, 5), dense(7), dense(5, 7), dense(5, 1)];
  const ops = [
    (s) => s.matmul(right),
    (s) => m.mm(left, s),
    (s) => s.mv(vector),
    (s) => s.t().matmul(left.t()),
    (s) => s.mul(same),
    (s) => column.mul(s),
    (s) => s.mul(vector),
    (s) => s.div(3).neg(),
    (s) => s.add(s.mul(2), 3),
    (s) => same.sub(s),
    (s) => s.sub(same),
    (s) => same.clone().add_(s, 2),
    (s) => s.clone().mul_(2),
    (s) => s.sum(),
    (s) => s.sum(1),
    (s) => s.square(),
    (s) => s.abs(),
    (s) => s.float().double(),
  ];
  for (const op of ops) {
    const [s, values] = sample();
    const leaves = [values, right, left, vector, same, column];
    const [ours, theirs] = [s, s.toDense()].map((input) => {
      const result = op(input).toDense();
      return [
        result.detach(),
        ...m.autograd.grad(result.sin().sum(), leaves, { allowUnused: true, retainGraph: true }),
      ];
    });
    for (const [at, expected] of theirs.entries())
      if (expected !== null) assertClose(ours[at], expected, { atol: 1e-6 });
  }
  const [hybrid] = sample([4], 9, [3]);
  assertClose(m.sparse.sum(hybrid, 1).toDense().detach(), hybrid.toDense().sum(1).detach());
});

test("sparse.mm works in blocks, has second gradients, and runs in jit", () => {
  m.manualSeed(1);
  const [[s], x] = [sample([300, 200], 5000), dense(200, 40)];
  const step = (input) => m.sparse.addmm(m.ones([40], "float64"), s, input, 2, 3).detach();
  for (const run of [step, m.jit(step)]) assertClose(run(x), s.toDense().matmul(x).mul(3).add(2).detach());
  const indices = sample([3, 4], 8)[0].indices();
  const product = (values, matrix) => m.sparse.mm(m.sparseCooTensor(indices, values, [3, 4]), matrix);
  assert.ok(m.autograd.gradgradcheck(product, [dense(8), dense(4, 2)]));
});

test("a matrix with more places than a dense one may have", () => {
  const s = m.sparseCooTensor(
    [
      [5, 199_999, 5],
      [199_999, 0, 199_999],
    ],
    [1, 2, 3],
    [200_000, 200_000],
    { requiresGrad: true },
  );
  const y = m.sparse.mm(s, m.arange(200_000).float().add(1).unsqueeze(1));
  assert.deepEqual([y.get(5, 0), y.get(199_999, 0)], [800_000, 2]);
  y.sum().backward();
  assert.deepEqual(s.grad.coalesce().values().val(), [200_000, 1]);
});

test("scopes free a sparse tensor's parts, and keep those of one that is returned", () => {
  const before = m.memory().live;
  const kept = m.tidy(() => sample([50, 50], 3000)[0].detach().mul(2).coalesce());
  assert.equal(kept.toDense().isSparse, false);
  kept.dispose();
  assert.ok(m.memory().live - before < 4096);
  assertRefuses(() => kept.toDense(), m.DisposedError, /disposed/);
});

test("bad entries and other ops are refused", () => {
  assertRefuses(() => m.sparseCooTensor([[0, 3]], [1, 2], [3]), m.MargayError, /out of range for dim 0/);
  assertRefuses(() => m.sparseCooTensor([[0, 1]], [1]), m.ShapeError, /\[dims, n\]/);
  assertRefuses(() => m.sparseCooTensor([[0.5]], [1]), m.DTypeError, /indices/);
  const [s] = sample();
  for (const op of [
    () => s.exp(),
    () => s.view(-1),
    () => s.add(1),
    () => m.cat([s, s]),
    () => s.val(),
    () => s.matmul(s.t()),
  ])
    assertRefuses(op, m.ValueError, /toDense/);
  assertRefuses(() => m.sparse.mm(s, dense(6, 2)), m.ShapeError, /cannot multiply/);
  assertRefuses(() => m.ones([2]).coalesce(), m.ValueError, /sparse/);
});
