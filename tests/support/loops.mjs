// Synchronous loops that free nothing. They run in Node and in a page, and throw if any value is wrong.

const MEGABYTE = 2 ** 18;

function expect(what, actual, expected) {
  if (actual !== expected) throw new Error(`${what} is ${actual}, not ${expected}`);
}

/** Makes tensors of every kind of storage, and returns the function that checks them afterwards. */
export function keepSome(m) {
  const kept = [3, 300, 30_000, 3_000_000].map((length) => m.arange(length, { dtype: "int32" }));
  const view = m.arange(100_000, { dtype: "int32" }).slice([[7, undefined, 1000]]);
  const arrays = [4, 100_000].map((length) => m.full([length], 2.5).value);
  const weight = m.full([5000], 3, { dtype: "float32", requiresGrad: true });
  const loss = weight.exp().log().square().sum();
  return () => {
    for (const tensor of kept) expect("a kept sum", tensor.sum().item(), (tensor.numel * (tensor.numel - 1)) / 2);
    expect("a kept view", view.val()[5], 5007);
    for (const array of arrays) expect("a kept array", array.length > 0 && array.every((value) => value === 2.5), true);
    loss.backward();
    expect("a gradient through kept tensors", Math.round(weight.grad.mean().item()), 6);
  };
}

/** Adds 1 to a tensor `steps` times, dropping each result for the next. */
function count(m, length, steps, each = () => {}) {
  const check = keepSome(m);
  const one = m.ones([length], { dtype: "int32" });
  let total = m.zeros([length], { dtype: "int32" });
  for (let step = 1; step <= steps; step++) {
    total = total.add(one);
    each(total, step);
  }
  expect("the least count", total.amin().item(), steps);
  expect("the greatest count", total.amax().item(), steps);
  check();
}

export const large = (m, steps) => count(m, MEGABYTE, steps);
export const medium = (m, steps) => count(m, 1024, steps);
export const tiny = (m, steps) => count(m, 4, steps);
export const largeValues = (m, steps) =>
  count(m, MEGABYTE, steps, (total, step) => expect("value", total.value[9], step));
export const tinyValues = (m, steps) => count(m, 4, steps, (total, step) => expect("value", total.value[3], step));

export function training(m, steps) {
  m.manualSeed(0);
  const [x, y] = [m.randn([64, 256]), m.randint(10, [64])];
  const model = new m.nn.Sequential(new m.nn.Linear(256, 256), new m.nn.ReLU(), new m.nn.Linear(256, 10));
  const [optimizer, losses] = [new m.Optim.Adam(model.parameters()), []];
  for (let step = 0; step < steps; step++) {
    optimizer.zeroGrad();
    const loss = m.nn.functional.crossEntropy(model.forward(x), y);
    loss.backward();
    optimizer.step();
    losses.push(loss.detach());
  }
  expect("whether the loss fell", losses.at(-1).item() < losses[0].item() / 10, true);
}

/** Keeps `megabytes` alive at once, in pieces of 16, and reads them all twice. */
export function liveSet(m, megabytes) {
  const pieces = Array.from({ length: megabytes / 16 }, (_, at) => m.full([16 * MEGABYTE], at, { dtype: "int32" }));
  for (let pass = 0; pass < 2; pass++) {
    for (const [at, piece] of pieces.entries()) expect("a piece", piece.amin().item() + piece.amax().item(), 2 * at);
  }
}
