// Wasm memory is really filled here, to its last bytes but for a hole. Each case is tried with ever larger holes, so that
// it runs out at each of its allocations in turn, until it fits.
import assert from "node:assert/strict";
import { test } from "node:test";
import v8 from "node:v8";
import { growTo, isCore, isLinalg, limitMemory, watchInstances } from "../../support/wasm-memory.mjs";

const MB = 2 ** 20;
let core;
let onLinalg = () => {};
limitMemory(64 * MB);
watchInstances((exports) => {
  if (isCore(exports)) core = exports;
  if (isLinalg(exports)) onLinalg(exports.memory);
});
// Each failure would cost a garbage collection, so margay is left to spill, as in a page.
v8.setFlagsFromString = () => {};
const m = await import("margay");
const { Tensor: Core } = await import("margay/core");
const { workersUp } = await import("../../support/threaded-ops.mjs");
const F = m.nn.functional;
m.setNumThreads(1);
m.manualSeed(0);

/** Gives the message of an error that must be an `OutOfMemoryError` with a size. */
function messageOf(error) {
  assert.ok(error instanceof m.OutOfMemoryError, error.stack);
  assert.match(error.message, /\b\d+ bytes/);
  return error.message;
}

/** Runs `action` with every tensor spilled and `room` bytes free. Gives `{ result }` or `{ error }`. */
function withRoom(room, action) {
  assert.throws(() => m.empty([64 * MB], "uint8"), m.OutOfMemoryError);
  const [hole, ballast] = [core.allocateBlock(room), []];
  assert.ok(hole !== 0, `${room} bytes were not enough`);
  for (let bytes = 32 * MB; bytes >= 8; bytes /= 4) {
    for (let block = core.allocateBlock(bytes); block !== 0; block = core.allocateBlock(bytes))
      ballast.push([block, bytes]);
  }
  core.freeBlock(hole, room);
  try {
    return { result: action() };
  } catch (error) {
    return { error };
  } finally {
    for (const block of ballast) core.freeBlock(...block);
  }
}

/** Calls `attempt(room)` with more and more room until it gives a result. Gives that, and the errors' messages. */
function squeeze(attempt, growth = 1.15) {
  const messages = [];
  for (let room = 16; ; room = Math.ceil(room < 20_000 ? room * 6 : room * growth)) {
    const { result, error } = attempt(room);
    if (error === undefined) return { result, messages };
    messages.push(messageOf(error));
  }
}

const bytesOf = (tensors) => [tensors].flat().map((tensor) => tensor.toBytes());
const RESULT = /bytes: wasm memory is full/;
const SCRATCH = /bytes: memory is full/;

/** Squeezes a function of some tensors, which must stay as they were, and checks its result against one with room. */
function assertSqueezes(fn, inputs, patterns) {
  const [before, expected] = [bytesOf(inputs), bytesOf(fn(...inputs))];
  const { result, messages } = squeeze((room) => withRoom(room, () => fn(...inputs)));
  assert.deepEqual(bytesOf(result), expected);
  assert.deepEqual(bytesOf(inputs), before);
  for (const pattern of patterns)
    assert.ok(
      messages.some((message) => pattern.test(message)),
      `${pattern} in ${messages}`,
    );
}

const r = (...shape) => m.randn(shape);
const withGradient =
  (fn) =>
  (...inputs) => {
    const leaves = inputs.map((input) => input.detach().requiresGrad_());
    return m.autograd.grad(
      fn(...leaves)
        .square()
        .sum(),
      leaves,
    );
  };
const KERNELS = {
  "a product": [(a, b) => a.matmul(b), [r(150, 170).half(), r(170, 190).half()]],
  "a convolution": [withGradient((x, w) => F.conv2d(x, w, null, 1, 1)), [r(2, 12, 22, 23), r(9, 12, 3, 3)]],
  attention: [withGradient((q, k) => F.scaledDotProductAttention(q, k, k)), [r(4, 70, 32), r(4, 90, 32)]],
  "a sort": [(x) => x.sort(1), [r(2, 20_000)]],
};

test("a result that does not fit is an error that gives its size", () => {
  const x = r(100_000);
  assertSqueezes((a) => a.add(1), [x], [/^add: cannot allocate 400000 bytes/]);
  assertSqueezes((a) => [...Array(3000).keys()].map((at) => a.narrow(0, at, 300).neg()).slice(-9), [x], []);
});

for (const threads of [1, 3]) {
  test(`kernels run out of room for results and for scratch, on ${threads} threads`, async () => {
    await workersUp(m, threads);
    for (const [fn, inputs] of Object.values(KERNELS)) assertSqueezes(fn, inputs, [RESULT]);
    for (const name of ["a product", "a sort"]) assertSqueezes(...KERNELS[name], [SCRATCH]);
    assert.equal(m.info().threads, threads);
    m.setNumThreads(1);
  });
}

test("a write that runs out of room has not begun", () => {
  const x = r(300, 300).half();
  const [before, expected] = [bytesOf(x), bytesOf(x.add(x.t()))];
  const { messages } = squeeze((room) => {
    assert.deepEqual(bytesOf(x), before);
    return withRoom(room, () => x.add_(x.t()));
  });
  assert.deepEqual(bytesOf(x), expected);
  assert.ok(messages.some((message) => SCRATCH.test(message)));
});

test("with no byte left, an error still has its text, and margay/core refuses a tensor", () => {
  const [x, kept] = [m.ones([2, 3]), []];
  assert.match(withRoom(1, () => m.matmul(x, x)).error.message, /\[2, 3\]/);
  const { error } = withRoom(1.2 * MB, () => {
    for (;;) kept.push(new Core(Float32Array.of(kept.length)));
  });
  messageOf(error);
  assert.equal(kept.at(-1).value[0], kept.length - 1);
  for (const tensor of kept) tensor.free();
});

function trainer(Optimizer, options) {
  m.manualSeed(1);
  // The largest parameter is stepped last, so a step can fail part of the way.
  const model = new m.nn.Sequential(new m.nn.Linear(300, 100), new m.nn.Tanh(), new m.nn.Linear(100, 30));
  const [x, optimizer] = [r(40, 300), new Optimizer(model.parameters().toReversed(), options)];
  const forward = () => {
    optimizer.zeroGrad();
    return model.forward(x).square().mean();
  };
  return { parameters: model.parameters(), optimizer, forward };
}

test("a backward pass that runs out of room leaves the parameters, and the next one is right", () => {
  const { parameters, forward } = trainer(m.Optim.SGD);
  const gradients = () => bytesOf(parameters.map(({ grad }) => grad));
  forward().backward();
  const [before, expected] = [bytesOf(parameters), gradients()];
  const { messages } = squeeze((room) => {
    const loss = forward();
    return withRoom(room, () => loss.backward());
  });
  assert.deepEqual([bytesOf(parameters), gradients()], [before, expected]);
  assert.ok(new Set(messages.map((message) => message.match(/\d+ bytes/)[0])).size > 1, "it failed in few places");
});

for (const [name, options] of [
  ["SGD", { momentum: 0.9, weightDecay: 0.1 }],
  ["AdamW", {}],
  ["RMSprop", { centered: true }],
]) {
  test(`a step of ${name} that runs out of room leaves each parameter stepped or as it was`, () => {
    const ready = () => {
      const made = trainer(m.Optim[name], options);
      made.forward().backward();
      return made;
    };
    const whole = ready();
    const before = bytesOf(whole.parameters);
    whole.optimizer.step();
    const after = bytesOf(whole.parameters);
    const states = new Set();
    squeeze((room) => {
      const { parameters, optimizer, forward } = ready();
      const outcome = withRoom(room, () => optimizer.step());
      const stateOf = (bytes, at) => [before, after].findIndex((state) => Buffer.compare(bytes, state[at]) === 0);
      states.add(bytesOf(parameters).map(stateOf).join(""));
      forward().backward();
      optimizer.step();
      assert.ok(Number.isFinite(forward().item()));
      return outcome;
    });
    assert.match([...states].join(" "), /^([01]{4} )*0111 1111$/);
  });
}

test("jit runs out of room while it compiles, replays and falls back to single ops", () => {
  const fn = (x, w) => [x.matmul(w).add(1).tanh().mul(x).sum(1), x.exp().sort(1).values];
  const inputs = [r(120, 150), r(150, 150)];
  assertSqueezes((...given) => m.jit(fn)(...given), inputs, [RESULT]);
  assertSqueezes(m.jit(fn), inputs, [RESULT]);
});

test("a graph that is too large to compile in what is left is an error, and compiles later", () => {
  const long = m.jit((x) => Array.from({ length: 3000 }).reduce((y) => y.add(1), x));
  const x = m.zeros([4]);
  assert.match(messageOf(withRoom(16, () => long(x)).error), /to work in/);
  assert.deepEqual(long(x).val(), [3000, 3000, 3000, 3000]);
});

test("saving and loading run out of room, and then work", () => {
  assertSqueezes((x) => m.load(m.save({ x: x.t() })).x, [r(200, 300)], [RESULT]);
});

test("the linalg module runs out of room for operands and for scratch, and when it cannot start", () => {
  const [matrix, signal] = [r(120, 120), r(20_011)];
  const fn = () => bytesOf([...m.linalg.eigh(matrix), m.viewAsReal(m.fft.fft(signal))]);
  const { result, messages } = squeeze((room) => {
    // An instance this large serves one call, so each call gets a new one.
    onLinalg = (memory) => growTo(memory, 2 ** 32 - 2 ** 16 - room);
    try {
      return { result: fn() };
    } catch (error) {
      return { error };
    }
  }, 2.5);
  for (const pattern of [/cannot allocate/, /no room to work on/])
    assert.ok(messages.some((text) => pattern.test(text)));
  onLinalg = () => {
    throw new RangeError("could not allocate memory");
  };
  assert.throws(fn, (error) => /no room/.test(messageOf(error)));
  onLinalg = () => {};
  assert.deepEqual(result, fn());
});

test("a host with no room for a spilled copy gives an error, and loses nothing", (t) => {
  const kept = Array.from({ length: 10 }, (_, at) => m.full([MB], at, "float32"));
  const refusal = t.mock.method(Uint8Array.prototype, "slice", () => {
    throw new RangeError("Array buffer allocation failed");
  });
  assert.throws(
    () => m.empty([40 * MB], "uint8"),
    (error) => /host is out of memory/.test(messageOf(error)),
  );
  refusal.mock.restore();
  assert.deepEqual(
    kept.map((x) => x.mean().item()),
    [...kept.keys()],
  );
});
