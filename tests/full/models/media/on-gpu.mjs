import assert from "node:assert/strict";
import { test } from "node:test";
import { inNode } from "../../../support/dawn.mjs";
import { CACHE } from "../files.mjs";

async function checkOnGpu(m, name, cacheDir, cases) {
  await m.init({ device: "webgpu" });
  const result = await (await import("./tests/full/models/media/checks.mjs")).check(name, name, { cacheDir }, cases);
  return { ...result, fallbacks: m.info().gpu.cpuFallbacksByOp };
}

/** Checks a model on the software GPU, in a process of its own. */
export function testOnGpu(name, cases) {
  test(`${name} gives transformers' answers on WebGPU${cases ? `, in cases ${cases}` : ""}`, (t) => {
    const { largest, device, fallbacks } = inNode(checkOnGpu, {}, [name, CACHE, cases]);
    assert.deepEqual([device, fallbacks], ["webgpu", {}]);
    t.diagnostic(`the largest difference is ${largest}`);
  });
}
