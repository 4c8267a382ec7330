// Random programs of views, writes, ops and gradients must agree with a plain reference on every way of running them on
// the CPU, op by op and under `jit`. `tests/full/webgpu/programs.mjs` runs them on WebGPU.
import assert from "node:assert/strict";
import * as m from "margay";
import {
  assertSame,
  assertWithin,
  checkProgram,
  outcomesOf,
  showing,
  tally,
} from "../support/differential/compare.mjs";
import { listingOf, randomProgram } from "../support/differential/programs.mjs";
import { watchPool } from "../support/pool.mjs";
import { workersUp } from "../support/threaded-ops.mjs";
import { startInstance } from "./programs/instance.mjs";

export const budgets = { quick: { cases: 100 }, soak: { seconds: 60 }, full: { seconds: 600 } };
export const hangSeconds = 60;

/** One program in so many is large enough for threads. */
const LARGE_EVERY = 50;

let others;
let pool;

async function check(program) {
  m.setNumThreads(1);
  const { reference, outcomes } = await checkProgram(program);
  // A fused reduction over many elements adds in another order.
  if (!program.options.isLarge) assertSame(outcomes.replayed, outcomes.eager, "replayed");
  for (const [way, outcome] of Object.entries(await others.plain(program))) {
    assertWithin(outcome, reference, `${way} with plain SIMD`);
  }
  for (const name of program.seed % 3 === 0 ? ["spilling", "cramped"] : ["spilling"]) {
    for (const [way, outcome] of Object.entries(await others[name](program))) {
      assertSame(outcome, outcomes[way], `${way} while ${name}`);
    }
  }
  if (!program.options.isLarge) return;
  const count = 2 + (program.seed % 3);
  assert.equal((await workersUp(m, count)).threads, count);
  for (const [way, outcome] of Object.entries(await outcomesOf(program))) {
    assertSame(outcome, outcomes[way], `${way} on ${count} threads`);
  }
}

export function run({ below }, { index, log }) {
  others ??= {
    plain: startInstance({ MARGAY_SIMD: "simd128" }),
    spilling: startInstance({ MARGAY_SIMD: m.info().simd, MARGAY_MEMORY_BUDGET: "0" }),
    // Small tensors are in slabs here, of which one stays.
    cramped: startInstance({ MARGAY_SIMD: m.info().simd, MARGAY_MEMORY_BUDGET: "0.004" }),
  };
  pool ??= watchPool();
  const program = randomProgram(below(2 ** 31), { isLarge: index % LARGE_EVERY === LARGE_EVERY - 1 });
  log(listingOf(program));
  return showing(program, check);
}

export function finish({ cases, count }) {
  count("elements compared", tally.compared);
  count("jobs on threads", pool.jobs());
  if (cases < 2 * LARGE_EVERY) return;
  assert.ok(tally.tight > 0.75 * tally.compared, `the reference pins down only ${tally.tight} elements`);
  assert.ok(pool.jobs() > 0, "no op was shared among threads");
}
