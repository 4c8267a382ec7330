import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { Worker } from "node:worker_threads";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

/** Runs `body(margay, data)` in a worker, and gives its result. `body` is sent as text. */
async function inWorker(body, workerData) {
  const script = `
    const { parentPort, workerData } = require("node:worker_threads");
    import(${JSON.stringify(import.meta.resolve("margay"))})
      .then((m) => (${body})(m, workerData))
      .then((result) => parentPort.postMessage(result));`;
  const worker = new Worker(script, { eval: true, workerData });
  const [[result]] = await Promise.all([once(worker, "message"), once(worker, "exit")]);
  return result;
}

test("a worker and its parent see each other's writes, through views made before the sharing", async () => {
  const x = m.arange(6).float().view(2, 3);
  const column = x.select(1, 2);
  const handle = x.t().toHandle();
  x.add_(10);
  const seen = await inWorker((m, handle) => {
    const shared = m.fromHandle(handle);
    const before = shared.val();
    shared.mul_(2);
    return before;
  }, handle);
  assertClose(seen, [10, 13, 11, 14, 12, 15]);
  assertClose(column, [24, 30]);
  assert.equal(x.shareMemory_().value.buffer, handle.buffer);
});

test("workers that change their own rows in place at the same time lose no write", async () => {
  const [x, gate] = [m.zeros([2, 4096]), new Int32Array(new SharedArrayBuffer(4))];
  const count = (m, { handle, gate }) => {
    const row = m.fromHandle(handle);
    Atomics.add(gate, 0, 1);
    while (Atomics.load(gate, 0) < 2);
    for (let step = 0; step < 5000; step++) row.add_(1);
  };
  await Promise.all([0, 1].map((row) => inWorker(count, { handle: x.select(0, row).toHandle(), gate })));
  assertClose([x.amin().item(), x.amax().item()], [5000, 5000]);
});

test("a user's worker has a pool of its own, which ends with it", async () => {
  const result = await inWorker(async (m) => {
    m.setNumThreads(2);
    const { threads, reasons } = await m.init();
    return [
      threads,
      reasons.threads,
      m
        .ones([300, 300])
        .matmul(m.ones([300, 300]))
        .mean()
        .item(),
    ];
  });
  assert.deepEqual(result, [2, "setNumThreads asked for it", 300]);
});

test("a handle keeps any dtype and layout, and outlives its tensor", () => {
  for (const dtype of ["float64", "bfloat16", "int64", "bool", "int4", "q8_0", "complex64"]) {
    const plain = m.arange(96).remainder(5).float().view(3, 32);
    const x = (dtype === "q8_0" ? plain.quantize(dtype) : plain.cast(dtype)).narrow(0, 1, 2);
    const [expected, handle] = [x.toBytes(), structuredClone(x.toHandle())];
    x.dispose();
    assert.deepEqual([m.fromHandle(handle).dtype, m.fromHandle(handle).toBytes()], [dtype, expected]);
  }
  assert.deepEqual(m.fromHandle(m.zeros([0, 3]).toHandle()).shape, [0, 3]);
});

test("a bad handle, or storage that an array is bound to, is refused", () => {
  const handle = m.zeros([2, 3]).toHandle();
  assertRefuses(() => m.fromHandle({ ...handle, buffer: new ArrayBuffer(24) }), m.ValueError, /what toHandle gives/);
  assertRefuses(() => m.fromHandle({ ...handle, offset: 1 }), m.MargayError, /fromHandle: .*storage/);
  assertRefuses(() => m.fromHandle({ ...handle, shape: "wide" }), m.ValueError, /whole numbers/);
  assertRefuses(() => m.fromHandle({ ...handle, buffer: new SharedArrayBuffer(25) }), m.ShapeError, /25 bytes/);
  const viewed = m.zeros([4]);
  viewed.value[0] = 1;
  assertRefuses(() => viewed.shareMemory_(), m.ValueError, /share a clone/);
});
