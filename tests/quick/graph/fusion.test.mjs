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

test("a product runs in bands with the chains before and after it, to the same bits and in less memory", () => {
  const [image, mix, w] = [m.randint(0, 256, [240, 640, 4]).cast("uint8"), m.randn([3, 3]), m.randn([64, 8])];
  const [x, square] = [m.randn([4, 1024, 64]), m.randn([64, 64])];
  const filter = (p) => p.at("..., :3").float().div(255).matmul(mix).sub(0.5).clamp(0, 1);
  const cases = [
    [filter, image],
    [(a) => a.mul(2).tanh().matmul(w), x],
    [(a) => m.nn.functional.linear(a.relu(), square, square.select(0, 0)).add(a), x],
    // The last chain writes what the first one reads.
    [(a) => a.add_(a.flip([1]).mul(2).matmul(square)), x],
    [(a) => a.copy_(a.select(0, 0).expand(a.shape).mul(2).matmul(square).relu()), x],
  ];
  for (const [fn, input] of cases) assert.ok(m.jit(fn)(input.clone()).equal(fn(input.clone())), String(fn));

  const compiled = m.jit(filter);
  const resultBytes = 4 * compiled(image).numel;
  const [{ bytes }] = m.profile(() => compiled(image)).ops;
  assert.ok(bytes < 1.5 * resultBytes, `${bytes} bytes for a result of ${resultBytes}`);
});
