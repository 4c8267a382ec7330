// Files from `torch.save`, which `make-pytorch-files.py` wrote, and the way back.
import assert from "node:assert/strict";
import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";
import { describe, joined, STORED, scratch, stored, streamOf } from "./support.mjs";

const { nn } = m;
const pathOf = (name) => join(STORED, "pytorch", name);
const bytesOf = (name) => stored(`pytorch/${name}`);
const expected = JSON.parse(bytesOf("expected.json"));
const CHECKPOINTS = ["", "-legacy", "-protocol-5", "-legacy-protocol-4", "-unchecked"].map(
  (end) => `checkpoint${end}.pt`,
);

test("every dtype and view arrives as PyTorch had it, in its order, by every way in", async () => {
  for (const name of ["tensors.pt", "tensors-legacy.pt", ...CHECKPOINTS]) {
    const [wanted, bytes] = [expected[name.match(/\w+/)[0]], bytesOf(name)];
    const results = [m.load(pathOf(name)), await m.loadFrom(new Blob([bytes])), await m.loadFrom(streamOf(bytes, 13))];
    results.push(m.load(bytes, { transform: (tensor) => tensor }));
    for (const result of results) assert.deepEqual(Object.entries(describe(result)), Object.entries(wanted), name);
    const { format, tensors } = m.inspectFile(bytes);
    assert.equal(format, "pytorch");
    for (const [key, { dtype, shape }] of Object.entries(tensors))
      assert.ok(wanted[key].startsWith(`${dtype} [${shape.join(", ")}]`));
  }
  assert.deepEqual(m.load(pathOf("lone.pt")).arr_0.val(), [0, 1, 2]);
  assert.deepEqual(Object.keys(m.load(pathOf("list.pt"))), ["arr_0", "arr_1"]);
});

test("views share their storage, but a transform that writes changes each tensor once", () => {
  const filter = (name) => ["base", "tied", "turned", "part"].includes(name);
  const { base, tied, turned, part } = m.load(pathOf("tensors.pt"), { filter, maxBytes: 48 });
  const doubled = m.load(pathOf("tensors.pt"), { filter, transform: (tensor) => tensor.mul_(2) });
  for (const [name, tensor] of Object.entries({ base, tied, turned, part }))
    assert.deepEqual(doubled[name].val(), tensor.mul(2).val());
  assert.deepEqual([turned.strides, part.strides, part.offset], [[1, 4], [4, 2], 4]);
  base.fill_(7);
  base.dispose();
  for (const view of [tied, turned, part]) assert.ok(view.eq(7).all().item());
});

test("a checkpoint keeps its nesting and plain values, and resumes a model and its optimiser", () => {
  const plain = [null, true, -3, 2 ** 40, -(2n ** 70n), 0.5, Infinity, "é", Uint8Array.of(0, 255), Uint8Array.of()];
  plain.push(Uint8Array.of(97), [7], { real: 1, imag: 2 }, [2, 3], "torch.float16", "cuda:1", { 5: 2 }, { "1,a": 2 });
  for (const name of CHECKPOINTS) {
    const run = m.load(pathOf(name));
    assert.deepEqual([run.epoch, run.plain, run.history[0][1]], [3, plain, "first"]);
    assert.equal(run.model["0.weight"], run["model.0.weight"]);
    const model = new nn.Sequential(new nn.Linear(2, 2), new nn.BatchNorm1d(2));
    const optimizer = new m.Adam(model.parameters());
    model.loadStateDict(run.model);
    optimizer.loadStateDict(run.optimizer);
    assert.deepEqual(
      [model[1].numBatchesTracked.item(), optimizer.lr, optimizer.stateDict().state[0].step],
      [1, 0.125, 1],
    );
  }
});

test("the NumPy values, paths and arguments that training scripts save become plain values", () => {
  for (const name of ["notes.pt", "notes-legacy-protocol-5.pt"]) {
    const { args, log, scalars, arrays } = m.load(pathOf(name));
    assert.deepEqual([args, log], [{ lr: 1, out: "/runs/a", more: {} }, { a: [1] }]);
    assert.deepEqual(scalars, [0.1, 0.5, -3, 2n ** 63n, true, "f4"]);
    assert.equal(JSON.stringify(arrays), "[[[0,1,2],[3,4,5]],[[0,3],[1,4],[2,5]],[[0,2],[3,5]],7,[[],[]]]");
  }
});

test("an index leads to shards from torch.save", () => {
  const at = scratch();
  copyFileSync(pathOf("tensors-legacy.pt"), at("a.bin"));
  copyFileSync(pathOf("checkpoint.pt"), at("b.bin"));
  writeFileSync(
    at("pytorch_model.bin.index.json"),
    JSON.stringify({ weight_map: { part: "a.bin", "model.0.bias": "b.bin" } }),
  );
  assert.deepEqual(describe(m.load(at("pytorch_model.bin.index.json"))), {
    part: expected.tensors.part,
    "model.0.bias": expected.checkpoint["model.0.bias"],
  });
});

const latin1 = (text) => Buffer.from(text, "latin1");
/** A legacy file around the instructions of a pickle. */
const legacyFile = (body) =>
  latin1(`\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19.\x80\x02M\xe9\x03.\x80\x02}.\x80\x02${body}.\x80\x02].`);
const refuses = (file, pattern) => assertRefuses(() => m.load(file), m.FileError, pattern);

test("a name outside the list is refused with that name, however the pickle spells it", () => {
  refuses(pathOf("module.pt"), /names "torch.nn.modules.linear.Linear".*state_dict\(\)/);
  refuses(pathOf("objects.pt"), /numpy.dtype "O8"/);
  refuses(legacyFile("cnumpy\nload\n"), /names "numpy.load"/);
  refuses(latin1("\x80\x02cposix\nsystem\n)R."), /names "posix.system"/);
  refuses(legacyFile("\x8c\x02os\x8c\x06system\x93"), /names "os.system"/);
  refuses(legacyFile("(ios\npopen\n"), /names "os.popen"/);
  refuses(legacyFile("c__builtin__\neval\n"), /names "builtins.eval"/);
  refuses(legacyFile("c__torch__\nNet\n"), /TorchScript/);
  refuses(latin1("\x80\x02}q\0K\x01K\x02s."), /torch.save did not write/);
  assertRefuses(() => m.load(pathOf("lacking.pt")), m.DTypeError, /"half" has dtype complex32/);
  assert.deepEqual(m.load(pathOf("lacking.pt"), { filter: (name) => name !== "half" }).plain.val(), [1]);
});

test("a file that is cut short or changed is refused", async () => {
  for (const name of ["tensors.pt", "tensors-legacy.pt"]) {
    const bytes = bytesOf(name);
    for (const end of [20, 700, bytes.length - 1]) {
      refuses(bytes.subarray(0, end), /truncated/);
      await assert.rejects(m.loadFrom(streamOf(bytes.subarray(0, end), 99)), /truncated/);
    }
  }
  const [zip, legacy] = [bytesOf("checkpoint.pt"), bytesOf("checkpoint-legacy.pt")];
  zip[zip.indexOf("first")] ^= 1;
  refuses(zip, /checksum/);
  refuses(joined(legacy.subarray(0, -60), Buffer.of(1), legacy.subarray(-60)), /does not start with its size/);
});

test("a small pickle cannot ask for much work", () => {
  const dtype = "cnumpy\ndtype\n\x8c\x02f4\x85R)b";
  const emptyRows = `cnumpy.core.numeric\n_frombuffer\n(C\0${dtype}J\xff\xff\xff\x7fK\0\x86\x8c\x01CtR`;
  refuses(legacyFile(emptyRows), /values in NumPy arrays/);
  refuses(legacyFile("]q\0h\0a"), /holds itself/);
  refuses(legacyFile(`N${"q\0h\0\x86".repeat(40)}`), /limit of 4000000 values/);
  refuses(legacyFile(`cbuiltins\nset\nq\0](${"N".repeat(1e5)}e\x85q\x01${"h\0h\x01R".repeat(1e4)}`), /instructions/);
  refuses(legacyFile(`}(K\x01N\x8c\x011Nu`), /two keys that read "1"/);
  assert.equal(Object.getPrototypeOf(m.load(legacyFile("}\x8c\x09__proto__}s"))), Object.prototype);
});

test("a saved module has PyTorch's keys for built-in layers, and its own for its fields", () => {
  const layers = () =>
    new nn.ModuleList([
      new nn.BatchNorm2d(2),
      new nn.InstanceNorm1d(2, { trackRunningStats: true }),
      new nn.LSTM(2, 3, 2, { bidirectional: true, projSize: 1 }),
      new nn.GRUCell(2, 2),
      new nn.MultiheadAttention(2, 1, { addBiasKv: true, kdim: 3 }),
      new nn.Transformer(2, 1, 1, 1, 2),
      new nn.BCEWithLogitsLoss(m.ones([2]), { posWeight: m.ones([2]) }),
    ]);
  const [model, other] = [layers(), layers()];
  const saved = m.load(m.save(model));
  assert.deepEqual(Object.fromEntries(Object.entries(saved).map(([key, { shape }]) => [key, shape])), expected.keys);
  other.loadStateDict(saved);
  assert.deepEqual(describe(other.stateDict()), describe(model.stateDict()));

  class Scaled extends nn.BatchNorm1d {
    outScale = new nn.Parameter(m.ones([1]));
  }
  class Own extends nn.Module {
    runningMean = new nn.Parameter(m.ones([1]));
    selfAttn = new Scaled(1, { affine: false });
  }
  const keys = ["running_mean", "running_var", "num_batches_tracked", "outScale"].map((key) => `selfAttn.${key}`);
  assert.deepEqual(Object.keys(new Own().stateDict({ spelling: "pytorch" })), ["runningMean", ...keys]);
  assertRefuses(() => model.stateDict({ spelling: "jax" }), m.ValueError, /spelling/);
});

test("a module's tied weights are stored once, and load under each key", async () => {
  const model = new nn.Sequential(new nn.Embedding(64, 32), new nn.Linear(32, 32), new nn.Linear(32, 64, false));
  model[2].weight = model[0].weight;
  const [file, at] = [m.save(model), scratch()];
  assert.ok(file.length < 4 * (64 * 32 + 33 * 32) + 500);
  assert.ok(m.save(model.stateDict()).length > 4 * (2 * 64 * 32 + 33 * 32));
  m.save({ model, epoch: 1 }, at("run.index.json"), { maxShardBytes: 100 });
  const results = [m.load(file), await m.loadFrom(streamOf(file, 999)), m.load(at("run.index.json")).model];
  for (const saved of results) {
    assert.deepEqual(describe(saved), describe(model.stateDict()));
    saved["0.weight"].zero_();
    assert.equal(saved["2.weight"].abs().sum().item(), 0);
  }
  assert.deepEqual(describe(m.load(m.save(model, { format: "npz" }))), describe(model.stateDict()));
  assert.deepEqual(Object.keys(m.load(file, { filter: (name) => name === "2.weight" })), ["2.weight"]);
  const tiedTo = (name) => latin1(Buffer.from(file).toString("latin1").replace('\\":\\"0.weight', `\\":\\"${name}`));
  refuses(tiedTo("9.weight"), /"2.weight" is tied to one that is missing/);
});
