// Hosts one library in a page, and counts the dispatches that it gives to WebGPU.
import { handlersFor } from "./handlers.mjs";

let device;
let dispatches = 0;

/** Runs one of TensorFlow.js's scripts, each of which adds to the global `tf`. */
function runScript(name, file) {
  return new Promise((resolve, reject) => {
    const src = `./node_modules/@tensorflow/${name}/dist/${file}.es2017.min.js`;
    const handlers = { onload: () => resolve(globalThis.tf), onerror: () => reject(new Error(`cannot load ${src}`)) };
    document.head.append(Object.assign(document.createElement("script"), { src, ...handlers }));
  });
}

/** The browser build of each peer. */
const PEERS = {
  "@jax-js/jax": () => import("./node_modules/@jax-js/jax/dist/index.js"),
  "@tensorflow/tfjs": () => runScript("tfjs", "tf"),
  "@tensorflow/tfjs-backend-wasm": async () => (await runScript("tfjs-backend-wasm", "tf-backend-wasm")).wasm,
  "@tensorflow/tfjs-backend-webgpu": () => runScript("tfjs-backend-webgpu", "tf-backend-webgpu"),
  "onnxruntime-web": () =>
    import(`./node_modules/onnxruntime-web/dist/ort.${device === "webgpu" ? "webgpu" : "wasm"}.min.mjs`),
};
const handlers = handlersFor((name) => PEERS[name]());

const pass = globalThis.GPUComputePassEncoder?.prototype;
for (const name of pass ? ["dispatchWorkgroups", "dispatchWorkgroupsIndirect"] : []) {
  const dispatch = pass[name];
  pass[name] = function (...sizes) {
    dispatches++;
    dispatch.apply(this, sizes);
  };
}

// Every library gets the same adapter, whatever it prefers.
const requestAdapter = navigator.gpu?.requestAdapter.bind(navigator.gpu, { powerPreference: "high-performance" });
if (requestAdapter) navigator.gpu.requestAdapter = () => requestAdapter();

globalThis.answer = async (request) => {
  device ??= request.device;
  dispatches = 0;
  return { ...(await handlers[request.type](request)), dispatches };
};
