// `save` writes where `writeFileSync` would, and refuses what that refuses.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";
import { runScript } from "../../support/process.mjs";
import { scratch } from "./support.mjs";

const NAMES = ["run.safetensors", "run.index.json"];
const save = (step, path) => m.save({ x: m.tensor(step) }, path);
const stepIn = (path) => m.load(path).x.item();
const isRoot = process.geteuid?.() === 0;
const NOBODY = 65534;

/** Runs `body` without root's right to write everywhere. */
function asOrdinaryUser(folder, body) {
  if (!isRoot) return body();
  for (const name of ["", ...fs.readdirSync(folder)]) fs.chownSync(`${folder}/${name}`, NOBODY, NOBODY);
  process.seteuid(NOBODY);
  try {
    return body();
  } finally {
    process.seteuid(0);
  }
}

for (const name of NAMES) {
  test(`${name}: ".." applies to where a link leads`, () => {
    const at = scratch();
    fs.mkdirSync(at("runs/first"), { recursive: true });
    fs.symlinkSync("runs/first", at("current"));
    save(1, at(name));
    for (const step of [2, 3]) save(step, `${at("current")}/../${name}`);
    assert.deepEqual([at(name), at(`runs/${name}`), `${at("current")}/../${name}`].map(stepIn), [1, 3, 3]);
    assertRefuses(() => save(4, `${at("absent")}/../${name}`), m.FileError, /ENOENT/);
  });

  test(`${name}: a chain of links is written through, also before its file exists`, () => {
    const at = scratch();
    for (const folder of ["disk", "links"]) fs.mkdirSync(at(folder));
    fs.symlinkSync(`../disk/${name}`, at("links/next"));
    fs.symlinkSync("links/next", at(name));
    for (const step of [1, 2]) {
      save(step, at(name));
      assert.deepEqual([at(name), at(`disk/${name}`)].map(stepIn), [step, step]);
    }
    assert.deepEqual([fs.readlinkSync(at(name)), fs.readdirSync(at()).length], ["links/next", 3]);
    assert.equal(fs.readdirSync(at("disk")).length, name.endsWith(".json") ? 2 : 1);
    fs.symlinkSync(`loop-${name}`, at(`loop-${name}`));
    assertRefuses(() => save(1, at(`loop-${name}`)), m.FileError, /ELOOP/);
  });

  test(`${name}: a read-only file is refused, and so is one that could only be overwritten in place`, () => {
    const at = scratch();
    save(1, at(name));
    const before = fs.readdirSync(at());
    asOrdinaryUser(at(), () => {
      fs.chmodSync(at(name), 0o444);
      assertRefuses(() => save(2, at(name)), m.FileError, /cannot be written: EACCES/);
      fs.chmodSync(at(name), 0o644);
      fs.chmodSync(at(), 0o555);
      assertRefuses(() => save(2, at(name)), m.FileError, /cannot be replaced in one step/);
      fs.chmodSync(at(), 0o755);
    });
    assert.deepEqual([stepIn(at(name)), fs.readdirSync(at())], [1, before]);
  });

  test(`${name}: the mode and the owner stay, also under Node's permission model`, () => {
    const at = scratch();
    save(1, at(name));
    const access = () =>
      fs.readdirSync(at()).map((file) => ["mode", "uid", "gid"].map((key) => fs.statSync(at(file))[key]));
    for (const file of fs.readdirSync(at())) {
      fs.chmodSync(at(file), 0o662);
      if (isRoot) fs.chownSync(at(file), NOBODY, NOBODY - 1);
    }
    const before = access();
    save(2, at(name));
    assert.deepEqual(access(), before);
    const flag = process.allowedNodeEnvironmentFlags.has("--permission") ? "--permission" : "--experimental-permission";
    const script = `import * as m from "margay"; m.save({ x: m.tensor(3) }, ${JSON.stringify(at(name))});`;
    runScript(script, [flag, "--no-warnings", "--allow-fs-read=*", `--allow-fs-write=${at()}/*`]);
    assert.deepEqual([stepIn(at(name)), access()], [3, before]);
  });
}

test("a pipe is written, and stays one", () => {
  const [path, arrived] = [scratch()("pipe"), Buffer.alloc(1000)];
  execFileSync("mkfifo", [path]);
  const reader = fs.openSync(path, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
  save(1, path);
  assert.deepEqual([stepIn(arrived.subarray(0, fs.readSync(reader, arrived))), fs.statSync(path).isFIFO()], [1, true]);
  fs.closeSync(reader);
});

test("a file that Windows holds for a moment is waited for, and other systems' refusals are final", () => {
  const at = scratch();
  const outcomes = runScript(`import fs from "node:fs";
    const rename = fs.renameSync, codes = [];
    fs.renameSync = (...paths) => {
      if (codes.length === 0) return rename(...paths);
      throw Object.assign(new Error("the file is held"), { code: codes.pop() });
    };
    const m = await import("margay");
    for (const [step, value] of ["win32", "linux"].entries()) {
      Object.defineProperty(process, "platform", { value });
      codes.push("EPERM", "EBUSY", "EACCES");
      try { m.save({ x: m.tensor(step) }, ${JSON.stringify(at("run.npz"))}); } catch (error) { console.log(error.name); }
    }`);
  assert.deepEqual([outcomes, stepIn(at("run.npz")), fs.readdirSync(at())], ["FileError\n", 0, ["run.npz"]]);
});
