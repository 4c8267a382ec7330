// Schedules, L-BFGS, averaged weights, normalised weights, packed sequences and backward hooks against PyTorch.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose } from "../../support/assert.mjs";
import { assertDigests, camelKeys, digest, recorded } from "./reference.mjs";
import * as scenarios from "./scenarios.mjs";

const { Optim, LRScheduler } = m;
const labelOf = ({ section, results, keys, steps, ...settings }) => `${section} ${JSON.stringify(settings)}`;
/** The two ways in which a state is stored. */
const STORES = [(state) => m.load(m.save(state)), (state) => JSON.parse(JSON.stringify(state))];

function scheduled({ name, options, adam }) {
  const groups = [{}, { lr: 0.5 }].map((group) => ({ params: [m.zeros([1], { requiresGrad: true })], ...group }));
  const optimizer = adam ? new Optim.Adam(groups, 2) : new Optim.SGD(groups, { lr: 2, momentum: 0.5 });
  if (name === "ChainedScheduler")
    return new LRScheduler.ChainedScheduler(options.map(([one, ...args]) => new LRScheduler[one](optimizer, ...args)));
  return new (LRScheduler[name] ?? Optim.swaUtils[name])(optimizer, camelKeys(options));
}

const ratesOver = (steps, scheduler) =>
  steps.map((step) => {
    const now = scheduler.optimizer.paramGroups.map(({ lr, betas, momentum }) => [lr, betas?.[0] ?? momentum]);
    scheduler.step(...(step === null ? [] : [step]));
    return now;
  });

for (const example of recorded("rates")) {
  test(`${labelOf(example)} is PyTorch's, and resumes bit for bit from any step`, () => {
    const { steps, results } = example;
    const whole = ratesOver(steps, scheduled(example));
    assertClose(whole, results, { rtol: 1e-12, atol: 1e-14 });
    for (const stop of steps.keys()) {
      const [first, resumed] = [scheduled(example), scheduled(example)];
      ratesOver(steps.slice(0, stop), first);
      resumed.loadStateDict(STORES[stop % 2](first.stateDict()));
      assert.deepEqual(ratesOver(steps.slice(stop), resumed), whole.slice(stop));
    }
  });
}

for (const example of recorded("valley")) {
  test(`${labelOf(example)} takes PyTorch's steps: at once, async, under jit and resumed`, async () => {
    const follow = async (stepOf) => {
      const [run, results, calls] = [scenarios.valley(example, "float64"), [], []];
      const step = stepOf(run);
      for (let at = 0; at < 3; at++) {
        run.calls = 0;
        results.push(...[await step(at), run.a, run.b].map(digest));
        calls.push(run.calls);
      }
      assert.deepEqual(calls, example.calls);
      assertDigests(results, example.results);
      return results;
    };
    const plain = await follow((run) => () => m.tidy(() => run.optimizer.step(run.closure)));
    assert.deepEqual(await follow((run) => () => run.optimizer.stepAsync(run.closure)), plain);
    await follow((run) => m.jit(() => run.optimizer.step(run.closure).detach()));
    const resuming = (run) => (at) => {
      const saved = STORES[at % 2](run.optimizer.stateDict());
      run.optimizer = new Optim.LBFGS(run.optimizer.paramGroups[0].params);
      run.optimizer.loadStateDict(saved);
      return run.optimizer.step(run.closure);
    };
    assert.deepEqual(await follow(resuming), plain);
  });
}

for (const example of ["averaged", "normed", "packed", "hooked"].flatMap(recorded)) {
  test(`${labelOf(example)} is PyTorch's, also under jit`, () => {
    const { keys, section, results } = example;
    const checkKeys = (model) => {
      const state = Object.entries(model.stateDict({ spelling: "pytorch" }));
      if (Array.isArray(keys))
        assert.deepEqual(
          state.map(([key]) => key),
          keys,
        );
      else assert.deepEqual(Object.fromEntries(state.map(([key, { shape }]) => [key, shape])), keys);
    };
    const run = () => scenarios[section](example, "float64", checkKeys).map((tensor) => tensor.detach());
    for (const tensors of [run(), m.jit(run)()]) assertDigests(tensors.map(digest), results);
  });
}
