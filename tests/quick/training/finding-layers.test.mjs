import assert from "node:assert/strict";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import * as m from "margay";
import { inRoot } from "../../../scripts/lib/steps.mjs";
import { assertRefuses } from "../../support/assert.mjs";

const { nn } = m;

class Heads extends nn.Module {
  byName = new Map([["age", new nn.Linear(1, 1, false)]]);
  extras = new Set([new nn.Dropout(), new nn.Parameter(m.ones([1]))]);

  forward(x) {
    return this.byName
      .get("age")
      .forward(x)
      .add([...this.extras][1]);
  }
}

test("layers and parameters in maps and sets are trained, saved, switched and replaced", () => {
  const [model, other] = [new Heads(), new Heads()];
  assert.deepEqual(Object.keys(model.stateDict()), ["byName.age.weight", "extras.1"]);
  assert.equal(model.parameters().length, 2);
  assert.ok(model.eval().modules().length === 3 && ![...model.extras][0].training);
  other.loadStateDict(m.load(m.save(model)));
  const x = m.ones([1]);
  assert.deepEqual(other.forward(x).val(), model.forward(x).val());
  const before = [...model.extras];
  assert.deepEqual(
    m.functionalCall(model, { "byName.age.weight": m.tensor([[3]]), "extras.1": m.tensor([4]) }, x).val(),
    [7],
  );
  assert.ok([...model.extras].every((item, at) => item === before[at]));
});

test("the copies in a transformer have maps of their own", () => {
  const layer = Object.assign(new nn.TransformerEncoderLayer(4, 1, 4), {
    adapters: new Map([[0, new nn.Linear(1, 1)]]),
  });
  assert.equal(new nn.TransformerEncoder(layer, 2).parameters().length, 2 * layer.parameters().length);
});

test("a state needs neither the second key of a tensor nor a batch norm's count", () => {
  const norm = new nn.BatchNorm1d(1);
  const model = Object.assign(new nn.Module(), { norm, frozen: new Set([norm]) });
  const state = { "norm.weight": [2], "norm.bias": [3], "norm.running_mean": [4], "norm.running_var": [5] };
  assert.deepEqual(model.loadStateDict(state), { missingKeys: [], unexpectedKeys: [] });
  assert.deepEqual([norm.runningVar.item(), norm.numBatchesTracked.item()], [5, 0]);
  assertRefuses(() => model.loadStateDict({ "norm.weight": [2] }), m.ValueError, /missing keys: norm.bias/);
});

test("the layers and tensors of a second installed copy are an error that says so", (context) => {
  const folder = mkdtempSync(join(tmpdir(), "margay-copy-"));
  context.after(() => rmSync(folder, { recursive: true }));
  cpSync(inRoot("dist/node"), folder, { recursive: true });
  const second = createRequire(import.meta.url)(join(folder, "index.cjs"));
  for (const stranger of [new second.nn.Linear(1, 1), new second.nn.Dropout(), second.ones([1])]) {
    const model = Object.assign(new nn.Module(), { parts: [stranger] });
    for (const use of [() => model.parameters(), () => model.eval(), () => model.stateDict()])
      assertRefuses(use, m.ValueError, /"parts.0" .*second copy of margay/);
  }
  assertRefuses(() => m.ones([1]).add(second.ones([1])), m.ValueError, /second copy of margay/);
});

test("an error inside a model names its layer, from the outermost module", () => {
  class Block extends nn.Module {
    forward(x) {
      return x.view(5);
    }
  }
  class Net extends nn.Module {
    head = new nn.Sequential(new nn.Linear(4, 3), new nn.ReLU(), new nn.Linear(2, 1));
    blocks = [new Block()];

    forward(x, part) {
      return part.forward(x);
    }
  }
  const [net, x] = [new Net(), m.ones([2, 4])];
  assertRefuses(() => net.forward(x, net.head), m.ShapeError, /^linear: [^(]*\(in layer head\.2\)$/);
  assertRefuses(() => m.jit(() => net.forward(x, net.blocks[0]))(), m.ShapeError, /\(in layer blocks\.0\)$/);
  assertRefuses(() => net.head[2].forward(x), m.ShapeError, /^(?!.*in layer)/s);
});
