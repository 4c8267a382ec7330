// What `tests/full/webgpu-tuner.test.mjs` runs, each in a process of its own. The class that is tuned is a large transpose.
import { setTimeout as sleep } from "node:timers/promises";
import * as m from "margay";
import { globals } from "webgpu";
import { pretendHardware } from "./hardware.mjs";

const turn = (x) => x.t().contiguous();
const large = () => m.arange(2 ** 20, { dtype: "float32" }).view([1024, 1024]);
const transposes = () =>
  m
    .gpuTuner()
    .takeUsed()
    .filter((name) => name.startsWith("transpose/"));

/**
 * A device on which the tuner's clock moves only by made-up times. The copy without squares is the fastest but stores
 * wrong values, and the large square is faster than the small one, which is the default.
 */
async function rigged() {
  const device = await pretendHardware();
  const [times, { createShaderModule }, counts] = [new WeakMap(), device, { compiles: 0 }];
  let [now, queued] = [0, 0];
  device.createShaderModule = ({ code }) => {
    const isDirect = code.includes("fn pointwise") && counts.spoils;
    const module = createShaderModule({
      code: isDirect ? code.replace("return Outputs(", "return Outputs(0 * ") : code,
    });
    times.set(module, code.includes("SIDE = 32") ? 8 : code.includes("SIDE = 64") ? 4 : 1);
    return module;
  };
  for (const name of ["createComputePipeline", "createComputePipelineAsync"]) {
    const create = device[name].bind(device);
    const value = (descriptor) => {
      const note = (pipeline) => times.set(pipeline, times.get(descriptor.compute.module)) && pipeline;
      counts.compiles += Number(name === "createComputePipeline");
      return name === "createComputePipeline" ? note(create(descriptor)) : create(descriptor).then(note);
    };
    Object.defineProperty(device, name, { value });
  }
  const [passes, queues] = [globals.GPUComputePassEncoder.prototype, globals.GPUQueue.prototype];
  const [{ setPipeline }, { submit }] = [passes, queues];
  Object.defineProperty(passes, "setPipeline", {
    value(pipeline) {
      queued += times.get(pipeline);
      setPipeline.call(this, pipeline);
    },
  });
  Object.defineProperty(queues, "submit", {
    value(buffers) {
      [now, queued] = [now + queued, 0];
      submit.call(this, buffers);
    },
  });
  performance.now = () => now;
  return [device, counts];
}

export async function tunes() {
  const [device, counts] = await rigged();
  await m.init({ device });
  const [x, step] = [large(), m.jit(turn)];
  const results = [turn(x), step(x), step(x), step(x)];
  await m.synchronize();
  const [before, { dispatches }] = [transposes(), m.info().gpu];
  Object.assign(counts, { spoils: true, compiles: 0 });
  while (Object.keys(m.gpuTuner().winners()).length === 0) await sleep(50);
  await m.gpuTuner().finish();
  const moved = m.info().gpu.dispatches - dispatches;

  const chosenBy = (run) => results.push(run(x)) && transposes();
  const [eager, compiled, { compiles }] = [chosenBy(turn), chosenBy(step), counts];
  m.useDeterministicAlgorithms(true);
  const fixed = chosenBy(step);
  let isRight = (await x.data()).every((value, at) => value === at);
  for (const result of results)
    isRight &&= (await result.data()).every((value, at) => value === (at % 1024) * 1024 + (at >> 10));
  return { before, winners: m.gpuTuner().winners(), eager, compiled, fixed, isRight, moved, compiles };
}

export async function remembers() {
  await m.init({ device: await pretendHardware() });
  await m.gpuTuner().finish();
  turn(large());
  return transposes();
}

/** Had the tuner kept the process alive, it would have stored a winner. */
export async function ends() {
  await m.init({ device: await pretendHardware() });
  await turn(large()).data();
  await sleep(10);
  return Object.keys(m.gpuTuner().winners()).length;
}

async function winnersOn(device) {
  await m.init({ device });
  large().sum(0);
  await m.gpuTuner().finish();
  return m.gpuTuner().winners();
}

export const onSoftware = () => winnersOn("webgpu");
export const byTimestamps = async () => winnersOn(await pretendHardware({ features: ["timestamp-query"] }));
