// Fused kernels take the same steps as the eager ones, so short of a long reduction they give the same bits.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose } from "../../support/assert.mjs";

test("every pointwise op fuses with its neighbours to the same bits, special values included", () => {
  const specials = [0, -0, 1, -1, 0.5, -2.5, 3, 20, -100, 1e-40, 1e30, Infinity, -Infinity, NaN, 7000];
  const unary = `neg abs sign reciprocal sqrt rsqrt floor ceil trunc round frac exp expm1 log log1p erf sin cos tanh relu
    sigmoid logsigmoid silu mish hardsigmoid hardswish gelu leakyRelu elu softplus logicalNot log2`;
  const binary = `add sub mul div copysign logaddexp xlogy eq ne lt le gt ge maximum minimum logicalAnd logicalOr
    logicalXor pow fmod`;
  for (const dtype of ["float32", "float64"]) {
    const x = m.tensor(specials, { dtype });
    const fn = (a, b) => [
      ...unary.split(/\s+/).map((name) => a.neg()[name]().mul(2)),
      ...binary.split(/\s+/).map((name) => a.neg()[name](b).mul(2)),
    ];
    const [actual, expected] = [m.jit(fn), fn].map((run) => run(x, x.unsqueeze(1)).map((result) => result.val()));
    assert.deepEqual(actual, expected);
  }
});

test("a chain is right at each length around a vector, a block and a tile", () => {
  const fn = (x, y) => x.mul(y).add(1).tanh().relu();
  for (const length of [0, 1, 2, 3, 4, 5, 255, 256, 257, 271, 276, 1023, 1025, 8191, 8193]) {
    const [whole, y] = [m.randn([2, length + 1]), m.randn([2, 1], "float16")];
    const x = whole.narrow(1, 1, length);
    assert.ok(m.jit(fn)(x, y).equal(fn(x, y)), `length ${length}`);
    const expected = whole.clone();
    expected.narrow(1, 0, length).mul_(2).add_(1);
    m.jit((view) => void view.mul_(2).add_(1))(whole.narrow(1, 0, length));
    assert.ok(whole.equal(expected), `in place at length ${length}`);
  }
});

test("a chain runs in bands into each reduction, and a product into its epilogue", () => {
  const [x, w] = [m.randn([1024, 192]), m.randn([192, 256])];
  const fn = (a) => [
    ...["sum", "mean", "amax", "amin"].flatMap((name, at) =>
      [[0], [1], [0, 1]].map((dims, k) =>
        a
          .add(at)
          .mul(k + 2)
          [name](dims),
      ),
    ),
    a.mul(1e-5).add(1).prod(0),
    a.gt(0).sum(),
    a.matmul(w).add(w.select(0, 0)).relu(),
  ];
  const expected = fn(x);
  for (const [at, result] of m.jit(fn)(x).entries()) assertClose(result, expected[at], { rtol: 1e-4, atol: 1e-2 });
});
