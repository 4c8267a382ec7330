// Limits, exhaustion and loss: each is an error, never zeros, and the library works afterwards.
import * as m from "margay";
import { ok, refuses, requestDevice, same } from "./support.mjs";

const works = () => same(m.tensor([1, 2]).mul(3).val(), [3, 6]);

export default {
  "a pointwise op on 100 million elements": async () => {
    const count = 100_000_003;
    const x = m.arange(count, { dtype: "int32" });
    const y = x.bitwiseXor(0x55555);
    x.dispose();
    const elements = await y.data();
    y.dispose();
    ok(elements.length === count && elements.every((value, at) => value === (at ^ 0x55555)), "an element is wrong");
    m.emptyCache();
  },

  "products with a dim and a batch over 65,535": async () => {
    const column = m.arange(70_000).remainder(7).float();
    const batch = column.view(-1, 1, 1).mul(m.eye(3));
    const squares = await batch.matmul(batch).data();
    ok(
      squares.every((value, at) => value === ((at % 9) % 4 === 0 ? (Math.floor(at / 9) % 7) ** 2 : 0)),
      "a batch is wrong",
    );
    const outer = await column
      .view(-1, 1)
      .matmul(m.tensor([[1, 2]]))
      .data();
    ok(
      outer.every((value, at) => value === ((at >> 1) % 7) * (1 + (at % 2))),
      "a row is wrong",
    );
    same(column.view(1, -1).matmul(column.view(-1, 1)).item(), 910_000);
  },

  "sizes past the limits of an application's device are refused at once": async () => {
    const device = await requestDevice();
    const { gpu } = await m.init({ device });
    ok(m.gpuDevice() === device && gpu.maxTensorBytes === 2 ** 27, "the device is not in use");
    await refuses(
      () => m.zeros([2 ** 25 + 1]),
      m.OutOfMemoryError,
      /^zeros: cannot allocate 134217732 bytes.*134217728/,
    );
    await refuses(
      () =>
        m
          .ones([1])
          .expand(2 ** 23 + 1)
          .argsort(),
      m.OutOfMemoryError,
      /limit is 134217728/,
    );
    same(
      m
        .cat(Array.from({ length: 12 }, (_, at) => m.full([1], at)))
        .sum()
        .item(),
      66,
    );
  },

  "work that the GPU drops is an error, and older tensors are whole": async () => {
    const device = await requestDevice();
    await m.init({ device });
    for (const read of [(t) => t.data(), (t) => t.val()]) {
      const old = m.arange(3);
      await m.synchronize();
      // As when memory runs out: the next buffer is invalid.
      device.createBuffer = (descriptor) => {
        delete device.createBuffer;
        device.pushErrorScope("validation");
        const buffer = device.createBuffer({ ...descriptor, size: 2 ** 40 });
        void device.popErrorScope();
        return buffer;
      };
      const spoiled = m.ones([5000]).sum();
      await refuses(() => read(spoiled), m.DeviceError, /dropped some work/);
      await refuses(() => spoiled.add(1), m.DeviceError, /^add: .*gone/s);
      same([old.add(1).val(), m.ones([5000]).sum().item()], [[1, 2, 3], 5000]);
    }
  },

  "running out of GPU memory is an OutOfMemoryError": async () => {
    const device = await requestDevice();
    await m.init({ device });
    const { createBuffer, popErrorScope } = GPUDevice.prototype;
    // A software adapter has the host's memory, so this device reports what a full one does.
    device.createBuffer = (descriptor) => {
      if (descriptor.size < 2 ** 20) return createBuffer.call(device, descriptor);
      device.pushErrorScope("validation");
      const buffer = createBuffer.call(device, { ...descriptor, size: 2 ** 40 });
      void device.popErrorScope();
      device.popErrorScope = () => {
        delete device.popErrorScope;
        return popErrorScope.call(device).then(() => new GPUOutOfMemoryError("no room"));
      };
      return buffer;
    };
    await refuses(
      () =>
        m
          .ones([2 ** 20])
          .sum()
          .data(),
      m.OutOfMemoryError,
      /no room/,
    );
    await m.init({ device: "webgpu" });
    works();
  },

  "a lost device rejects reads, its tensors say why, and init works again": async () => {
    for (const read of [(t) => t.data(), (t) => t.val()]) {
      await m.init({ device: "webgpu" });
      const x = m.ones([4]).exp();
      const pending = refuses(() => x.data(), m.DeviceError, /lost/);
      m.gpuDevice().destroy();
      await refuses(() => read(x), m.DeviceError, /lost/);
      await pending;
      await refuses(() => m.ones([1]), m.DeviceError, /await init\(\)/);
      ok(m.info().gpu.lost !== null, "info does not tell of the loss");
      await m.init({ device: "webgpu" });
      works();
      await refuses(() => x.add(1), m.DeviceError, /^add: the GPU was lost/);
      ok(String(x).includes("..."), "a lost tensor does not print");
    }
  },
};
