// Random programs on the GPU agree with the plain reference, op by op and under jit.
import * as m from "margay";
import { checkProgram, showing } from "../../support/differential/compare.mjs";
import { randomProgram } from "../../support/differential/programs.mjs";
import { disagreements } from "../../support/stateful-programs.mjs";
import { each, ok } from "./support.mjs";

export async function checkSeeds(first, count, options) {
  const before = m.info().gpu.dispatches;
  await each(Array(count).keys(), (at) => showing(randomProgram(first + at, options), checkProgram));
  ok(m.info().gpu.dispatches > before + count, "the programs did not run on the GPU");
}

// The two kinds of kernel get different programs.
const first = () => (m.info().gpu.software ? 0 : 1000);

export default {
  "in float32": () => checkSeeds(first(), 8, { dtypes: ["float32"] }),
  "in any dtypes": () => checkSeeds(first() + 100, 8),
  "with changing state, lengths and reads under jit": async () => {
    const seeds = await disagreements(m, m.info().gpu.software ? 16 : 4, 1e-3);
    ok(seeds.length === 0, `seeds ${seeds} differ`);
  },
  "over many workgroups": () => checkSeeds(first() + 200, 1, { isLarge: true, dtypes: ["float32"] }),
};
