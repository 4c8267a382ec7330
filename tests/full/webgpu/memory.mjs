// GPU memory stays flat although nothing is disposed.
import * as m from "margay";
import { ok, same } from "./support.mjs";

const MB = 2 ** 20;
const held = () => {
  const { live, cached } = m.memory({ collect: false }).gpu;
  return (live + cached) / MB;
};

export default {
  "2,000 training steps that yield between them": async () => {
    const model = new m.nn.Sequential(new m.nn.Linear(4, 64), new m.nn.ReLU(), new m.nn.Linear(64, 2));
    const optimizer = new m.Optim.Adam(model.parameters());
    const peaks = [0, 0, 0, 0];
    let [created, loss] = [0, null];
    const device = m.gpuDevice();
    device.createBuffer = (descriptor) => {
      created += descriptor.size / MB;
      return GPUDevice.prototype.createBuffer.call(device, descriptor);
    };
    for (let step = 0; step < 2000; step++) {
      // Each step drops a megabyte and more.
      const x = m
        .empty([2 ** 16, 4])
        .narrow(0, 0, 64)
        .normal_();
      optimizer.zeroGrad();
      loss = m.nn.functional.crossEntropy(model.forward(x), x.select(1, 0).gt(0).long());
      loss.backward();
      optimizer.step();
      await (step % 20 === 0 ? loss.data() : new Promise((resolve) => setTimeout(resolve)));
      peaks[Math.floor(step / 500)] = Math.max(peaks[Math.floor(step / 500)], held());
    }
    delete device.createBuffer;
    const note = `peak MB in each quarter: ${peaks.map(Math.round)}; ${Math.round(created)} MB of buffers made`;
    ok(loss.item() < 0.1, `the loss is ${loss.item()}`);
    // The pool lets 64 MB of garbage gather, and the collector takes a few steps more to come.
    ok(Math.max(...peaks) < 160 && created < 200, note);
    return note;
  },

  "tidy and dispose return buffers at once": async () => {
    const x = m.ones([2 ** 18]);
    const before = m.memory().gpu.live;
    for (let step = 0; step < 100; step++) m.tidy(() => void x.exp().add(x).sum());
    same(m.memory().gpu.live, before);
    m.emptyCache();
    same(m.memory().gpu.cached, 0);
  },
};
