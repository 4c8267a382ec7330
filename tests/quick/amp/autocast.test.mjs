import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as m from "margay";
import { trainMixed } from "./runs.mjs";

const { mixes, calls } = JSON.parse(readFileSync(new URL("pytorch.json", import.meta.url), "utf8"));
const F = m.nn.functional;
const weight = (...shape) => m.randn(shape, { requiresGrad: true });

test("each op gives the dtype that it has under PyTorch's autocast", () => {
  const wrong = calls.flatMap(([name, given, expected]) => {
    const path = name.replace(/_(.)/g, (_, letter) => letter.toUpperCase()).split(".");
    const op = path.reduce((owner, key) => (key === "F" ? F : owner[key]), m);
    const found = mixes.map(([first, others]) => {
      let made = 0;
      const make = (value) => {
        if (value === "labels") return m.zeros([4], { dtype: "int64" });
        if (value.shape !== undefined) return m.rand(value.shape).to(made++ === 0 ? first : others);
        return Array.isArray(value) ? value.map(make) : value;
      };
      return m.autocast(() => op(...make(given))).dtype;
    });
    return String(found) === String(expected) ? [] : `${name}: ${found}, not ${expected}`;
  });
  assert.deepEqual(wrong, []);
});

test("a product is that of the casts, and its gradients have the parameters' dtype", () => {
  for (const dtype of ["float16", "bfloat16"]) {
    const [x, w] = [m.randn([5, 7]), weight(3, 7)];
    const [mixed, byHand] = [m.autocast(() => F.linear(x, w), { dtype }), F.linear(x.to(dtype), w.to(dtype))];
    assert.ok(mixed.dtype === dtype && mixed.equal(byHand));
    const [ours, theirs] = [mixed, byHand].map((y) => m.autograd.grad([y.float().square().sum()], [w])[0]);
    assert.ok(ours.dtype === "float32" && ours.equal(theirs));
  }
});

test("ops with no half-precision kernel run in float32, and a sum does not overflow", () => {
  const half = m.eye(4).half();
  m.autocast(() => {
    assert.deepEqual([m.linalg.inv(half).dtype, m.fft.rfft(half).dtype], ["float32", "complex64"]);
    assert.equal(m.full([100], 1000, { dtype: "float16" }).sum().item(), 100_000);
  });
});

test("integers, writes in place, out and an explicit dtype are left as they are", () => {
  const [x, whole] = [m.full([2, 2], 1.0001), m.ones([2, 2], { dtype: "int32" })];
  const exact = x.matmul(x);
  m.autocast(() => {
    assert.equal(whole.matmul(whole).dtype, "int32");
    assert.ok(m.zeros([2, 2]).addmm_(x, x).equal(exact));
    assert.ok(m.matmul(x, x, { out: m.empty([2, 2]) }).equal(exact));
    assert.equal(x.half().sum({ dtype: "float16" }).dtype, "float16");
    assert.deepEqual(
      F.linear(m.ones([1, 32]), m.ones([2, 32]).quantize("q8_0"))
        .round()
        .val(),
      [[32, 32]],
    );
  });
});

test("regions nest, and end when the function throws", () => {
  const x = m.ones([2, 2]);
  const state = () => [m.isAutocastEnabled(), x.mm(x).dtype];
  const inner = () => [m.autocast(state, { enabled: false }), m.autocast(state), m.autocast(state, "float16"), state()];
  assert.deepEqual(m.autocast(inner, { dtype: "bfloat16" }).flat(), [
    false,
    "float32",
    true,
    "bfloat16",
    true,
    "float16",
    true,
    "bfloat16",
  ]);
  assert.throws(() => m.autocast(() => x.mm(m.ones([3, 3]))), m.ShapeError);
  assert.throws(() => m.autocast(async () => x), /autocast: the function must be synchronous/);
  assert.throws(() => m.autocast(state, { dtype: "int32" }), /autocast: dtype must be "float16" or "bfloat16"/);
  assert.throws(() => m.autocast("cuda"), /autocast: .*function/);
  assert.deepEqual(state(), [false, "float32"]);
});

test("a weight is cast once in a region, and again after it changes", () => {
  const [x, w] = [
    m.ones([1, 256], { dtype: "float16", requiresGrad: true }),
    m.ones([256, 256], { requiresGrad: true }),
  ];
  const live = () => m.memory({ collect: false }).live;
  const before = live();
  const outputs = m.autocast(() => Array.from({ length: 20 }, () => x.mm(w)));
  assert.ok(live() - before < 2 * 2 * w.numel, `20 products hold ${live() - before} bytes`);
  m.stack(outputs).float().sum().backward();
  assert.deepEqual(w.grad.unique().val(), [20]);
  m.autocast(() => {
    assert.equal(m.noGrad(() => x.mm(w)).requiresGrad, false);
    assert.equal(x.detach().mm(w).requiresGrad, true);
    m.noGrad(() => w.mul_(2));
    assert.equal(x.mm(w).amax().item(), 512);
  });
  assert.equal(
    m
      .autocast(() => m.einsum("ij->ij", w))
      .amax()
      .item(),
    2,
  );
});

test("hooks of a backward pass inside a region, and checkpoints from outside it, are not cast", () => {
  const w = weight(3, 3);
  const loss = m.autograd.checkpoint((x) => x.mm(x).mm(x), w).sum();
  const seen = [];
  w.registerHook((grad) => void seen.push(grad.mm(grad).dtype));
  m.autocast(() => loss.backward());
  assert.deepEqual(seen, ["float32"]);
  assert.ok(w.grad.equal(m.autograd.grad([w.mm(w).mm(w).sum()], [w])[0]));
});

test("a model trains as in float32, and jit and checkpoints change nothing", () => {
  const exact = trainMixed({ enabled: false });
  for (const [dtype, atol] of [
    ["float16", 5e-3],
    ["bfloat16", 5e-2],
  ]) {
    const mixed = trainMixed({ dtype });
    assert.ok(mixed[0].allclose(exact[0], { atol }) && !mixed[0].equal(exact[0]));
    assert.ok(
      mixed.every((tensor, at) => tensor.dtype === "float32" && tensor.allclose(exact[at], { atol: 4 * atol })),
    );
    for (const options of [{ wrap: m.jit }, { checkpoints: true }, { wrap: m.jit, checkpoints: true }])
      assert.ok(trainMixed({ dtype, ...options }).every((tensor, at) => tensor.allclose(mixed[at], { atol })));
  }
});

test("a jitted function follows the region that it is called in, and so do grad and vmap", () => {
  const [square, x] = [m.jit((x) => x.mm(x)), m.randn([3, 3])];
  const dtypes = () => [square(x).dtype, m.autocast(() => square(x)).dtype];
  assert.deepEqual([...dtypes(), ...dtypes()], ["float32", "float16", "float32", "float16"]);
  assert.equal(m.autocast(() => m.vmap((row) => x.mv(row))(x)).dtype, "float16");
  assert.equal(m.autocast(() => m.grad((x) => x.mm(x).sum())(x)).dtype, "float32");
});

test("attention and recurrent layers compute in the lower precision, whatever their inputs have", () => {
  const layers = [
    [new m.nn.MultiheadAttention(4, 2, { addBiasKv: true }), (x) => [x, x, x, { attnMask: m.zeros([3, 3]) }]],
    [
      new m.nn.MultiheadAttention(4, 2),
      (x) => [x, x.float(), x, { needWeights: false, keyPaddingMask: m.zeros([2, 3]) }],
    ],
    ...["RNN", "GRU"].map((kind) => [new m.nn[kind](4, 5, 2), (x) => [x, m.zeros([2, 2, 5])]]),
    [new m.nn.LSTM(4, 5, { bidirectional: true }), (x) => [x]],
    [new m.nn.LSTM(4, 5, { projSize: 3 }), (x) => [x]],
    ...["RNNCell", "GRUCell", "LSTMCell"].map((kind) => [new m.nn[kind](4, 5), (x) => [x.select(0, 0)]]),
  ];
  const x = m.randn([3, 2, 4]);
  for (const [layer, inputs] of layers) {
    const [exact] = [layer.forward(...inputs(x))].flat();
    for (const input of [x, x.half()]) {
      const [output] = [m.autocast(() => layer.forward(...inputs(input)))].flat();
      assert.equal(output.dtype, "float16", layer.constructor.name);
      assert.ok(output.float().allclose(exact, { atol: 1e-2 }), layer.constructor.name);
      output.float().sum().backward();
      assert.ok([...layer.parameters()].every(({ grad }) => grad.dtype === "float32"));
    }
  }
});
