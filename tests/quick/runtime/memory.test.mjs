import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";
import { NO_COLLECTOR, peakOfLoop, runScript } from "../../support/process.mjs";

const live = () => m.memory({ collect: false }).live;

/** Pushes every unpinned small tensor out of wasm memory, and makes the heap reclaim and reuse its blocks. */
function churn() {
  for (let at = 0; at < 20_000; at++) m.full([at % 2 === 0 ? 2 : 400], -1, "float32");
  for (let at = 0; at < 100; at++) m.full([2 ** 20], -1, "float32");
}

for (const reclaim of ["collect", "spill"]) {
  for (const [name, size] of [
    ["large", 1500],
    ["tiny", 300_000],
    ["largeValues", 700],
  ]) {
    test(`a ${name} loop that frees nothing stays small with ${reclaim}, and kept tensors keep their values`, () => {
      assert.ok(peakOfLoop(name, size, reclaim) < 500);
    });
  }
}

test("a collection runs none of the application's microtasks, and leaves gc hidden", () => {
  const output = runScript(`
    import * as m from "margay";
    import vm from "node:vm";
    let ran = false;
    queueMicrotask(() => { ran = true; });
    m.zeros([1e6]);
    console.log(m.memory().live, ran, vm.runInNewContext("typeof gc"));`);
  assert.equal(output.trim(), "0 false undefined");
});

for (const length of [3, 100_000]) {
  test(`value of ${length} elements writes through, sees in-place ops, and outlives its tensor`, () => {
    const x = m.zeros([length]);
    const { value } = x;
    assert.equal(x.value, value);
    value[1] = 5;
    assert.equal(x.sum().item(), 5);
    x.narrow(0, 1, 2)
      .add_(x.narrow(0, 0, 2))
      .mul_(2);
    assert.deepEqual([...value.subarray(0, 3)], [0, 10, 10]);
    assert.deepEqual([...x.narrow(0, 1, 2).value], [10, 10]);
    const orphan = m.ones([length]).add(1).value;
    x.dispose();
    churn();
    assert.deepEqual([value.length, value[1], orphan.length, orphan.at(-1)], [length, 10, length, 2]);
  });

  test(`allocate of ${length} elements is wrapped without a copy, and any other array is copied`, () => {
    const array = m.allocate("float32", length);
    assert.ok(array.every((value) => value === 0) && array.buffer instanceof SharedArrayBuffer);
    const wrapped = m.tensor(array, { shape: [1, length] });
    const copies = [m.tensor(array.subarray(0, 2)), m.tensor(wrapped.value)];
    array[0] = 7;
    churn();
    assert.deepEqual(
      [wrapped, ...copies].map((x) => x.sum().item()),
      [7, 0, 0],
    );
  });
}

test("data is the caller's own row-major copy, and value refuses a strided tensor", async () => {
  const x = m.arange(6).view(2, 3).t();
  const data = await x.data();
  assert.deepEqual(data, BigInt64Array.of(0n, 3n, 1n, 4n, 2n, 5n));
  assert.ok(data.buffer instanceof ArrayBuffer);
  assertRefuses(() => x.value, m.ValueError, /contiguous\(\).*data\(\)/);
  assert.deepEqual(m.tensor(Int16Array.of(1, 2, 3, 4).subarray(1, 3)).val(), [2, 3]);
});

test("dispose frees at once, but not while a view or a graph needs the storage", () => {
  const before = m.memory().live;
  const x = m.ones([10_000]);
  const view = x.narrow(0, 0, 2);
  x.dispose();
  x.dispose();
  assert.deepEqual(view.val(), [1, 1]);
  assertRefuses(() => x.add(1), m.DisposedError, /^add: .*\[10000\] has been disposed/);
  view[Symbol.dispose]();
  assert.ok(live() < before + 1000);

  const w = m.tensor([2], { requiresGrad: true });
  const factor = m.tensor([3]);
  const y = w.mul(factor);
  factor.dispose();
  y.backward();
  assert.deepEqual(w.grad.val(), [3]);
});

test("tidy frees all but what its result holds, also after an error, and keeps gradients", () => {
  const w = m.ones([10_000], { requiresGrad: true });
  const before = m.memory().live;
  let dropped;
  const { sums } = m.tidy(() => {
    dropped = w.mul(3);
    dropped.sum().backward();
    return { sums: new Map([["all", m.tidy(() => dropped.sum())]]) };
  });
  assert.deepEqual([sums.get("all").item(), w.grad.mean().item()], [30_000, 3]);
  assertRefuses(() => dropped.val(), m.DisposedError, /disposed/);
  assert.throws(() => m.tidy(() => w.add(1).matmul(m.ones([3]))), m.ShapeError);
  assertRefuses(() => m.tidy(async () => m.ones([2])), m.ValueError, /synchronous/);
  assert.ok(live() < before + 41_000);
});

test("clearing a gradient frees it, unless the user has read it", () => {
  const w = m.ones([10_000], { requiresGrad: true });
  const before = m.memory().live;
  w.sum().backward();
  w.grad = undefined;
  assert.ok(live() < before + 1000);
  w.sum().backward();
  const { grad } = w;
  delete w.grad;
  assert.equal(w.grad, undefined);
  w.mul(2).sum().backward();
  assert.deepEqual([grad.mean().item(), w.grad.mean().item()], [1, 2]);
});

test("tensors above the 2 GiB address work, and a full heap is an error that loses nothing", () => {
  const output = runScript(`
    import * as m from "margay";
    import { Tensor as Core } from "margay/core";
    const small = m.arange(5);
    const pinned = m.allocate("uint8", 2 ** 30 + 2 ** 28);
    const [a, b] = [m.empty([2 ** 30], "uint8"), m.empty([2 ** 29], "uint8")];
    const high = b.narrow(0, 2 ** 29 - 3, 3).fill_(9);
    const report = [high.add(1).val(), new Core(Float32Array.of(4)).sqrt().value[0]];
    try {
      m.empty([2 ** 31 - 64], "uint8").narrow(0, 0, 1).add(a.narrow(0, 0, 1));
    } catch (error) {
      report.push(error.name, /\\d{9} bytes/.test(error.message));
    }
    console.log(JSON.stringify([...report, high.val(), small.val(), pinned.length > 0]));`);
  assert.deepEqual(JSON.parse(output), [[10, 10, 10], 2, "OutOfMemoryError", true, [9, 9, 9], [0, 1, 2, 3, 4], true]);
});

test("graphs that are compiled between large tensors do not cut up the memory that those leave", () => {
  const output = runScript(`import * as m from "margay";
    m.setNumThreads(1);
    const wasmBytes = ({ live, cached } = m.memory({ collect: false })) => live + cached;
    const [x, step] = [m.ones([200]), () => m.jit((y) => Array.from({ length: 30 }).reduce((z) => z.cumsum(0), y))];
    const [steps, large] = [[], []];
    for (let length = 1; length <= 100; length++) {
      large.push(m.empty([2 ** 18]));
      steps.push(step());
      m.tidy(() => void steps.at(-1)(x.narrow(0, 0, length)));
    }
    for (const tensor of large) tensor.dispose();
    const before = wasmBytes();
    m.empty([2 ** 24]);
    console.log(wasmBytes() - before);`);
  assert.equal(Number(output), 0);
});

test("where memory is spilled, cold tensors that keep coming back do not push the budget up", () => {
  const output = runScript(`${NO_COLLECTOR}
    const m = await import("margay");
    const cold = Array.from({ length: 200 }, () => m.ones([2 ** 14]));
    for (let step = 0; step < 3000; step++) {
      m.empty([2 ** 18]);
      cold[step % cold.length].sum();
    }
    console.log(m.memory({ collect: false }).budget);`);
  assert.ok(Number(output) < 72 * 2 ** 20, output);
});

test("where memory is spilled, a tidy that holds more than the first budget soon stops spilling", () => {
  const output = runScript(`${NO_COLLECTOR}
    const m = await import("margay");
    const spilledInRound = () => m.tidy(() => {
      for (let at = 0; at < 10; at++) m.empty([2 ** 22]);
      return m.memory({ collect: false }).spilled > 0;
    });
    const rounds = Array.from({ length: 4 }, spilledInRound);
    console.log(JSON.stringify([rounds[0], rounds[3]]));`);
  assert.deepEqual(JSON.parse(output), [true, false]);
});

test("a loop over more data than the budget holds copies only the excess in each round", () => {
  const output = runScript(`
    process.env.MARGAY_MEMORY_BUDGET = "64";
    const m = await import("margay");
    const weights = Array.from({ length: 72 }, (_, at) => m.full([2 ** 18], at));
    const round = () => weights.every((weight, at) => m.tidy(() => weight.amax().item()) === at);
    round();
    // A block goes out and comes back through one of these.
    let copies = 0;
    for (const name of ["set", "slice"]) {
      const original = Uint8Array.prototype[name];
      Uint8Array.prototype[name] = function (...given) {
        if (this.length >= 2 ** 20) copies++;
        return original.apply(this, given);
      };
    }
    console.log(JSON.stringify([round() && round() && round(), copies / 3]));`);
  const [isRight, copies] = JSON.parse(output);
  assert.ok(isRight && copies >= 16 && copies <= 48, `${copies} copies in a round over 72 tensors`);
});
