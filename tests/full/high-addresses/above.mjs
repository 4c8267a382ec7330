// A worker whose tensors lie above an address. It answers with the checksums of many ops' results.
import { createHash } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parentPort, workerData } from "node:worker_threads";
import { importAbove } from "../../support/wasm-memory.mjs";

const m = await (workerData.address === 0 ? import("margay") : importAbove(workerData.address));
const { Tensor: Core } = await import("margay/core");
const { inputsOf, records, weightsLike } = await import("../../support/op-records.mjs");
const { threadedOps, workersUp } = await import("../../support/threaded-ops.mjs");

const checksumOf = (tensors) => tensors.reduce((hash, x) => hash.update(x.toBytes()), createHash("sha1")).digest("hex");
const checksumsOf = (entries) =>
  Object.fromEntries(entries.map(([name, run]) => [name, m.tidy(() => checksumOf(run()))]));

function withGradients(sample) {
  const inputs = inputsOf(sample, 0, "float32").map((input) => input.requiresGrad_());
  m.manualSeed(0);
  const results = [sample.call(...inputs)].flat().filter((result) => result.requiresGrad);
  const gradOutputs = results.map((result) => weightsLike(result, 9));
  return [...results, ...m.autograd.grad(results, inputs, { gradOutputs, allowUnused: true }).filter(Boolean)];
}

const PARTS = {
  /** Every op that has a gradient, those of linalg, fft and special among them. */
  records: () =>
    checksumsOf(records.map(([name, samples]) => [name, () => samples.slice(0, 1).flatMap(withGradients)])),
  /** Each family of kernels, and jit's. */
  async threads() {
    await workersUp(m, 2);
    return checksumsOf(Object.entries(threadedOps(m)));
  },
  /** Data in and out. */
  async files() {
    m.manualSeed(0);
    const [x, folder, loaded] = [m.randn([64, 96]), mkdtempSync(join(tmpdir(), "margay-")), []];
    for (const format of ["safetensors", "npy", "npz"]) {
      const path = join(folder, `x.${format}`);
      m.save({ x: x.t() }, path);
      const blob = new Blob([readFileSync(path)]);
      loaded.push(...[m.load(path), m.load(readFileSync(path)), await m.loadFrom(blob)].flatMap(Object.values));
    }
    const gguf = new URL("../../quick/io/files/v2.gguf", import.meta.url);
    loaded.push(...Object.values(m.load(readFileSync(gguf))));
    rmSync(folder, { recursive: true });
    const arrays = [
      x.neg().value,
      await x.data(),
      x.val(),
      m.allocate("int32", 5000).fill(3),
      new Core(await x.data()).exp().value,
    ];
    return checksumOf([
      ...loaded,
      ...arrays.map((array) => m.tensor(array)),
      m.fromHandle(x.toHandle()).add_(1),
      x.gt(0).nonzero(),
    ]);
  },
};

const addresses = [m.allocate("uint8", 4), m.zeros([5000]).value].map(({ byteOffset }) => byteOffset);
const checksums = {};
for (const part of workerData.parts) checksums[part] = await PARTS[part]();
parentPort.postMessage({ addresses, checksums });
