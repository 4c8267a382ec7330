// The known answers, on a device with no optional feature and WebGPU's lowest limits.
import * as m from "margay";
import { knownAnswers } from "../../support/known-answers.mjs";
import { each, ok, refuses, requestDevice, same } from "./support.mjs";

/** Both sides of four elements, and of a workgroup of those. */
const LENGTHS = [4, 256].flatMap((size) => [size - 1, size, size + 1]);

async function check(wrap, asHardware) {
  const device = await requestDevice();
  if (asHardware) Object.defineProperty(device, "adapterInfo", { value: {} });
  same((await m.init({ device })).gpu.features, []);
  await each(knownAnswers(LENGTHS), async ({ name, inputs, body, expected }) => {
    for (const [at, result] of wrap(body)(...inputs()).entries()) {
      const elements = await (result.dtype === "float16" ? result.float() : result).data();
      const [got, wanted] = [elements.join(), [expected[at]].flat(2).join()];
      ok(result.device === "webgpu" && got === wanted, `${name}[${at}]: got ${got.slice(0, 200)}`);
    }
  });
}

export default {
  "eager ops": () => check((body) => body, false),
  "fused ops, in the kernels for hardware": () => check(m.jit, true),

  "an empty max is an error": () => refuses(() => m.zeros([0]).max(), m.MargayError, /^max: /),

  "a jitted sum of 12 tensors fits 8 storage buffers": async () => {
    same(m.gpuDevice().limits.maxStorageBuffersPerShaderStage, 8);
    const parts = Array.from({ length: 12 }, () => m.randn([5]));
    const sum = (list) => list.reduce((total, part) => total.add(part));
    same(await m.jit(sum)(parts).data(), await sum(parts).data());
  },

  "a device of margay's own has its adapter's limits": async () => {
    m.gpuDevice().destroy();
    const [{ gpu }, { limits }] = [await m.init({ device: "webgpu" }), await navigator.gpu.requestAdapter()];
    ok(limits.maxStorageBufferBindingSize > 2 ** 27, "the adapter has only the default");
    same(gpu.maxTensorBytes, Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize, 2 ** 31 - 16));
    same(m.gpuDevice().limits.maxStorageBuffersPerShaderStage, limits.maxStorageBuffersPerShaderStage);
  },
};
