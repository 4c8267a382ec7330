// Calls that are wrong must say why, and must never pass in silence.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import * as catniff from "margay/catniff";
import { assertRefuses } from "../../support/assert.mjs";

const { nn } = m;
const linear = () => new nn.Linear(1, 1);
const leaves = () => [new catniff.Tensor([1], { requiresGrad: true })];
const sgd = () => new catniff.SGD(leaves());

const CALLS = [
  [() => Object.assign(linear().weight, { data: m.ones([1, 1]) }), /copy_/],
  [() => Object.assign(m.ones([2]), { shape: [1, 2] }), /shape.*reshape/],
  [() => Object.assign(m.ones([1]), { value: new Float32Array(1) }), /value.*replace/],
  [() => m.ones([2]) < 1, /item/],
  [() => new nn.Parameter(m.ones([1]), { requires_grad: false }), /requires_grad/],
  [() => linear().zeroGrad("no"), /setToNone/],
  [() => linear().loadStateDict({}, { strikt: false }), /strikt/],
  [() => linear().registerBuffer("b", m.ones([1]), 0), /persistent/],
  [() => new nn.Sequential(nn.ReLU), /new ReLU/],
  [() => new nn.Sequential(() => {}).forward(m.ones([1])), /step 0 gave undefined/],
  [() => new m.LRScheduler.StepLR(sgd(), 1).step(5), /no argument/],
  [() => linear().stateDict({ destination: {} }), /destination/],
  [() => catniff.Tensor.ones([2]).flatten("a"), /startDim/],
  [() => catniff.Tensor.arange(), /start/],
  [() => linear().apply(), /function/],
  [() => new nn.ModuleDict("x"), /by name/],
  [() => new nn.ModuleDict([linear()]), /by name/],
  [() => new nn.Sequential().extend(linear()), /expected an array/],
  [() => new nn.MSELoss().forward(m.ones([1])), /MSELoss.*2 inputs, not 1/],
  [() => new nn.Unflatten(0, [1]).forward(), /1 input, not 0/],
  [() => new nn.ZeroPad2d([1, 1]).forward(m.ones([2, 2])), /4 sizes/],
  [() => nn.state.loadStateDict(linear()), /object of tensors/],
  [() => nn.state.getParameters(linear(), "x"), /visited/],
  [() => new m.Optim.SGD(linear().parameters()).step(1), /function/],
  [() => m.autograd.gradcheck(1, leaves()), /function/],
  [() => m.autograd.gradcheck(() => 1, leaves()), /return tensors/],
  [() => m.autograd.gradcheck((x) => x, leaves(), { tol: 1 }), /tol/],
  [() => catniff.Tensor.zerosLike(), /zerosLike.*tensor/],
  [() => catniff.Tensor.elementWiseAB(1, 2, Math.max), /tensor/],
  [() => catniff.Tensor.getStrides(3), /getStrides.*array/],
  [() => catniff.Tensor.ones([2]).topk("a"), /k must/],
  [() => new catniff.Conv2d(1, 1, [3, 3]), /Conv2d.*kernelSize/],
  [() => new catniff.LSTMCell(1), /LSTMCell.*hiddenSize/],
  [() => catniff.nn.state.loadStateDict(new catniff.Linear(1, 1)), /object of tensors/],
  [() => new catniff.Adam(leaves(), 0.1), /Adam.*options/],
  [() => new catniff.StepLR(leaves(), 1), /optimiser/],
  [() => new catniff.StepLR(sgd(), { stepSize: 1 }), /stepSize/],
  [() => new catniff.SequentialLR(sgd(), [1], []), /schedulers/],
];

for (const [call, pattern] of CALLS) test(`${call} is refused`, () => assertRefuses(call, m.MargayError, pattern));

test("a tensor of one element compares as its number, and joins strings as its text", async () => {
  const loss = m.tensor([0.5]);
  assert.deepEqual([loss < 1, Math.min(loss, 2), Number(m.LongTensor(3))], [true, 0.5, 3]);
  assert.deepEqual([`${loss}`, "".concat(new catniff.Tensor(0.5))], ["tensor([0.5000])", "tensor(0.5)"]);
  assert.deepEqual([...(await new nn.Parameter(loss).data())], [0.5]);
});

test("a module's lists take a prefix, and can stay out of its children", () => {
  const model = new nn.BatchNorm1d(1, { affine: false });
  Object.assign(model, { gains: [new nn.Parameter(m.ones([1]))], inner: new nn.BatchNorm1d(1) });
  const keys = (entries) => entries.map(([key]) => key);
  assert.deepEqual(keys(model.namedParameters("net", false)), ["net.gains.0"]);
  assert.deepEqual(keys(model.namedParameters()), ["gains.0", "inner.weight", "inner.bias"]);
  assert.deepEqual(keys(model.inner.namedBuffers({ prefix: "b" }))[0], "b.runningMean");
  assert.deepEqual([model.parameters(false).length, model.buffers({ recurse: false }).length], [1, 3]);
  assert.deepEqual(Object.keys(linear().stateDict({ prefix: "head." })), ["head.weight", "head.bias"]);
});

test("every exported class has its own name, in both bundles", async () => {
  const browser = (name) => import(new URL(`../../../dist/browser/${name}.js`, import.meta.url));
  for (const entry of [m, catniff, await browser("index"), await browser("catniff")]) {
    const all = [entry, entry.nn, entry.Optim, entry.LRScheduler].flatMap(Object.entries);
    const classes = all.filter(([name, value]) => /^[A-Z]/.test(name) && typeof value === "function");
    assert.deepEqual(
      classes.map(([, Class]) => Class.name),
      classes.map(([name]) => name),
    );
  }
});
