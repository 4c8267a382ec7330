import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as m from "margay";
import { resumingThrough, scaledRun } from "./runs.mjs";

const { runs } = JSON.parse(readFileSync(new URL("pytorch.json", import.meta.url), "utf8"));
const { GradScaler } = m.amp;

function parts(options) {
  const w = m.ones([2], { requiresGrad: true });
  return { w, optimizer: new m.Optim.SGD([w], 1), scaler: new GradScaler(options) };
}

test("runs with overflows are PyTorch's: eagerly, under jit, and resumed after every step", async () => {
  for (const [kind, settings, expected] of runs) {
    for (const options of [{}, { wrap: m.jit }, { between: resumingThrough((state) => m.save(state)) }]) {
      const { weights, scales } = await scaledRun(kind, settings, options);
      assert.deepEqual(scales, expected.scales);
      assert.ok(m.tensor(weights).allclose(m.tensor(expected.weights), { atol: 1e-5 }), `${kind}: ${weights}`);
    }
  }
});

test("a gradient that float16 would lose survives", () => {
  const grads = [false, true].map((enabled) => {
    const { w, optimizer, scaler } = parts({ enabled });
    scaler
      .scale(
        m.autocast(() =>
          m
            .ones([1, 2])
            .mv(w)
            .sum()
            .mul(2 ** -30),
        ),
      )
      .backward();
    scaler.step(optimizer);
    scaler.update();
    return w.grad.val();
  });
  assert.deepEqual(grads.flat(), [0, 0, 2 ** -30, 2 ** -30]);
});

test("unscale_ lets gradients be clipped, and step does not unscale them again", () => {
  const { w, optimizer, scaler } = parts();
  scaler.scale(w.mul(m.tensor([3, 4])).sum()).backward();
  scaler.unscale_(optimizer);
  assert.equal(m.nn.utils.clipGradNorm_([w], 1).item(), 5);
  scaler.step(optimizer);
  assert.ok(w.allclose(m.tensor([0.4, 0.2])));
});

test("a sparse gradient is unscaled and checked", () => {
  const [table, scaler] = [new m.nn.Embedding(3, 2, { sparse: true }), new GradScaler()];
  const optimizer = new m.Optim.SGD(table.parameters(), 1);
  for (const factor of [Infinity, 1]) {
    optimizer.zeroGrad();
    scaler
      .scale(
        table
          .forward(m.tensor([1, 1], { dtype: "int64" }))
          .sum()
          .mul(factor),
      )
      .backward();
    scaler.unscale_(optimizer);
    scaler.update();
  }
  assert.deepEqual([table.weight.grad.toDense().mean(1).val(), scaler.getScale()], [[0, 2, 0], 32768]);
});

test("of two optimisers only the one that overflows skips, and the scale shrinks once", () => {
  const [good, bad] = [parts(), parts()];
  const { scaler } = good;
  for (const loss of scaler.scale([good.w.sum(), bad.w.sum().mul(1e38)])) loss.backward();
  for (const { optimizer } of [bad, good]) scaler.step(optimizer);
  scaler.update();
  assert.deepEqual([good.w.val(), bad.w.val(), scaler.getScale()], [[0, 0], [1, 1], 32768]);
});

test("the scale never grows to infinity, and update can set it", () => {
  const { w, optimizer, scaler } = parts({ initScale: 2 ** 127, growthInterval: 1 });
  scaler.scale(w.sum().mul(0)).backward();
  scaler.step(optimizer);
  scaler.update();
  assert.equal(scaler.getScale(), 2 ** 127);
  for (const scale of [8, m.tensor([4])]) scaler.update(scale);
  assert.equal(scaler.getScale(), 4);
});

test("its state is plain numbers, and it takes PyTorch's", () => {
  const scaler = new GradScaler();
  scaler.loadStateDict({ scale: 64, growth_factor: 4, backoff_factor: 0.25, growth_interval: 9, _growth_tracker: 7 });
  const state = { scale: 64, growthFactor: 4, backoffFactor: 0.25, growthInterval: 9, growthTracker: 7 };
  assert.throws(() => scaler.loadStateDict({ ...state, scale: 1, growthInterval: 0 }), /growthInterval must be/);
  assert.throws(() => scaler.loadStateDict({}), /loadStateDict: expected what a scaler's stateDict gives/);
  assert.deepEqual(scaler.stateDict(), state);
});

test("misuse is refused, and the scaler works on", () => {
  const { w, optimizer, scaler } = parts();
  assert.throws(() => new GradScaler({ backoffFactor: 2 }), /GradScaler: backoffFactor must be a number between/);
  assert.throws(() => new GradScaler({ initScale: 0 }), /must be a positive number/);
  assert.throws(() => scaler.scale(3), /scale: expected a tensor/);
  assert.throws(() => scaler.step(w), /step: expected an optimiser/);
  assert.throws(() => scaler.step(optimizer), /step: no parameter has a gradient/);
  assert.throws(() => scaler.update(), /update: no optimiser has stepped/);
  scaler.scale(w.sum()).backward();
  scaler.step(optimizer);
  assert.throws(() => scaler.step(optimizer), /stepped already/);
  assert.throws(() => scaler.unscale_(optimizer), /unscaled already/);
  scaler.update();
  assert.deepEqual(w.val(), [0, 0]);
  const half = m.ones([1], { dtype: "float16", requiresGrad: true });
  half.sum().backward();
  assert.throws(() => scaler.step(new m.Optim.SGD([half])), m.DTypeError);
});

test("a jitted step that fails leaves the scaler as it was", () => {
  const { w, optimizer, scaler } = parts();
  const step = m.jit((index) => {
    optimizer.zeroGrad();
    scaler.scale(w.indexSelect(0, index).sum()).backward();
    scaler.step(optimizer);
    scaler.update();
  });
  assert.throws(() => step(m.tensor([5], { dtype: "int64" })), m.IndexError);
  step(m.tensor([1], { dtype: "int64" }));
  assert.deepEqual([w.val(), scaler.stateDict().growthTracker], [[1, 0], 1]);
});
