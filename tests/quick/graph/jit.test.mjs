import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";
import { runScript } from "../../support/process.mjs";

test("a function is compiled for each shape and dtype, and once more when a number first changes", () => {
  const f = m.jit((x, scale) => x.mul(scale).add(1));
  assert.deepEqual(f(m.tensor([1, 2]), 2).val(), [3, 5]);
  assert.deepEqual(f(m.tensor([3, 4]), 2).val(), [7, 9]);
  assert.equal(f.traces, 1);
  for (const scale of [3, 0.5, -0, 2 ** 40])
    assert.deepEqual(f(m.tensor([1, 2]), scale).val(), [scale + 1, 2 * scale + 1].map(Math.fround));
  assert.equal(f.traces, 2);
  const whole = m.tensor([3, 4], { dtype: "int32" });
  assert.deepEqual([f(m.tensor([[3]]), 3).val(), f(whole, 3).val(), f(whole, 0.5).val()], [[[10]], [10, 13], [2.5, 3]]);
  assert.equal(f.traces, 5);
  assertRefuses(() => f(whole.byte(), 2) && f(whole.byte(), 1000), m.ValueError, /cannot hold 1000/);
  f.clear();
  assert.deepEqual(f(m.tensor([1, 2]), 2).val(), [3, 5]);
  assert.equal(f.traces, 7);
});

test("the cache keeps the traces that were used last, and all those of a call with many reads", () => {
  const f = m.jit((x) => x.neg().sum(), { cacheSize: 2 });
  for (const length of [1, 2, 1, 3, 1]) assert.equal(f(m.ones([length])).item(), -length);
  assert.equal(f.traces, 3);
  f(m.ones([2]));
  assert.equal(f.traces, 4);
  const sums = m.jit(() => [1, 2, 3, 4, 5].map((length) => m.ones([length]).sum().item()), { cacheSize: 1 });
  for (let call = 0; call < 3; call++) assert.deepEqual(sums(), [1, 2, 3, 4, 5]);
  assert.equal(sums.traces, 5);
});

test("more programs than are kept at once still run", () => {
  const functions = Array.from({ length: 600 }, (_, at) => m.jit((x) => x.add(m.ones([1]).mul(at))));
  for (let round = 0; round < 2; round++)
    for (const [at, f] of functions.entries()) assert.equal(f(m.ones([1])).item(), at + 1);
});

test("arguments and results nest, and `this` is passed on", () => {
  const f = m.jit(({ a, list: [b, c] }) => ({ sum: a.add(b), top: c.max(0), same: a, label: "x", none: null }));
  for (const shift of [0, 1]) {
    const a = m.tensor([1 + shift]);
    const result = f({ a, list: [m.tensor([2]), m.tensor([4, 9 + shift, 5])] });
    assert.deepEqual(
      [result.sum.val(), result.top.values.item(), result.top.indices.item()],
      [[3 + shift], 9 + shift, 1],
    );
    assert.deepEqual([result.same === a, result.label, result.none], [true, "x", null]);
  }
  assert.equal(f.traces, 1);
  const scale = m.jit(function (x) {
    return x.mul(this.factor);
  });
  assert.deepEqual(
    [2, 3].map((factor) => scale.call({ factor }, m.tensor(1)).item()),
    [2, 3],
  );
});

test("slices of one shape share a trace, and a view of an argument stays one", () => {
  const f = m.jit((x) => [x.mul(2), x.select(0, 1)]);
  const data = m.arange(0, 8, 1, "float32");
  for (const start of [4, 0, 6]) {
    const [doubled, view] = f(data.narrow(0, start, 2));
    assert.deepEqual(doubled.val(), [2 * start, 2 * start + 2]);
    view.neg_();
    assert.equal(data.get(start + 1), -start - 1);
  }
  assert.equal(f.traces, 1);
  const first = m.jit((x) => x.asStrided([1], [1], 0).clone());
  assert.deepEqual(
    [2, 4].map((start) => first(data.narrow(0, start, 2)).item()),
    [0, 0],
  );
});

test("results are fresh, constants included", () => {
  const f = m.jit((x) => [x.add(1), m.tensor([1, 2]), m.zeros([2]), m.tensor([5]).add_(x)]);
  const first = f(m.tensor([1]));
  for (const result of first) result.add_(100);
  assert.deepEqual(
    f(m.tensor([2])).map((result) => result.val()),
    [[3], [1, 2], [0, 0], [7]],
  );
  assert.deepEqual(first[0].val(), [102]);
});

test("a closed-over tensor is read anew, however it was changed", () => {
  const w = m.tensor([1, 2]);
  const f = m.jit((x) => x.mul(w.flip(0)));
  const run = () => f(m.ones([2])).val();
  assert.deepEqual(run(), [2, 1]);
  w.mul_(2);
  assert.deepEqual(run(), [4, 2]);
  m.tidy(() => void w.replace(m.tensor([5, 6])));
  assert.deepEqual(run(), [6, 5]);
  w.value[0] = 7;
  assert.deepEqual(run(), [6, 7]);
  w.replace(m.tensor([8, 9], { dtype: "float64" }));
  assert.deepEqual(run(), [9, 8]);
  w.dispose();
  assertRefuses(run, m.DisposedError, /disposed/);
});

test("writes reach arguments and closed-over tensors, and autograd notices", () => {
  const total = m.zeros([2]);
  const array = total.value;
  const f = m.jit((x) => void total.add_(x.mul_(2)));
  const x = m.tensor([1, 2]);
  f(x);
  const loss = m.ones([2], { requiresGrad: true }).mul(x).sum();
  f(x);
  assert.deepEqual(
    [x.val(), [...array]],
    [
      [4, 8],
      [6, 12],
    ],
  );
  assertRefuses(() => loss.backward(), m.AutogradError, /changed in place/);
});

test("arguments that share storage with what is written give eager's answers", () => {
  const state = m.zeros([4]);
  const fn = (a, b) => {
    const before = b.add(1);
    a.add_(10);
    state.mul_(2);
    return before.mul(b).add(state);
  };
  const f = m.jit(fn);
  const calls = [(x) => [x, x], (x) => [x, x.clone()], (x) => [x, x.flip(0)], (x) => [x, state], (x) => [state, x]];
  for (const args of calls) {
    const [actual, expected] = [f, fn].map((run) => {
      state.fill_(3);
      return run(...args(m.tensor([1, 2, 3, 4]))).val();
    });
    assert.deepEqual(actual, expected);
  }
});

test("a tensor that is rebound or registered inside the function is never left behind", () => {
  const w = m.tensor([1]);
  const module = new m.nn.Module();
  const f = m.jit((x) => {
    w.replace(w.add(x));
    module.registerBuffer("sum", module.sum?.add(x) ?? x.clone());
  });
  for (let step = 0; step < 20; step++) f(m.tensor([2]));
  assert.deepEqual([w.val(), module.sum.val()], [[41], [40]]);

  const lazy = new m.nn.Module();
  const g = m.jit(() => (lazy.count ?? lazy.registerBuffer("count", m.zeros([]))).add_(1).clone());
  assert.deepEqual(
    [g(), g(), g(), g()].map((count) => count.item()),
    [1, 2, 3, 4],
  );
  assert.equal(g.traces, 2);
});

test("a cache that is filled while tracing is good afterwards, although the trace never runs", () => {
  const w = m.ones([2], { requiresGrad: true });
  for (const run of [(fn) => m.jit(fn)(), m.traceGraph]) {
    const module = new m.nn.Module();
    run(() => w.mul(module.table ?? module.registerBuffer("table", m.arange(2).add(5))));
    assert.deepEqual(module.table.val(), [5, 6]);
  }
});

test("catniff's tensors keep their class", async () => {
  const { Tensor } = await import("margay/catniff");
  const x = new Tensor([1, 2]);
  const [given, closed] = [m.jit((t) => t.add(1).mul(2)), m.jit(() => x.add(1).mul(2))];
  for (const result of [given(x), given(x), closed(), closed()])
    assert.deepEqual([result instanceof Tensor, result.val()], [true, [4, 6]]);
});

test("a write through a mask needs no read", () => {
  const fn = (x, values) => [0, values].map((value) => x.indexPut([x.sum(1).gt(4)], value));
  const [f, x] = [m.jit(fn), m.arange(0, 6, 1, "float32").view(3, 2)];
  const values = m.tensor([
    [-1, -2],
    [-3, -4],
  ]);
  assert.deepEqual(
    f(x, values).map((t) => t.val()),
    fn(x, values).map((t) => t.val()),
  );
  assertRefuses(() => f(x.add(9), values), m.ValueError, /must pick 2 elements/);
});

test("a kernel outside the core runs between kernels", () => {
  const fn = (x) =>
    m.linalg
      .inv(x.mul(2).add(m.eye(2)))
      .mul(3)
      .relu()
      .sum(0);
  const f = m.jit(fn);
  for (const x of [m.rand([2, 2]).tril(), m.eye(2)]) assertClose(f(x), fn(x));
  assertRefuses(() => f(m.eye(2).mul(-0.5)), m.MargayError, /singular/);
  const guarded = m.jit((x) => {
    try {
      return fn(x);
    } catch {
      return x.sum();
    }
  });
  assert.equal(guarded(m.eye(2).mul(-0.5)).item(), -1);
});

test("random numbers are fresh at each call, and are eager's", () => {
  const fn = (x) => [x.dropout(0.5), m.randn([3]), m.randint(10, [2]), m.randperm(5), m.bernoulli(x.mul(0.5))];
  const f = m.jit(fn);
  const [actual, expected] = [f, fn].map((run) =>
    [1, 2].flatMap((seed) => {
      m.manualSeed(seed);
      return [...run(m.ones([8])), m.rand([1]), ...run(m.ones([8]))].map((result) => result.val());
    }),
  );
  assert.deepEqual(actual, expected);
  assert.notDeepEqual(actual[1], actual[7]);
  // `randperm` reads a value, which ends one trace.
  assert.equal(f.traces, 2);
});

test("values can be read, branched on and made into shapes", () => {
  const w = m.tensor([1]);
  const fn = (x) => {
    w.add_(1);
    const picked = x.mul(2).at(x.gt(w.item()));
    return [picked.length > 1 ? picked.neg() : picked, x.nonzero().length, `${x.add(w)}`, x.add(1).value[0]];
  };
  const [actual, expected] = [m.jit(fn), fn].map((run) => {
    w.fill_(1);
    return [
      [0, 3, 9],
      [5, 6, 0],
      [1, 1, 9],
    ].map((values) => String(run(m.tensor(values))));
  });
  assert.deepEqual(actual, expected);
});

test("arrays that a user holds are read and written at the right moment", () => {
  const [small, large] = [m.zeros([2]), m.zeros([5000])];
  const f = m.jit((x, array) => {
    const before = x.add(1);
    const held = x.value;
    held[0] += 10;
    const after = x.add(1);
    x.mul_(2);
    const copied = m.tensor(array);
    array[0]++;
    return [before.get(0), after.get(0), held[0], copied.add(0)];
  });
  for (const x of [small, large]) {
    const array = [7];
    assert.deepEqual([f(x, array).join(), f(x, array).join()], ["1,11,20,tensor([7.])", "21,31,60,tensor([8.])"]);
  }
});

test("offsets, lengths and settings that change make no new traces", () => {
  const cache = m.zeros([64, 4]);
  const fn = (x, position) => {
    cache.at(position).copy_(x.mul(2).at(position % 3));
    return cache
      .at(`:${position + 1}`)
      .sum(0)
      .add(cache.at(position))
      .add(cache.at(0))
      .cumsum(0);
  };
  const [f, x] = [m.jit(fn), m.randn([3, 4])];
  const [actual, expected] = [f, fn].map((run) => Array.from({ length: 40 }, (_, position) => run(x, position).val()));
  assert.deepEqual(actual, expected);
  assert.ok(f.traces <= 3, `${f.traces} traces`);
});

test("state that the function keeps goes on from call to call", () => {
  let total = m.zeros([1]);
  const f = m.jit((x) => {
    total = m.keep(total.add(x).mul(2));
  });
  for (let call = 0; call < 3; call++) f(m.ones([1]));
  assert.deepEqual([total.val(), f.traces], [[14], 1]);
});

test("an op that fails stops the function's effects where eager code would, even if its result is unused", () => {
  const fn = (state, index) => {
    state.first.add_(1);
    state.made = m.keep(state.first.mul(2));
    m.rand([1]);
    state.first.indexSelect(0, index).add(1);
    m.rand([1]);
    state.second.add_(1);
    state.second.replace(state.second.mul(5));
  };
  const [actual, expected] = [m.jit(fn), fn].map((run) => {
    m.manualSeed(0);
    const state = { first: m.zeros([1]), second: m.zeros([1]) };
    run(state, m.LongTensor([0]));
    assert.throws(() => run(state, m.LongTensor([4])), m.IndexError);
    return [...Object.values(state), m.rand([1])].map((tensor) => tensor.val());
  });
  assert.deepEqual(actual, expected);
});

test("a long trace frees its temporaries and inputs as it goes", () => {
  const output = runScript(`import * as m from "margay";
    const weights = Array.from({ length: 24 }, () => m.randn([512, 512]).div(23).requiresGrad_());
    const step = (x) => weights.reduce((y, w) => y.matmul(w).tanh(), x).sum().backward();
    const wasmBytes = ({ live, cached } = m.memory({ collect: false })) => live + cached;
    const peaks = [m.tidy, (body) => m.jit(body)()].map((run) => {
      for (const w of weights) w.grad = undefined;
      run(() => step(m.ones([2048, 512])));
      return wasmBytes();
    });
    console.log(peaks[1] / peaks[0]);`);
  assert.ok(Number(output) < 1.05, output);
});

test("errors that depend on elements come at each call", () => {
  const pick = m.jit((x, index) => x.indexSelect(0, index).add(1));
  const at = (index) => pick(m.tensor([5, 6]), m.tensor([index], { dtype: "int64" }));
  assert.deepEqual(at(1).val(), [7]);
  assertRefuses(() => at(2), m.IndexError, /indexSelect/);
  assert.deepEqual(at(0).val(), [6]);
  const loss = m.jit((p) => m.nn.functional.binaryCrossEntropy(p, m.ones([1])));
  assertClose(loss(m.tensor([0.5])), Math.LN2);
  assertRefuses(() => loss(m.tensor([1.5])), m.ValueError, /between 0 and 1/);
  assertRefuses(() => m.jit((x) => x.matmul(x))(m.ones([2, 3])), m.ShapeError, /matmul/);
});

test("misuse is refused", () => {
  assertRefuses(() => m.jit(3), m.ValueError, /^jit: expected a function/);
  assertRefuses(() => m.jit(() => {}, { cacheSize: 0 }), m.ValueError, /cacheSize/);
  assertRefuses(() => m.jit(() => {}, { fuse: true }), m.ValueError, /no option "fuse"/);
  assertRefuses(() => m.jit(async (x) => x)(m.ones([1])), m.ValueError, /synchronous/);
  let escaped;
  m.jit((x) => {
    escaped = x.neg();
  })(m.ones([1]));
  assertRefuses(() => escaped.val(), m.DisposedError, /jit/);
});

test("gradients flow through a jitted function, and transforms compose with it", () => {
  const w = m.tensor([3, 4], { requiresGrad: true });
  const f = m.jit((x) => x.mul(x).mul(w).sum());
  for (let round = 1; round <= 2; round++) {
    const x = m.tensor([1, 2], { requiresGrad: true });
    f(x)
      .add(f(x.mul(2)))
      .backward();
    assert.deepEqual(
      [x.grad.val(), w.grad.val()],
      [
        [30, 80],
        [5 * round, 20 * round],
      ],
    );
  }
  const cube = (x) => x.mul(x).mul(x).sum();
  const x = m.tensor([
    [1, 2],
    [3, 4],
  ]);
  const slopes = [
    [3, 12],
    [27, 48],
  ];
  const inner = m.jit(m.vmap(m.grad(cube)));
  for (const g of [m.grad(m.jit(cube)), m.jit(m.grad(cube)), m.vmap(m.jit(m.grad(cube))), inner, m.jit(m.jit(inner))]) {
    for (let round = 0; round < 2; round++) assert.deepEqual(g(x).val(), slopes);
  }
  assert.equal(inner.traces, 1);
  assert.deepEqual(m.jvp(m.jit(cube), [x], [m.onesLike(x)])[1].item(), 90);
  assert.deepEqual(
    m
      .jit(m.hessian(cube))(m.tensor([1, 2]))
      .val(),
    [
      [6, 0],
      [0, 12],
    ],
  );
});

test("a function that only computes gradients is compiled, although its tensors require them", () => {
  const w = m.tensor([3], { requiresGrad: true });
  const f = m.jit((x) => {
    const loss = x.mul(w).square().sum();
    return [loss, ...m.autograd.grad(loss, w)];
  });
  assert.deepEqual(
    [1, 2].map((x) => f(m.tensor([x])).map((result) => result.item())),
    [
      [9, 6],
      [36, 24],
    ],
  );
  assert.equal(f.traces, 1);
});

test("calls leak nothing", () => {
  const f = m.jit((x) => x.matmul(x).add(m.arange(40)).relu().sum(0));
  const x = m.randn([40, 40]);
  f(x).dispose();
  const before = m.memory({ collect: false }).live;
  for (let call = 0; call < 50; call++) m.tidy(() => void f(x.add(1)));
  assert.equal(m.memory({ collect: false }).live, before);
});

test("a graph may use more small tensors at once than the slabs hold", () => {
  const parts = Array.from({ length: 1500 }, (_, at) => m.full([500], at));
  const total = m.jit(() => parts.reduce((sum, part) => sum.add(part)));
  for (let round = 0; round < 2; round++) assert.equal(total().get(499), (1499 * 1500) / 2);
});

test("where the host forbids compiling, a graph runs unfused", async () => {
  const { execFileSync } = await import("node:child_process");
  const script = `import * as m from "margay";
    WebAssembly.Module = function () { throw new WebAssembly.CompileError("not allowed here"); };
    const fn = (x) => x.mul(2).add(1).relu();
    console.log(JSON.stringify([m.jit(fn)(m.tensor([1, -3])).val(), m.traceGraph(fn, m.ones([2])).outputs[0].kernel]));`;
  const output = execFileSync(process.execPath, ["--input-type=module", "-e", script], { encoding: "utf8" });
  assert.deepEqual(JSON.parse(output), [[3, 0], 2]);
});
