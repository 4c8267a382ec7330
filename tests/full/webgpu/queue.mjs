// Waiting for the GPU, timing it, and what a steady loop asks of it.
import * as m from "margay";
import { callsOf, MAKERS } from "./counts.mjs";
import { ok, same } from "./support.mjs";

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Runs `body` while a method of a class is replaced. */
async function patched({ prototype }, name, replace, body) {
  const original = prototype[name];
  prototype[name] = function (...args) {
    return replace(() => original.apply(this, args), ...args);
  };
  try {
    return await body();
  } finally {
    prototype[name] = original;
  }
}

export default {
  "a read asks for its answer at first, and then waits in peace": async () => {
    const x = m.ones([4]);
    await x.data();
    // Only a new buffer has a scope of this kind too, and these reads make none.
    async function asks(body) {
      const filters = [];
      await patched(GPUDevice, "pushErrorScope", (push, filter) => filters.push(filter) && push(), body);
      return filters.filter((filter) => filter === "out-of-memory").length;
    }
    const quick = await asks(async () => {
      for (let round = 0; round < 50; round++) same(await x.data(), [1, 1, 1, 1]);
    });
    ok(quick > 0, "no read asked for its answer");
    const late = (map) => map().then(() => sleep(200));
    const slowRead = () => asks(() => patched(GPUBuffer, "mapAsync", late, () => x.data()));
    // The second has a device that replies within the same task.
    const atOnce = async (pop) => pop() && null;
    for (const slow of [await slowRead(), await patched(GPUDevice, "popErrorScope", atOnce, slowRead)])
      ok(slow <= 128, `a long wait asked ${slow} times`);
    same(await asks(() => sleep(20)), 0);
  },

  "a profile stamps the passes that do the work, however many": async () => {
    const [x, passes] = [m.randn([64, 64]), []];
    const note = (begin, descriptor) => {
      const [pass, entry] = [begin(), { isStamped: descriptor?.timestampWrites !== undefined, dispatches: 0 }];
      passes.push(entry);
      pass.dispatchWorkgroups = (...counts) => {
        entry.dispatches++;
        GPUComputePassEncoder.prototype.dispatchWorkgroups.apply(pass, counts);
      };
      return pass;
    };
    const work = async () => {
      for (let round = 0; round < 1100; round++) x.neg().dispose();
      x.matmul(x);
    };
    const { ops } = await patched(GPUCommandEncoder, "beginComputePass", note, () => m.profile(work));
    ok(passes.filter(({ isStamped }) => isStamped).length >= 1101, "some ops had no pass of their own");
    same(passes.filter(({ dispatches }) => dispatches === 0).length, 0);
    for (const { name, gpuTime } of ops) ok(gpuTime > 0, `${name} has no time`);
    passes.length = 0;
    await patched(GPUCommandEncoder, "beginComputePass", note, () => x.neg().neg().data());
    same(passes, [{ isStamped: false, dispatches: 3 }]);
  },

  "a long program makes nothing anew, and takes no buffers for its small temporaries": async () => {
    const weights = Array.from({ length: 300 }, () => m.rand([16]));
    const step = m.jit((x) => void x.copy_(weights.reduce((y, weight) => y.mul(weight).softmax(0), x)));
    const x = m.ones([16]);
    const run = async () => {
      step(x);
      await x.data();
    };
    for (let round = 0; round < 3; round++) await run();
    const made = await callsOf(m.gpuDevice(), MAKERS, async () => {
      for (let round = 0; round < 3; round++) await run();
    });
    same(Object.values(made), [0, 0, 0, 0]);
    ok(Math.abs((await x.sum().data())[0] - 1) < 1e-5, "the result is no softmax");
  },
};
