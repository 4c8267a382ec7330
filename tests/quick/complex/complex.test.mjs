import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const make = (parts, options) => m.tensor(Float32Array.from(parts), { dtype: "complex64", ...options });

// First, while nothing else has named a complex dtype.
test("the first complex tensor may come from a cast", () => {
  assert.deepEqual(m.tensor([1, 2]).cfloat().val(), [
    [1, 0],
    [2, 0],
  ]);
});

test("a float array is interleaved, and nested numbers are real", async () => {
  const z = make([1, 2, 3, -4]);
  assert.deepEqual([z.shape, z.isComplex(), z.isFloatingPoint(), z.elementSize()], [[2], true, false, 8]);
  assert.deepEqual(z.toFlatArray(), [1, 2, 3, -4]);
  assert.deepEqual(await z.flip(0).cdouble().data(), Float64Array.of(3, -4, 1, 2));
  assert.deepEqual(m.tensor([1, 2], { dtype: "complex128" }).val(), [
    [1, 0],
    [2, 0],
  ]);
  z.select(0, 1).value[1] = 7;
  assert.deepEqual(z.imag().val(), [2, 7]);
  const array = m.allocate("complex128", 2);
  const wrapped = m.tensor(array);
  array[3] = 5;
  assert.deepEqual(
    [wrapped.dtype, wrapped.val()],
    [
      "complex128",
      [
        [0, 0],
        [0, 5],
      ],
    ],
  );
  assertRefuses(() => make([1, 2, 3]), m.ShapeError, /pairs/);
  assertRefuses(() => z.sum().item(), m.DTypeError, /two numbers; use val\(\)/);
});

test("real, imag and viewAsReal share the storage, within its bounds", () => {
  const z = make([1, 2, 3, 4, 5, 6]);
  z.imag().mul_(10);
  z.viewAsReal().select(0, 0).viewAsComplex().add_(1);
  assert.deepEqual(z.toFlatArray(), [2, 20, 3, 40, 5, 60]);
  assert.deepEqual(z.copy_(z.imag()).toFlatArray(), [20, 0, 40, 0, 60, 0]);
  assert.deepEqual(m.empty([0], "complex64").set_(z.untypedStorage()).shape, [3]);
  assertRefuses(() => m.asStrided(z, [4], [1]), m.MargayError, /storage/);
  assertRefuses(() => m.zeros([2, 2]).t().viewAsComplex(), m.ValueError, /split the pairs/);
  assertRefuses(() => z.real().mul_(z), m.DTypeError, /cannot write a complex64 result/);
  assertRefuses(() => m.zeros(Array(64).fill(1), "complex64"), m.ShapeError, /63 dims/);
});

test("promotion and casts follow PyTorch", () => {
  const [z, wide] = [make([0, 2]), m.ones([], "complex128")];
  const dtypes = [z.add(wide), z.mul(m.ones([1], "float64")), m.ones([1], "int32").sub(wide), m.ones([1]).div(wide)];
  assert.deepEqual(
    dtypes.map(({ dtype }) => dtype),
    ["complex64", "complex128", "complex128", "complex64"],
  );
  assert.equal(m.promoteTypes("float16", "complex64"), "complex64");
  assert.equal(m.cat([z, m.ones([1], "float64")]).dtype, "complex128");
  assert.deepEqual([z.bool().val(), z.float().val(), z.abs().val()], [[1], [0], [2]]);
  assert.deepEqual(z.pow(2).val(), [[-4, 0]]);
  assert.equal(m.finfo("complex64").eps, 2 ** -23);
});

test("what needs an order, or has no complex form, is refused", () => {
  const z = make([1, 2, 3, 4]);
  for (const op of ["max", "sort", "relu", "floor", "sign", "erf", "softmax", "argmax", "median"])
    assertRefuses(() => z[op](), m.DTypeError, /complex/);
  assertRefuses(() => z.lt(1), m.DTypeError, /^lt: .*complex/);
  assertRefuses(() => z.matmul(z.real()), m.DTypeError, /complex64 and float32/);
  assertRefuses(() => m.ones([2]).indexSelect(0, z), m.MargayError, /ind/);
});

test("it prints as PyTorch does", () => {
  assert.equal(String(make([1, 2, -3, -4.5])), "tensor([ 1.+2.0000j, -3.-4.5000j])");
  assert.equal(String(m.ones([], "complex128")), "tensor(1.+0.j, dtype=complex128)");
});

test("every stored form gives the same elements back", () => {
  for (const dtype of ["complex64", "complex128"]) {
    const z = make([1.5, -0, Number.NaN, Infinity, 3, 4, 5, 6], { shape: [2, 2], dtype }).t();
    const formats = ["npz", ...(dtype === "complex64" ? ["safetensors"] : [])];
    const copies = [
      m.deserialize(z.serialize()),
      m.fromJSON(JSON.parse(JSON.stringify(z))),
      m.frombuffer(z.toBytes(), dtype).view(2, 2),
      ...formats.map((format) => m.load(m.save({ z }, { format })).z),
    ];
    for (const copy of copies) assert.deepEqual([copy.dtype, copy.val()], [dtype, z.val()]);
  }
});

test("randn has a variance of 1, shared by the parts", () => {
  m.manualSeed(0);
  assertClose(m.randn([20_000], "complex64").viewAsReal().var(0), [0.5, 0.5], { atol: 0.02 });
});

test("a gradient is dL/dRe + i dL/dIm, and a loss must be real", () => {
  const z = make([3, 4], { requiresGrad: true });
  z.mul(z.conj()).real().sum().backward();
  assert.deepEqual(z.grad.val(), [[6, 8]]);
  assertRefuses(() => z.sum().backward(), m.AutogradError, /real loss/);
  assert.deepEqual(
    m
      .grad((w) => w.abs().square().sum())(z.detach())
      .val(),
    [[6, 8]],
  );
});

test("writes through real and complex views are differentiated", () => {
  m.manualSeed(0);
  const inputs = [m.randn([3], "complex128").requiresGrad_(), m.randn([3], "float64").requiresGrad_()];
  const write = (w, x) => {
    const z = w.clone();
    const early = z.real();
    z.imag().mul_(x);
    z.narrow(0, 1, 2).mul_(w.narrow(0, 0, 2));
    const pairs = m.stack([x, early], -1);
    pairs.viewAsComplex().select(0, 1).exp_();
    return [z, early, pairs];
  };
  assert.ok(m.autograd.gradcheck(write, inputs));
  assert.ok(m.autograd.gradgradcheck(write, inputs));
});

test("optimisers treat a complex parameter as two real ones", () => {
  for (const [name, options] of [
    ["SGD", { momentum: 0.9 }],
    ["Adam", {}],
    ["AdamW", { amsgrad: true }],
    ["RMSprop", { centered: true }],
  ]) {
    const [z, x] = [
      make([1, -2, 3, 0.5], { requiresGrad: true }),
      m.tensor(
        [
          [1, -2],
          [3, 0.5],
        ],
        { requiresGrad: true },
      ),
    ];
    const optimizer = new m.Optim[name]([z, x], { lr: 0.01, ...options });
    for (let step = 0; step < 3; step++) {
      optimizer.zeroGrad();
      z.abs().pow(3).add(x.norm(2, 1).pow(3)).sum().backward();
      optimizer.step();
    }
    assertClose(z.viewAsReal(), x, { label: name });
    assert.ok(x.get(0, 0) < 1);
  }
});

test("layers take a complex dtype, and clipping counts both parts of a gradient", () => {
  m.manualSeed(0);
  const layer = new m.nn.Linear(100, 100, { dtype: "complex64" });
  assertClose(layer.weight.viewAsReal().amin([0, 1]), [-0.1, -0.1], { atol: 1e-3 });
  assert.equal(new m.nn.Linear(2, 1).to("complex128").forward(m.ones([2], "complex128")).dtype, "complex128");
  const z = make([3, 4], { requiresGrad: true });
  z.abs().mul(10).sum().backward();
  assertClose(m.nn.utils.clipGradNorm_([z], 5), 10);
  assertClose(z.grad, [3, 4]);
});
