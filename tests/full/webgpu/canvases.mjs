// Some machines give blank canvases, and some browsers add noise to them. A synchronous read is then an error that names
// `data()`, and every tensor stays whole.
import * as m from "margay";
import { refuses, requestDevice, same } from "./support.mjs";

const FLAT = OffscreenCanvasRenderingContext2D.prototype;

/** Replaces a method with what `change` makes of it, and checks every kind of synchronous read on a new device. */
async function withBroken(owner, name, change, { warm = true } = {}) {
  await m.init({ device: await requestDevice() });
  const x = m.arange(5000).float();
  const model = new m.nn.Linear(2, 2);
  if (warm) same(x.sum().item(), 12_497_500);
  const real = owner[name];
  owner[name] = change(real);
  try {
    const y = x.add(1);
    const reads = [
      () => y.sum().item(),
      () => y.val(),
      () => String(y),
      () => y.cpu(),
      () => y.nonzero(),
      () => y.equal(x),
      () => y.double(),
      () => y.add_(m.ones([5000], { dtype: "float64" })),
      () => m.quantize(y.narrow(0, 0, 32), "q8_0"),
      () => m.save({ y }),
      () => JSON.stringify(y),
      () => model.to("cpu"),
    ];
    for (const read of reads) await refuses(read, m.DeviceError, /await tensor\.data\(\)/);
    same([await y.narrow(0, 4998, 2).data(), model.weight.device], [[4999, 5000], "webgpu"]);
    await m.synchronize();
  } finally {
    owner[name] = real;
  }
  same(x.get(7), 7);
}

/** A `getImageData` that lets `spoil` change the bytes. */
const altered = (spoil) => (real) =>
  function (...area) {
    const image = real.apply(this, area);
    spoil(image.data);
    return image;
  };

export default {
  "blank canvases": () => withBroken(FLAT, "drawImage", () => () => {}),

  "white canvases": () =>
    withBroken(
      FLAT,
      "getImageData",
      altered((bytes) => bytes.fill(255)),
    ),

  "one flipped bit, in the status, the elements or the checksum": async () => {
    for (const place of [2, 22, 32, -3]) {
      const flip = (bytes) => {
        bytes[(place + bytes.length) % bytes.length] ^= 1;
      };
      await withBroken(FLAT, "getImageData", altered(flip));
    }
  },

  "canvases that keep showing an earlier read": async () => {
    const shown = [];
    const real = FLAT.getImageData;
    const x = m.ones([2]);
    FLAT.getImageData = function (...area) {
      shown.push(shown.at(-2) ?? real.apply(this, area));
      return new ImageData(shown.at(-1).data.slice(), area[2]);
    };
    try {
      same(x.val(), [1, 1]);
      await refuses(() => x.add_(1).val(), m.DeviceError, /data\(\)/);
    } finally {
      FLAT.getImageData = real;
    }
    same(x.val(), [2, 2]);
  },

  "canvases that refuse to be read": () =>
    withBroken(FLAT, "getImageData", () => () => {
      throw new DOMException("blocked", "SecurityError");
    }),

  "canvases whose textures WebGPU refuses": () =>
    withBroken(
      GPUCanvasContext.prototype,
      "getCurrentTexture",
      (real) =>
        function () {
          const texture = real.call(this);
          texture.destroy();
          return texture;
        },
    ),

  "canvases without WebGPU": () =>
    withBroken(
      OffscreenCanvas.prototype,
      "getContext",
      (real) =>
        function (kind, options) {
          return kind === "webgpu" ? null : real.call(this, kind, options);
        },
      { warm: false },
    ),
};
