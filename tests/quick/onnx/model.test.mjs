// An ONNX model as a module: its signature, its state, what is folded and fused, and what it frees.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { loadOnnx } from "margay/onnx";
import { assertClose, assertRefuses } from "../../support/assert.mjs";
import { node, onnxModel } from "../../support/onnx-writer.mjs";

const F = m.nn.functional;
const load = (nodes, initializers, more) =>
  loadOnnx(onnxModel({ inputs: ["x"], outputs: ["y"], nodes, initializers, ...more }));
const opsOf = (run) =>
  m
    .profile(run)
    .ops.map(({ name }) => name)
    .sort();
const longs = (data) => m.tensor(data, { dtype: "int64" });
m.manualSeed(0);

test("a model lists its inputs and outputs, and checks what it is given", async () => {
  const inputs = [
    ["x", "float32", ["batch", 2]],
    ["ids", "int64", [-1]],
  ];
  const model = await load(["y = Gather(x, ids)"], {}, { inputs, outputs: [["y", "float32"]] });
  assert.ok(model instanceof m.nn.Module);
  assert.deepEqual(model.inputs, [
    { name: "x", dtype: "float32", shape: ["batch", 2] },
    { name: "ids", dtype: "int64", shape: [null] },
  ]);
  assert.deepEqual(model.outputs, [{ name: "y", dtype: "float32", shape: undefined }]);
  const [x, ids] = [m.eye(2), longs([-1])];
  assert.deepEqual(model.forward({ x, ids: ids.int() }).y.val(), [[0, 1]]);
  assertRefuses(() => model.forward(x), m.ValueError, /by name; the model's inputs are "x", "ids"/);
  assertRefuses(() => model.forward({ x }), m.ValueError, /"ids" is missing/);
  assertRefuses(() => model.forward({ x, ids, mask: x }), m.ValueError, /no input "mask"/);
  assertRefuses(() => model.forward({ x: m.eye(3), ids }), m.ShapeError, /\[batch, 2\], not \[3, 3\]/);
  assertRefuses(() => model.forward({ x, ids: ids.float() }), m.DTypeError, /must be int64, not float32/);
  assertRefuses(() => model.forward({ x, ids: longs([-3]) }), m.IndexError, /^forward: in the Gather node "y"/);
  model.dispose();
  assertRefuses(() => model.forward({ x, ids }), m.DisposedError, /model has been disposed/);
});

test("float initialisers are frozen parameters under their own names, but for an exporter's constants", async () => {
  const names = ["layer.0.weight", "layer.0", "gain", "forward", "constructor.name"];
  const initializers = {
    ...Object.fromEntries(names.map((name) => [name, m.ones(name === "gain" ? [] : [2])])),
    val_3: m.tensor(2),
  };
  const model = await load([`y = Sum(x, ${Object.keys(initializers)})`], initializers, { inputs: ["x", "gain"] });
  assert.deepEqual(Object.keys(model.stateDict()), [
    "layer.0.weight",
    "layer.0_",
    "gain",
    "forward_",
    "constructor_.name",
  ]);
  assert.deepEqual(
    model.parameters().map(({ requiresGrad }) => requiresGrad),
    Array(5).fill(false),
  );
  assert.deepEqual(model.forward({ x: m.zeros([2]) }).y.val(), [7, 7]);
  const { y } = model.to("float64").forward({ x: m.zeros([2]) });
  assert.deepEqual([y.dtype, y.val()], ["float64", [7, 7]]);
});

test("a batch norm is folded into a frozen convolution, and is right after every kind of change", async () => {
  const initializers = {
    w: m.randn([3, 2, 2]),
    scale: m.randn([3]),
    shift: m.randn([3]),
    mean: m.randn([3]),
    variance: m.rand([3]).add(1),
  };
  const model = await load(["c = Conv(x, w)", "y = BatchNormalization(c, scale, shift, mean, variance)"], initializers);
  const x = m.randn([1, 2, 5]);
  const run = () => model.forward({ x }).y;
  const plain = ({ w, scale, shift, mean, variance } = model) =>
    F.batchNorm(F.conv1d(x, w), mean, variance, scale, shift);
  const check = (forward = run) => assertClose(forward(), plain(), { atol: 1e-5 });
  assert.deepEqual(
    model.namedParameters().map(([name]) => name),
    ["w", "scale", "shift"],
  );
  m.traceGraph(run);
  check();
  assert.deepEqual(opsOf(run), ["conv"]);

  model.loadStateDict({ ...initializers, mean: m.randn([3]) });
  check();
  const jitted = m.jit(run);
  for (let turn = 0; turn < 3; turn++) {
    model.scale.mul_(1.5);
    check(jitted);
    check();
  }
  model.w.replace(m.randn([3, 2, 2]));
  check();
  const other = { ...initializers, w: m.randn([3, 2, 2]) };
  assertClose(m.functionalCall(model, other, [{ x }]).y, plain(other), { atol: 1e-5 });
  check();

  model.requiresGrad_();
  const optimizer = new m.Optim.SGD(model.parameters(), { lr: 0.01 });
  for (let step = 0; step < 2; step++) {
    const expected = m.autograd.grad(plain().square().sum(), model.parameters());
    m.noGrad(check);
    optimizer.zeroGrad();
    run().square().sum().backward();
    assertClose(
      model.parameters().flatMap(({ grad }) => grad.toFlatArray()),
      expected.flatMap((grad) => grad.toFlatArray()),
      { rtol: 1e-4, atol: 1e-4 },
    );
    optimizer.step();
  }
  model.requiresGrad_(false);
  check();
  assert.deepEqual(opsOf(run), ["conv"]);
  model.shift.borrow((elements) => void elements.fill(3));
  check();
  model.w.value[0] = 5;
  check();
});

test("shape arithmetic runs no op, and so ends no trace of jit", async () => {
  const nodes = [
    "s = Shape(x)",
    "n = Gather(s, zero)",
    "h = Div(n, two)",
    "v = Unsqueeze(h, first)",
    node("t = Concat(v, rest)", { axis: 0 }),
    "a = Neg(x)",
    "r = Reshape(a, t)",
    "y = Exp(r)",
  ];
  const model = await load(nodes, { zero: longs(0), two: longs(2), first: longs([0]), rest: longs([-1]) });
  const [x, jitted] = [m.zeros([4, 3]), m.jit((x) => model.forward({ x }).y)];
  assert.deepEqual(
    opsOf(() => model.forward({ x })),
    ["exp", "neg"],
  );
  assert.deepEqual([jitted(x).shape, jitted(m.zeros([6, 1])).shape, jitted.traces], [[2, 6], [3, 2], 2]);
});

test("each value is freed after its last use, and a run leaves only its results", async () => {
  const nodes = Array.from(
    { length: 200 },
    (_, at) => `${at === 199 ? "y" : `v${at}`} = Neg(${at === 0 ? "x" : `v${at - 1}`})`,
  );
  const [model, x] = [await load(nodes.toReversed()), m.ones([2 ** 18])];
  const before = m.memory();
  const { y } = model.forward({ x });
  const after = m.memory({ collect: false });
  assert.equal(Math.round((after.live - before.live) / 2 ** 20), 1);
  assert.ok(after.live + after.cached + after.spilled - before.live - before.cached < 20 * 2 ** 20);
  assert.ok(y.equal(x));
});

test("writing into a result changes neither the model nor an input", async () => {
  const model = await load(
    ["y = Neg(w)", "z = Identity(x)", "r = Reshape(w, s)"],
    { w: m.ones([2]) },
    { inputs: ["x", "s"], outputs: ["y", "w", "z", "r"] },
  );
  const inputs = { x: m.ones([2]), s: longs([2]) };
  for (const result of Object.values(model.forward(inputs))) result.zero_();
  assert.deepEqual(
    Object.values(model.forward(inputs)).map((result) => result.get(0)),
    [-1, 1, 1, 1],
  );
});

test("a loop carries gradients, uses outer values and functions, and may run no turns", async () => {
  const functions = {
    Step: {
      inputs: ["a", "b"],
      outputs: ["c"],
      nodes: ["p = Mul(a, b)", node("c = LeakyRelu(p)", { alpha: { reference: "slope" } })],
    },
  };
  const body = {
    inputs: ["i", "go", "h"],
    outputs: ["go", "next", ["next", "float32", [2]]],
    nodes: ["e = Exp(w)", node("next = local.Step(h, e)", { slope: 0.5 })],
  };
  const model = await load(
    [node("y, all = Loop(n, , x)", { body })],
    { w: m.tensor([0.1, 0.2]) },
    { functions, inputs: ["x", "n"], outputs: ["y", "all"] },
  );
  const x = m.tensor([1, -1]);
  assert.deepEqual(model.forward({ x, n: longs(0) }).all.shape, [0, 2]);
  const expected = [Math.exp(0.3), -Math.exp(0.6) / 8];
  assertClose(model.forward({ x, n: longs(3) }).all.select(0, 2), expected);
  model
    .requiresGrad_()
    .forward({ x, n: longs(3) })
    .y.sum()
    .backward();
  assertClose(
    model.w.grad,
    expected.map((value) => 3 * value),
  );
});

test("spelt-out attention gives the same whether or not its shapes suit the fused op", async () => {
  const spelt = (axis, masking) => [
    "s = MatMul(q, k)",
    "t = Div(s, by)",
    masking,
    node("p = Softmax(u)", { axis }),
    "y = MatMul(p, v)",
  ];
  const least = m.finfo("float32").min;
  // One query may attend nowhere, which with a finite mask gives it the mean of the values.
  const hidden = m
    .tensor([
      [0, 1, 0],
      [1, 1, 1],
      [0, 0, 1],
    ])
    .bool();
  for (const [axis, batch, masking] of [
    [-1, [2], "Add(mask, t)"],
    [2, [2], "Where(hidden, least, t)"],
    [1, [2], "Add(t, mask)"],
    [-1, [], "Add(t, mask)"],
  ]) {
    const inputs = {
      q: m.randn([2, 3, 4]),
      k: m.randn([...batch, 4, 3]),
      v: m.randn([...batch, 3, 5]),
      mask: hidden.mul(least),
      hidden,
    };
    const model = await load(
      spelt(axis, `u = ${masking}`),
      { by: m.tensor(1.5), least: m.tensor(least) },
      { inputs: Object.keys(inputs) },
    );
    assertClose(
      model.forward(inputs).y,
      inputs.q.matmul(inputs.k).div(1.5).add(inputs.mask).softmax(axis).matmul(inputs.v),
    );
    assert.equal(opsOf(() => model.forward(inputs)).includes("attention"), axis !== 1 && batch.length > 0);
  }
});

test("a pattern that is only like a GELU or a layer norm is left as it is", async () => {
  const x = m.randn([3, 4]);
  const gelu = ["a = Div(x, root)", "b = Erf(a)", "c = Add(b, one)", "d = Mul(x, c)", "y = Mul(d, half)"];
  for (const [root, half] of [
    [Math.SQRT2, 0.5],
    [1.4, 0.5],
    [Math.SQRT2, 0.6],
  ]) {
    const model = await load(gelu, { root: m.tensor(root), one: m.tensor(1), half: m.tensor(half) });
    assertClose(model.forward({ x }).y, x.div(root).erf().add(1).mul(x).mul(half));
  }
  const norm = [
    "a = ReduceMean(x, first)",
    "c = Sub(x, a)",
    "s = Mul(c, c)",
    "v = ReduceMean(s, second)",
    "e = Add(v, eps)",
    "r = Sqrt(e)",
    "y = Div(c, r)",
  ];
  for (const [first, second] of [
    [0, 0],
    [0, 1],
    [1, -1],
  ]) {
    const model = await load(norm, { first: longs([first]), second: longs([second]), eps: m.tensor(0.1) });
    const centred = x.sub(x.mean(first, true));
    assertClose(model.forward({ x }).y, centred.div(centred.square().mean(second, true).add(0.1).sqrt()));
  }
});

test("MatMulNBits keeps its weight as blocks, and passes a gradient to its input", async () => {
  const [steps, scales] = [m.randint(16, [4, 2, 16, 2]), m.full([8], 0.25)];
  const bytes = steps.select(3, 0).add(steps.select(3, 1).mul(16)).byte();
  const model = await load([node("y = com.microsoft.MatMulNBits(x, w, scales)", { K: 64, N: 4, block_size: 32 })], {
    w: bytes,
    scales,
  });
  const [weight, x] = [steps.reshape([4, 64]).sub(8).mul(0.25), m.ones([64], { requiresGrad: true })];
  assert.deepEqual(
    Object.entries(model.stateDict()).map(([name, { dtype }]) => [name, dtype]),
    [["w", "q4_0"]],
  );
  const { y } = model.forward({ x });
  y.sum().backward();
  assertClose(y.detach(), weight.sum(1), { atol: 1e-3 });
  assertClose(x.grad, weight.sum(0));
});

test("random operators draw anew in each run, from their own stream if they have a seed", async () => {
  const make = () =>
    load(
      [
        node("y = RandomNormal()", { shape: [4], seed: 1.5 }),
        node("z = RandomUniform()", { shape: [4], low: 2.5, high: 3.5 }),
      ],
      {},
      { inputs: [], outputs: ["y", "z"] },
    );
  const [one, other] = [await make(), await make()];
  const [first, second, again] = [one.forward({}), one.forward({}), other.forward({})];
  assert.deepEqual([first.y.equal(second.y), first.y.equal(again.y), first.z.equal(again.z)], [false, true, false]);
  assert.ok(first.z.sub(3).abs().amax().item() <= 0.5);
});

test("a large matrix, which is stored transposed, trains and survives a save", async () => {
  const [w, x] = [m.randn([256, 256]), m.randn([2, 256])];
  const [model, other] = [await load(["y = MatMul(x, w)"], { w }), await load(["y = MatMul(x, w)"], { w: w.neg() })];
  const plain = w.clone().requiresGrad_();
  const optimizer = new m.Optim.Adam([...model.requiresGrad_().parameters(), plain], { lr: 0.1 });
  model.forward({ x }).y.add(x.matmul(plain)).sum().backward();
  optimizer.step();
  other.loadStateDict(m.load(m.save(model)));
  assert.deepEqual(other.w.strides, [1, 256]);
  assertClose(other.w, plain.detach());
});

test("a faint bin of an STFT does not round to zero", async () => {
  const model = await load(["y = STFT(x, step)"], { step: m.tensor(4, { dtype: "int64" }) });
  const bins = model.forward({ x: m.tensor([[1, 1, 2 ** -30, 0]]) }).y;
  assert.deepEqual(bins.at(0, 0, 2).val(), [2 ** -30, 0]);
});
