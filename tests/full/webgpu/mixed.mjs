// `autocast` and `GradScaler` on the GPU, against the CPU. In Node a step that read the GPU would throw.
import * as m from "margay";
import { resumingThrough, scaledRun, trainMixed } from "../../quick/amp/runs.mjs";
import { agree, each, ok, refuses, same } from "./support.mjs";

const RULES = [
  ["SGD", {}],
  ["SGD", { momentum: 0.9, nesterov: true }],
  ["Adam", {}],
  ["AdamW", {}],
  ["AdamW", { amsgrad: true }],
  ["RMSprop", { momentum: 0.5, centered: true }],
  ["Adadelta", {}],
];

async function compareRuns(kind, settings, options) {
  await m.init({ device: "cpu" });
  const expected = await scaledRun(kind, settings);
  await m.init({ device: "webgpu" });
  const before = m.info().gpu.cpuFallbacks;
  const { weights, scales } = await scaledRun(kind, settings, options);
  same([scales, m.info().gpu.cpuFallbacks], [expected.scales, before]);
  const isNear = weights.every((weight, at) => Math.abs(weight - expected.weights[at]) < 1e-5);
  ok(isNear, `${kind} ends at ${weights}, not ${expected.weights}`);
}

export default {
  "skipped steps leave no trace": () => each(RULES, (rule) => compareRuns(...rule)),

  "skipped steps leave no trace under jit": () => each(RULES, (rule) => compareRuns(...rule, { wrap: m.jit })),

  "a scaled run resumes from a checkpoint after every step": () =>
    each(RULES, (rule) => compareRuns(...rule, { between: resumingThrough(m.saveTo) })),

  "an optimiser that has to know of a skip says so where the GPU cannot be read": () =>
    each(
      [
        ["NAdam", {}],
        ["SGD", { momentum: 0.9, dampening: 0.5 }],
      ],
      (rule) =>
        globalThis.document === undefined
          ? refuses(() => scaledRun(...rule), m.DeviceError, /^step: .*has to read .*AdamW/)
          : compareRuns(...rule),
    ),

  "Adam goes on without the scaler, from the steps that it really took": () =>
    agree("Adam", [], () => {
      const w = m.ones([2], { requiresGrad: true });
      const [optimizer, scaler] = [new m.Optim.Adam([w], 0.1), new m.amp.GradScaler()];
      for (const factor of [Infinity, 1, Infinity]) {
        optimizer.zeroGrad();
        scaler.scale(w.mul(factor).sum()).backward();
        scaler.step(optimizer);
        scaler.update();
      }
      w.grad.fill_(-3);
      optimizer.step();
      return w;
    }),

  "a float16 gradient that overflows in a product is found": async () => {
    const w = m.ones([64, 64], { requiresGrad: true });
    const [optimizer, scaler] = [new m.Optim.SGD([w], 1), new m.amp.GradScaler({ initScale: 2048 })];
    scaler.scale(m.autocast(() => m.ones([64, 64]).mm(w).sum())).backward();
    scaler.step(optimizer);
    scaler.update();
    same([await w.mean().data(), await scaler.stateDict().scale.data()], [[1], [1024]]);
  },

  "a model trains in both precisions, also under jit with checkpoints": () =>
    each(
      [
        ["float16", 0.01],
        ["bfloat16", 0.1],
      ],
      async ([dtype, atol]) => {
        await agree(dtype, [], () => trainMixed({ dtype }), { atol });
        await agree(`${dtype} under jit`, [], () => trainMixed({ dtype, wrap: m.jit, checkpoints: true }), { atol });
      },
    ),
};
