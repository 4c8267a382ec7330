// Containers of parameters, paths to submodules, parametrizations, sequences, and the refusals of what is newer.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const { nn, Optim, LRScheduler } = m;
const F = nn.functional;
const { parametrize, parametrizations, rnn } = nn.utils;
const keysOf = (module) => Object.keys(module.stateDict());
const leaf = (...shape) => m.ones(shape, { requiresGrad: true });
const ids = (values) => m.tensor(values, { dtype: "int64" });

test("lists and dictionaries of parameters make parameters of tensors", () => {
  const own = new nn.Parameter(m.ones([1]), false);
  const model = new nn.ModuleDict({
    list: new nn.ParameterList([m.ones([2])]).append(own),
    dict: new nn.ParameterDict({ b: m.ones([3]) }).update([["a", own]]),
  });
  assert.deepEqual(keysOf(model), ["list.0", "list.1", "dict.b", "dict.a"]);
  assert.deepEqual(
    model.parameters().map(({ requiresGrad }) => requiresGrad),
    [true, false, true],
  );
  assert.deepEqual(
    [model.list.length, model.list.at(-1) === own, model.dict.delete("b"), model.dict.keys()],
    [2, true, true, ["a"]],
  );
});

test("a path finds and replaces a submodule, through arrays and maps, and in PyTorch's spelling", () => {
  class Model extends nn.Module {
    blocks = [new nn.TransformerEncoderLayer(2, 1, 2)];
    heads = new Map([["main", new nn.Sequential(new nn.ReLU())]]);
  }
  const [model, tanh] = [new Model(), new nn.Tanh()];
  for (const [key, module] of model.namedModules()) assert.equal(model.getSubmodule(key), module);
  assert.equal(model.getSubmodule("blocks.0.self_attn.out_proj"), model.blocks[0].selfAttn.outProj);
  model.setSubmodule("heads.main.0", tanh, { strict: true });
  assert.ok(model.heads.get("main").forward(m.tensor(-1)).item() < 0);
  for (const path of ["heads.main", "blocks.0.extra"]) {
    model.setSubmodule(path, tanh);
    assert.equal(model.getSubmodule(path), tanh);
  }
  assertRefuses(() => model.getSubmodule("blocks.1.norm1"), m.ValueError, /"blocks" has no "1"; it has 0/);
  assertRefuses(() => model.getSubmodule("blocks.0.norm1.weight"), m.ValueError, /is not a module/);
  assertRefuses(() => model.setSubmodule("other", tanh, true), m.ValueError, /the model has no "other"/);
  for (const path of ["", "blocks.0.norm1.eps", "blocks.0.norm1.weight", "train"])
    assertRefuses(() => model.setSubmodule(path, tanh), m.ValueError, /neither a module nor a free name/);
});

test("orthogonal_ gives orthonormal rows or columns, with no direction favoured", () => {
  for (const shape of [
    [3, 5],
    [6, 2],
    [4, 2, 3],
    [1, 1],
  ]) {
    const matrix = nn.init.orthogonal_(m.empty(shape, "float64"), 2).flatten(1);
    const wide = matrix.shape[0] > matrix.shape[1] ? matrix.t() : matrix;
    assertClose(wide.matmul(wide.t()), m.eye(wide.shape[0]).mul(4), { atol: 1e-12 });
  }
  const generator = new m.Generator().manualSeed(1);
  const draws = m.stack(Array.from({ length: 400 }, () => nn.init.orthogonal_(m.empty([2, 2]), { generator })));
  assert.ok(draws.mean(0).abs().max().item() < 0.12);
  assert.deepEqual(nn.init.orthogonal_(m.empty([0, 3])).shape, [0, 3]);
});

test("a norm keeps the weight at first, follows a copy, and leaves its result when it is removed", () => {
  const removeParametrized = (module) => parametrize.removeParametrizations(module, "weight");
  const x = m.randn([2, 4]);
  for (const [apply, remove, isWeightNorm] of [
    [nn.utils.weightNorm, nn.utils.removeWeightNorm, true],
    [parametrizations.weightNorm, removeParametrized, true],
    [nn.utils.spectralNorm, nn.utils.removeSpectralNorm, false],
    [parametrizations.spectralNorm, removeParametrized, false],
  ]) {
    m.manualSeed(1);
    const layer = new nn.Linear(4, 3);
    const before = layer.weight.detach().clone();
    m.tidy(() => void apply(layer));
    for (let at = 0; at < 40; at++) m.tidy(() => void layer.forward(x));
    if (isWeightNorm) assertClose(layer.weight, before);
    else assertClose(m.linalg.svdvals(layer.weight).max(), 1, { rtol: 1e-3 });
    const [output, copy] = [layer.eval().forward(x), nn.utils.deepCopy(layer)];
    const loaded = apply(new nn.Linear(4, 3)).eval();
    loaded.loadStateDict(m.load(m.save(layer)));
    m.noGrad(() => layer.parameters().map((parameter) => parameter.add_(1)));
    for (const other of [copy, loaded]) assert.deepEqual(other.forward(x).val(), output.val());
    m.tidy(() => void remove(copy));
    assert.deepEqual([keysOf(copy), copy.weight.requiresGrad], [["bias", "weight"], true]);
    assert.deepEqual(copy.train().forward(x).val(), output.val());
    assertRefuses(() => remove(copy), m.ValueError, /"weight" has no/);
  }
});

test("parametrizations stack, keep the original parameter, and take an assignment through their inverses", () => {
  class Scale extends nn.Module {
    forward = (weight) => weight.mul(2);
    rightInverse = (weight) => weight.div(2);
  }
  const layer = new nn.Linear(1, 1, false);
  const { weight } = layer;
  for (const _ of [0, 1]) parametrize.registerParametrization(layer, "weight", new Scale());
  layer.weight = m.tensor([[8]]);
  assert.deepEqual([layer.parameters()[0] === weight, weight.item(), layer.weight.item()], [true, 2, 8]);
  parametrize.removeParametrizations(layer, "weight", false);
  assert.deepEqual([layer.weight === weight, parametrize.isParametrized(layer)], [true, false]);
  assertRefuses(() => parametrize.registerParametrization(layer, "weight", new nn.Flatten(0)), m.ShapeError, /unsafe/);
});

test("sequences are padded on either side, and come back from every form", () => {
  const sequences = [[1], [2, 3, 4], [5, 6]].map(ids);
  const valuesOf = (list) => list.map((sequence) => sequence.val());
  assert.deepEqual(rnn.padSequence(sequences, true, -1, "left").val(), [
    [-1, -1, 1],
    [2, 3, 4],
    [-1, 5, 6],
  ]);
  const packed = rnn.packSequence(sequences, false);
  assert.deepEqual(valuesOf(Object.values(packed)), [
    [2, 5, 1, 3, 6, 4],
    [3, 2, 1],
    [1, 2, 0],
    [2, 0, 1],
  ]);
  assert.deepEqual(valuesOf(rnn.unpackSequence(packed)), valuesOf(sequences));
  const [padded, lengths] = rnn.padPackedSequence(packed.to("float32"));
  assert.deepEqual([padded.dtype, lengths.val()], ["float32", [1, 3, 2]]);
  assert.deepEqual(valuesOf(rnn.unpadSequence(padded, lengths)), valuesOf(sequences));
});

test("a backward hook may keep its gradients, is removed, and leaves second derivatives right", () => {
  const [layer, x, seen] = [new nn.Tanh(), leaf(1), []];
  const curvature = () => m.autograd.grad(m.autograd.grad(layer.forward(x), x, { createGraph: true })[0], x)[0].item();
  const plain = curvature();
  const hook = layer.registerFullBackwardHook((_, [input], [output]) => seen.push([input, output]));
  m.tidy(() => layer.forward(x).mul(3).sum().backward());
  assertClose(
    seen[0].map((grad) => grad.item()),
    [3 / Math.cosh(1) ** 2, 3],
  );
  assertClose(curvature(), plain);
  hook.remove();
  const count = seen.length;
  layer.forward(x).backward();
  assert.equal(seen.length, count);
});

test("a schedule that cycles can follow another, and chained ones can take a turn", () => {
  const optimizer = new Optim.SGD([leaf(1)], 1);
  const chained = new LRScheduler.ChainedScheduler([
    new LRScheduler.ConstantLR(optimizer, 0.5, 1),
    new LRScheduler.ExponentialLR(optimizer, 0.5),
  ]);
  const restarts = new LRScheduler.CosineAnnealingWarmRestarts(optimizer, 2);
  const schedule = new LRScheduler.SequentialLR(optimizer, [chained, restarts], [3]);
  const rates = Array.from({ length: 6 }, () => [optimizer.lr, schedule.step()][0]);
  assertClose(rates, [0.5, 0.5, 0.25, 1, 0.5, 1]);
});

test("the work of making parameter groups and their schedule is linear", () => {
  const reads = (length) => {
    let count = 0;
    class Counting extends Optim.SGD {
      get paramGroups() {
        count += super.paramGroups.length;
        return super.paramGroups;
      }
    }
    const optimizer = new Counting([leaf(1)]);
    const [first] = optimizer.paramGroups;
    const { params } = first;
    Object.defineProperty(first, "params", { get: () => ++count && params });
    for (let at = 0; at < length; at++) optimizer.addParamGroup({ params: [leaf(1)] });
    assert.equal(count, 1);
    new LRScheduler.StepLR(optimizer, 1).step();
    return count;
  };
  assert.ok(reads(400) < 5 * reads(100));
});

test("bad arguments are named", () => {
  const sgd = () => new Optim.SGD([leaf(1)]);
  const hooked = (layer, hook) => [
    layer.registerFullBackwardHook(hook),
    layer.forward(leaf(2).mul(1)).sum().backward(),
  ];
  const table = leaf(4, 2);
  for (const [action, pattern] of [
    [() => new Optim.Adagrad([leaf(1)], { lrDecay: -1 }), /Adagrad: lrDecay must be/],
    [() => new Optim.Adadelta([leaf(1)], { rho: 2 }), /rho must be/],
    [() => new Optim.NAdam([leaf(1)], { betas: [1, 0] }), /betas\[0\] must be/],
    [() => new Optim.Adafactor([leaf(1)], { d: 0.5 }), /d must be/],
    [() => new Optim.Adafactor([leaf(1)], { eps: 1e-3 }), /eps must be a pair/],
    [() => new Optim.Muon([leaf(3)]), /must be a matrix, but one has shape \[3\]/],
    [() => new Optim.Muon([leaf(1, 1)], { adjustLrFn: "none" }), /adjustLrFn must be/],
    [() => new Optim.RAdam([leaf(1)]).loadStateDict(new Optim.NAdam([leaf(1)]).stateDict()), /kind "NAdam"/],
    [() => new Optim.LBFGS([leaf(1)]).step(), /LBFGS: step needs a closure/],
    [() => new Optim.LBFGS([leaf(1)]).step(() => {}), /closure must return the loss/],
    [() => new Optim.LBFGS([leaf(1)], { historySize: 0 }), /historySize must be/],
    [() => new Optim.LBFGS([{ params: [leaf(1)] }, { params: [leaf(1)] }]), /only one parameter group/],
    [() => new LRScheduler.ReduceLROnPlateau(sgd(), { factor: 1 }), /ReduceLROnPlateau: factor must be/],
    [() => new LRScheduler.ReduceLROnPlateau(sgd()).step(), /needs the metric/],
    [() => new LRScheduler.ChainedScheduler([new LRScheduler.ReduceLROnPlateau(sgd())]), /step it by itself/],
    [() => new LRScheduler.ChainedScheduler([]), /one scheduler or more/],
    [() => new LRScheduler.OneCycleLR(sgd(), 1), /needs totalSteps/],
    [() => new LRScheduler.OneCycleLR(sgd(), [1, 2], 9), /maxLr must be a number from 0 up, or 1 of them/],
    [() => new LRScheduler.OneCycleLR(sgd(), 1, 9, { lastEpoch: 9 }), /made for 9 steps/],
    [() => new LRScheduler.CyclicLR(new Optim.Adagrad([leaf(1)]), 0, 1), /cycleMomentum: false/],
    [() => new LRScheduler.CyclicLR(sgd(), 0, 1, 0), /stepSizeUp must be/],
    [() => new LRScheduler.CosineAnnealingWarmRestarts(sgd(), 0), /T0 must be/],
    [() => new LRScheduler.ConstantLR(sgd(), 2), /factor must be/],
    [() => new LRScheduler.PolynomialLR(sgd(), 0), /totalIters must be/],
    [() => Optim.swaUtils.getEmaAvgFn(2), /decay must be/],
    [
      () => new Optim.swaUtils.AveragedModel(new nn.Linear(1, 1)).updateParameters(new nn.Linear(2, 1)),
      /shape \[1, 1\] where/,
    ],
    [() => F.embeddingBag(ids([0, 1]), table), /needs offsets/],
    [() => F.embeddingBag(ids([0, 1]), table, ids([1])), /offsets must start at 0/],
    [() => F.embeddingBag(ids([0, 1]), table, ids([0, 3])), /must not pass/],
    [() => F.embeddingBag(ids([[0]]), table, { perSampleWeights: m.ones([1, 1]) }), /needs the mode "sum"/],
    [() => new nn.Bilinear(2, 3, 1).forward(m.ones([2]), m.ones([2])), /\[out, in1, in2\]/],
    [() => new nn.MaxUnpool1d(2).forward(m.ones([1, 2]), ids([[0, 2]]), [9]), /outputSize must be/],
    [() => new nn.MaxUnpool1d(2).forward(m.ones([1, 2]), ids([[0, 4]])), /4 is out of range/],
    [() => new nn.LocalResponseNorm(0).forward(m.ones([1, 1, 1])), /size must be positive/],
    [() => new nn.GaussianNLLLoss().forward(m.ones([2]), m.ones([2]), -1), /var must not be negative/],
    [() => F.gaussianNllLoss(m.ones([2, 3]), m.ones([2, 3]), m.ones([3])), /var must have/],
    [() => new nn.ParameterList([1]), /ParameterList: expected a tensor/],
    [() => nn.init.orthogonal_(m.ones([3])), /two dims/],
    [() => nn.utils.weightNorm(new nn.Linear(1, 1), "kernel"), /Linear has no tensor "kernel"/],
    [() => nn.utils.weightNorm(nn.utils.weightNorm(new nn.Linear(1, 1))), /already computed/],
    [() => nn.utils.spectralNorm(new nn.Linear(1, 1), { nPowerIterations: 0 }), /nPowerIterations/],
    [() => rnn.padSequence([]), /one tensor or more/],
    [() => rnn.padSequence([m.ones([1, 2]), m.ones([1, 3])]), /\[1, 2\] and \[1, 3\]/],
    [() => rnn.packPaddedSequence(m.ones([2, 2]), [1, 2]), /enforceSorted: false/],
    [() => rnn.packPaddedSequence(m.ones([2, 2]), [3, 1]), /up to the 2 steps/],
    [() => rnn.packPaddedSequence(m.ones([2, 2]), [1, 0]), /must be positive/],
    [() => rnn.padPackedSequence(rnn.packSequence([m.ones([2])]), { totalLength: 1 }), /totalLength 1/],
    [() => new nn.GRU(2, 1).forward(rnn.packSequence([m.ones([2, 3])])), /packed steps of size 2/],
    [() => hooked(new nn.ReLU(true), () => {}), /must not change its input in place/],
    [() => hooked(new nn.ReLU(), () => [m.ones([3])]), /must give 1 gradients, of the shapes/],
  ])
    assertRefuses(action, m.MargayError, pattern);
});

test("resetParameters draws what the constructor does, into the same tensors", () => {
  for (const make of [
    () => new nn.Linear(3, 2),
    () => new nn.Bilinear(3, 2, 4),
    () => new nn.ConvTranspose2d(4, 6, 3, { groups: 2 }),
    () => new nn.Embedding(4, 2, { paddingIdx: -1 }),
    () => new nn.GRUCell(3, 2),
    () => new nn.LSTM(3, 4, { bidirectional: true, projSize: 2 }),
    () => new nn.BatchNorm1d(3),
    () => new nn.LayerNorm(3),
    () => new nn.RMSNorm(3),
    () => new nn.PReLU(2, 0.5),
  ]) {
    const [layer, fresh] = [make(), m.manualSeed(4) ?? make()];
    const state = Object.values(layer.stateDict()).map((tensor) => tensor.fill_(7));
    m.manualSeed(4);
    layer.resetParameters();
    assert.ok(
      Object.values(fresh.stateDict()).every((tensor, at) => tensor.equal(state[at])),
      String(layer),
    );
  }
});

test("eye_ and dirac_ make layers that pass their input on", () => {
  assertClose(nn.init.eye_(leaf(2, 3)), m.eye(2, 3));
  const x = m.randn([1, 4, 5, 5]);
  const passed = F.conv2d(x, nn.init.dirac_(leaf(6, 2, 3, 3), 2), { padding: 1, groups: 2 });
  assertClose(passed, F.pad(x.view([1, 2, 2, 5, 5]), [0, 0, 0, 0, 0, 1]).flatten(1, 2));
  assertRefuses(() => nn.init.dirac_(leaf(3, 2, 1), 2), m.ValueError, /2 groups do not divide 3/);
});

test("parameters go into one vector, with gradients, and come back out of one", () => {
  const parameters = [leaf(2, 2), leaf(), leaf(1)];
  nn.utils.vectorToParameters(m.arange(6).float(), parameters);
  nn.utils.parametersToVector(parameters).square().sum().backward();
  assert.deepEqual(
    parameters.map(({ grad }) => grad.toFlatArray()),
    [[0, 2, 4, 6], [8], [10]],
  );
  assertRefuses(() => nn.utils.vectorToParameters(m.ones([5]), parameters), m.ShapeError, /6 elements, not \[5\]/);
});

test("defaultCollate serves a collateFn that leaves samples out", () => {
  const collateFn = (samples) => m.defaultCollate(samples.filter(({ x }) => x > 1));
  const [{ x }] = new m.DataLoader([{ x: 1 }, { x: 2 }, { x: 3 }], { batchSize: 3, collateFn });
  assert.deepEqual(x.val(), [2, 3]);
  assertRefuses(() => m.defaultCollate([]), m.ValueError, /one or more samples/);
});
