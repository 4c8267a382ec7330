// The quick collections that free recent tensors in Node.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { runScript } from "../../support/process.mjs";

const MB = 2 ** 20;

/** Makes 400 tensors of 1 MB, of which it holds some for a while, and gives what was live when some were first freed. */
function churnAndCheck(m) {
  m.memory();
  const held = new Map();
  let [last, firstFall] = [0, undefined];
  for (let step = 0; step < 400; step++) {
    const x = m.full([2 ** 18], step);
    if (step % 40 === 0) held.set(step, x.narrow(0, 5, 100));
    if (step % 120 === 0) held.delete(step - 40);
    const { live } = m.memory({ collect: false });
    if (live <= last) firstFall ??= last;
    last = live;
  }
  for (const [step, view] of held) if (view.ne(step).any().item()) throw new Error(`tensor ${step} was overwritten`);
  return firstFall;
}

const inNewProcess = (setUp) =>
  Number(runScript(`import * as m from "margay"; ${setUp}; console.log(String((${churnAndCheck})(m)));`));

test("a loop that frees nothing gets memory back long before a full collection", () => {
  assert.ok(inNewProcess("") < 16 * MB);
});

test("the application's defaults for inspect change nothing", () => {
  const setUp = `(await import("node:util")).inspect.defaultOptions =
    { maxArrayLength: 0, depth: 0, customInspect: false, colors: true, sorted: true, compact: false }`;
  assert.ok(inNewProcess(setUp) < 16 * MB);
});

test("no tensor is lost when a runaway recursion ends inside a collection", () => {
  const output = runScript(
    `import * as m from "margay";
    m.memory();
    const kept = [];
    const runAway = () => m.empty([2 ** 20]).numel + runAway();
    for (let round = 0; round < 12; round++) {
      try {
        runAway(...Array(round).fill(0));
      } catch (error) {
        if (!(error instanceof RangeError)) throw error;
      }
      kept.push(m.full([2 ** 20], round));
    }
    console.log(kept.map((x) => x.mean().item()).join(), m.memory().live < 2 ** 28);`,
    ["--stack-size=100"],
  );
  assert.equal(output.trim(), "0,1,2,3,4,5,6,7,8,9,10,11 true");
});

test("an operand that only the running op holds survives", () => {
  m.memory();
  for (let step = 0; step < 40; step++) {
    const make = () => m.full([2 ** 21], step);
    assert.equal(
      m
        .cat([make(), make().add(make())])
        .sum({ dtype: "float64" })
        .item(),
      3 * step * 2 ** 21,
    );
  }
});

test("beside a large JavaScript heap, a server that frees nothing asks for no full collection", () => {
  const output = runScript(`
    import { constants, PerformanceObserver } from "node:perf_hooks";
    import * as m from "margay";
    const records = Array.from({ length: 2.5e6 }, (_, id) => ({ id, tags: [id], next: { id } }));
    let forced = 0;
    const isForcedAndFull = ({ detail }) =>
      detail.kind === constants.NODE_PERFORMANCE_GC_MAJOR && detail.flags & constants.NODE_PERFORMANCE_GC_FLAGS_FORCED;
    new PerformanceObserver((list) => (forced += list.getEntries().filter(isForcedAndFull).length)).observe({ type: "gc" });
    const x = m.ones([16_384]);
    for (let request = 0; request < 12_000; request++) {
      x.add(request).relu();
      if (request % 100 === 0) await new Promise(setImmediate);
    }
    await new Promise((done) => setTimeout(done, 20));
    const { live, spilled } = m.memory({ collect: false });
    console.log(JSON.stringify([forced, spilled, live < 2 ** 28, records.length]));`);
  assert.deepEqual(JSON.parse(output), [0, 0, true, 2.5e6]);
});
