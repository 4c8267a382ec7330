// One runtime with one model, in a process of its own, so that its loading time and its peak memory are its own.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const RUNTIMES = {
  async margay(file, inputs, threads) {
    const [m, { loadOnnx }] = [await import("../dist/node/index.mjs"), await import("../dist/node/onnx.mjs")];
    m.setNumThreads(threads);
    const model = await loadOnnx(file);
    const feeds = inputs.map(([name, { dtype, shape, data }]) => [name, m.tensor(data, { dtype }).view(shape)]);
    return () => model.forward(Object.fromEntries(feeds))[model.outputs[0].name].data();
  },
  async ort(file, inputs, threads) {
    const ort = createRequire(import.meta.url)("onnxruntime-web");
    ort.env.wasm.numThreads = threads;
    const session = await ort.InferenceSession.create(readFileSync(file), {
      executionProviders: ["wasm"],
      logSeverityLevel: 3,
    });
    const feeds = inputs.map(([name, { dtype, shape, data }]) => [name, new ort.Tensor(dtype, data, shape)]);
    return async () => (await session.run(Object.fromEntries(feeds)))[session.outputNames[0]].data;
  },
};

let run;
process.on("disconnect", () => process.kill(process.pid, "SIGKILL"));
process.on("message", async ({ runtime, file, inputs, threads, ms }) => {
  const start = performance.now();
  if (run === undefined) {
    run = await RUNTIMES[runtime](file, Object.entries(inputs), threads);
    const loadMs = performance.now() - start;
    const result = await run();
    return process.send({ loadMs, firstMs: performance.now() - start, result });
  }
  let calls = 0;
  for (; calls < 2 || performance.now() - start < ms; calls++) await run();
  process.send({ ms: (performance.now() - start) / calls, peak: process.resourceUsage().maxRSS * 1024 });
});
