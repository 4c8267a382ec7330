import assert from "node:assert/strict";
import { test } from "node:test";
import { reactive, ref } from "@vue/reactivity";
import * as m from "margay";

test("a tensor that is read back from Vue's state is the same tensor to autograd and to tidy", () => {
  const hidden = m.tensor([1, 2], { requiresGrad: true }).square();
  const state = reactive({ nested: [hidden] });
  const loss = hidden.mul(3).add(state.nested[0].mul(4)).sum();
  assert.deepEqual(m.autograd.grad(loss, ref(hidden).value)[0].val(), [7, 7]);
  m.tidy(() => {
    state.result = m.ones([1]);
    return state;
  });
  assert.deepEqual(state.result.val(), [1]);
});

test("a whole run trains in Vue's state as it does outside", () => {
  const run = (hold) => {
    m.manualSeed(0);
    const state = hold({ model: new m.nn.Sequential(new m.nn.Linear(2, 2), new m.nn.BatchNorm1d(2)) });
    state.optimizer = new m.Adam(state.model.parameters(), { lr: 0.1 });
    state.schedule = new m.LRScheduler.StepLR(state.optimizer, 1, 0.5);
    state.loader = new m.DataLoader(m.randn([8, 2]), { batchSize: 4, shuffle: true });
    state.model.registerForwardHook((_module, _inputs, output) => output.exp());
    for (state.batch of state.loader) {
      state.optimizer.zeroGrad();
      state.model.forward(state.batch).sum().backward();
      state.optimizer.step();
      state.schedule.step();
    }
    return m.save({ model: state.model, optimizer: state.optimizer, schedule: state.schedule });
  };
  assert.deepEqual(
    run(reactive),
    run((state) => state),
  );
});
