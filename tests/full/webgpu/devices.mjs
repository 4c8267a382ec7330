// Where tensors are, how they are read, and what they share with an application.
import * as m from "margay";
import { ok, onCpu, refuses, same } from "./support.mjs";

const PIXELS = Uint8ClampedArray.from({ length: 3 * 70 * 4 }, (_, at) => (at % 4 === 3 ? 255 : (at * 37) % 256));
const IMAGE = new ImageData(PIXELS, 70, 3);

function pixelsOf(source) {
  const surface = new OffscreenCanvas(source.width, source.height).getContext("2d");
  surface.drawImage(source, 0, 0);
  return surface.getImageData(0, 0, source.width, source.height).data;
}

export default {
  "init() passes a software adapter over, and says so": async () => {
    const { device, reasons, gpu } = await m.init({ device: "webgpu" });
    ok(device === "webgpu" && gpu.software && /swiftshader/i.test(gpu.adapter), JSON.stringify({ reasons, gpu }));
    const chosen = await m.init();
    ok(chosen.device === "cpu" && /software adapter/.test(chosen.reasons.device), chosen.reasons.device);
    await m.init({ device: "webgpu" });
  },

  "val and item wait for the GPU, and every bit pattern survives": async () => {
    const words = Int32Array.from({ length: 1_100_000 }, (_, at) => Math.imul(at, 0x9e3779b1));
    const read = m.tensor(words).add(0).toFlatArray();
    ok(
      words.every((word, at) => word === read[at]),
      "a word changed",
    );
    same(
      m
        .tensor([
          [1, 2],
          [3, 4],
        ])
        .t()
        .val(),
      [
        [1, 3],
        [2, 4],
      ],
    );
    same(
      m
        .tensor(Uint8Array.of(1, 2, 3, 4, 5, 6, 7))
        .narrow(0, 3, 3)
        .val(),
      [4, 5, 6],
    );
    same(
      [m.tensor(2.5).mul(2).item(), m.zeros([0, 3]).val(), String(m.ones([2]))],
      [5, [], "tensor([1., 1.], device=webgpu)"],
    );
    await refuses(() => m.ones([2]).value, m.ValueError, /data\(\)/);
  },

  "data() gives the elements as they were at the call, and an upload waits its turn": async () => {
    const x = m.ones([5]);
    const [before, doubled] = [x.data(), x.mul(2)];
    x.copy_(m.zeros([5], onCpu));
    const reused = m.tidy(() => m.full([5], 3).add(1));
    const uploaded = m.tensor([9, 9, 9, 9, 9]);
    same(
      await Promise.all([before, ...[doubled, x, reused, uploaded].map((t) => t.data())]),
      [1, 2, 0, 4, 9].map((v) => Array(5).fill(v)),
    );
  },

  "moves are differentiable, and mixing devices is refused": async () => {
    const [x, scale] = [
      m.tensor([1, 2], { requiresGrad: true, ...onCpu }),
      m.tensor(3, { requiresGrad: true, ...onCpu }),
    ];
    x.to("webgpu").square().mul(scale).cpu().sum().backward();
    same([x.grad.device, x.grad.val(), scale.grad.device, scale.grad.val()], ["cpu", [6, 12], "cpu", 5]);
    same(m.arange(5).indexSelect(0, m.arange(2, onCpu)).val(), [0, 1]);
    same(
      [m.zerosLike(x).device, m.cat([x, x]).device, m.tensor(x).device, m.zeros([1]).device],
      ["cpu", "cpu", "cpu", "webgpu"],
    );
    await refuses(() => m.ones([2]).add(x), m.DeviceError, /^add: the float32 tensor of shape \[2\] is on the CPU/);
    await refuses(() => m.arange(2, onCpu).add_(m.arange(2)), m.DeviceError, /on the CPU/);
  },

  "a model trains on the device that is not the default, and moves": async () => {
    for (const [usual, device] of [
      ["cpu", "webgpu"],
      ["webgpu", "cpu"],
    ]) {
      await m.init({ device: usual });
      const model = new m.nn.ModuleList([
        new m.nn.LSTM(4, 4, { device }),
        new m.nn.TransformerEncoderLayer(4, 2, { dimFeedforward: 8, device }),
        new m.nn.BatchNorm1d(3, { device }),
      ]);
      const optimizer = new m.Optim.Adam(model.parameters());
      const step = (device) => {
        const [lstm, encoder, norm] = model;
        norm
          .forward(encoder.forward(lstm.forward(m.randn([2, 3, 4], { device }))[0]))
          .square()
          .sum()
          .backward();
        optimizer.step();
        same([...new Set(Object.values(model.stateDict()).map((tensor) => tensor.device))], [device]);
      };
      step(device);
      model.to(usual);
      step(usual);
    }
  },

  "float64 runs on the CPU, and is counted": () => {
    const before = m.info().gpu.cpuFallbacksByOp.sin ?? 0;
    const x = m.tensor([1], { requiresGrad: true });
    const y = x.cast("float64").sin();
    y.backward();
    same([y.device, y.item(), x.grad.val()], ["webgpu", Math.sin(1), [Math.fround(Math.cos(1))]]);
    same(m.info().gpu.cpuFallbacksByOp.sin, before + 1);
  },

  "a training step reads nothing back, and is one submission": async () => {
    const model = new m.nn.Sequential(
      new m.nn.Linear(8, 16),
      new m.nn.ReLU(),
      new m.nn.Dropout(0.1),
      new m.nn.Linear(16, 3),
    );
    const [optimizer, x, labels] = [new m.Optim.Adam(model.parameters()), m.randn([4, 8]), m.randint(0, 3, [4])];
    await m.synchronize();
    const before = m.info().gpu;
    m.nn.functional.crossEntropy(model.forward(x), labels).backward();
    optimizer.step();
    same(m.info().gpu.submissions, before.submissions);
    await m.synchronize();
    same([m.info().gpu.submissions, m.info().gpu.cpuFallbacks], [before.submissions + 1, before.cpuFallbacks]);
  },

  "files and checkpoints hold GPU tensors": () => {
    const { w } = m.load(m.save({ w: m.arange(6).view(2, 3).t() }));
    same(
      [w.device, w.val(), m.deserialize(w.serialize()).val()[2]],
      [
        "webgpu",
        [
          [0, 3],
          [1, 4],
          [2, 5],
        ],
        [2, 5],
      ],
    );
  },

  "transforms run on the GPU": () => {
    const grads = m.vmap(m.grad((x) => x.square().sum()))(
      m.tensor([
        [1, 2],
        [3, 4],
      ]),
    );
    same(
      [grads.device, grads.val()],
      [
        "webgpu",
        [
          [2, 4],
          [6, 8],
        ],
      ],
    );
  },

  "a custom op has a shader": async () => {
    const code = (factor) => `@group(0) @binding(0) var<storage> x: array<f32>;
      @group(0) @binding(1) var<storage, read_write> y: array<f32>;
      @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < arrayLength(&y) { y[id.x] += x[id.x] * ${factor}; }
      }`;
    const wgsl = ({ shape, options }) => ({
      code: code(options.factor),
      workgroups: Math.ceil((shape[0] * shape[1]) / 64),
    });
    const forward = ([x], y, { options }) => y.set(x.map((value) => value * options.factor));
    m.defineOp("shaded", { forward, wgsl, backward: (grad, _, __, options) => m.customOp("shaded", grad, options) });
    m.defineOp("plain", { forward });
    const [x, before] = [
      m.tensor(
        [
          [1, 2],
          [3, 4],
        ],
        { requiresGrad: true },
      ),
      m.info().gpu.cpuFallbacks,
    ];
    const y = m.customOp("shaded", x.t(), { factor: 3 });
    y.sum().backward();
    same(
      [y.val(), x.grad.val(), m.info().gpu.cpuFallbacks],
      [
        [
          [3, 9],
          [6, 12],
        ],
        [
          [3, 3],
          [3, 3],
        ],
        before,
      ],
    );
    same(
      [m.customOp("plain", x, { factor: 2 }).val(), m.info().gpu.cpuFallbacks],
      [
        [
          [2, 4],
          [6, 8],
        ],
        before + 1,
      ],
    );
    await refuses(() => m.customOp("shaded", x, { factor: "oops" }).data(), m.DeviceError, /oops/);
    same(x.val(), [
      [1, 2],
      [3, 4],
    ]);
  },

  "a profile has the GPU's own times": async () => {
    const x = m.randn([128, 128]);
    const profile = await m.profile(async () => x.matmul(x).relu());
    const { device, calls, gpuTime } = profile.ops.find(({ name }) => name === "matmul");
    ok(device === "webgpu" && calls === 1 && gpuTime > 0 && profile.table().includes("GPU ms"), profile.table());
  },

  "to and from a GPUBuffer": async () => {
    const device = m.gpuDevice();
    const buffer = device.createBuffer({ size: 32, usage: GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST });
    device.queue.writeBuffer(buffer, 0, Float32Array.of(0, 1, 2, 3, 4, 5, 6, 7));
    const x = m.fromGPUBuffer(buffer, { shape: [2, 3], offset: 4 });
    m.toGPUBuffer(x.t().neg(), { out: buffer, offset: 8 });
    same(
      [x.val(), m.fromGPUBuffer(buffer).val()],
      [
        [
          [1, 2, 3],
          [4, 5, 6],
        ],
        [0, 1, -1, -4, -2, -5, -3, -6],
      ],
    );
    const mappable = m.toGPUBuffer(m.tensor(Uint8Array.of(7, 8, 9), onCpu), { usage: GPUBufferUsage.MAP_READ });
    await mappable.mapAsync(GPUMapMode.READ);
    same(new Uint8Array(mappable.getMappedRange(), 0, 3), [7, 8, 9]);
    await refuses(() => m.fromGPUBuffer(buffer, { shape: [9] }), m.ShapeError, /needs 36 bytes/);
    await refuses(() => m.fromGPUBuffer(mappable), m.ValueError, /COPY_SRC/);
    await refuses(() => m.fromGPUBuffer({}), m.ValueError, /expected a GPUBuffer/);
  },

  "to and from images and canvases, on both devices": async () => {
    const painted = new OffscreenCanvas(70, 3);
    painted.getContext("2d").putImageData(IMAGE, 0, 0);
    for (const device of ["webgpu", "cpu"]) {
      for (const source of [IMAGE, await createImageBitmap(IMAGE), painted]) {
        const tensor = m.fromImage(source, { device });
        same([tensor.device, tensor.shape, tensor.dtype, await tensor.data()], [device, [3, 70, 4], "uint8", PIXELS]);
      }
      const colours = m.fromImage(IMAGE, { device }).narrow(2, 0, 3).div(255);
      const [fresh, flat] = [document.createElement("canvas"), document.createElement("canvas")];
      flat.getContext("2d");
      for (const canvas of [fresh, flat]) {
        await m.toCanvas(colours, canvas);
        same(pixelsOf(canvas), PIXELS);
      }
      same([(await m.toImageData(colours)).data, pixelsOf(await m.toImageBitmap(colours))], [PIXELS, PIXELS]);
    }
    same((await m.toImageData(m.tensor([[-1, 0.5]]))).data, [0, 0, 0, 255, 128, 128, 128, 255]);
    await refuses(() => m.toImageData(m.ones([2, 2, 2])), m.ShapeError, /^toImageData: .*\[2, 2, 2\]/);
    await refuses(() => m.fromImage(new Image()), m.ValueError, /has not loaded/);
  },

  "a worker has a GPU of its own": async () => {
    const worker = new Worker(new URL("worker.mjs", import.meta.url), { type: "module" });
    const { data } = await new Promise((resolve, reject) =>
      Object.assign(worker, { onmessage: resolve, onerror: reject }),
    );
    worker.terminate();
    same(data, [
      "webgpu",
      [
        [7, 10],
        [15, 22],
      ],
      [7, 11, 9, 13],
    ]);
  },
};
