// The PyTorch cases of `conformance.test.mjs`, with each op and each gradient computed by a compiled program.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { gunzipSync } from "node:zlib";
import * as m from "margay";
import { inRoot } from "../../scripts/lib/steps.mjs";

const folder = process.env.MARGAY_CONFORMANCE ?? inRoot("../shared/conformance");
const skip = !existsSync(folder) && !process.env.CI && "set MARGAY_CONFORMANCE to the folder of the cases";
const disputed = JSON.parse(readFileSync(new URL("conformance-disputed.json", import.meta.url), "utf8"));

function mapTensors(value, change) {
  if (value instanceof m.Tensor) return change(value);
  if (Array.isArray(value)) return value.map((item) => mapTensors(item, change));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapTensors(item, change)]));
}

/** A leaf with the same layout, over the same storage or a copy. */
function leafOf(tensor, copies) {
  let leaf = tensor.detach();
  if (copies) {
    const flat = leaf.asStrided([leaf.untypedStorage().nbytes() / leaf.elementSize()], [1], 0);
    leaf = flat.clone().asStrided(leaf.shape, leaf.strides, leaf.offset);
  }
  return leaf.requiresGrad_(tensor.requiresGrad);
}

/** Traces `fn` on copies of the arguments, and gives what its program makes of the arguments or of other copies. */
function compiled(fn, args, copies) {
  const jitted = m.jit(fn);
  try {
    // Two traces of one call may share a step with other strides, and the earlier one is then compiled once more.
    for (let call = 0; call < 2; call++) jitted(...mapTensors(args, (tensor) => leafOf(tensor, true)));
    const { traces } = jitted;
    const result = jitted(...mapTensors(args, (tensor) => leafOf(tensor, copies)));
    assert.equal(jitted.traces, traces, "the third call needed a trace of its own");
    return result;
  } finally {
    jitted.clear();
  }
}

/** The package as the runner sees it, whose `underTest` is a case's op. */
function packageFor({ op, method }) {
  const path = op.split(".").map((name) => name.replace(/_([a-z0-9])/g, (_, letter) => letter.toUpperCase()));
  const call = (...args) =>
    method ? args[0][path[0]](...args.slice(1)) : path.reduce((owner, key) => owner[key], m)(...args);
  const detached = (value) => mapTensors(value, (tensor) => tensor.detach());
  let before, results;
  function underTest(...args) {
    before = mapTensors(args, (tensor) => leafOf(tensor, true));
    results = compiled((...symbols) => detached(call(...symbols)), args, false);
    return results;
  }
  function grad(outputs, _, options) {
    const backward = (args, { gradOutputs }) => {
      const [all, wanted] = [[call(...args)].flat(), []];
      mapTensors(args, (tensor) => tensor.requiresGrad && wanted.push(tensor));
      const roots = outputs.map((output) => all[[results].flat().indexOf(output)]);
      return m.autograd.grad(roots, wanted, { gradOutputs, allowUnused: true });
    };
    return compiled(backward, [before, options], true);
  }
  return { tensor: m.tensor, asStrided: m.asStrided, autograd: { grad }, underTest };
}

test("the cases pass inside jit", { skip }, async (t) => {
  const { parseCases, report, runCases } = await import(pathToFileURL(join(folder, "run.mjs")));
  const cases = parseCases(gunzipSync(readFileSync(join(folder, "cases.jsonl.gz"))).toString());
  const failures = [];
  let passed = 0;
  for (const testCase of cases.filter(({ id }) => !(id in disputed))) {
    const [{ failure }] = (await runCases(packageFor(testCase), [{ ...testCase, op: "underTest", method: false }]))
      .results;
    const { id, group, op } = testCase;
    if (failure === undefined) passed++;
    else failures.push({ id, group, op, failure });
  }
  t.diagnostic(`${passed} cases pass`);
  assert.ok(passed > 0 && failures.length === 0, report({ passed, failed: failures.length, results: failures }));
});
