// Runs in Deno, whose WebGPU is wgpu, as Firefox's is. It prints what that makes of margay's shaders.
import * as m from "margay";
import { FAMILIES } from "../../support/variants/families.mjs";
import dims from "./dims.mjs";
import elements from "./elements.mjs";
import joins from "./joins.mjs";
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
const device = await requestDevice({ requiredLimits: { maxComputeWorkgroupStorageSize: 32768 } });
const module = device.createShaderModule({ code: "@compute @workgroup_size(1) fn main() {}" });
device.createShaderModule = ({ code }) => shaders.add(code) && module;
GPUComputePassEncoder.prototype.setPipeline = () => {};
GPUComputePassEncoder.prototype.dispatchWorkgroups = () => {};
settings.compares = false;
Object.defineProperty(device, "adapterInfo", { value: {} });
await m.init({ device });
for (const check of [elements, dims, products, numerical, joins].flatMap(Object.values))
  await (async () => check())().catch(() => {});

// The tuner may pick any variant.
const tuner = m.gpuTuner();
for (const variant of tuner.variants) {
  tuner.force(variant);
  tuner.takeUsed();
  for (const check of FAMILIES[variant.split("/")[0]].checks) await check((low, high) => (low + high) >> 1, variant);
  if (!tuner.takeUsed().includes(variant)) outcome.complaints.push(`no check reaches ${variant}`);
}

for (const code of shaders) {
  compiler.pushErrorScope("validation");
  compiler.createShaderModule({ code });
  const error = await compiler.popErrorScope();
  if (error !== null) outcome.complaints.push(error.message);
}
console.log(JSON.stringify({ ...outcome, shaders: shaders.size }));
