// ONNX Runtime Web on wasm or WebGPU; it has no training.
// "resident": inputs stay in its heap and one element comes back. "io": as an application calls it,
// with every input copied in and the whole result copied out on each run.
import { CHAIN } from "../cases.mjs";
import { Graph } from "./onnx-writer.mjs";

const sum = (axis) => (g, x) => g.op("ReduceSum", [x, g.ints([axis])], { keepdims: 0 });
const OPS = {
  matmul: (g, a, b) => g.op("MatMul", [a, b]),
  add: (g, a, b) => g.op("Add", [a, b]),
  addChain: (g, a, b) => g.op("Add", [a, b]),
  exp: (g, x) => g.op("Exp", [x]),
  geluChain(g, x) {
    const mul = (...terms) => terms.reduce((a, b) => g.op("Mul", [a, b])),
      add = (a, b) => g.op("Add", [a, b]);
    const inner = mul(add(mul(x, x, x, g.scalar(0.044715)), x), g.scalar(0.7978845608));
    return mul(add(g.op("Tanh", [inner]), g.scalar(1)), x, g.scalar(0.5));
  },
  gelu: (g, x) => g.op("Gelu", [x]),
  sumAll: (g, x) => g.op("ReduceSum", [x], { keepdims: 0 }),
  sumDim0: sum(0),
  sumDim1: sum(1),
  softmax: (g, x) => g.op("Softmax", [x]),
  layerNorm: (g, ...inputs) => g.op("LayerNormalization", inputs),
  transpose: (g, x) => g.op("Transpose", [x]),
  conv2d: (g, x, w) => g.op("Conv", [x, w], { pads: [1, 1, 1, 1] }),
  attention(g, q, k, v, scale) {
    const scores = g.op("MatMul", [q, g.op("Transpose", [k], { perm: [0, 1, 3, 2] })]);
    return g.op("MatMul", [g.op("Softmax", [g.op("Mul", [scores, scale])]), v]);
  },
};

export async function open({ require, versionOf, variant, threads, device, inFlight = 1 }) {
  const ort = await require("onnxruntime-web");
  ort.env.wasm.numThreads = threads;
  ort.env.logLevel = "error";

  async function build(op, inputs, resident, firstOnly) {
    const g = new Graph(),
      names = inputs.map((input) => g.input(input, resident));
    if (op === "attention") names.push(g.scalar(inputs[0].shape[3] ** -0.5));
    let out = OPS[op](g, ...names);
    if (firstOnly) out = g.op("Gather", [g.op("Reshape", [out, g.ints([-1])]), g.ints([0])]);
    const overlaps = inFlight > 1 && firstOnly;
    const session = await ort.InferenceSession.create(g.model(out), {
      executionProviders: [device === "webgpu" ? "webgpu" : "wasm"],
      logSeverityLevel: 3,
      ...(overlaps && { preferredOutputLocation: "gpu-buffer" }),
    });
    const feeds = resident
      ? {}
      : Object.fromEntries(inputs.map(({ data, shape }, i) => [names[i], new ort.Tensor(data, shape)]));
    async function run() {
      let y = (await session.run(feeds))[out];
      // One session run per add: that is this runtime's cost of an op called from JavaScript.
      if (op === "addChain") for (let i = 1; i < CHAIN; i++) y = (await session.run({ ...feeds, [names[0]]: y }))[out];
      return y;
    }
    // A session takes one run at a time. With its result left on the GPU, the next may start before that is read.
    let last = Promise.resolve();
    async function compute() {
      if (inFlight === 1) return (await run()).data;
      last = last.then(run);
      return (await last).getData(true);
    }
    return { compute, close: () => session.release() };
  }

  async function prepare({ op, dtype }, inputs) {
    if (!OPS[op] || dtype) return null;
    const resident = variant === "resident" && op !== "addChain";
    const timed = await build(op, inputs, resident, resident);
    return {
      run: async () => (await timed.compute())[0],
      async result() {
        const whole = await build(op, inputs, resident, false),
          data = await whole.compute();
        await whole.close();
        if ((await timed.compute())[0] !== data[0]) throw new Error("the timed graph disagrees with the checked one");
        return data;
      },
      close: timed.close,
    };
  }
  return { version: versionOf("onnxruntime-web"), prepare };
}
