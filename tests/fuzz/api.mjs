// Fuzzes the public API of every entry point. `api/oracle.mjs` says what counts as a finding.
import assert from "node:assert/strict";
import { randomOf } from "./lib/random.mjs";

export const budgets = { quick: { cases: 3000 }, soak: { cases: 100_000 }, full: { cases: 1_000_000 } };
/** 128 MB of wasm memory, so that a large request that is valid fails soon. */
export const flags = ["--wasm-max-mem-pages=2048", "--max-old-space-size=512"];
/** A layer with its default sizes may be larger than that memory, and take seconds to build. */
export const hangSeconds = 30;

let library;

async function prepare() {
  const [m, { World }, { opCase, prepareOps }, ...families] = await Promise.all([
    import("margay"),
    ...["oracle", "ops", "training", "callbacks", "others"].map((name) => import(`./api/${name}.mjs`)),
  ]);
  m.setNumThreads(1);
  const functions = await prepareOps();
  Error.stackTraceLimit = 5;
  const { layerCase } = families[0];
  // There are many layers, and few of all else.
  return {
    m,
    functions,
    World,
    opCase,
    scripts: [...families.flatMap(Object.values), ...new Array(6).fill(layerCase)],
  };
}

export async function run(random, { count, log, verbose }) {
  library ??= await prepare();
  const { m, World, opCase, scripts } = library;
  const [seed, script] = [random.below(2 ** 31), random.chance(0.88) ? opCase : random.pick(scripts)];
  const play = async (options) => {
    const world = new World(randomOf(seed, 0), { ...options, log: verbose ? log : undefined });
    m.manualSeed(1);
    await script(world);
    await world.close();
    return world;
  };
  const first = await play({});
  const successes = first.transcript.filter(({ refused }) => !refused).length;
  count("calls", first.transcript.length);
  count("of them succeeded", successes);
  if (successes === 0 || random.chance(0.5)) return;
  (await play({ garbage: -1e30, relaid: first.isRelayable && random.chance(0.6) })).compare(first);
  count("cases run twice");
}

export function finish({ tally, cases, count }) {
  count("functions", library?.functions ?? 0);
  if (cases < 1000) return;
  assert.ok(tally["of them succeeded"] > tally.calls / 3, "too few calls get past the checks");
  const { live } = library.m.memory();
  assert.ok(live < 8 * 2 ** 20, `${live} bytes of tensors are left`);
  assert.ok(process.memoryUsage().heapUsed < 200 * 2 ** 20, "JavaScript's heap has grown");
}
