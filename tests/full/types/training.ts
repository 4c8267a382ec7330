// Training code, which must compile without a cast, and mistakes, which must not. It is never run.
import * as m from "margay";
import { nn, type Tensor } from "margay";

const x = m.zeros([2, 3]);
const tensors = (...values: Tensor[]): Tensor[] => values;

const model = new nn.Sequential(
  new nn.Conv2d(1, 4, 3, { padding: "same" }),
  new nn.Conv2d({ inChannels: 4, outChannels: 4, kernelSize: [3, 1] }),
  new nn.BatchNorm2d(4, 1e-3, null),
  new nn.MaxPool2d(2),
  new nn.AdaptiveAvgPool2d([null, 2]),
  new nn.LeakyReLU({ negativeSlope: 0.2 }),
  (input) => input.flatten(1),
  new m.Linear(4, 2, false),
);
// @ts-expect-error outFeatures is required
new nn.Linear(2);
// @ts-expect-error there is no such option
new nn.Linear(2, 3, { biass: true });
// @ts-expect-error there is no such reduction
new nn.MSELoss({ reduction: "average" });
// @ts-expect-error a loss takes a target
new nn.CrossEntropyLoss().forward(x);

class Noisy extends nn.Dropout {
  override forward(input: Tensor): Tensor {
    return super.forward(input).mul(this.p);
  }
}

const [output, [hidden, cell]] = new nn.LSTM(3, 4, { bidirectional: true }).forward(x);
const [attended] = new nn.MultiheadAttention(3, 1).forward(x, x, x, { needWeights: false });
tensors(output, hidden, cell, attended, new nn.GRU(1, 1).weightIhL0, new Noisy().eval().forward(x));
for (const layer of new nn.ModuleList([new nn.Linear(1, 1)]))
  tensors(nn.init.xavierUniform_(layer.weight, { gain: 2 }));

const options: m.AdamOptions = { lr: 0.1, betas: [0.9, 0.99] };
const optimizer = new m.Optim.AdamW([{ params: model.parameters(), weightDecay: 0 }], options);
optimizer.lr = optimizer.paramGroups[0].lr / 2;
optimizer.loadStateDict(optimizer.stateDict());
model.loadStateDict(model.stateDict(), { strict: false });
tensors(
  optimizer.step(() => x.sum()),
  nn.utils.clipGradNorm_(model.parameters(), 1, { normType: 1 }),
);
// @ts-expect-error SGD has no betas
new m.SGD([x], { betas: [0.9, 0.99] });

class Halving extends m.LRScheduler.BaseScheduler {
  constructor(target: m.OptimizerWithLR) {
    super(target);
    this.start();
  }

  protected rateAt(epoch: number, base: number): number {
    return base / 2 ** epoch;
  }
}
new m.SequentialLR(optimizer, [new m.StepLR(optimizer, 2, { gamma: 0.5 }), new Halving(optimizer)], [4]).step();

for (const [a, b] of new m.DataLoader([x, x], { shuffle: true })) tensors(a, b);
for (const { pixels } of new m.DataLoader({ pixels: x })) tensors(pixels);
const dataset = { length: 2, get: (label: number) => ({ x, label, name: "a" }) };
for (const batch of new m.DataLoader(dataset)) tensors(batch.x, batch.label.add(batch.name.length));
for (const count of new m.DataLoader(dataset, { collateFn: (samples) => samples[0].label })) count.toFixed();
const remote = { length: 2, get: async (label: number) => ({ x, label }) };
export async function overRemote(): Promise<void> {
  for await (const batch of new m.DataLoader(remote)) tensors(batch.x, batch.label);
  const collateFn = async (samples: { label: number }[]) => samples[0].label;
  for await (const count of new m.DataLoader(remote, { collateFn })) count.toFixed();
}

class Scale extends m.autograd.Function {
  static forward(context: m.autograd.FunctionContext, input: Tensor, factor: number): [Tensor, Tensor] {
    context.factor = factor;
    return [input.mul(factor), input];
  }

  static backward(context: m.autograd.FunctionContext, first: Tensor, second: Tensor): [Tensor, null] {
    return [first.mul(Number(context.factor)).add(second), null];
  }
}
tensors(
  ...Scale.apply(x, 2),
  m.autograd.checkpoint((input, dim) => input.sum(dim), x, 0),
);
// @ts-expect-error the factor is a number
Scale.apply(x, "2");
m.events.addEventListener("afterBackward", ({ root }) => tensors(root));

// A module of no known class can be called, and a hook's output has its module's type.
export const run = (module: nn.Module): Tensor => new nn.Sequential(module).forward(module.forward(x));
tensors(...model.getSubmodule("0").forward<Tensor[]>(x, 1), model.getSubmodule<nn.Linear>("7").weight);
new nn.LSTM(1, 1).registerForwardHook((_module, _inputs, [steps, [last]]) => void tensors(steps, last));
// @ts-expect-error the output is a pair
new nn.GRU(1, 1).registerForwardHook((_module, _inputs, pair) => void pair.sum());
model.modules()[0].registerForwardHook((_module, _inputs, result) => void result.sum());
model.registerFullBackwardHook((_module, gradInput) => gradInput.map((grad) => grad?.neg()));
// @ts-expect-error a known class keeps its own parameters
new nn.Linear(1, 1).forward(x, x);
// @ts-expect-error there is no such method
model.modules()[0].foward(x);
const [pooled, places] = new nn.MaxPool2d(2, { returnIndices: true }).forward(x);
tensors(new nn.MaxUnpool2d(2).forward(pooled, places, x.shape), new nn.MaxPool1d(2, { ceilMode: true }).forward(x));
tensors(nn.utils.weightNorm(new nn.Linear(1, 1)).weightG, nn.utils.skipInit(nn.Linear, 1, 2).weight);
tensors(nn.utils.parametrizations.spectralNorm(new nn.Linear(1, 1)).parametrizations.get("weight").original);
const [packed] = new nn.LSTM(3, 4).forward(nn.utils.rnn.packSequence([x]));
tensors(...nn.utils.rnn.padPackedSequence(packed), new m.Optim.swaUtils.AveragedModel(model).forward(x));

tensors(new m.Optim.LBFGS([x], { lineSearchFn: "strong_wolfe" }).step(() => x.sum()));
new m.LRScheduler.ReduceLROnPlateau(optimizer, "max", { patience: 2 }).step(x.sum());
// @ts-expect-error it needs the metric
new m.LRScheduler.ReduceLROnPlateau(optimizer).step();
new m.LRScheduler.CyclicLR(optimizer, 0, [1], { scaleFn: (cycle) => 1 / cycle }).step();

const [part] = m.randomSplit(new m.TensorDataset(x, x), [0.5, 0.5], { generator: new m.Generator() });
for (const [a, b] of new m.DataLoader(part, { sampler: new m.RandomSampler(part) })) tensors(a, b);
for (const batch of new m.DataLoader(new m.ConcatDataset([dataset, dataset]))) tensors(batch.label);
for (const batch of new m.DataLoader([{ x, label: 1 }], { batchSampler: [[0]] })) tensors(batch.x, batch.label);
for (const batch of new m.DataLoader([x, x], { collateFn: (samples) => nn.utils.rnn.padSequence(samples) }))
  tensors(batch);
export async function overStream(stream: AsyncIterable<{ id: bigint }>): Promise<void> {
  for await (const { id } of new m.DataLoader(stream, { prefetchFactor: 4 })) tensors(id);
}
