// A load gives one version of a checkpoint or a `FileError`, and a save harms no other checkpoint.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { basename } from "node:path";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";
import { loadBesideSaves, WRITERS } from "../../support/racing-saves.mjs";
import { scratch, withServer } from "./support.mjs";

const stateAt = (step) => ({ first: m.full([9], step), second: m.full([9], step) });
const saveShards = (step, path) => m.save(stateAt(step), path, { maxShardBytes: 1 });
const stepsOf = ({ first, second }) => [first.get(0), second.get(0)];
/** Options that run `action` between a load's two tensors. */
const midway = (action) => ({
  transform(tensor, name) {
    if (name === "first") action();
    return tensor;
  },
});

for (const [name, writer] of Object.entries(WRITERS))
  test(`loads of ${name} beside a saving process never mix two saves`, () =>
    loadBesideSaves(scratch()(name), writer, 40));

test("a file that is overwritten during a load is refused, even if its mtime is put back", async () => {
  const path = scratch()("run.safetensors");
  const overwrite = (step) => {
    fs.writeFileSync(path, m.save(stateAt(step)));
    fs.utimesSync(path, 1000, 1000);
  };
  overwrite(1);
  assertRefuses(
    () =>
      m.load(
        path,
        midway(() => overwrite(2)),
      ),
    m.FileError,
    /changed while it was being read/,
  );
  await assert.rejects(
    m.loadFrom(
      path,
      midway(() => overwrite(3)),
    ),
    /changed while it was being read/,
  );
});

test("a file that is replaced, renamed, linked or deleted during a load gives the version that was opened", () => {
  const path = scratch()("run.safetensors");
  for (const action of [
    () => m.save(stateAt(2), path),
    () => fs.renameSync(path, `${path}.best`),
    () => fs.linkSync(path, `${path}.kept`),
    () => fs.rmSync(path),
  ]) {
    m.save(stateAt(1), path);
    assert.deepEqual(stepsOf(m.load(path, midway(action))), [1, 1]);
  }
});

test("shards that another program replaces under the same names during a load are refused", () => {
  const at = scratch();
  const write = (step) => {
    for (const [name, tensor] of Object.entries(stateAt(step))) m.save({ [name]: tensor }, at(name));
  };
  write(1);
  fs.writeFileSync(at("index.json"), JSON.stringify({ weight_map: { first: "first", second: "second" } }));
  assertRefuses(
    () =>
      m.load(
        at("index.json"),
        midway(() => write(2)),
      ),
    m.FileError,
    /second: the file changed/,
  );
});

test("no save reuses a shard's name, even in an emptied folder, so a download cannot mix two either", async () => {
  const at = scratch();
  const path = at("run.index.json");
  const startOver = () => {
    for (const name of fs.readdirSync(at())) fs.rmSync(at(name));
    saveShards(2, path);
  };
  const serve = ({ url }, response) =>
    fs.readFile(at(basename(url)), (error, bytes) => response.writeHead(error ? 404 : 200).end(bytes));
  saveShards(1, path);
  await withServer(serve, (url) => assert.rejects(m.loadFrom(`${url}/run.index.json`, midway(startOver)), /404/));
});

test("an index that was renamed or copied keeps its shards, until a save replaces the last that names them", () => {
  const at = scratch();
  const [path, best, copy] = ["run.index.json", "best.index.json", "copy.json"].map(at);
  saveShards(1, path);
  fs.renameSync(path, best);
  saveShards(2, path);
  fs.copyFileSync(path, copy);
  for (const step of [3, 4]) saveShards(step, path);
  assert.deepEqual(
    [best, copy, path].flatMap((index) => stepsOf(m.load(index))),
    [1, 1, 2, 2, 4, 4],
  );
  saveShards(5, best);
  assert.equal(fs.readdirSync(at()).length, 9);
});

test("a save deletes nothing but shards, whatever the index that it replaces names", () => {
  const at = scratch();
  fs.mkdirSync(at("run"));
  const files = ["run/base.safetensors", "outside-00001-of-00001.safetensors"].map(at);
  for (const file of files) m.save(stateAt(1), file);
  const map = { first: "base.safetensors", second: "../outside-00001-of-00001.safetensors" };
  fs.writeFileSync(at("run/run.index.json"), JSON.stringify({ weight_map: map }));
  saveShards(2, at("run/run.index.json"));
  assert.deepEqual(
    files.flatMap((file) => stepsOf(m.load(file))),
    [1, 1, 1, 1],
  );
});
