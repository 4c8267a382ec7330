import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const counts = ({ ops }) => Object.fromEntries(ops.map(({ name, calls, bytes }) => [name, [calls, bytes]]));
const [a, b] = [m.ones([10, 20]), m.ones([20, 5])];

test("calls and bytes by op", () => {
  const profile = m.profile(() =>
    a
      .matmul(b)
      .exp()
      .exp()
      .add_(m.tensor(Float32Array.of(1)).expand(10, 5))
      .t(),
  );
  assert.deepEqual(counts(profile), { matmul: [1, 1400], exp: [2, 800], upload: [1, 4], add_: [1, 204] });
  assert.deepEqual(profile.result.shape, [5, 10]);
  const lines = profile.table().split("\n");
  assert.match(lines[0], /^op +device +calls +ms +share +MB$/);
  assert.match(
    lines.find((line) => line.startsWith("exp")),
    /^exp +cpu +2 +[\d.]+ +[\d.]+% +0\.001$/,
  );
  const [thread, ...calls] = JSON.parse(profile.chromeTrace()).traceEvents;
  assert.equal(thread.args.name, "cpu");
  assert.deepEqual(
    calls.map(({ name }) => name),
    ["matmul", "exp", "exp", "upload", "add_"],
  );
  assert.deepEqual(calls[0].args, { bytes: 1400, shapes: "[10, 20] [20, 5] [10, 5]" });
});

test("time inside an op is counted once", (t) => {
  let now = 0;
  t.mock.method(performance, "now", () => now);
  const calling = (op, time) => () => {
    if (op !== null) m.customOp(op, a);
    now += time;
  };
  m.defineOp("inner", { forward: calling(null, 3) });
  m.defineOp("outer", { forward: calling("inner", 5) });
  const { ops, time, table, chromeTrace } = m.profile(calling("outer", 2));
  assert.deepEqual([time, ...ops.map(({ name, time }) => [name, time])], [10, ["outer", 5], ["inner", 3]]);
  assert.match(table(), /\(between ops\) +2\.000 +20\.0%$/);
  assertClose(
    JSON.parse(chromeTrace())
      .traceEvents.slice(1)
      .map(({ dur }) => dur),
    [3000, 8000],
  );
});

test("async functions, nesting and errors", async () => {
  let inner;
  const outer = await m.profile(async () => {
    a.neg();
    await null;
    inner = m.profile(() => a.abs());
    return a.neg().shape;
  });
  assert.throws(() => m.profile(() => a.matmul(a)), m.ShapeError);
  await assert.rejects(
    m.profile(async () => a.matmul(a)),
    m.ShapeError,
  );
  a.neg();
  assert.deepEqual(
    [outer.result, counts(outer), counts(inner)],
    [[10, 20], { neg: [2, 3200], abs: [1, 1600] }, { abs: [1, 1600] }],
  );
  assertRefuses(() => m.profile(), m.ValueError, /^profile: expected a function/);
});
