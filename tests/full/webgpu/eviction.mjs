// Large temporaries that nobody disposes give their buffers to later ops, and are computed again if they are used.
import * as m from "margay";
import { callsOf } from "./counts.mjs";
import { ok, same } from "./support.mjs";

/** 16 MB of float32, so that four tensors spend the pool's budget. */
const SIZE = 2 ** 22;
const dispatches = () => m.info().gpu.dispatches;
const ends = async (t) => [...(await m.tidy(() => m.cat([t.narrow(0, 0, 2), t.narrow(0, -1, 1)])).data())];

/** `count` results that each add 1 to the one before, and of which most have been evicted. */
function ladder(x, count = 16) {
  m.emptyCache();
  const steps = [x.add(1)];
  while (steps.length < count) steps.push(steps.at(-1).add(1));
  return steps;
}

/** Checks that the results were evicted, that they hold `first` and the numbers after it, and disposes them. */
async function checkLadder(steps, first) {
  const before = dispatches();
  const early = steps[7].narrow(0, 0, 1).data();
  ok(dispatches() > before + 1, "the result had not been evicted");
  same(await early, [first + 7]);
  for (const [at, step] of [...steps.entries()].reverse()) {
    same(await ends(step), new Array(3).fill(first + at));
    step.dispose();
  }
}

const WRITES = {
  "an op in place": (x) => x.mul_(10),
  "a write to a view": (x) => x.narrow(0, 0, 2).fill_(50),
  "a copy from the CPU": (x) => x.copy_(m.full([SIZE], 50, { device: "cpu" })),
  "a jitted function": m.jit((x) => void x.mul_(5).mul_(2)),
};

export default {
  "a loop that frees nothing needs no more buffers": async () => {
    const x = m.full([SIZE], 0.5);
    const chain = () => x.mul(x).mul(x).mul(8).add(x).mul(2).neg().add(1).mul(x).mul(3);
    const step = async () => same(await chain().narrow(0, -1, 1).data(), [-3]);
    await step();
    const before = dispatches();
    const { createBuffer } = await callsOf(m.gpuDevice(), ["createBuffer"], async () => {
      await Promise.all([step(), step(), step()]);
      for (let round = 0; round < 3; round++) await step();
    });
    // Reads in flight need a small buffer each.
    ok(createBuffer <= 6, `54 ops made ${createBuffer} buffers`);
    ok(dispatches() - before <= 6 * 11, `54 ops took ${dispatches() - before} dispatches`);
    x.dispose();
  },

  "evicted results outlive their input, and give all their memory back": async () => {
    const x = m.full([SIZE], 5);
    const steps = ladder(x);
    x.dispose();
    await checkLadder(steps, 6);
    const before = m.memory().gpu.live;
    m.tidy(() => void ladder(m.ones([SIZE])));
    ok(m.memory().gpu.live <= before, "tidy left some buffers in use");
  },

  ...Object.fromEntries(
    Object.entries(WRITES).map(([name, write]) => [
      `evicted results keep their values when ${name} changes their input`,
      async () => {
        const x = m.full([SIZE], 5);
        const steps = ladder(x);
        write(x);
        same((await ends(x))[0], 50);
        await checkLadder(steps, 6);
        x.dispose();
      },
    ]),
  ),

  "an evicted result can be written, and used by jit, a product and an application": async () => {
    const steps = ladder(m.zeros([SIZE]));
    steps[5].narrow(0, 0, 1).mul_(2);
    same(await ends(steps[5]), [12, 6, 6]);
    same(await ends(m.jit((a, b) => a.add(b).neg())(steps[6], steps[8])), [-16, -16, -16]);
    same(
      await steps[9]
        .narrow(0, 0, 4)
        .dot(steps[10].narrow(0, 0, 4))
        .data(),
      [440],
    );
    same(await ends(m.fromGPUBuffer(m.toGPUBuffer(steps[11]), { dtype: "float32" })), [12, 12, 12]);
    same(await ends(steps[7]), [8, 8, 8]);
    for (const step of steps) step.dispose();
  },

  "what autograd has recorded is not computed again": async () => {
    const x = m.full([SIZE], 1, { requiresGrad: true });
    const steps = ladder(x, 10);
    const before = dispatches();
    await Promise.all(steps.map((step) => step.detach().narrow(0, 0, 1).data()));
    // Each read is a submission, which counts itself with a dispatch.
    ok(dispatches() - before <= steps.length, "some results had been evicted");
    for (const tensor of [x, ...steps]) tensor.dispose();
  },
};
