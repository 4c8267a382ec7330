import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";
import { runScript } from "../../support/process.mjs";
import { opsThatDiffer } from "../../support/threaded-ops.mjs";

/** Runs a script in a new process, where `workers` lists those that have started, and gives what it returns. */
function inProcess(body, { env = {}, flags = [] } = {}) {
  const script = `
    delete process.env.MARGAY_THREADS;
    Object.assign(process.env, ${JSON.stringify(env)});
    const workers = [];
    process.on("worker", (worker) => workers.push(worker));
    const { workersUp } = await import("./tests/support/threaded-ops.mjs");
    const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
    const product = (m, size) => m.tidy(() => m.ones([size, size]).matmul(m.ones([size, size])).mean().item());
    const run = async () => { const m = (await import("node:module")).createRequire(import.meta.url)("margay"); ${body} };
    console.log(JSON.stringify(await run().catch((error) => \`\${error.name}: \${error.message}\`)));`;
  return JSON.parse(runScript(script, flags));
}

for (const count of [2, 5]) {
  test(`${count} threads give the bytes that one gives`, async () => {
    assert.deepEqual(await opsThatDiffer(m, count), []);
    assert.equal(m.info().threads, count);
  });
}

test("workers start at the first large op, and do not keep the process alive", () => {
  const counts = inProcess(
    `product(m, 16); m.info(); await sleep(0);
    const before = workers.length;
    product(m, 512); await sleep(0);
    return [before, workers.length, m.info().threads];`,
    { env: { MARGAY_THREADS: "3" } },
  );
  assert.deepEqual(counts, [0, 2, 3]);
});

test("workers reach memory that grew after they started", () => {
  const sums = inProcess(`await workersUp(m, 3);
    return [1, 2, 3, 4, 5].map((size) => m.full([size << 21], 1).clone().sum().item() / 2 ** 21);`);
  assert.deepEqual(sums, [1, 2, 3, 4, 5]);
});

test("a worker that is stopped while idle leaves one thread, and the reason", () => {
  const [value, { threads, reasons }] = inProcess(`await workersUp(m, 2);
    const stopped = workers[0].terminate();
    product(m, 8);
    await Promise.all([stopped, sleep(50)]);
    return [product(m, 300), m.info()];`);
  assert.deepEqual([value, threads], [300, 1]);
  assert.match(reasons.threads, /a worker failed: it was stopped/);
});

test("where workers are forbidden, one thread runs and info says why", () => {
  const flags = [
    process.allowedNodeEnvironmentFlags.has("--permission") ? "--permission" : "--experimental-permission",
  ];
  const [value, { threads, reasons }] = inProcess("m.setNumThreads(2); return [product(m, 300), m.info()];", {
    flags: [...flags, "--allow-fs-read=*", "--no-warnings"],
  });
  assert.deepEqual([value, threads], [300, 1]);
  assert.match(reasons.threads, /a worker failed: .*restricted/);
});

test("plain SIMD rounds a product before the sum, and both kinds agree closely", () => {
  const body = `const x = m.tensor([[-1, 1 + 2 ** -12]]).matmul(m.tensor([[1, 1], [1 + 2 ** -12, 0]])).get(0, 0);
    m.manualSeed(2);
    const a = m.rand([40, 50]);
    return [m.info().simd, x, a.matmul(a.t()).log().erf().exp().tanh().sum().item()];`;
  const [plain, relaxed] = ["simd128", "relaxed"].map((kind) => inProcess(body, { env: { MARGAY_SIMD: kind } }));
  assert.deepEqual([plain[0], plain[1], relaxed[0]], ["simd128", 2 ** -11, "relaxed"]);
  assert.ok([2 ** -11, 2 ** -11 + 2 ** -24].includes(relaxed[1]));
  assert.ok(Math.abs(plain[2] / relaxed[2] - 1) < 1e-6);
});

test("bad settings are refused", () => {
  for (const count of [0, 65, 1.5, "2"]) assertRefuses(() => m.setNumThreads(count), m.ValueError, /from 1 up to 64/);
  assert.match(inProcess("", { env: { MARGAY_THREADS: "many" } }), /ValueError: MARGAY_THREADS must be .*"many"/);
  assert.match(inProcess("", { env: { MARGAY_SIMD: "avx" } }), /ValueError: MARGAY_SIMD must be .*"avx"/);
});
