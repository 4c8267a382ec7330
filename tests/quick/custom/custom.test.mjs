import assert from "node:assert/strict";
import { afterEach, test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const double = (data) => m.tensor(data, { dtype: "float64" });
let runs = 0;

const power = {
  forward([x], output, { options: { exponent } }) {
    runs++;
    for (let at = 0; at < x.length; at++) output[at] = x[at] ** exponent;
  },
  backward: (grad, [x], _, { exponent }) => grad.mul(m.customOp("power", x, { exponent: exponent - 1 })).mul(exponent),
};
m.defineOp("power", power);
m.defineOp("powers", { ...power, batches: true });
const cube = (x) => m.customOp("power", x, { exponent: 3 });

m.defineOp("countAbove", {
  shape([x, limits]) {
    if (x.length !== 1) throw new m.ShapeError("expected a vector");
    return limits;
  },
  dtype: () => "int32",
  forward([x, limits], output) {
    for (const [at, limit] of limits.entries()) output[at] = x.filter((value) => value > limit).length;
  },
});

afterEach(() => m.useKernels("default"));

test("an op runs on any layout and dtype, with its own rules", () => {
  assert.deepEqual(
    cube(
      m
        .tensor([
          [1, 2],
          [3, 4],
        ])
        .t(),
    ).val(),
    [
      [1, 27],
      [8, 64],
    ],
  );
  const half = cube(m.tensor([0.5, 3], { dtype: "float16" }));
  assert.deepEqual([half.dtype, half.val()], ["float16", [0.125, 27]]);
  assert.deepEqual(cube(m.zeros([0, 2])).shape, [0, 2]);
  const counts = m.customOp("countAbove", double([1, 5, 9]).requiresGrad_(), double([[0], [6]]));
  assert.deepEqual([counts.dtype, counts.val(), counts.requiresGrad], ["int32", [[3], [1]], false]);
  assertRefuses(() => m.customOp("countAbove", double(1), double(1)), m.ShapeError, /^countAbove: expected a vector/);
});

test("its derivative works at every order and under the transforms", () => {
  const x = double([0.5, -2]);
  assert.ok(m.autograd.gradgradcheck(cube, [x.clone().requiresGrad_()]));
  assertClose(m.hessian((x) => cube(x).sum())(x), x.mul(6).diag());
  assertClose(m.jvp(cube, [x], [x])[1], x.pow(3).mul(3));
  assertClose(m.vmap(m.grad(cube))(x), x.square().mul(3));
  assertClose(m.grad((x) => m.vmap(cube)(x).sum())(x), x.square().mul(3));
  assert.deepEqual(
    m
      .vmap((limit) => m.customOp("countAbove", x, limit))(double([-3, 0, 1]))
      .val(),
    [2, 1, 0],
  );
  runs = 0;
  assertClose(m.vmap((x) => m.customOp("powers", x, { exponent: 2 }))(x), x.square());
  assert.equal(runs, 1);
});

test("a kernel may keep its arrays, change them and call ops", () => {
  const held = [];
  m.defineOp("unruly", {
    dtype: () => "bool",
    forward([x], output) {
      held.push(x, output);
      output.set(m.tensor(x).mul(2).val());
      x.fill(9);
    },
  });
  const x = m.tensor([0, 4]);
  const result = m.customOp("unruly", x);
  held[1].fill(0);
  assert.deepEqual([x.val(), result.sum().item()], [[0, 4], 1]);
});

test("a name is only text", () => {
  for (const name of ["__proto__", "constructor", '"}\n<b>`;']) {
    m.defineOp(name, power);
    const { result, chromeTrace, table } = m.profile(() => m.customOp(name, m.tensor([3]), { exponent: 2 }));
    assert.deepEqual(result.val(), [9]);
    assert.ok(JSON.parse(chromeTrace()).traceEvents.some((event) => event.name === name));
    assert.equal(table().split("\n").length, 4);
  }
});

test("customVjp takes nested values and other arguments", () => {
  const straight = m.customVjp(m.round, (grad) => grad);
  assertClose(
    m
      .valueAndGrad((x) => straight(x).square())(double(1.6))
      .map(Number),
    [4, 4],
  );
  const fn = m.customVjp(
    ({ a, b }, scale) => ({ y: a.mul(b).mul(scale), unused: a.add(1) }),
    (grad, [{ b }, scale], { y }) => [{ a: grad.y.mul(b).mul(scale).add(y).add(grad.unused) }, null],
  );
  const loss = (state) => fn(state, 10).y;
  const grads = m.grad(loss)({ a: double(2), b: double(3) });
  assert.deepEqual([grads.a.item(), grads.b.item()], [90, 0]);
  const shared = m.grad((a) =>
    m
      .vmap((b) => loss({ a, b }))(double([3, 4]))
      .sum(),
  );
  assert.equal(shared(double(2)).item(), 90 + 120);
  const both = m.customVjp(
    (w, x) => [w.mul(2), w.mul(x)],
    ([first, second], [, x]) => [first.mul(2).add(second.mul(x)), null],
  );
  assertClose(m.grad((w) => m.stack(m.vmap((x) => both(w, x))(double([3, 4]))).sum())(double(1)), 11);
});

test("useKernels swaps kernels, and switches back", () => {
  const [a, b] = [
    m.tensor([
      [1, 2],
      [3, 4],
    ]),
    m.tensor([10, 20]),
  ];
  const seen = [];
  const tropical = {
    add: ([x, y], output) => output.set(x.map((value, at) => Math.max(value, y[at]))),
    matmul(_, output, { shapes }) {
      if (shapes[1].length === 1) return false;
      output.fill(a.matmul(a).sum().item());
    },
    sum: (_, __, { options }) => !seen.push(options),
    power: (_, output) => void output.fill(-1),
  };
  assert.equal(m.useKernels("tropical", tropical), "default");
  assert.deepEqual(a.add(b).val(), [
    [10, 20],
    [10, 20],
  ]);
  assert.deepEqual(a.clone().add_(3).val(), [
    [3, 3],
    [3, 4],
  ]);
  assert.deepEqual(
    m
      .vmap((row) => row.add(2))(a)
      .val(),
    [
      [2, 2],
      [3, 4],
    ],
  );
  assert.deepEqual(
    [a.matmul(a).val(), a.matmul(b).val()],
    [
      [
        [54, 54],
        [54, 54],
      ],
      [50, 110],
    ],
  );
  assert.deepEqual([a.sum(1).val(), seen], [[3, 7], [[[1], false, undefined]]]);
  assert.deepEqual(cube(b).val(), [-1, -1]);
  assertRefuses(() => b.clone().add_(a), m.ShapeError, /add_/);
  assert.equal(m.useKernels("none", {}), "tropical");
  assert.deepEqual(b.add(1).val(), [11, 21]);
  assert.equal(m.useKernels("tropical"), "none");
  assert.deepEqual(b.add(1).val(), [10, 20]);
  assert.equal(m.useKernels("default"), "tropical");
  assert.deepEqual(b.add(1).val(), [11, 21]);
});

test("nothing outlives tidy", () => {
  const x = m.ones([50, 50], "bfloat16").t();
  m.useKernels("ones", { mul: (_, output) => void output.fill(1) });
  const before = m.memory({ collect: false }).live;
  m.tidy(() => void cube(x).mul(2).mul_(x));
  assert.ok(m.memory({ collect: false }).live <= before);
});

test("a rule that changes its answer after a call was recorded is an error, and no other memory is read", () => {
  let [length, dtype] = [1000, "float64"];
  m.defineOp("fickle", { forward: (_, output) => void output.fill(1), shape: () => [length], dtype: () => dtype });
  const input = m.placeholder([1]);
  const lazy = m.customOp("fickle", input).sum();
  const total = (x) => input.bind(x) && lazy.eval();
  assert.equal(total(m.ones([1])).item(), 1000);
  for ([length, dtype] of [
    [1, "float64"],
    [1000, "uint8"],
  ])
    assertRefuses(() => total(m.ones([1])), m.ShapeError, /fickle: its rules give .* but gave float64 \[1000\]/);
  [length, dtype] = [1000, "float64"];
  assert.equal(total(m.ones([1])).item(), 1000);
});

test("misuse is refused", () => {
  const x = m.ones([2], { requiresGrad: true });
  const using = (definition) => {
    m.defineOp("faulty", { forward() {}, ...definition });
    return m.customOp("faulty", x);
  };
  assertRefuses(() => m.defineOp("add", power), m.ValueError, /useKernels/);
  assertRefuses(() => m.defineOp("a", {}), m.ValueError, /^defineOp: expected a function/);
  assertRefuses(() => using({ vjp() {} }), m.ValueError, /no option "vjp"/);
  assertRefuses(() => m.customOp("nothing", x), m.ValueError, /no op "nothing"/);
  assertRefuses(() => m.customOp("power", x, 3), m.ValueError, /^power: expected a tensor, not 3/);
  assertRefuses(() => using({ shape: () => [-1] }), m.ShapeError, /^faulty: /);
  assertRefuses(() => using({ dtype: () => "real" }), m.DTypeError, /^faulty: /);
  assertRefuses(() => using({ forward: ([x]) => x }), m.ValueError, /write into its second argument/);
  assertRefuses(() => using({ async forward() {} }), m.ValueError, /before it returns/);
  assertRefuses(() => using({}).sum().backward(), m.AutogradError, /no backward/);
  assertRefuses(
    () =>
      using({ backward: () => m.ones([3]) })
        .sum()
        .backward(),
    m.AutogradError,
    /shape \[3\]/,
  );
  assertRefuses(
    () =>
      using({ backward: (grad) => [grad, grad] })
        .sum()
        .backward(),
    m.ValueError,
    /array of 1/,
  );
  assertRefuses(() => m.useKernels("missing"), m.ValueError, /no set "missing"/);
  assertRefuses(() => m.useKernels("default", {}), m.ValueError, /cannot name/);
  assertRefuses(() => m.useKernels("a", { view() {} }), m.ValueError, /"view" has no kernel/);
  m.useKernels("throws", { exp: () => assert.fail("mine") });
  assert.throws(() => x.exp(), /mine/);
  assert.throws(() => x.exp(), /mine/);
});
