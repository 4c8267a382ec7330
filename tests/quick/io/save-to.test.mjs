// `saveTo` with tensors on the CPU. `tests/full/webgpu/saving.mjs` has those on the GPU.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { open } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import * as m from "margay";

const folder = mkdtempSync(join(tmpdir(), "margay-"));
after(() => rmSync(folder, { recursive: true }));

/** A slow stream that keeps what it is given. */
function collector() {
  const seen = { pieces: [], isClosed: false };
  const write = async (piece) => void seen.pieces.push(await piece);
  return [new WritableStream({ write, close: () => Object.assign(seen, { isClosed: true }) }), seen];
}

test("every kind of target gets the bytes of save, as the state was at the call", async () => {
  const state = { model: new m.nn.Linear(1500, 1500), epoch: 3 };
  const expected = Buffer.from(m.save(state));
  const [[stream, seen], [path, opened]] = [collector(), ["a", "b"].map((name) => join(folder, name))];
  const handle = await open(opened, "w");
  const saves = [m.saveTo(state), ...[path, stream, handle].map((target) => m.saveTo(state, target))];
  m.noGrad(() => state.model.weight.zero_());
  const [bytes] = await Promise.all(saves);
  await handle.close();
  for (const found of [bytes, readFileSync(path), Buffer.concat(seen.pieces), readFileSync(opened)])
    assert.ok(expected.equals(found));
  assert.ok(seen.isClosed);
});

test("a file handle's name picks the format, and it is not opened for a state that is refused", async () => {
  const [[stream, seen], x] = [collector(), m.arange(3)];
  let opened = 0;
  const named = (name) => ({ name, createWritable: async () => ++opened && stream });
  await assert.rejects(m.saveTo({ x, y: x }, named("x.npy")), /saveTo: npy holds one tensor/);
  await assert.rejects(m.saveTo({ x }, named("x.safetensors.index.json")), /saveTo: shards .* need a path/);
  await m.saveTo(x, named("x.npy"));
  assert.ok(opened === 1 && Buffer.concat(seen.pieces).equals(m.save(x, { format: "npy" })));
});

test("a target that fails, or is none, is a clear error", async () => {
  const x = m.ones([2]);
  const full = new WritableStream({ write: () => Promise.reject(new Error("no space")) });
  await assert.rejects(m.saveTo(x, full), {
    name: "FileError",
    message: /saveTo: the target cannot be written: no space/,
  });
  await assert.rejects(m.saveTo(x, join(folder, "missing", "x")), m.FileError);
  await assert.rejects(m.saveTo(x, 7), /saveTo: expected a path, a WritableStream or a file handle, not 7/);
  await assert.rejects(m.saveTo(x, collector()[0], { maxShardBytes: 8 }), /needs the path of an index/);
});

test("cpuAsync gives a CPU tensor itself, even out of tidy", async () => {
  const x = m.ones([2]);
  assert.equal(await x.cpuAsync(), x);
  assert.deepEqual((await m.tidy(() => x.add(1).cpuAsync())).val(), [2, 2]);
});
