// Runs in Deno, whose WebGPU is wgpu, as Firefox's is. It prints what that makes of margay's shaders.
import * as m from "margay";
import dims from "./dims.mjs";
import elements from "./elements.mjs";
import numerical from "./numerical.mjs";
import products from "./products.mjs";
import { requestDevice, settings } from "./support.mjs";

const compiler = await requestDevice();
await m.init({ device: compiler });
const x = m.arange(6).view(2, 3).float();
const outcome = { product: [...(await x.matmul(x.t()).data())], refusal: null, complaints: [] };
try {
  x.val();
} catch (error) {
  outcome.refusal = String(error);
}

// The page's checks name every form of every kernel. Compiling those is enough, so nothing is dispatched.
const shaders = new Set(["this_is_no_shader"]);
const [device, empty] = [await requestDevice(), "@compute @workgroup_size(1) fn main() {}"];
const module = device.createShaderModule({ code: empty });
device.createShaderModule = ({ code }) => shaders.add(code) && module;
GPUComputePassEncoder.prototype.setPipeline = () => {};
GPUComputePassEncoder.prototype.dispatchWorkgroups = () => {};
settings.compares = false;
Object.defineProperty(device, "adapterInfo", { value: {} });
await m.init({ device });
for (const check of [elements, dims, products, numerical].flatMap(Object.values))
  await (async () => check())().catch(() => {});

for (const code of shaders) {
  compiler.pushErrorScope("validation");
  compiler.createShaderModule({ code });
  const error = await compiler.popErrorScope();
  if (error !== null) outcome.complaints.push(error.message);
}
console.log(JSON.stringify({ ...outcome, shaders: shaders.size }));
