// A pool worker that fails while it holds a task. Its function table is emptied, so it traps on calling the first task
// that it takes; what it does next is each case's own.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runScript } from "../../support/process.mjs";

/** Goes before the worker's own script. */
function sabotage(afterTrap) {
  WebAssembly.Instance = class extends WebAssembly.Instance {
    get exports() {
      const real = super.exports;
      if (real.serveJobs === undefined) return real;
      for (let at = 0; at < real.functionTable.length; at++) real.functionTable.set(at, null);
      return { ...real, abandonTask: () => afterTrap(real) };
    }
  };
}

async function scenario(prelude, kind) {
  const m = await import("margay");
  const { watchPool } = await import("./tests/support/pool.mjs");
  const { workersUp } = await import("./tests/support/threaded-ops.mjs");
  watchPool(prelude);
  m.setNumThreads(1);
  const [x, fused] = [m.ones([600, 600]), m.jit((a) => a.mul(3).add(1).tanh().sin().exp().sum(0))];
  const low = new (await import("margay/core")).Tensor(await x.data()).reshape(x.shape);
  const op = { eager: () => x.matmul(x), jit: () => fused(x), core: () => m.tensor(low.matmul(low).value) }[kind];
  const expected = op();
  await workersUp(m, 2);
  // The pool's clock runs fast, to spare the test its ten seconds of patience.
  const [{ wait }, { now }] = [Atomics, performance];
  Atomics.wait = (words, at, value) => wait(words, at, value, 5);
  performance.now = () => 20 * now.call(performance);
  let failure;
  while (failure === undefined) {
    try {
      op().dispose();
    } catch (error) {
      failure = error instanceof m.MargayError ? error.message : error.stack;
    }
  }
  const { threads, reasons } = m.info();
  if (threads > 1) m.setNumThreads(1);
  console.log(JSON.stringify({ failure, threads, reason: reasons.threads, isRight: op().equal(expected) }));
}

const outcomeOf = (afterTrap, kind) =>
  JSON.parse(runScript(`await (${scenario})(${JSON.stringify(`(${sabotage})(${afterTrap});`)}, "${kind}")`));

for (const [title, kind, afterTrap] of [
  ["exits in the middle of an op", "eager", () => process.exit(1)],
  ["exits in the middle of an op of margay/core", "core", () => process.exit(1)],
  ["throws in the middle of a replay", "jit", () => undefined.missing],
]) {
  test(`a worker that ${title} gives an error, and one thread goes on`, () => {
    const { failure, threads, reason, isRight } = outcomeOf(afterTrap, kind);
    for (const text of [failure, reason]) assert.match(text, /a worker stopped in the middle of a task/);
    assert.deepEqual([threads, isRight], [1, true]);
  });
}

test("a task that traps on a worker is an error, and the pool stays", () => {
  const { failure, threads, isRight } = outcomeOf((core) => core.abandonTask(), "eager");
  assert.match(failure, /^matmul: internal error \(a task failed on a worker\)/);
  assert.deepEqual([threads, isRight], [2, true]);
});
