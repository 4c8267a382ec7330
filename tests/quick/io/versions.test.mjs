// The folders `files/margay-N` hold what releases have written, and never change. `docs/files.md` says how to add one.
import assert from "node:assert/strict";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";
import { STORED, scratch } from "./support.mjs";
import { makeRuns, PLAIN, TENSORS, train, writeAll } from "./written.mjs";

const count = readdirSync(STORED).filter((name) => name.startsWith("margay-")).length;
const folders = Array.from({ length: count }, (_, at) => join(STORED, `margay-${at + 1}`));
const newest = folders.at(-1);

const mapValues = (object, map) => Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value)]));
const shown = (tensor) => [tensor.dtype, tensor.val()];

function resumed(saved) {
  const runs = makeRuns(9);
  for (const [name, run] of Object.entries(runs)) {
    for (const [key, part] of Object.entries(run)) part.loadStateDict(saved.runs[name][key]);
  }
  return runs;
}

for (const [number, folder] of folders.entries()) {
  const at = (name) => join(folder, name);

  test(`the tensors of version ${number + 1} load from every format`, () => {
    const { matrix, wide, mask } = TENSORS;
    const { tensors, ...plain } = m.load(at("sharded.index.json"));
    const fromJson = mapValues(JSON.parse(readFileSync(at("tensors.json"))), (object) => m.fromJSON(object));
    for (const all of [m.load(at("tensors.safetensors")), tensors, fromJson])
      assert.deepEqual(mapValues(all, shown), TENSORS);
    assert.deepEqual([plain, m.inspectFile(at("tensors.safetensors")).metadata], [PLAIN, { note: "é" }]);
    for (const name of ["stored.npz", "deflated.npz"])
      assert.deepEqual(mapValues(m.load(at(name)), shown), { matrix, wide, mask });
    assert.deepEqual(shown(m.load(at("matrix.npy")).arr_0), matrix);
    if (number >= 2)
      assert.deepEqual(mapValues(m.load(at("tied.safetensors")), shown), { "0.weight": matrix, "1.weight": matrix });
    for (const name of ["matrix", "packed", "blocks"])
      assert.deepEqual(shown(m.deserialize(readFileSync(at(`${name}.bin`)))), TENSORS[name]);
  });

  test(`a checkpoint of version ${number + 1} goes on as a run that never stopped`, () => {
    const { runs, rng, ...plain } = m.load(at("checkpoint.safetensors"));
    assert.deepEqual(plain, PLAIN);
    // Two steps at the rates 1/4 and 1/8: the velocity is 1 and then 1/2 + 3/4.
    const { model, optimizer, scheduler } = runs.sgd;
    assert.deepEqual(
      [model["0.weight"].val(), optimizer.state[1].momentumBuffer.val()],
      [[[0.59375, 0.59375]], [1.25]],
    );
    assert.deepEqual([scheduler.lastEpoch, optimizer.paramGroups[0].lr], [2, 0.0625]);

    const unbroken = train(makeRuns(1), 5);
    for (const [name, run] of Object.entries(train(resumed({ runs }), 3))) {
      const expected = unbroken[name].model.stateDict();
      for (const [key, tensor] of Object.entries(run.model.stateDict()))
        assertClose(tensor, expected[key], { label: `${name} ${key}` });
      assert.deepEqual(run.scheduler.stateDict(), unbroken[name].scheduler.stateDict());
    }
    m.setRngState(rng);
    assert.deepEqual(m.randint(0, 1000, [3]).val(), [472, 289, 993]);
  });
}

test("what is written today is the newest stored version, byte for byte", () => {
  const at = scratch();
  // The stored weights stand in for today's, whose last bits depend on the kernels.
  writeAll(at("resumed"), resumed(m.load(join(newest, "checkpoint.safetensors"))));
  // Each save puts a token of its own in its shards' names.
  const plain = (text) => text.replace(/~[a-f\d]{12}-/g, "-");
  const [written, kept] = [at("resumed"), newest].map(
    (folder) => new Map(readdirSync(folder).map((name) => [plain(name), readFileSync(join(folder, name), "latin1")])),
  );
  assert.deepEqual([...written.keys()].sort(), [...kept.keys()].sort());
  // How a stream is deflated is up to the host's zlib.
  for (const name of [...kept.keys()].filter((name) => name !== "deflated.npz")) {
    const [today, stored] = [written, kept].map((files) =>
      name.endsWith(".json") ? JSON.parse(plain(files.get(name))) : files.get(name),
    );
    assert.deepEqual(today, stored, `${name} has changed, which needs a new version`);
  }
  writeAll(at("fresh"));
  const [today, stored] = [at("fresh"), newest].map((folder) => m.inspectFile(join(folder, "checkpoint.safetensors")));
  assert.deepEqual(today, stored);
});

test("a save over the shards of each version replaces them, and leaves the other files", () => {
  for (const folder of folders) {
    const at = scratch();
    cpSync(folder, at(), { recursive: true });
    m.save({ x: m.ones([1]) }, at("sharded.index.json"));
    const gone = readdirSync(folder).filter((name) => !readdirSync(at()).includes(name));
    assert.deepEqual(
      gone,
      readdirSync(folder).filter((name) => name.includes("-of-")),
    );
  }
});

test("a file of a newer version is refused, and says so", () => {
  const at = scratch();
  cpSync(newest, at(), { recursive: true });
  const NEWER = /version is 9, but this release reads up to \d; a newer margay may read it/;
  const bumped = (name) => {
    writeFileSync(at(name), readFileSync(at(name), "latin1").replace(/(version\\?": ?)\d/, "$19"), "latin1");
    return at(name);
  };
  for (const path of ["checkpoint.safetensors", "tensors.safetensors", "sharded.index.json"].map(bumped)) {
    for (const read of [m.load, m.inspectFile]) assertRefuses(() => read(path), m.FileError, NEWER);
  }
  assertRefuses(() => m.fromJSON(JSON.parse(readFileSync(bumped("tensors.json"))).matrix), m.ValueError, NEWER);
  assertRefuses(() => m.deserialize(readFileSync(at("matrix.bin")).fill(9, 4, 5)), m.ValueError, NEWER);
  assertRefuses(() => m.load(readFileSync(at("matrix.npy")).fill(9, 6, 7)), m.FileError, /version 9\.0 is not among/);
});
