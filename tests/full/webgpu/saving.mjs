// `cpuAsync` and `saveTo` with tensors on the GPU.
import * as m from "margay";
import { each, ok, onCpu, refuses, same } from "./support.mjs";

function trainer() {
  m.manualSeed(1);
  const model = new m.nn.Sequential(new m.nn.Linear(3, 4), new m.nn.BatchNorm1d(4), new m.nn.Linear(4, 1));
  const [optimizer, x] = [new m.Optim.AdamW(model.parameters(), 0.1), m.randn([8, 3])];
  const step = () => {
    optimizer.zeroGrad();
    const loss = model.forward(x).square().mean();
    loss.backward();
    optimizer.step();
    return loss;
  };
  return { model, optimizer, step };
}

/** A file of the host's, and the function that reads it. */
async function newFile() {
  if (globalThis.document !== undefined) {
    const file = await (await navigator.storage.getDirectory()).getFileHandle("run.safetensors", { create: true });
    return [file, async () => m.loadFrom(await file.getFile())];
  }
  const [fs, os] = ["fs", "os"].map((name) => process.getBuiltinModule(name));
  const folder = fs.mkdtempSync(`${os.tmpdir()}/margay-`);
  process.on("exit", () => fs.rmSync(folder, { recursive: true }));
  return [`${folder}/run.safetensors`, () => m.load(`${folder}/run.safetensors`)];
}

export default {
  "cpuAsync copies every kind of tensor as it is at the call": () =>
    each(["float32", "float16", "bool", "int64", "float64", "complex64"], async (dtype) => {
      const source = m.arange(12, onCpu).view(3, 4).to(dtype);
      const there = source.to("webgpu");
      const reads = [there, there.t(), there.narrow(0, 1, 0), there.select(0, 2).select(0, 1)].map((x) => x.cpuAsync());
      there.zero_();
      const expected = [source, source.t(), source.narrow(0, 1, 0), source.select(0, 2).select(0, 1)];
      for (const [at, copy] of (await Promise.all(reads)).entries())
        ok(copy.device === "cpu" && copy.dtype === dtype && copy.equal(expected[at]), `${dtype} view ${at} differs`);
    }),

  "cpuAsync stays in the graph, and may be returned from noGrad, tidy and jit": async () => {
    const x = m.ones([2], { requiresGrad: true });
    (await x.mul(3).cpuAsync()).sum().backward();
    same([x.grad.device, await x.grad.data()], ["webgpu", [3, 3]]);
    ok(!(await m.noGrad(() => x.cpuAsync())).requiresGrad, "a copy under noGrad is recorded");
    for (const run of [m.tidy, (body) => m.jit(body)()]) same((await run(() => x.add(1).cpuAsync())).val(), [2, 2]);
    const blocks = m.ones([2, 32], onCpu).quantize("q4_0");
    same((await blocks.to("webgpu").cpuAsync()).toBytes(), blocks.toBytes());
  },

  "a run that is saved while it goes on resumes exactly": async () => {
    const [first, second, [target, read]] = [trainer(), trainer(), await newFile()];
    for (let count = 0; count < 3; count++) first.step();
    const seen = m.ones([2], onCpu);
    const saving = m.saveTo({ model: first.model, optimizer: first.optimizer, seen }, target);
    const losses = m.stack([first.step(), first.step()]);
    seen.zero_();
    await saving;
    const saved = await read();
    second.model.loadStateDict(saved.model);
    second.optimizer.loadStateDict(saved.optimizer);
    same(await m.stack([second.step(), second.step()]).data(), await losses.data());
    same(await saved.seen.data(), [1, 1]);
  },

  "a spoilt tensor is refused, and the file keeps what it had": async () => {
    const [[target, read], good] = [await newFile(), m.arange(3)];
    await m.saveTo({ good }, target);
    const bad = good.indexSelect(0, m.tensor([7], { dtype: "int64" }));
    await refuses(() => m.saveTo({ good, bad }, target), m.IndexError, /^saveTo: .*index 7/);
    await refuses(() => bad.cpuAsync(), m.IndexError, /^cpuAsync: .*index 7/);
    same(Object.keys(await read()), ["good"]);
  },
};
