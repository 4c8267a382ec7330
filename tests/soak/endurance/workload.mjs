// Training and inference whose shapes keep changing, with nothing disposed. It runs in Node and in a page, and throws if
// a value is wrong.
import * as m from "margay";
import "margay/linalg";
import { randomOf } from "../../fuzz/lib/random.mjs";
import { keepSome } from "../../support/loops.mjs";

const { fft, linalg, nn, Optim } = m;
const F = nn.functional;
const { below, pick, chance, float } = randomOf(1, 0);
const between = (least, most) => least + below(most - least + 1);

function expect(what, holds) {
  if (!holds) throw new Error(`expected ${what}`);
}

/** A step that trains a model, and gives its loss. */
const stepOf =
  (optimizer, lossOf) =>
  (...batch) => {
    optimizer.zeroGrad();
    const loss = lossOf(...batch);
    loss.backward();
    optimizer.step();
    return loss;
  };

const classifying = (model) => (x, labels) => F.crossEntropy(model.forward(x), labels);

m.manualSeed(1);
const perceptron = new nn.Sequential(new nn.Linear(16, 64), new nn.GELU(), new nn.Dropout(0.1), new nn.Linear(64, 4));
const trainPerceptron = m.jit(stepOf(new Optim.Adam(perceptron.parameters(), { lr: 0.01 }), classifying(perceptron)));
const points = (...shape) => {
  const x = m.randn([...shape, 16]);
  return [x, x.narrow(-1, 0, 4).argmax(-1)];
};

const convolutional = new nn.Sequential(
  new nn.Conv2d(3, 8, 3),
  new nn.BatchNorm2d(8),
  new nn.ReLU(),
  new nn.MaxPool2d(2),
  new nn.Conv2d(8, 8, 3),
  new nn.AdaptiveAvgPool2d(1),
  new nn.Flatten(),
);
const trainConvolutional = stepOf(
  new Optim.SGD(convolutional.parameters(), { momentum: 0.9 }),
  classifying(convolutional),
);

const WORDS = 50;
const transformer = new nn.Sequential(
  new nn.Embedding(WORDS, 32),
  new nn.TransformerEncoderLayer(32, 4, { dimFeedforward: 64, batchFirst: true }),
  new nn.Linear(32, WORDS),
);
const trainTransformer = stepOf(new Optim.AdamW(transformer.parameters()), (words) =>
  F.crossEntropy(transformer.forward(words).flatten(0, 1), words.flatten()),
);

const recurrent = new nn.LSTM(8, 16);
const trainRecurrent = stepOf(new Optim.RMSprop(recurrent.parameters()), (x) =>
  recurrent.forward(x)[0].square().mean(),
);

const failing = m.jit((x, index) => x.exp().indexSelect(0, index));

function expectError(Class, action) {
  try {
    action();
  } catch (error) {
    if (error instanceof Class) return;
    throw error;
  }
  expect(`a ${Class.name}`, false);
}

/** Each does a few milliseconds of work, and gives a finite tensor. */
const TASKS = [
  function tracedTraining() {
    const shape = [between(1, 3000)];
    return [0, 1, 2].map(() => trainPerceptron(...points(...shape)))[2];
  },
  function images() {
    const count = between(2, 8);
    return trainConvolutional(m.randn([count, 3, between(10, 48), between(10, 48)]), m.randint(8, [count]));
  },
  () => trainTransformer(m.randint(WORDS, [between(1, 8), between(1, 100)])),
  () => trainRecurrent(m.randn([between(1, 20), between(1, 100), 8])),
  function droppedModel() {
    const [width, count] = [between(1, 400), between(1, 60)];
    const model = new nn.Sequential(
      new nn.Linear(16, width),
      new nn.LayerNorm(width),
      new nn.Tanh(),
      new nn.Linear(width, 4),
    );
    const step = pick([m.jit, (fn) => fn])(stepOf(new Optim.Adam(model.parameters()), classifying(model)));
    step(...points(count));
    model.loadStateDict(m.load(m.save(model.stateDict())));
    return step(...points(count));
  },
  () => m.noGrad(() => perceptron.forward(points(between(1, 100), between(1, 100))[0]).softmax(-1)),
  function graphWithoutBackward() {
    return transformer.forward(m.randint(WORDS, [between(1, 4), between(1, 200)]));
  },
  function decoding() {
    const shape = [1, between(1, 8), 1, 4 * between(2, 24)];
    let [cache, token] = [m.randn(shape.with(2, between(1, 200))), m.randn(shape)];
    for (let left = between(1, 20); left > 0; left--) {
      cache = m.cat([cache, token], 2);
      token = F.scaledDotProductAttention(token, cache, cache);
    }
    return token;
  },
  function anySize() {
    const length = Math.ceil(2 ** (21 * float()));
    const doubled = m
      .ones([length], { dtype: pick(["float32", "float64", "int16", "bfloat16"]), name: `ones ${length}` })
      .mul(2);
    expect("twos", doubled.amin().item() === 2);
    return doubled;
  },
  function signals() {
    const x = m.randn([between(2, 20_000)]);
    expect("a signal back", fft.irfft(fft.rfft(x), x.numel).allclose(x, { atol: 1e-3 }));
    const size = between(1, 60);
    return linalg.solve(m.randn([size, size]).add(m.eye(size).mul(30)), m.randn([size, between(1, 60)]));
  },
  () => m.vmap(m.grad((x) => x.sin().mul(x).sum()))(m.randn([between(1, 200), between(1, 200)])),
  function errors() {
    const x = m.randn([between(1, 50_000)], { requiresGrad: true });
    expectError(m.ShapeError, () => perceptron.forward(x.exp().expand([2, x.numel]).narrow(1, 0, 1)));
    expectError(m.IndexError, () => failing(x.detach(), m.tensor([x.numel], { dtype: "int64" })));
    const y = x.tanh();
    y.registerHook(() => {
      throw new RangeError("from a hook");
    });
    expectError(RangeError, () => y.square().sum().backward());
    return y;
  },
];

const READS = [
  (result) => result.sum().item(),
  (result) => result.detach().float().contiguous().value[0],
  (result) => result.flatten().narrow(0, 0, 1).val()[0],
  (result) => Number(String(result).length),
];

const nextTask = () => new Promise((done) => setTimeout(done));
const finish = keepSome(m);
let tasks = 0;

/**
 * Works for some seconds: without a pause, awaiting values within one job, or letting other jobs run. `hold` sees each
 * result. Gives the number of tasks so far, and the size of the wasm memory.
 */
export async function work(seconds, hold = () => {}) {
  const way = pick(["synchronous", "synchronous", "awaiting", "yielding"]);
  for (const end = performance.now() + 1000 * seconds; performance.now() < end; tasks++) {
    const result = pick(TASKS)();
    hold(result);
    expect("a finite result", Number.isFinite(pick(READS)(result)));
    if (way !== "synchronous") expect("every element", (await result.data()).length === result.numel);
    if (way === "yielding" && chance(0.3)) await nextTask();
  }
  await nextTask();
  const { live, cached, budget } = m.memory({ collect: false });
  return { tasks, wasm: live + cached, budget };
}

/** The bytes of the tensors that are left after the host has collected garbage. */
export async function tensorBytes() {
  // Finalisers run in tasks of their own.
  await new Promise((done) => setTimeout(done, 200));
  const { live, spilled } = m.memory();
  return live + spilled;
}

/** Checks that the tensors from the start are whole, and that training has taught the perceptron. */
export function conclude() {
  finish();
  const [x, labels] = points(1000);
  expect("a trained model", perceptron.forward(x).argmax(1).eq(labels).sum().item() > 800);
}
