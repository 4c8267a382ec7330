// Lifetimes in code that awaits.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTask } from "node:timers/promises";
import { transformSync } from "esbuild";
import * as m from "margay";

/** Without a collection, this falls only by what is freed at once. */
const live = () => m.memory({ collect: false }).live;
const ELEMENTS = 2 ** 16;

test("awaited calls free their own temporaries, whether they succeed or not", async () => {
  const x = m.ones([256, 256]);
  const [view, saved] = [x.t(), m.save({ x })];
  const round = async () => {
    assert.equal((await view.data()).length, ELEMENTS);
    assert.equal((await m.toImageData(view)).data[0], 255);
    (await m.loadFrom(new Blob([saved]))).x.dispose();
    await assert.rejects(m.loadFrom(new Blob([saved.subarray(0, -8)]).stream()), m.FileError);
    await assert.rejects(m.toImageData(x.view(2, 2, -1)), m.ShapeError);
    await m.synchronize();
  };
  await round();
  const before = m.memory().live;
  for (let count = 0; count < 10; count++) await round();
  assert.ok(live() - before < ELEMENTS, `grew by ${live() - before} bytes`);
});

test("`using` is a scope that lasts across await, also when tasks interleave or throw", async () => {
  const source = `export default async function (m, value, pause) {
    using x = m.full([${ELEMENTS}], value, "float32");
    await pause();
    using y = x.add(1);
    await pause();
    if (value === 2) throw new Error("two");
    return y.get(-1) + x.get(0);
  }`;
  const { code } = transformSync(source, { target: "node20" });
  const { default: task } = await import(`data:text/javascript,${encodeURIComponent(code)}`);
  const before = m.memory().live;
  const outcomes = await Promise.allSettled([1, 2, 3].map((value) => task(m, value, nextTask)));
  assert.deepEqual(
    outcomes.map(({ value, reason }) => value ?? reason.message),
    [3, "two", 7],
  );
  assert.ok(live() - before < ELEMENTS, `grew by ${live() - before} bytes`);
});

test("what an async loop drops is collected, and what it holds is whole", async () => {
  const before = m.memory().live;
  let x = m.zeros([ELEMENTS]);
  for (let step = 0; step < 200; step++) {
    x = x.add(1);
    await nextTask();
  }
  assert.ok(m.memory().live - before < 3 * 4 * ELEMENTS);
  assert.equal(x.mean().item(), 200);
});
