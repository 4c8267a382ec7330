// Cases with layers, optimisers, schedules and loaders, of the main entry and of `margay/catniff`.
import * as m from "margay";
import * as catniff from "margay/catniff";
import { junk } from "./junk.mjs";
import { valueFor } from "./mutate.mjs";
import { REFUSED } from "./oracle.mjs";
import { index, t, unit } from "./seeds.mjs";
import { attempt, construct, poke, reload, send } from "./steps.mjs";
import { isClass, parametersOf } from "./surface.mjs";
import { isPlain, Made, opaque, realize } from "./values.mjs";

const { nn } = m;
/** Every size is this one, so that any tensor of the right rank fits any layer. */
const N = 4;
const cube = (rank) => new Array(rank).fill(N);
const made = (make) => new Made(String(make).slice(6), make);
const linear = made(() => new nn.Linear(N, N));

/** The arguments of the classes that do not declare theirs, or for which ones and fours do not do. */
const ARGUMENTS = {
  Sequential: [[linear, (x) => x.relu()]],
  ModuleList: [[linear]],
  ModuleDict: [{ a: linear }],
  Parameter: [t(N)],
  ParameterList: [[t(N)]],
  ParameterDict: [{ a: t(N) }],
  TransformerEncoder: [made(() => new nn.TransformerEncoderLayer(N, 2, N)), 2],
  TransformerDecoder: [made(() => new nn.TransformerDecoderLayer(N, 2, N)), 1],
  Unflatten: [-1, [2, 2]],
  Upsample: [N],
  Fold: [[3, 3], 2],
};
const CATNIFF_ARGUMENTS = {
  Sequential: [[made(() => new catniff.Linear(N, N)), (x) => x.relu()]],
  Conv2d: [N, N, 2, 1, 0, 1, 1, true, "cpu", "float32"],
  BatchNorm: [N, 1e-5, 0.1, true, true],
  InstanceNorm: [N, 1e-5, true],
  GroupNorm: [2, N, 1e-5, true],
  LayerNorm: [[N], 1e-5, true, true],
  RMSNorm: [N, 1e-5, true],
  MultiheadAttention: [N, 2, 0, true],
  Embedding: [N, N, "cpu", "float32"],
};

const INPUTS = [3, 2, 4, 5].flatMap((rank) => [
  [unit(...cube(rank)).with({ state: "grad" })],
  [unit(...cube(rank)), unit(...cube(rank))],
  [unit(...cube(rank)), unit(...cube(rank)), unit(...cube(rank))],
  [unit(...cube(rank)), index(...cube(rank - 1))],
  [unit(...cube(rank)), unit(...cube(rank)), unit(...cube(rank - 1))],
  [index(...cube(rank))],
  [unit(...cube(rank)), index(...cube(rank))],
  [unit(...cube(rank)), index(N, 1).with({ data: [1] }), cube(N), [1, 1, 1, 1]],
]);

function usualValue({ name, required }) {
  if (/^num\w*Layers$/.test(name)) return 1;
  if (/^(dModel|dimFeedforward)$/.test(name)) return N;
  if (/^(nhead|numHeads)$/.test(name)) return 2;
  return required ? (/kernel|padding|factor|output/i.test(name) ? 2 : N) : undefined;
}

const layers = [
  ...Object.values(nn).map((Class) => ({ Class, flavour: "main" })),
  ...Object.values(catniff.nn).map((Class) => ({ Class, flavour: "catniff" })),
].filter(({ Class }) => isClass(Class));

/** Finds a layer's parameters, and inputs that it takes. */
function study(layer) {
  const { Class, flavour } = layer;
  layer.parameters = (flavour === "main" && parametersOf((...values) => new Class(...values))) || [];
  const declared = ARGUMENTS[Class.name] ?? layer.parameters.map(usualValue);
  layer.values = flavour === "main" ? declared : (CATNIFF_ARGUMENTS[Class.name] ?? [N, N, true]);
  const world = { flavour, leaves: [], own: (tensor) => tensor };
  const instance = new Class(...realize(layer.values, world));
  const fits = (inputs) => {
    try {
      return instance.forward(...realize(inputs, world));
    } catch {
      return false;
    }
  };
  layer.inputs = INPUTS.find(fits);
  if (layer.inputs === undefined && instance.forward !== undefined) throw new Error(`no input fits ${Class.name}`);
}

function descend(world, output) {
  const first = isPlain(output) ? output[0] : output;
  if (!opaque.has(first) && first instanceof m.Tensor && first.hasData && first.requiresGrad && first.numel < 1e4)
    world.call("its backward", () => first.sum().backward(), [], { writes: true });
}

export function layerCase(world) {
  const { random } = world;
  const layer = random.pick(layers);
  if (layer.values === undefined) study(layer);
  m.manualSeed(1);
  const { Class, parameters, inputs, flavour } = layer;
  world.flavour = flavour;
  const vary = (value, at) =>
    at in parameters && random.chance(0.15) ? valueFor(random, parameters[at], t(N, N)) : value;
  const module = construct(world, Class, layer.values.map(vary), parameters);
  if (module === REFUSED) return;
  if (random.chance(0.2))
    send(world, module, random.pick(["registerForwardHook", "registerForwardPreHook", "registerFullBackwardHook"]), [
      () => {},
    ]);
  if (random.chance(0.2)) send(world, module, "to", [random.pick(["float64", "float16"])]);
  if (random.chance(0.2)) send(world, module, "eval");
  if (random.chance(0.4)) poke(world, module);
  if (inputs !== undefined) descend(world, send(world, module, "forward", inputs));
  if (random.chance(0.3)) reload(world, module);
  if (random.chance(0.7)) return;
  const { state } = flavour === "main" ? nn : catniff.nn;
  const saved = attempt(world, "getStateDict", state.getStateDict, [module]);
  if (saved !== REFUSED) attempt(world, "loadStateDict", state.loadStateDict, [module, saved], { writes: true });
  if (flavour !== "main" || inputs === undefined || !(module instanceof nn.Module)) return;
  attempt(world, "functionalCall", m.functionalCall, [module, { weight: t(N, N) }, inputs], { writes: true });
}

const SETTINGS = {
  SGD: { lr: 0.1, momentum: 0.9, dampening: 0, nesterov: true, weightDecay: 0.1 },
  Adam: { lr: 0.1, betas: [0.9, 0.99], eps: 1e-8, weightDecay: 0.1 },
  AdamW: { lr: 0.1, betas: [0.9, 0.99], eps: 1e-8 },
  RMSprop: { lr: 0.1, alpha: 0.9, momentum: 0.5, centered: true },
  Adagrad: { lr: 0.1, lrDecay: 0.1, initialAccumulatorValue: 1 },
  NAdam: { lr: 0.1, betas: [0.9, 0.99], momentumDecay: 0.1, decoupledWeightDecay: true },
  Adafactor: { lr: 0.1, beta2Decay: -0.5, eps: [null, 0.1], d: 2 },
  Muon: { lr: 0.1, nsCoefficients: [2, -1, 0.5], nsSteps: 2, adjustLrFn: "original" },
  LBFGS: { lr: 0.1, maxIter: 2, maxEval: 4, historySize: 2, lineSearchFn: "strong_wolfe" },
};
const SCHEDULES = {
  StepLR: [2, 0.5, -1],
  MultiStepLR: [[1, 2], 0.5],
  ExponentialLR: [0.9, -1],
  LinearLR: [0.5, 1, 3],
  CosineAnnealingLR: [4, 0.01],
  LambdaLR: [(epoch) => 1 / (1 + epoch)],
  ConstantLR: [0.5, 1],
  PolynomialLR: [3, 2],
  CosineAnnealingWarmRestarts: [1, 2, 0.01],
  CyclicLR: [0.01, 0.1, 2, { scaleFn: () => 1, cycleMomentum: false }],
  OneCycleLR: [0.1, 4, { pctStart: 0.5, maxMomentum: 0.9 }],
  ReduceLROnPlateau: ["min", 0.5, 0],
};

export function optimizerCase(world) {
  const { random } = world;
  world.flavour = random.chance(0.75) ? "main" : "catniff";
  const { Optim, LRScheduler } = world.flavour === "main" ? m : catniff;
  const Class = random.pick(Object.values(Optim).filter(isClass));
  const params = [t(2, 3), Class.name === "Muon" ? t(3, 1) : t(3)].map((spec) => spec.with({ state: "grad" }));
  const groups = random.chance(0.3) ? [{ params: [params[0]], lr: 0.5 }, { params: [params[1]] }] : params;
  const optimizer = construct(world, Class, [groups, SETTINGS[Class.name] ?? { lr: 0.1 }]);
  if (optimizer === REFUSED) return;
  const Schedule = random.pick(Object.values(LRScheduler).filter(({ name }) => name !== "BaseScheduler"));
  const stage = new Made("<a StepLR>", () => new LRScheduler.StepLR(optimizer, 1));
  const settings = SCHEDULES[Schedule.name] ?? (optimizer.lr === 0.1 ? [[stage, stage], [1]] : []);
  const schedule = construct(
    world,
    Schedule,
    Schedule.name === "ChainedScheduler" ? [[stage]] : [optimizer, ...settings],
  );
  for (let left = 2; left > 0; left--) {
    const loss = () => world.leaves.map((leaf) => leaf.square().sum().backward()).length;
    world.call("a backward pass", loss, []);
    if (random.chance(0.3)) attempt(world, "clipGradNorm_", nn.utils.clipGradNorm_, [world.leaves, 1, 2]);
    send(world, optimizer, "step", random.chance(0.3) ? [loss] : []);
    send(world, schedule, "step", Schedule.name === "ReduceLROnPlateau" ? [1] : []);
    if (random.chance(0.4)) poke(world, random.pick([optimizer, schedule]));
    if (random.chance(0.3)) reload(world, random.pick([optimizer, schedule]));
    if (random.chance(0.5)) send(world, optimizer, "zeroGrad");
  }
  world.call("the parameters", () => world.leaves.filter((leaf) => leaf.hasData), []);
}

export function loaderCase(world) {
  const { random } = world;
  const sample = random.pick([junk(random), t(2), [t(2), 1n], { x: t(2), y: 0.5 }]);
  const dataset = { length: 5, get: () => realize(sample, world) };
  const source = random.pick([t(5, 2), [t(5, 2), index(5)], { x: t(5) }, dataset, dataset]);
  const collateFn = source === dataset && random.chance(0.3) ? (samples) => samples[0] : undefined;
  const loader = construct(world, m.DataLoader, [
    source,
    { batchSize: 2, shuffle: random.chance(0.5), dropLast: false, collateFn },
  ]);
  if (loader === REFUSED) return;
  poke(world, loader);
  const batches = loader[Symbol.iterator]();
  for (let left = 3; left > 0; left--) world.call("the next batch", () => batches.next().value, []);
  if (random.chance(0.3)) reload(world, loader);
}

const SAMPLES = [1, 2, 3];
const SAMPLERS = {
  SequentialSampler: [SAMPLES],
  RandomSampler: [SAMPLES, true, 4],
  SubsetRandomSampler: [[0, 2]],
  WeightedRandomSampler: [SAMPLES, 2, false],
  DistributedSampler: [SAMPLES, 2, 1],
  BatchSampler: [[0, 1, 2], 2],
};
const DATASETS = { TensorDataset: [t(3, 2), index(3)], Subset: [t(4), [0, 1, 3]], ConcatDataset: [[SAMPLES, SAMPLES]] };

export function samplerCase(world) {
  const { random } = world;
  const [[kind, args], [name, settings]] = [DATASETS, SAMPLERS].map((table) => random.pick(Object.entries(table)));
  const [dataset, sampler] = [construct(world, m[kind], args), construct(world, m[name], settings)];
  if (dataset === REFUSED || sampler === REFUSED) return;
  send(world, dataset, "get", [1]);
  attempt(world, "randomSplit", m.randomSplit, [SAMPLES, [0.5, 0.5]]);
  const options = name === "BatchSampler" ? { batchSampler: sampler } : { sampler };
  world.call("a first batch", () => new m.DataLoader(dataset, options)[Symbol.iterator]().next().value, []);
}

export function utilityCase(world) {
  const { rnn, parametrizations, weightNorm, spectralNorm, deepCopy } = nn.utils;
  const [call, ...args] = world.random.pick([
    [rnn.padSequence, [t(2, N), t(3, N)], true, 1, "left"],
    [rnn.unpadSequence, t(3, 2), [3, 1]],
    [rnn.packSequence, [t(2, N), t(3, N)], false],
    [rnn.packPaddedSequence, t(3, 2, N), [3, 1], false, true],
    [rnn.padPackedSequence, made(() => rnn.packSequence([m.ones([2])])), true, 0, 3],
    ...[weightNorm, parametrizations.weightNorm].map((norm) => [norm, linear, "weight", 0]),
    ...[spectralNorm, parametrizations.spectralNorm].map((norm) => [norm, linear, "weight", 1, 1e-6, 0]),
    [deepCopy, linear],
  ]);
  const result = attempt(world, call.name, call, args, { writes: true });
  if (result instanceof nn.Module) descend(world, send(world, result, "forward", [t(N)]));
}
