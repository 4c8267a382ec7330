// In Node 24, margay has V8 widen its own kernels, and no other code.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { inRoot } from "../../scripts/lib/steps.mjs";
import { node, run } from "./hosts/project.mjs";

const skip = process.platform !== "linux" || !/\bavx2\b/.test(readFileSync("/proc/cpuinfo", "latin1"));

/** Multiplies until the kernels are wide, or some seconds' work is done. */
async function scenario(prelude) {
  const [v8, { createHash }] = [require("node:v8"), require("node:crypto")];
  const [set, flags] = [v8.setFlagsFromString, []];
  v8.setFlagsFromString = (flag) => flags.push(flag) && set(flag);
  await prelude();
  const own = flags.splice(0);
  const [tag, m] = [v8.cachedDataVersionTag(), await import("margay")];
  const isWide = () => m.info().reasons.simd.includes("256-bit");
  m.manualSeed(0);
  const [x, wasWide] = [m.randn([4, 256, 256]), isWide()];
  const [weight, compiled] = [x.select(0, 1).quantize("q8_0"), m.jit((a) => a.matmul(a).add(1))];
  const compute = () => [compiled(x), m.nn.functional.scaledDotProductAttention(x, x, x), x.matmul(weight.t())];
  const hashes = new Set();
  for (let round = 0; round < 200; round++)
    hashes.add(m.tidy(() => compute().reduce((hash, y) => hash.update(y.toBytes()), createHash("sha1"))).digest("hex"));
  const wasSet = flags.some((flag) => flag.includes("revectorize"));
  // The tag is a hash of the flags. The prelude's own flag is the only one that may have been set and not set back.
  const isBack = (flag) =>
    flag.startsWith("--no-") || flags.includes(flag.replace("--", "--no-")) !== own.includes(flag);
  const isRestored = tag === v8.cachedDataVersionTag() && flags.every(isBack);
  console.log(JSON.stringify({ wasWide, isWide: isWide(), wasSet, isRestored, results: hashes.size }));
}

async function outcomeOf(prelude = () => {}, { env, wrap = (script) => script } = {}) {
  const [[path], script] = [await node(24), wrap(`(${scenario})(${prelude})`)];
  const { stdout, stderr } = await run(inRoot(), path, ["--eval", script], { env: { MARGAY_SIMD: "", ...env } });
  assert.equal(stderr, "");
  return JSON.parse(stdout);
}

const UNTOUCHED = { wasWide: false, isWide: false, wasSet: false, isRestored: true, results: 1 };

for (const MARGAY_THREADS of ["1", "3"]) {
  test(`on ${MARGAY_THREADS} threads, the kernels widen to the same bits, and the flags are set back`, {
    skip,
  }, async () => {
    assert.deepEqual(await outcomeOf(undefined, { env: { MARGAY_THREADS } }), {
      ...UNTOUCHED,
      isWide: true,
      wasSet: true,
    });
  });
}

test("a flag that the application has set stays so", { skip }, async () => {
  const { wasSet, isRestored } = await outcomeOf(() => require("node:v8").setFlagsFromString("--wasm-sync-tier-up"));
  assert.deepEqual([wasSet, isRestored], [true, true]);
});

test("no flag is set beside an application's worker, inside one, or with MARGAY_SIMD", { skip }, async () => {
  const beside = () =>
    new (require("node:worker_threads").Worker)("setInterval(() => {}, 1e6)", { eval: true }).unref();
  const wrap = (script) => `new (require("node:worker_threads").Worker)(${JSON.stringify(script)}, { eval: true })`;
  assert.deepEqual(await outcomeOf(beside), UNTOUCHED);
  assert.deepEqual(await outcomeOf(undefined, { wrap }), UNTOUCHED);
  assert.deepEqual(await outcomeOf(undefined, { env: { MARGAY_SIMD: "relaxed" } }), UNTOUCHED);
});

test("wide kernels that give wrong answers are not used", { skip }, async () => {
  /** While they are on, an op returns at once and leaves its result as it was. */
  function skipWideOps() {
    WebAssembly.Instance = new Proxy(WebAssembly.Instance, {
      construct(Instance, args) {
        const instance = new Instance(...args);
        const { exports } = instance;
        if (exports.useWideTiles === undefined) return instance;
        let isOn = 0;
        const useWideTiles = (value) => {
          isOn = value;
        };
        return { exports: { ...exports, useWideTiles, run: (...call) => (isOn ? 0 : exports.run(...call)) } };
      },
    });
  }
  assert.deepEqual(await outcomeOf(skipWideOps), { ...UNTOUCHED, wasSet: true });
});
