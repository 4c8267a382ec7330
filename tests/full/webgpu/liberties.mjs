// A software adapter takes few of the liberties that WGSL allows a GPU. Here shaders are rewritten to take them.
import * as m from "margay";
import { randomBlocks } from "../../quick/quantized/support.mjs";
import { agree, each, ok, onCpu, requestDevice, same } from "./support.mjs";

const F = m.nn.functional;
const LOOSE = { rtol: 1e-4, atol: 1e-4 };

/** Runs `check` on the kernels for hardware, each with `pattern` replaced and `declarations` added. */
async function rewritten(pattern, replacement, declarations, check) {
  const device = await requestDevice({ requiredFeatures: ["subgroups"] });
  Object.defineProperty(device, "adapterInfo", { value: {} });
  let changed = 0;
  device.createShaderModule = ({ code }) => {
    const text = code.replace(pattern, replacement);
    changed += Number(text !== code);
    return GPUDevice.prototype.createShaderModule.call(device, { code: text + declarations });
  };
  await m.init({ device });
  changed = 0;
  await check();
  ok(changed > 0, `no shader has ${pattern}`);
}

export default {
  "subgroups that are not runs of neighbours": () =>
    rewritten(
      /local(: u32, @builtin\(subgroup.*\{)/,
      "index$1 let local = index ^ (((index ^ (index >> 4)) & 1) * 17);",
      "",
      () => agree("rows", [m.randn([5, 300], onCpu)], (x) => [x.sum(1), x.argmax(1), x.softmax(1)], LOOSE),
    ),

  "an invocation that ends when it reads past a buffer": () =>
    rewritten(
      /return (b\d+)\[(.+?)\](?=[;[])|(?<=fn put_(?:word|quad)\d+\(.*?\) \{)/g,
      (load, buffer, index) =>
        load ? `has_ended |= ${index} >= arrayLength(&${buffer}); ${load}` : " if has_ended { return; }",
      "var<private> has_ended: bool;",
      () => {
        const inputs = [
          [1, 1, 8, 8],
          [4, 1, 3, 3],
          [9, 7],
          [7, 9],
        ].map((shape) => m.randn(shape, onCpu));
        return agree("edges", inputs, (x, w, a, b) => [F.conv2d(x, w, { padding: 1 }), a.matmul(b)], LOOSE);
      },
    ),

  "subnormal halves that are flushed as they are unpacked": () =>
    rewritten(
      /unpack2x16float/g,
      "flushed",
      `fn flushed(bits: u32) -> vec2f {
        return select(unpack2x16float(bits), vec2f(), abs(unpack2x16float(bits)) < vec2f(0x1p-14));
      }`,
      async () => {
        await agree("halves", [m.tensor([6e-8, -3e-5, 1], { dtype: "float16", ...onCpu })], (x) => x.float());
        const [tiny, large] = [2 ** -17, 2 ** 8].map((scale) => m.randn([72, 72], onCpu).mul(scale).half());
        const products = (a, b) => [
          a.matmul(b),
          b.matmul(a.t()),
          a.matmul(b.select(0, 0)),
          b.narrow(0, 0, 2).matmul(a),
        ];
        await agree("products of halves", [tiny, large], products, { rtol: 2e-3, atol: 1e-6 });
        await each(["q4_k", "q6_k"], async (dtype) => {
          await m.init({ device: "cpu" });
          await agree(dtype, [randomBlocks(dtype, [32, 256])], (blocks) => blocks.dequantize(), { rtol: 0 });
        });
      },
    ),

  "division by a reciprocal that is two places off, and flushed": () =>
    rewritten(
      /(?<=fn div_f.*?let rough = \S*?)(\w+) \/ (\w+)/s,
      "$1 * rough_reciprocal($2)",
      `fn rough_reciprocal(x: f32) -> f32 {
        return select(bitcast<f32>(bitcast<u32>(1 / x) - 2), 0, abs(x) > 0x1p126);
      }`,
      async () => {
        const [a, b] = [m.tensor([6, 21, 2 ** 127, -(2 ** 120)]), m.tensor([3, 7, 2 ** 127, 2 ** 127])];
        same(await a.div(b).data(), [2, 3, 1, -(2 ** -7)]);
      },
    ),
};
