// The API fuzzer's oracle, on functions with a planted fault each.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { nonsenseIn } from "../fuzz/api/nonsense.mjs";
import { World } from "../fuzz/api/oracle.mjs";
import { parametersOf } from "../fuzz/api/surface.mjs";
import { TensorSpec } from "../fuzz/api/values.mjs";

const trap = () => {
  throw new m.MargayError("internal error (unreachable); this is a bug in margay", "op");
};
const anonymous = () => {
  throw new m.ValueError("no");
};

async function judge(callee, options, relaid = false) {
  const worlds = [new World(null), new World(null, { garbage: 7, relaid })];
  for (const world of worlds) {
    world.call("planted", callee, [new TensorSpec([2, 8], "float32", { layout: "offset" })], options);
    await world.close();
  }
  worlds[1].compare(worlds[0]);
}

const FAULTS = [
  ["internal error", trap],
  ["a raw TypeError", () => m.Tensor.prototype.dispose.call(undefined)],
  ["a raw RangeError", () => Promise.reject(new RangeError("late"))],
  ["an error names no op", anonymous],
  ["a call changed an argument", (x) => x.add_(1)],
  ["a failed call changed an argument", (x) => x.add_(1).view(5), { writes: true, atomic: true }],
  ["a call wrote outside its tensors", (x) => x.asStrided([1], [1], 0).fill_(9), { writes: true }],
  ["memory leaked", (x) => [x.add(1), x.add(2)][0], { frugal: true }],
  ["a failed call leaked", (x) => x.add(1).view(5), { frugal: true }],
  ["a result depends on free memory", () => m.empty([8192])],
  ["a result depends on strides", (x) => x.storageOffset(), {}, true],
  ["accepted a senseless size", (x) => x, { mustFail: "a senseless size" }],
  ["a mode was left on", () => m.autograd.setDetectAnomaly(true)],
];

for (const [fault, callee, options, relaid] of FAULTS) {
  test(`the oracle notices that ${fault}`, async (context) => {
    context.after(() => m.autograd.setDetectAnomaly(false));
    await assert.rejects(judge(callee, options, relaid), (error) => error.message.startsWith(fault));
  });
}

test("the oracle passes a sound call and a proper refusal", async () => {
  await judge((x) => x.sum(1), { frugal: true }, true);
  await judge((x) => x.view(5), { frugal: true });
});

test("parameters are found by reflection, and senseless values among them", () => {
  const parameters = parametersOf(m.nn.functional.conv1d);
  assert.deepEqual(parameters[1], { name: "weight", required: true, types: ["Tensor"] });
  assert.deepEqual(parameters[4], { name: "padding", required: false, types: ["Dims", '"valid"', '"same"'] });
  const faults = [1, -1, 1.5].map((stride) => nonsenseIn("conv1d", parameters, [null, null, null, stride]));
  assert.deepEqual(faults, [undefined, "a senseless stride", "a stride that is not whole"]);
});
