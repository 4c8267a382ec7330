// Bad arguments of kinds that the API fuzzer reaches too seldom for its quick run to guard.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import * as catniff from "margay/catniff";
import * as core from "margay/core";
import { assertRefuses } from "../../support/assert.mjs";

const { nn, ValueError, ShapeError, DisposedError, DTypeError } = m;
const x = m.ones([2, 2]);
const leaf = () => m.ones([2], { requiresGrad: true });
const holes = () => new Array(2 ** 32 - 1);

function disposed(value = leaf()) {
  value.dispose();
  return value;
}

function detached() {
  const array = new Float32Array(4);
  structuredClone(array.buffer, { transfer: [array.buffer] });
  return array;
}

function refusesAll(rows) {
  for (const [call, Class, pattern] of rows) assertRefuses(call, Class, pattern);
}

test("a detached or shrunk buffer does not pass for an empty one", () => {
  const buffer = new ArrayBuffer(16, { maxByteLength: 16 });
  const outside = new Float32Array(buffer, 8, 2);
  buffer.resize(4);
  for (const array of [detached(), outside]) {
    for (const Class of [m.Tensor, catniff.Tensor, core.Tensor])
      assertRefuses(() => new Class(array), ValueError, /detached/);
    assertRefuses(() => m.fromImage({ width: 1, height: 1, data: array }), ValueError, /^fromImage: .*detached/);
    assertRefuses(() => new m.Adam(array), ValueError, /expected an array of parameters/);
  }
  assert.deepEqual(m.tensor(new Float32Array(0)).shape, [0]);
});

test("a fractional dim or count is not taken for a tensor, and no argument is ignored", () => {
  refusesAll([
    [() => x.max(0.5), ValueError, /^max: dim must be/],
    [() => x.min(NaN), ValueError, /^min: dim must be/],
    [() => x.repeatInterleave(1.5), ValueError, /repeats must be/],
    [() => x.max(7, { other: x }), ValueError, /not both/],
    [() => m.cosineSimilarity(x, x, 1, -1), ValueError, /eps must not be negative/],
  ]);
});

test("errors outside ops name what was called", () => {
  refusesAll([
    [() => m.autograd.checkpoint((y) => y, disposed()), DisposedError, /^checkpoint: /],
    [
      () =>
        m.customVjp(
          (y) => y,
          (grad) => [grad],
        )(disposed()),
      DisposedError,
      /^customVjp: /,
    ],
    [() => disposed(new nn.Linear(1, 1)).stateDict(), DisposedError, /^stateDict: /],
    [() => nn.state.getStateDict({ x: disposed() }), DisposedError, /^getStateDict: /],
    [() => new nn.Linear(1, 1).to("q5_k"), m.MargayError, /^to: /],
    [() => [...new m.DataLoader(disposed())], DisposedError, /^DataLoader: /],
    [() => catniff.Tensor.getResultDtype("", "uint8"), DTypeError, /^getResultDtype: /],
  ]);
});

test("values of the wrong type get typed errors", () => {
  const cyclic = { x };
  cyclic.self = cyclic;
  const param = new catniff.Tensor([1], { requiresGrad: true });
  refusesAll([
    [() => m.ones([1], { name: {} }), ValueError, /expected a string/],
    [() => m.fromJSON({ constructor: { name: { toString: 0 } } }), ValueError, /no class/],
    [() => nn.init.calculateGain("leaky_relu", Symbol()), ValueError, /param must be a number/],
    [() => x.stack(new Array(2)), ValueError, /an operand must be a tensor/],
    [() => m.autograd.gradcheck((y) => y, holes()), ValueError, /^gradcheck: .*past the limit/],
    [() => Object.assign(new catniff.Tensor(1), { children: holes() }), ValueError, /^children: expected an array/],
    [() => m.fromHandle({ ...m.ones([1]).toHandle(), shape: holes() }), ValueError, /^fromHandle: /],
    [() => new catniff.Tensor(1).cast([Symbol()]), DTypeError, /^cast: there is no dtype/],
    [() => new catniff.Tensor(1).hardtanh(detached(), 3), ValueError, /^hardtanh: min must be a number/],
    [() => m.save(holes()), ValueError, /past the limit/],
    [() => m.load(detached()), ValueError, /detached/],
    [() => new m.LRScheduler.LambdaLR(new m.SGD([leaf()]), () => "1"), ValueError, /not a number/],
    [
      () => new m.StepLR(new m.SGD([leaf()]), 1).loadStateDict({ lastEpoch: 0, lrs: [1n, 1n], baseLrs: [] }),
      ValueError,
      /state/,
    ],
    [() => new nn.AdaptiveAvgPool2d([1, cyclic]).forward(m.ones([1, 2, 2])), ValueError, /outputSize/],
    [() => new nn.Sequential().at(Symbol()), m.IndexError, /out of range/],
    [() => [...new m.DataLoader({ length: 1, get: () => cyclic })], ValueError, /holds itself/],
    [() => m.grad((y) => y, { argnums: holes() }), ValueError, /argnums must be/],
    [() => m.tensordot(x, x, [holes(), [0]]), ValueError, /past the limit/],
    [() => new catniff.SGD([{ params: [undefined] }]), ValueError, /expected an array of tensors/],
    [() => new catniff.Adam([param], { lr: Symbol() }), ValueError, /lr must be a number/],
    [() => param.chunk(1, Symbol()), ValueError, /^chunk: argument 2 must be a whole number/],
    [() => x.slice([[Object.create(null)]]), ValueError, /a slice takes whole numbers/],
    [() => catniff.Tensor.linspace(0n, 1, 2), ValueError, /start must be a number/],
    [() => new core.Tensor(new Float32Array(1), [Object.create(null)]), ValueError, /a shape is an array/],
    [() => catniff.Tensor.padShape([1], [1], [], []), ShapeError, /as many strides/],
    [() => catniff.Tensor.flattenValue(holes()), ShapeError, /too large/],
    [() => param.elementWiseSelfDAG((y) => y, 5).backward(), ValueError, /expected a function/],
    [() => new core.Tensor(new Float32Array(1), [1], 7), DTypeError, /no dtype 7/],
  ]);
});

test("a kernel that disposes an input of a lazy graph does not free it under the ops that follow", () => {
  const input = m.full([1024], 3);
  m.defineOp("disposing", {
    forward(_, output) {
      input.dispose();
      output.fill(m.full([1024], 100).mean().item());
    },
  });
  const y = m.placeholder([1024]).bind(input);
  assert.equal(m.customOp("disposing", y).add(input).mean().item(), 103);
});

test("the bits after a core tensor's last packed element are zeros", () => {
  const tensor = new core.Tensor(Uint8Array.of(0xff), [1], "uint4");
  for (let round = 0; round < 8; round++) {
    new core.Tensor(Uint8Array.of(0xff)).free();
    assert.deepEqual([...tensor.data()], [0x0f]);
  }
});

test("a norm that fails leaves its running statistics alone", () => {
  for (const norm of [nn.functional.batchNorm, nn.functional.instanceNorm]) {
    const [input, mean] = [m.arange(12).float().view(2, 2, 3), m.zeros([2])];
    assertRefuses(() => norm(input, mean, m.ones([2]), null, disposed(), true), DisposedError, /disposed/);
    assertRefuses(() => norm(input, mean, m.ones([1]).expand(2), null, null, true), m.MargayError, /Norm: /);
    const blocks = m.quantize(m.ones([2, 2, 32]), "q8_0");
    assertRefuses(() => norm(blocks, mean, m.ones([2]), null, null, true), DTypeError, /quantised/);
    assert.deepEqual(mean.val(), [0, 0]);
  }
});

test("an optimiser refuses a damaged state, and keeps its own", () => {
  const parameter = leaf();
  const optimizer = new m.Adam([parameter], { lr: 0.5 });
  parameter.sum().backward();
  optimizer.step();
  const saved = optimizer.stateDict();
  const withState = (changes) => ({ ...saved, state: { 0: { ...saved.state[0], ...changes } } });
  const damaged = [
    { ...saved, paramGroups: [5] },
    { ...saved, defaults: 5 },
    { ...saved, state: null },
  ];
  for (const state of [...damaged, withState({ expAvg: 1 }), withState({ step: [1, 2] })])
    assertRefuses(() => optimizer.loadStateDict(state), m.MargayError, /^loadStateDict: /);
  assert.deepEqual(JSON.stringify(optimizer.stateDict()), JSON.stringify(saved));
  optimizer.loadStateDict(withState({ step: m.tensor(3) }));
  assert.equal(optimizer.stateDict().state[0].step, 3);
});
