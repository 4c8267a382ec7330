import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { Worker } from "node:worker_threads";
import * as m from "margay";

const ROUNDS = 1500;

/** Runs in a worker. Each way adds 1 to the worker's own elements, many times over. */
async function addToOwn({ handles, rank, gate, rounds }) {
  const m = await import("margay");
  const x = Object.fromEntries(Object.entries(handles).map(([name, handle]) => [name, m.fromHandle(handle)]));
  const mask = m.arange(2).eq(rank);
  const jitted = m.jit(() => void x.jit.select(1, rank).add_(1));
  Atomics.add(gate, 0, 1);
  while (Atomics.load(gate, 0) < 2);
  for (let round = 0; round < rounds; round++) {
    for (const name of ["columns", "packed", "wide"]) x[name].select(1, rank).add_(1);
    x.indices.indexAdd_(1, [rank], m.ones([64, 1]));
    x.mask.maskedFill_(mask, round + 1);
    x.sums.addcmul_(mask.float(), m.ones([64, 1]));
    jitted();
  }
}

test("workers that write separate elements of a shared tensor lose no update", async () => {
  const dtypes = {
    columns: "float32",
    packed: "uint4",
    wide: "int64",
    indices: "float32",
    mask: "int16",
    sums: "float32",
    jit: "float32",
  };
  const tensors = Object.entries(dtypes).map(([name, dtype]) => [name, m.zeros([64, 2], dtype)]);
  const handles = Object.fromEntries(tensors.map(([name, tensor]) => [name, tensor.toHandle()]));
  const gate = new Int32Array(new SharedArrayBuffer(4));
  const script = `(${addToOwn})(require("node:worker_threads").workerData)`;
  const start = (rank) => new Worker(script, { eval: true, workerData: { handles, rank, gate, rounds: ROUNDS } });
  await Promise.all([0, 1].map((rank) => once(start(rank), "exit")));
  for (const [name, tensor] of tensors)
    assert.deepEqual([...new Set(tensor.toFlatArray())], [name === "packed" ? ROUNDS % 16 : ROUNDS], name);
});

test("an update that reads a shared tensor first keeps what is stored meanwhile in the other elements", () => {
  const x = m.zeros([3]);
  const other = m.fromHandle(x.toHandle());
  let calls = 0;
  x.apply_((value) => {
    if (calls++ > 0) return value;
    other.select(0, 2).fill_(7);
    return 1;
  });
  assert.deepEqual(x.val(), [1, 0, 7]);
});
