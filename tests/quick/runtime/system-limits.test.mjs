// Processes that are short of processor time, address space or WebAssembly itself.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { inRoot } from "../../../scripts/lib/steps.mjs";
import { runScript } from "../../support/process.mjs";

const onLinux = { skip: process.platform !== "linux" };

/** The default count of threads on six cores, where the files that tell of control groups are these. */
function threadsWith(groups, files) {
  const texts = { "/proc/self/cgroup": groups };
  for (const [name, text] of Object.entries(files)) texts[`/sys/fs/cgroup/${name}`] = `${text}\n`;
  const output = runScript(`import fs from "node:fs";
    import os from "node:os";
    delete process.env.MARGAY_THREADS;
    os.availableParallelism = () => 6;
    const [read, texts] = [fs.readFileSync, ${JSON.stringify(texts)}];
    fs.readFileSync = (path, ...rest) => texts[path] ?? read(String(path).startsWith("/sys/") ? "" : path, ...rest);
    console.log((await import("margay")).info().threads + "");`);
  return Number(output);
}

test("threads follow the tightest CPU quota above the process", onLinux, () => {
  assert.equal(threadsWith("0::/\n", { "cpu.max": "250000 100000" }), 2);
  assert.equal(threadsWith("0::/\n", { "cpu.max": "10000 100000" }), 1);
  assert.equal(threadsWith("0::/\n", { "cpu.max": "3200000 100000" }), 6);
  assert.equal(threadsWith("0::/\n", { "cpu.max": "max 100000" }), 6);
  const nested = { "a/cpu.max": "400000 100000", "a/b/cpu.max": "150000 50000", "a/b/c:d/cpu.max": "max 100000" };
  assert.equal(threadsWith("0::/a/b/c:d\n", nested), 3);
});

test("threads follow a quota in the first version of control groups", onLinux, () => {
  const groups = "5:cpuset:/other\n4:cpu,cpuacct:/docker/job\n0::/\n";
  const quota = (group, time) => ({ [`${group}/cpu.cfs_quota_us`]: time, [`${group}/cpu.cfs_period_us`]: 100000 });
  assert.equal(threadsWith(groups, quota("cpu", 200000)), 2);
  assert.equal(threadsWith(groups, { ...quota("cpu", -1), ...quota("cpu/docker/job", 400000) }), 4);
  assert.equal(threadsWith(groups, { ...quota("cpu", -1), ...quota("cpu/other", 100000) }), 6);
});

const RESERVED = `/VmSize:\\s*(\\d+)/.exec(fs.readFileSync("/proc/self/status", "utf8"))[1]`;

/** What a script prints with some kilobytes of address space. */
function within(kilobytes, flags, script) {
  const command = ["-c", `ulimit -v ${kilobytes} && exec "$@"`, "sh", process.execPath, ...flags, "--eval", script];
  return execFileSync("sh", command, { cwd: inRoot(), encoding: "utf8" });
}

const WORK = `(async () => {
  const m = require("margay");
  m.setNumThreads(32);
  const { threads, reasons } = await m.init();
  const x = m.ones([400, 400]);
  let determinant;
  try {
    determinant = m.linalg.det(m.eye(2)).item();
  } catch (error) {
    determinant = String(error);
  }
  return { threads, reason: reasons.threads, product: x.matmul(x).get(-1, -1), determinant };
})().then((outcome) => console.log(JSON.stringify(outcome)), (error) => console.log(String(error)));`;

test("under ulimit -v, an import that cannot reserve its memory says why, and the remedy works", onLinux, (t) => {
  const flag = "--disable-wasm-trap-handler";
  assert.match(within(4e6, [], WORK), new RegExp(`^OutOfMemoryError: margay cannot start: ulimit -v .*${flag}`));
  if (!process.allowedNodeEnvironmentFlags.has(flag)) return t.skip("this Node is too old for the flag");
  const { product, determinant } = JSON.parse(within(4e6, [flag], WORK));
  assert.deepEqual([product, determinant], [400, 1]);
});

test("with room for one wasm memory, a checkpoint is saved, and loading it names the remedy", onLinux, () => {
  const script = `const m = require("margay");
    const bytes = m.save({ weight: m.ones([2]) }, { format: "safetensors" });
    try {
      console.log(m.load(bytes).weight.sum().item());
    } catch (error) {
      console.log(String(error));
    }`;
  const afterImport = Number(within("unlimited", [], `require("margay"); console.log(${RESERVED})`));
  assert.match(
    within(afterImport + 1e6, [], script),
    /^OutOfMemoryError: load: .*ulimit -v.*--disable-wasm-trap-handler/,
  );
});

test("under ulimit -v, only the workers that fit are started", onLinux, () => {
  const afterImport = Number(within("unlimited", [], `require("margay"); console.log(${RESERVED})`));
  const { threads, reason, product, determinant } = JSON.parse(within(afterImport + 1e6, [], WORK));
  assert.ok(threads > 1 && threads < 8, `${threads} threads`);
  assert.match(reason, /ulimit -v/);
  assert.equal(product, 400);
  assert.match(determinant, /^OutOfMemoryError: .*ulimit -v/);
});

const REFUSE_COMPILING = `WebAssembly.Module = new Proxy(WebAssembly.Module, {
  construct() {
    throw new WebAssembly.CompileError("not here");
  },
});`;

for (const entry of ["margay", "margay/core", "./dist/browser/index.js"]) {
  const refusal = (prepare, flags) =>
    runScript(`${prepare}; await import("${entry}").catch((error) => console.log(String(error)));`, flags);

  test(`${entry} names what a host without usable WebAssembly lacks`, () => {
    assert.match(refusal("", ["--jitless"]), /^MargayError: margay needs WebAssembly, .*--jitless/);
    assert.match(refusal(REFUSE_COMPILING), /^MargayError: margay compiles .*'wasm-unsafe-eval'.*\(not here\)/);
    if (process.arch === "x64") assert.match(refusal("", ["--no-enable-sse4-1"]), /^MargayError: .*with SIMD/);
  });
}
