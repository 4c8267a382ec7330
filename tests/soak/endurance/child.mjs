// The Node side of `hosts.mjs`.
import { conclude, tensorBytes, work } from "./workload.mjs";

const held = [];
const LEAKS = {
  tensors: (result) => held.push(result.detach().clone()),
  objects: () => held.push(Array.from({ length: 10_000 }, Math.random)),
};

const ANSWERS = {
  async work(seconds) {
    const sample = await work(seconds, LEAKS[process.argv[2]]);
    const { rss, heapUsed } = process.memoryUsage();
    return { ...sample, resident: rss, heap: heapUsed };
  },
  async retained() {
    globalThis.gc();
    const keptTensors = await tensorBytes();
    globalThis.gc();
    return { keptTensors, keptHeap: process.memoryUsage().heapUsed };
  },
  conclude,
};

process.on("message", async ({ name, argument }) => {
  try {
    process.send({ result: await ANSWERS[name](argument) });
  } catch (error) {
    process.send({ error: error.stack });
  }
});
process.send({});
