// `margay/onnx` against ONNX's node tests, and against ONNX Runtime on single operators and on real models.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import * as m from "margay";
import { loadOnnx } from "margay/onnx";
import { inRoot } from "../../scripts/lib/steps.mjs";
import { python } from "../support/python.mjs";
import { testInPage } from "../support/webgpu.mjs";
import { runCases } from "./onnx/cases.mjs";
import { distance, REAL_MODELS } from "./onnx/real-models.mjs";

/** Gathers a set of cases under `target`, where the page finds them too, and runs them on the CPU. */
function reportOn(set) {
  const folder = inRoot(`target/onnx-${set}-cases`);
  python(`tests/full/onnx/${set}_cases.py`, folder);
  return runCases(JSON.parse(readFileSync(`${folder}/index.json`)), readFileSync(`${folder}/data.bin`), "cpu");
}

test("each of ONNX's node tests passes, or is refused by its operator or type", async (t) => {
  const { passed, refused, random, faults } = await reportOn("node");
  t.diagnostic(`${passed} pass, ${refused.length} are refused, and ${random.length} are random`);
  assert.deepEqual(faults, []);
  assert.equal(passed + refused.length + random.length, 1765);
  assert.ok(passed >= 1702, refused.join("\n"));
});

test("Microsoft's operators, and rarer forms of the standard ones, match ONNX Runtime", async () => {
  const { passed, refused, faults } = await reportOn("runtime");
  assert.deepEqual([...refused, ...faults], []);
  assert.ok(passed > 100);
});

const RUN = `import json, sys, numpy, onnxruntime
feeds = {name: numpy.array(x["data"], x["dtype"]).reshape(x["shape"]) for name, x in json.load(open(sys.argv[2])).items()}
print(json.dumps(onnxruntime.InferenceSession(sys.argv[1]).run(None, feeds)[0].ravel().tolist()))`;

for (const [name, { file, inputs, tolerance }] of Object.entries(REAL_MODELS)) {
  test(`${name} matches ONNX Runtime`, async (t) => {
    const [path, feeds] = [await file(), inRoot("target/onnx-inputs.json")];
    writeFileSync(feeds, JSON.stringify(inputs));
    const model = await loadOnnx(path);
    const tensors = Object.entries(inputs).map(([key, { dtype, shape, data }]) => [
      key,
      m.tensor(data, { dtype }).view(shape),
    ]);
    const result = model.forward(Object.fromEntries(tensors))[model.outputs[0].name];
    const error = distance(result.toFlatArray(), JSON.parse(python(RUN, path, feeds)));
    t.diagnostic(`they differ by ${error}`);
    assert.ok(error <= tolerance);
    model.dispose();
  });
}

testInPage("ONNX on WebGPU", "onnx");
