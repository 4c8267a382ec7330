// V8's flags, which margay sets to reach relaxed SIMD and the garbage collector.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runScript } from "../../support/process.mjs";

/** An expression that drops enough to need a reclaim, and gives a sum and the way that memory was reclaimed. */
const WORK = `import("margay").then((m) => {
  let x = m.zeros([2 ** 20]);
  for (let step = 0; step < 30; step++) x = x.add(1);
  return x.get(-1) + " " + m.info().reclaim;
})`;

for (const flag of ["--freeze-flags-after-init", "--freeze_flags_after_init"]) {
  test(`under ${flag} no flag is set, and memory is spilled`, () => {
    assert.equal(runScript(`console.log(await ${WORK})`, [flag]), "30 spill\n");
  });
}

test("with frozen flags, a collector that the user exposed is still used", () => {
  assert.equal(runScript(`console.log(await ${WORK})`, ["--freeze-flags-after-init", "--expose-gc"]), "30 collect\n");
});

test("a worker that is not told of frozen flags sets none either", { skip: process.platform !== "linux" }, () => {
  const script = `import { Worker } from "node:worker_threads";
    new Worker(${JSON.stringify(`${WORK}.then(console.log)`)}, { eval: true, execArgv: [] });`;
  assert.equal(runScript(script, ["--freeze-flags-after-init"]), "30 spill\n");
});

test("NW.js, which freezes the flags itself, has none set", () => {
  const script = `Object.defineProperty(process.versions, "nw", { value: "0.100.0" });
    (await import("node:v8")).default.setFlagsFromString = () => process.exit(1);
    console.log(await ${WORK});`;
  assert.equal(runScript(script), "30 spill\n");
});

test("the collector is found although other threads turn --expose-gc off, and the flag ends up off", () => {
  const script = `import v8 from "node:v8";
    import { runInNewContext } from "node:vm";
    const set = v8.setFlagsFromString;
    let others = 7;
    v8.setFlagsFromString = (flag) => {
      set(flag);
      if (flag === "--expose-gc" && others-- > 0) set("--no-expose-gc");
    };
    console.log(await ${WORK}, runInNewContext("typeof gc"));`;
  assert.equal(runScript(script), "30 collect undefined\n");
});
