// The browser build on hosts that withhold something. Node stands in for the page, with its globals changed.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { filesUnder, inRoot } from "../../../scripts/lib/steps.mjs";
import { runScript } from "../../support/process.mjs";

/** What `body(m)` gives after `prepare()`, on an isolated page with four cores whose workers never answer. */
function onPage(prepare, body) {
  const script = `globalThis.crossOriginIsolated = true;
    globalThis.MARGAY_THREADS = 4;
    globalThis.Worker = class { postMessage() {} terminate() {} };
    globalThis.fetch = () => process.exit(2);
    (${prepare})();
    console.log(JSON.stringify(await (${body})(await import("./dist/browser/index.js"))));`;
  return JSON.parse(runScript(script, ["--disallow-code-generation-from-strings"]));
}

/** Has the host refuse to reserve a shared memory of more than some megabytes. */
const sharingAtMost = (megabytes) => `() => {
  WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
    construct(Memory, [limits]) {
      if (limits.shared && limits.maximum > 16 * ${megabytes}) throw new RangeError("could not allocate memory");
      return new Memory(limits);
    },
  });
}`;

/** Makes far more than fits, while an array of the library's is held. */
async function work(m) {
  const held = m.zeros([10_000]);
  const { value } = held;
  const step = m.jit((x) => x.mul(2).sub(x).add(1));
  let x = m.zeros([2 ** 20]);
  for (let count = 0; count < 100; count++) x = step(x);
  value[0] = 5;
  let refusal;
  try {
    m.empty([2 ** 28 + 1]);
  } catch (error) {
    refusal = String(error);
  }
  const { threads, reasons } = await m.init();
  const product = m
    .ones([300, 300])
    .matmul(m.ones([300, 300]))
    .get(-1, -1);
  return { values: [x.get(-1), held.sum().item(), product], refusal, threads, reason: reasons.threads };
}

test("a phone that refuses a large shared memory gets a smaller one, and workers that never answer stall nothing", () => {
  const { values, refusal, reason } = onPage(sharingAtMost(200), work);
  assert.deepEqual(values, [100, 5, 300]);
  assert.match(refusal, /^OutOfMemoryError: empty: .*1073741828 bytes/);
  assert.match(reason, /0 of 3 workers are up/);
});

test("a host that refuses every shared memory runs on one thread, and says why", () => {
  const { values, refusal, threads, reason } = onPage(sharingAtMost(0), work);
  assert.deepEqual([values, threads], [[100, 5, 300], 1]);
  assert.match(refusal, /^OutOfMemoryError: empty: .*1073741828 bytes/);
  assert.match(reason, /shared memory/);
});

test("the browser build has no code for Node, and makes no code from text", () => {
  const scripts = filesUnder("dist/browser").filter((file) => file.endsWith(".js"));
  assert.ok(scripts.length > 5);
  for (const file of scripts) {
    const found = readFileSync(inRoot(file), "utf8").match(
      /["']node:\w|\brequire\(|["']koffi["']|(?<![\w.])eval\([^)]|new Function\(/,
    );
    assert.equal(found?.[0], undefined, file);
  }
});
