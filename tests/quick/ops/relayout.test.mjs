// Views as another dtype, and the ops that change a tensor's own shape. The values are PyTorch's.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

test("a view as another dtype shares its bits, in any layout", () => {
  const x = m.tensor(
    [
      [1, -2],
      [0.5, 0],
    ],
    { requiresGrad: true },
  );
  const bits = x.t().view("int32");
  assert.deepEqual(
    [bits.val(), bits.requiresGrad],
    [
      [
        [0x3f800000, 0x3f000000],
        [-(2 ** 30), 0],
      ],
      false,
    ],
  );
  bits.select(1, 0).add_(2 ** 23);
  assert.deepEqual(x.val(), [
    [2, -4],
    [0.5, 0],
  ]);
  assert.deepEqual(m.tensor([1.5], { dtype: "bfloat16" }).view("int16").val(), [0x3fc0]);
  assert.deepEqual(m.tensor([-1], { dtype: "float64" }).view("uint64").val(), [0xbff0n << 48n]);
  assert.deepEqual(m.tensor(Uint8Array.of(0x38)).view("float8_e4m3fn").val(), [1]);
  for (const dtype of ["int16", "float64", "q8_0"])
    assertRefuses(() => x.view(dtype), m.DTypeError, /^view: .*one width/);
  assertRefuses(() => m.zeros([2], "int64").view("complex64"), m.DTypeError, /must be real/);
});

test("such a view works under jit and vmap", () => {
  const fn = (x) => {
    const y = x.mul(3);
    const bits = y.view("int32");
    const before = bits.bitwiseRightShift(23);
    bits.bitwiseAnd_(0x7fffffff);
    return [
      before,
      y.add(1),
      bits.float(),
      bits
        .add(2 ** 23)
        .view("float32")
        .neg(),
      bits,
    ];
  };
  const x = m.tensor([
    [1, -2, 4],
    [-0.5, 8, 0],
  ]);
  const expected = fn(x).map((result) => result.val());
  assert.deepEqual(expected[1], [
    [4, 7, 13],
    [2.5, 25, 1],
  ]);
  const jitted = m.jit(fn);
  for (const run of [jitted, jitted, m.vmap(fn)])
    assert.deepEqual(
      run(x).map((result) => result.val()),
      expected,
    );
});

test("shapes change in place, and earlier views keep theirs", () => {
  const x = m.arange(6).view(2, 3).clone();
  const row = x.select(0, 1);
  assert.equal(x.t_(), x);
  assert.deepEqual(
    [x.shape, x.strides],
    [
      [3, 2],
      [1, 3],
    ],
  );
  assert.deepEqual(x.unsqueeze_(0).unsqueeze_(-1).transpose_(0, 2).shape, [2, 3, 1, 1]);
  assert.deepEqual(
    [[...x.squeeze_(2).shape], x.squeeze_().add_(1).val(), row.val()],
    [
      [2, 3, 1],
      [
        [1, 2, 3],
        [4, 5, 6],
      ],
      [4, 5, 6],
    ],
  );
  assertRefuses(() => x.transpose_(0, 2), m.IndexError, /^transpose_: /);
});

test("gradients pass through them, for a result, a view and a view's base", () => {
  const fns = [
    (x) => x.exp().t_().unsqueeze_(1).cumsum(0),
    (x) => {
      const y = x.sin();
      y.narrow(1, 1, 2)
        .t_()
        .mul_(x.narrow(1, 0, 2));
      return y;
    },
    (x) => {
      const y = x.sin();
      const row = y.select(0, 1);
      y.t_().mul_(x.t());
      return row.unsqueeze(1).add(y);
    },
  ];
  const x = m.tensor(
    [
      [1, 2, 3],
      [0.5, -1, 0.2],
    ],
    { dtype: "float64", requiresGrad: true },
  );
  for (const fn of fns) {
    assert.ok(m.autograd.gradcheck(fn, [x]) && m.autograd.gradgradcheck(fn, [x]));
    const jitted = m.jit(fn);
    for (const result of [jitted(x.detach()), jitted(x.detach()), m.vmap(fn)(x.detach().unsqueeze(0)).squeeze(0)])
      assertClose(result, fn(x));
    const slope = m.grad((input) => fn(input).square().sum());
    assertClose(
      m
        .vmap(slope)(m.stack([x, x.neg()]).detach())
        .select(0, 0),
      slope(x.detach()),
    );
  }
  assertRefuses(() => x.t_(), m.AutogradError, /^t_: .*leaf/);
  m.noGrad(() => x.t_());
  x.sum().backward();
  assert.deepEqual([x.isLeaf, x.grad.shape], [true, [3, 2]]);
});

test("a jitted function changes the shape of its argument at every call", () => {
  const jitted = m.jit((x) => x.t_().add(1));
  for (let call = 0; call < 3; call++) {
    const x = m.zeros([2, 3]);
    assert.deepEqual(
      [jitted(x).shape, x.shape],
      [
        [3, 2],
        [3, 2],
      ],
    );
  }
});
