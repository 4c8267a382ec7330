// Forces each variant of a family in turn. It runs in a process of its own, which has the software adapter.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { gunzipSync } from "node:zlib";
import * as m from "margay";
import { inRoot } from "../../../scripts/lib/steps.mjs";
import { FAMILIES } from "./families.mjs";
import { checkWithTint, pretendHardware } from "./hardware.mjs";

const folder = process.env.MARGAY_CONFORMANCE ?? inRoot("../shared/conformance");

/** The conformance cases of some ops that can run on the GPU in Node, and the function that gives one's failure. */
async function conformance(ops) {
  if (!existsSync(folder) && !process.env.CI) return { cases: [] };
  const { parseCases, runCases } = await import(pathToFileURL(join(folder, "run.mjs")));
  const disputed = JSON.parse(readFileSync(inRoot("tests/full/conformance-disputed.json"), "utf8"));
  const cases = parseCases(gunzipSync(readFileSync(join(folder, "cases.jsonl.gz"))).toString()).filter(
    (one) =>
      ["core", "nn"].includes(one.group) &&
      ops.test(one.op) &&
      !one.error &&
      !(one.id in disputed) &&
      !/"(float64|complex128)"/.test(JSON.stringify(one)),
  );
  const failureOf = async (one) =>
    (await runCases({ ...m, init() {} }, [one], { device: "webgpu" })).results[0].failure;
  return { cases, failureOf };
}

/**
 * Each variant gets `checks` of its family's checks and `cases` of the conformance cases that reach it. The next variant
 * goes on where it stopped. Returns how many of each ran for each variant.
 */
export async function forceEach(family, { checks, cases: wanted, only = "", matrices }) {
  const shaders = [];
  await m.init({ device: await pretendHardware({ shaders, matrices }) });
  const [tuner, { ops, checks: all }] = [m.gpuTuner(), FAMILIES[family]];
  const { cases, failureOf } = await conformance(ops);
  let [seed, nextCheck, nextCase] = [1, 0, 0];
  function size(low, high) {
    seed = (seed * 48271) % 2147483647;
    return low + (seed % (high - low + 1));
  }
  const counts = {};
  for (const variant of tuner.variants.filter((name) => name.startsWith(`${family}/`) && name.includes(only))) {
    /** Whether some work reaches the variant. */
    async function reaches(work) {
      tuner.force(variant);
      tuner.takeUsed();
      await work();
      return tuner.takeUsed().includes(variant);
    }
    const count = { checks: 0, cases: 0 };
    counts[variant] = count;
    for (let tries = 0; count.checks < checks && tries < Math.max(checks, all.length); tries++) {
      m.manualSeed(seed);
      const check = () =>
        all[nextCheck++ % all.length](size, variant).catch(({ message }) => assert.fail(`${variant}: ${message}`));
      count.checks += Number(await reaches(check));
    }
    assert.ok(count.checks > 0, `no check reaches ${variant}`);
    // A case that cannot reach a variant for halves is not worth its time.
    const fitting =
      /halves|matrices/.test(variant) && !matrices ? cases.filter((one) => one.dtype === "float16") : cases;
    for (let tries = 0; count.cases < wanted && tries < Math.min(fitting.length, 8 * wanted); tries++) {
      // A large prime step visits every case, and each op soon.
      const one = fitting[(7919 * nextCase++) % fitting.length];
      const check = async () => {
        const failure = await failureOf(one);
        // Some ops read a value, which Node cannot wait for.
        assert.ok(failure === undefined || /data\(\)/.test(failure), `${variant}: ${one.id} ${failure}`);
      };
      count.cases += Number(await reaches(check));
    }
  }
  return { counts, checkedByTint: await checkWithTint(shaders) };
}
