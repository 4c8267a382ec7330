import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as m from "margay";
import { inRoot } from "../../../scripts/lib/steps.mjs";
import { runScript } from "../../support/process.mjs";
import { scratch } from "./support.mjs";

const KINDS = { "run.safetensors": {}, "run.npz": {}, "run.index.json": { maxShardBytes: 1 } };
const stateAt = (step) => ({ a: m.full([100], step), b: m.full([100], step) });

/** A module that saves step 2, and runs `hook(name)` before each change to the disk and in the middle of each write. */
const saving = (path, options, hook) => `import fs from "node:fs";
  let isInside = true, calls = 0;
  for (const name of ["openSync", "writeSync", "fsyncSync", "renameSync", "rmSync"]) {
    const original = fs[name];
    fs[name] = (...values) => {
      if (isInside) return original(...values);
      isInside = true;
      (${hook})(name, calls++);
      if (name === "writeSync" && values[3] >= 400) values[3] >>= 1;
      try { return original(...values); } finally { isInside = false; }
    };
  }
  const m = await import("margay");
  isInside = false;
  m.save({ a: m.full([100], 2), b: m.full([100], 2) }, ${JSON.stringify(path)}, ${JSON.stringify(options)});
  isInside = true;`;

/** The step that a checkpoint holds, all of it. */
function stepIn(path) {
  const { a, b } = m.load(path);
  const values = new Set([...a.val(), ...b.val()]);
  assert.deepEqual([a.numel, b.numel, values.size], [100, 100, 1]);
  return [...values][0];
}

for (const [name, options] of Object.entries(KINDS)) {
  test(`at every moment of saving ${name}, the disk has the old checkpoint or the new one`, () => {
    const at = scratch();
    mkdirSync(at("live"));
    m.save(stateAt(1), at(`live/${name}`), options);
    // A copy of the folder is what a kill at that moment would leave.
    const copy = `(_, call) => fs.cpSync(${JSON.stringify(at("live"))}, ${JSON.stringify(at("moment"))} + call, { recursive: true })`;
    runScript(saving(at(`live/${name}`), options, copy));
    const folders = readdirSync(at()).flatMap((_, call) => (call === 0 ? [] : at(`moment${call - 1}`)));
    assert.match(folders.map((folder) => stepIn(join(folder, name))).join(""), /^1{8,}2+$/);
    // The next save clears whatever was left.
    const { length } = readdirSync(at("live"));
    for (const folder of folders.filter((_, call) => call % 3 === 0)) {
      m.save(stateAt(3), join(folder, name), options);
      assert.deepEqual([stepIn(join(folder, name)), readdirSync(folder).length], [3, length]);
    }
  });
}

test("processes that are killed while saving, one after another, leave the checkpoint whole and no pile", () => {
  const [at, options] = [scratch(), KINDS["run.index.json"]];
  mkdirSync(at("first"));
  m.save(stateAt(1), at("first/run.index.json"), options);
  cpSync(at("first"), at("live"), { recursive: true });
  const path = at("live/run.index.json");
  // At the rename of the index, of the first shard and of the second; each leaves a temporary file.
  for (const [renames, files] of [
    [3, 6],
    [1, 4],
    [2, 5],
  ]) {
    const kill = `(name) => name === "renameSync" && (globalThis.n = (globalThis.n ?? 0) + 1) === ${renames} && process.kill(process.pid, "SIGKILL")`;
    const { signal } = spawnSync(process.execPath, ["--input-type=module", "--eval", saving(path, options, kill)], {
      cwd: inRoot(),
    });
    assert.deepEqual([signal, stepIn(path), readdirSync(at("live")).length], ["SIGKILL", 1, files]);
  }
  m.save(stateAt(3), path, options);
  assert.deepEqual([stepIn(path), readdirSync(at("live")).length], [3, 3]);
});

test("a living process keeps its temporary file, and a save that loses its own starts again", () => {
  const at = scratch();
  const kept = `.margay-${process.pid}-busy.tmp`;
  writeFileSync(at(kept), "");
  const steal = `(name) => {
    const own = fs.readdirSync(${JSON.stringify(at())}).find((file) => file.startsWith(".margay-" + process.pid + "-"));
    if (name === "renameSync" && !globalThis.isStolen) fs.rmSync(${JSON.stringify(at())} + "/" + own), globalThis.isStolen = true;
  }`;
  assert.equal(runScript(`${saving(at("run.npz"), {}, steal)} console.log(isStolen);`), "true\n");
  assert.deepEqual([stepIn(at("run.npz")), readdirSync(at()).sort()], [2, [kept, "run.npz"]]);
});
