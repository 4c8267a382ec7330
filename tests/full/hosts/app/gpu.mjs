// Awaits the WebGPU backend at the top level of a bundle's entry, as the docs' first example does.
import * as m from "margay";

await m.init({ device: "webgpu" });
const sum = m.arange(4).float().mul(2).sum();
globalThis.outcome = [sum.device, ...(await sum.data())];
console.log(JSON.stringify(globalThis.outcome));
