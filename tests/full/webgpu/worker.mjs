import * as m from "margay";

await m.init({ device: "webgpu" });
const x = m.tensor(
  [
    [1, 2],
    [3, 4],
  ],
  { requiresGrad: true },
);
const y = x.matmul(x);
y.sum().backward();
postMessage([y.device, y.val(), [...(await x.grad.data())]]);
