import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, readdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import * as m from "margay";
import { inRoot } from "../../../scripts/lib/steps.mjs";
import { runScript } from "../../support/process.mjs";
import { scratch } from "./support.mjs";

const KINDS = { "run.safetensors": {}, "run.npz": {}, "run.index.json": { maxShardBytes: 1 } };
const stateAt = (step) => ({ a: m.full([100], step), b: m.full([100], step) });

/** A module that saves step 2, and runs `hook(name)` before each change to the disk and in the middle of each write. */
const saving = (path, options, hook) => `import fs from "node:fs";
  let isInside = true, calls = 0;
  for (const name of ["openSync", "writeSync", "fsyncSync", "renameSync", "unlinkSync"]) {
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
    for (const folder of folders) {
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
  // At the rename of the index, of the first shard and of the second. Each leaves its new files, and sweeps the last one's.
  for (const [renames, files] of [
    [3, 7],
    [1, 6],
    [2, 6],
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

/** Starts a save that stops before its first rename, and gives its process, or thread, and the files that it has then. */
async function stalledSave(at, start) {
  const stall = `(name) => {
    if (name !== "renameSync") return;
    fs.writeFileSync(${JSON.stringify(at("stalled"))}, "");
    while (fs.existsSync(${JSON.stringify(at("stalled"))})) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
  }`;
  const script = saving(at("run.npz"), {}, stall).replace('"margay"', JSON.stringify(import.meta.resolve("margay")));
  const ended = once(start(script), "exit");
  while (!existsSync(at("stalled"))) await setTimeout(5);
  return { ended, temporary: readdirSync(at()).find((name) => name.endsWith(".tmp")) };
}

const STARTERS = {
  process: (script) => spawn(process.execPath, ["--input-type=module", "--eval", script], { stdio: "inherit" }),
  thread: (script) => new Worker(new URL(`data:text/javascript,${encodeURIComponent(script)}`)),
};

for (const [kind, start] of Object.entries(STARTERS)) {
  test(`a save leaves alone the temporary file of another ${kind}`, async () => {
    const at = scratch();
    const { ended, temporary } = await stalledSave(at, start);
    m.save(stateAt(1), at("other.npz"));
    const isKept = existsSync(at(temporary));
    rmSync(at("stalled"));
    assert.deepEqual([isKept, (await ended)[0], stepIn(at("run.npz"))], [true, 0, 2]);
  });
}

test("the temporary file of another machine or container goes only after a day's rest", () => {
  const at = scratch();
  // No process here has this id.
  const [busy, left] = ["a", "b"].map((token) => `.margay-0123456789ab-99999999-${token}.tmp`);
  const rested = [busy, left, "notes.tmp"].map((name, days) => {
    writeFileSync(at(name), "");
    const time = Date.now() / 1000 - 90_000 * days - 3600;
    utimesSync(at(name), time, time);
    return name;
  });
  m.save(stateAt(1), at("run.npz"));
  assert.deepEqual(
    rested.filter((name) => existsSync(at(name))),
    [busy, "notes.tmp"],
  );
});
