// jit and lazy tensors on the GPU give what eager ops give there, in fewer dispatches.
import * as m from "margay";
import { ok, refuses, same } from "./support.mjs";

const near = (tolerance) => (actual, expected, label) => {
  const at = expected.findIndex((want, at) => !(Math.abs(actual[at] - want) <= tolerance * (1 + Math.abs(want))));
  ok(at < 0, `${label} at ${at}: got ${actual[at]}, expected ${expected[at]}`);
};

/** The dispatches and the submissions that `body` makes. */
async function countWork(body) {
  await m.synchronize();
  const counts = [0, 0];
  const spied = [
    [GPUComputePassEncoder.prototype, "dispatchWorkgroups"],
    [GPUQueue.prototype, "submit"],
  ].map(([owner, name], at) => {
    const original = owner[name];
    owner[name] = function (...args) {
      counts[at]++;
      return original.apply(this, args);
    };
    return () => Object.assign(owner, { [name]: original });
  });
  try {
    body();
    await new Promise((resolve) => setTimeout(resolve));
  } finally {
    for (const restore of spied) restore();
  }
  return counts;
}

function trainer(wrap) {
  m.manualSeed(3);
  const { nn } = m;
  const model = new nn.Sequential(new nn.Linear(4, 8), new nn.Tanh(), new nn.Dropout(0.25), new nn.Linear(8, 3));
  const optimizer = new m.Optim.Adam(model.parameters(), { lr: 0.05 });
  const schedule = new m.LRScheduler.StepLR(optimizer, 1, 0.5);
  const step = wrap((x, y) => {
    optimizer.zeroGrad();
    const loss = nn.functional.crossEntropy(model.forward(x), y).mul(2);
    loss.backward();
    optimizer.step();
    schedule.step();
    return loss;
  });
  return { model, step, data: m.randn([24, 4]), labels: m.randint(3, [24]) };
}

export default {
  "a chain is one dispatch, masks and integers included": async () => {
    const fn = (x, n) => m.where(x.gt(0).logicalAnd(x.lt(2)), x.mul(n).add(1).relu(), -1);
    const [f, x, n] = [m.jit(fn), m.tensor([-1, 0.5, 1, 3, 1.5]), m.arange(5)];
    f(x, n);
    same(await f(x, n).data(), [-1, 1.5, 3, -1, 7]);
    // One dispatch counts the submission.
    same(await countWork(() => f(x, n)), [2, 1]);
  },

  "a sum of 12 tensors fits the adapter's bindings": async () => {
    const parts = Array.from({ length: 12 }, (_, at) => m.full([5], 2 ** at));
    const sum = m.jit((list) => list.reduce((total, part) => total.add(part)));
    for (let round = 0; round < 2; round++) same(await sum(parts).data(), Array(5).fill(4095));
    const [dispatches, submissions] = await countWork(() => sum(parts));
    ok(dispatches <= 4 && submissions === 1, `${dispatches} dispatches in ${submissions} submissions`);
  },

  "a training step on slices equals eager's, and is one submission": async () => {
    const runs = [];
    for (const wrap of [(fn) => fn, m.jit]) {
      const { model, step, data, labels } = trainer(wrap);
      const run = (at) => step(data.narrow(0, 6 * at, 6), labels.narrow(0, 6 * at, 6));
      const losses = [0, 1, 2, 3].map(run);
      const values = [...losses, ...model.parameters().flatMap((parameter) => [parameter, parameter.grad])];
      runs.push([await m.cat(values.map((value) => value.flatten())).data(), await countWork(() => run(0))]);
    }
    near(1e-4)(runs[1][0], runs[0][0], "the state");
    ok(runs[1][1][0] < runs[0][1][0] && runs[1][1][1] === 1, `eager: ${runs[0][1]}; jit: ${runs[1][1]}`);
  },

  "tensors move between the devices, and faults are reported": async () => {
    const f = m.jit((x, index) =>
      x
        .to("webgpu")
        .mul(m.tensor([1, 10]))
        .indexSelect(0, index)
        .add(1)
        .cpu()
        .neg(),
    );
    const at = (index) => f(m.tensor([1, 2], { device: "cpu" }), m.tensor([index], { dtype: "int64", device: "cpu" }));
    same([at(0).val(), at(1).val(), at(1).device], [[-2], [-21], "cpu"]);
    const pick = m.jit((x, index) => x.indexSelect(0, index).add(1));
    await refuses(() => pick(m.ones([2]), m.arange(3)).data(), m.IndexError, /indexSelect/);
    const twice = m.jit((a, b) => a.add_(1).mul(b));
    const x = m.tensor([1, 2]);
    same(await twice(x, x).data(), [4, 9]);
  },

  "lazy tensors": async () => {
    const x = m.placeholder([3]);
    const y = x
      .mul(2)
      .add(m.ones([3]))
      .sum();
    x.bind([1, 2, 3]);
    same([y.device, await y.data()], ["webgpu", [15]]);
    x.bind(m.zeros([3]));
    same([y.eval().device, y.item()], ["webgpu", 3]);
  },
};
