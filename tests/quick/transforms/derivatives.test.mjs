import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const double = (data) => m.tensor(data, { dtype: "float64" });

test("grad follows argnums and the nesting of its arguments", () => {
  const fn = ({ w, more: [b] }, x, scale) => w.mul(x).add(b).sum().mul(scale);
  const args = [{ w: double([1, 2]), more: [double(5), double([7])] }, double([3, 4]), 2];
  const first = m.grad(fn)(...args);
  assert.deepEqual(
    [first.w.val(), first.more.map((x) => x.val())],
    [
      [6, 8],
      [4, [0]],
    ],
  );
  assert.equal(first.w.requiresGrad, false);
  assert.deepEqual(
    m
      .grad(
        fn,
        -2,
      )(...args)
      .val(),
    [2, 4],
  );
  const [byX, byState] = m.grad(fn, { argnums: [1, 0] })(...args);
  assert.deepEqual(
    [byX.val(), byState.w.val()],
    [
      [2, 4],
      [6, 8],
    ],
  );
  assert.deepEqual(
    m
      .grad(() => double(1))(double([1, 2]))
      .val(),
    [0, 0],
  );
  const x = double(3);
  assert.deepEqual(
    m
      .grad((a, b) => a.square().mul(b), [0, 1])(x, x)
      .map(Number),
    [18, 9],
  );
});

test("hasAux and valueAndGrad", () => {
  const fn = (x) => [x.square(), { twice: x.mul(2), note: "kept" }];
  const [slope, aux] = m.grad(fn, { hasAux: true })(double(3));
  assert.deepEqual([slope.item(), aux.twice.item(), aux.twice.requiresGrad, aux.note], [6, 6, false, "kept"]);
  const [[value, more], again] = m.valueAndGrad(fn, 0, true)(double(3));
  assert.deepEqual([value.item(), value.requiresGrad, more.note, again.item()], [9, false, "kept", 6]);
  assert.deepEqual(m.valueAndGrad(m.exp)(double(0)).map(Number), [1, 1]);
  assert.equal(m.vjp(fn, double(3), { hasAux: true })[2].note, "kept");
  assert.equal(m.jvp(fn, [double(3)], [double(1)], { hasAux: true })[2].twice.item(), 6);
  assert.deepEqual(
    m
      .hessian(fn, { hasAux: true })(double(3))
      .map((x) => Number(x.twice ?? x)),
    [2, 6],
  );
});

test("derivatives compose in every order", () => {
  const ways = {
    grad: (fn) => m.grad(fn),
    vjp: (fn) => (x) => m.vjp(fn, x)[1](double(1))[0],
    jvp: (fn) => (x) => m.jvp(fn, [x], [double(1)])[1],
    jacobian: (fn) => m.jacobian(fn),
    mapped: (fn) => (x) =>
      m
        .vmap(m.grad(fn))(m.stack([x, x]))
        .mean(),
    ofMapped: (fn) =>
      m.grad((x) =>
        m
          .vmap((half) => fn(x).mul(half))(double([0.5, 0.5]))
          .sum(),
      ),
  };
  const fn = (x) => x.view(1, 1).matmul(x.exp().view(1, 1)).sum();
  const x = double([0.3, -1.2]);
  const all = Object.keys(ways);
  for (const names of all.flatMap((a) => all.flatMap((b) => all.map((c) => [a, b, c])))) {
    const third = names.reduce((inner, name) => ways[name](inner), fn);
    assertClose(m.vmap(third)(x), x.add(3).mul(x.exp()), { rtol: 1e-12, atol: 0, label: names.join() });
  }
});

test("an inner derivative does not take an outer variable for its own", () => {
  assert.equal(
    m
      .grad((x) => x.mul(m.grad((y) => x.add(y))(x)))(double(5))
      .item(),
    1,
  );
  assert.equal(
    m
      .grad((x) => m.jvp((y) => x.mul(y), [x], [x])[1])(double(5))
      .item(),
    10,
  );
  assert.equal(
    m
      .grad((v) => m.vjp(m.square, double(4))[1](v)[0])(double(5))
      .item(),
    8,
  );
});

test("transforms meet backward and noGrad", () => {
  const w = double(2).requiresGrad_();
  const slope = m.grad((x) => x.square().mul(w.square()));
  const result = slope(double(3));
  assert.equal(w.grad, undefined);
  result.backward();
  assert.equal(w.grad.item(), 24);
  const quiet = m.noGrad(() => slope(w));
  assert.deepEqual([quiet.item(), quiet.requiresGrad], [16, false]);
  assert.equal(
    m
      .grad((x) => x.mul(m.noGrad(() => x.square())))(double(3))
      .item(),
    9,
  );
});

test("jvp and a pullback on nested values", () => {
  const fn = ({ a }, b) => ({ product: a.mul(b), order: a.argsort() });
  const [a, b] = [double([3, 1]), double([5, 7])];
  const [output, tangent] = m.jvp(fn, [{ a }, b], [{ a: double([1, 0]) }, double([0, 2])]);
  assert.deepEqual(
    [output.product.val(), tangent.product.val(), tangent.order.val()],
    [
      [15, 7],
      [5, 2],
      [0, 0],
    ],
  );
  const [, pullback] = m.tidy(() => m.vjp(fn, { a }, b));
  for (const scale of [1, 2]) {
    const [byA, byB] = pullback({ order: output.order, product: double([scale, 0]) });
    assert.deepEqual(
      [byA.a.val(), byB.val()],
      [
        [5 * scale, 0],
        [3 * scale, 0],
      ],
    );
  }
});

test("jacobian and hessian", () => {
  const [matrix, x] = [
    double([
      [1, 2, 3],
      [4, 5, 6],
    ]),
    double([1, -1, 2]),
  ];
  const [
    {
      y: [byMatrix, byX],
    },
  ] = m.jacobian((a, x) => [{ y: a.mv(x) }], { argnums: [0, 1], chunkSize: 1 })(matrix, x);
  assert.deepEqual(byX.val(), matrix.val());
  assertClose(byMatrix, m.eye(2).double().unsqueeze(2).mul(x));
  const rosenbrock = (x, y) => x.neg().add(1).square().add(y.sub(x.square()).square().mul(100));
  const second = m.hessian(rosenbrock, [0, 1])(double(1), double(1));
  assert.deepEqual(
    second.map((row) => row.map(Number)),
    [
      [802, -400],
      [-400, 200],
    ],
  );
  const p = x.softmax(0);
  assertClose(m.hessian((x) => x.logsumexp(0))(x), p.diag().sub(p.outer(p)));
  assert.deepEqual(m.jacobian((x) => x.narrow(0, 0, 0))(x).shape, [0, 3]);
});

test("functionalCall keeps ties, and puts the module's tensors back after an error", () => {
  const [first, second] = [new m.nn.Linear(1, 1, false), new m.nn.Linear(1, 1, false)];
  const { weight } = first;
  second.weight = weight;
  const model = new m.nn.Sequential(first, second);
  const call = (state, x = m.ones([1])) => m.functionalCall(model, state, [x]).sum();
  assert.deepEqual(
    m
      .grad(call)({ "0.weight": m.tensor([[3]]) })
      ["0.weight"].val(),
    [[6]],
  );
  assertRefuses(() => call({ "0.weight": m.ones([1, 1]) }, m.ones([2])), m.ShapeError, /linear/);
  assert.ok(first.weight === weight && second.weight === weight);
  assertRefuses(() => call({ weight }), m.ValueError, /^functionalCall: the module has no tensor "weight"/);
  assertRefuses(() => call({ "0.weight": m.ones([2]) }), m.ShapeError, /\[1, 1\], not \[2\]/);
});

test("nothing outlives tidy", () => {
  const [x, w] = [m.randn([40, 30]), m.randn([30, 30])];
  const loss = (w, x) =>
    m
      .cat([x.matmul(w).tanh(), x], -1)
      .square()
      .sum();
  const calls = [
    () => m.valueAndGrad(loss)(w, x),
    () => m.jvp(loss, [w, x], [w, x]),
    () => m.vmap(m.grad(loss), [null, 0])(w, x),
    () => m.grad((w) => m.vmap(loss, [null, 0])(w, x).sum())(w),
    () => m.hessian(loss, 1)(w, x.select(0, 0)),
    () => m.grad((w) => m.grad(loss)(w, x).sum())(w),
  ];
  for (const call of calls) {
    const before = m.memory({ collect: false }).live;
    for (let round = 0; round < 20; round++) m.tidy(() => void call());
    assert.ok(m.memory({ collect: false }).live <= before + 4096, String(call));
  }
});

test("misuse is refused", () => {
  const x = double([1, 2]);
  assertRefuses(() => m.grad(m.exp)(x), m.ShapeError, /^grad: .*0-d tensor, not \[2\]/);
  assertRefuses(() => m.grad((x) => [x.sum()])(x), m.ValueError, /pass hasAux/);
  assertRefuses(() => m.grad((x) => x.sum().item())(x), m.ValueError, /output must be made of tensors, but has 3/);
  assertRefuses(() => m.grad(m.sum, { hasAux: true })(x), m.ValueError, /\[output, aux\]/);
  assertRefuses(() => m.grad(m.sum)(x.long()), m.DTypeError, /int64/);
  assertRefuses(() => m.grad(m.sum)(2), m.ValueError, /made of tensors/);
  assertRefuses(() => m.grad(m.sum, 1)(x), m.IndexError, /argnums has 1/);
  assertRefuses(() => m.grad(m.sum, [0, -1])(x), m.ValueError, /twice/);
  assertRefuses(() => m.grad(m.sum, []), m.ValueError, /argnums must be/);
  assertRefuses(() => m.hessian(m.sum, { mode: "forward" }), m.ValueError, /^hessian: there is no option/);
  assertRefuses(() => m.jvp(m.exp, x, x), m.ValueError, /primals must be an array/);
  assertRefuses(() => m.jvp(m.exp, [x], []), m.ValueError, /tangents must be an array of 1/);
  assertRefuses(() => m.vjp(m.exp, x)[1](double([1])), m.ShapeError, /^vjp: .*\[1\] for one of \[2\]/);
  const leaf = x.clone().requiresGrad_();
  assertRefuses(() => m.grad((x) => x.mul_(2).sum())(leaf), m.AutogradError, /in place/);
});
