// The tuner, on a software adapter that passes for hardware. Its clock is replaced, so that the winners are known.
import assert from "node:assert/strict";
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { inNode } from "../support/dawn.mjs";
import { withGpuPage } from "../support/webgpu.mjs";

/** Runs a function of `tests/support/variants/tuning.mjs` in a process of its own. */
const run = (name, folder) =>
  inNode(async (_, name) => (await import("./tests/support/variants/tuning.mjs"))[name](), { MARGAY_CACHE: folder }, [
    name,
  ]);

function withFolder(use) {
  const folder = mkdtempSync(join(tmpdir(), "margay-tuner-"));
  try {
    use(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

test("the fastest right variant wins in the background, in compiled programs too, and in the next run", () =>
  withFolder((folder) => {
    const { before, winners, eager, compiled, fixed, isRight, moved, compiles } = run("tunes", folder);
    assert.deepEqual(before, ["transpose/32"]);
    assert.deepEqual([Object.values(winners), eager, compiled], Array(3).fill(["transpose/64"]));
    assert.deepEqual(fixed, before);
    assert.deepEqual([isRight, moved, compiles], [true, 0, 0]);
    assert.deepEqual(run("remembers", folder), ["transpose/64"]);

    const [file, ...others] = readdirSync(folder);
    assert.deepEqual(others, []);
    writeFileSync(join(folder, file), `\0\xff{\n${Object.keys(winners)[0]}\ttranspose/none\n\t\t`);
    assert.deepEqual(run("remembers", folder), before);
  }));

test("finish() times the variants by the GPU's own clock", () =>
  withFolder((folder) => {
    const winners = run("byTimestamps", folder);
    assert.deepEqual(Object.keys(winners), ["reduce 1024x1024 float32 across memory"]);
    assert.match(Object.values(winners)[0], /^reduce\//);
  }));

test("a page has its winners again on the next visit", () =>
  withGpuPage(async (page) => {
    const visit = async (computes) => {
      await (await import("/tests/full/webgpu/support.mjs")).setUp(true);
      const m = globalThis.margay;
      if (computes) m.ones([1024, 1024]).sum(0);
      await m.gpuTuner().finish();
      return m.gpuTuner().winners();
    };
    const winners = await page.evaluate(visit, true);
    assert.equal(Object.keys(winners).length, 1);
    await page.reload();
    assert.deepEqual(await page.evaluate(visit, false), winners);
  }));

test("a process ends although contests are waiting, and a software adapter holds none", () =>
  withFolder((folder) => {
    assert.equal(run("ends", folder), 0);
    assert.deepEqual(run("onSoftware", folder), {});
    assert.deepEqual(readdirSync(folder), []);
  }));

test("useDeterministicAlgorithms adds a long scatter in order, and bad arguments are refused", () => {
  const { sums, expected, refusals } = inNode(async (m) => {
    const refused = (call) => {
      try {
        call();
      } catch (error) {
        return String(error);
      }
    };
    const refusals = [refused(m.gpuTuner), refused(() => m.useDeterministicAlgorithms("yes"))];
    m.manualSeed(1);
    const terms = m.randn([20_000]).mul(m.randn([20_000]).mul(4).exp());
    const expected = (await terms.data()).reduce((sum, term) => Math.fround(sum + term), 0);
    m.useDeterministicAlgorithms(true);
    await m.init({ device: "webgpu" });
    refusals.push(refused(() => m.gpuTuner().force("product/none")));
    const sum = () => m.zeros([1]).scatterAdd(0, m.zeros([20_000], { dtype: "int64" }), terms.to("webgpu"));
    const sums = [(await sum().data())[0]];
    m.useDeterministicAlgorithms(false);
    return { sums: [...sums, (await sum().data())[0]], expected, refusals };
  });
  assert.equal(sums[0], expected);
  assert.notEqual(sums[1], expected);
  assert.match(refusals[0], /^DeviceError: gpuTuner: /);
  assert.match(refusals[1], /^ValueError: useDeterministicAlgorithms: expected true or false/);
  assert.match(refusals[2], /^ValueError: force: this GPU has no variant "product\/none"; it has product\/direct/);
});
