import assert from "node:assert/strict";
import {
  chmodSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";
import { describe, scratch } from "./support.mjs";

const NUMPY = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64".split(" ");
const OTHERS = "bfloat16 float8_e4m3fn float8_e3m4 float6_e2m3fn float4_e2m1fn int4 uint2 int1".split(" ");

/** Whole tensors, views, a scalar and an empty one of each dtype. */
function samples(dtypes) {
  const entries = dtypes.flatMap((dtype) => {
    const x = m.arange(12).reshape([3, 4]).cast(dtype);
    const views = [x, x.t(), x.select(0, 1).narrow(0, 0, 3), x.select(0, 1).select(0, 1), x.narrow(0, 0, 0)];
    return views.map((view, at) => [`${dtype}.${at}`, view]);
  });
  return Object.fromEntries(entries);
}

test("safetensors keeps every dtype and view, aligned, with its metadata", () => {
  const [at, tensors, metadata] = [scratch(), samples([...NUMPY, ...OTHERS]), { é: "😀\n" }];
  m.save(tensors, at("all.bin"), { metadata });
  assert.deepEqual(describe(m.load(at("all.bin"))), describe(tensors));
  assert.deepEqual(m.inspectFile(at("all.bin")).metadata, metadata);
  const file = readFileSync(at("all.bin"));
  assert.deepEqual(m.save(tensors, { metadata }), new Uint8Array(file));
  const length = file.readUint32LE(0);
  assert.equal(length % 8, 0);
  for (const { dtype = "", data_offsets: offsets } of Object.values(JSON.parse(file.subarray(8, 8 + length)))) {
    const bits = /^B?[FIU](16|32|64)$/.exec(dtype)?.[1];
    if (bits !== undefined) assert.equal(offsets[0] % (bits / 8), 0);
  }
});

test("NumPy's dtypes are written under safetensors' own names, with no notes", () => {
  const file = Buffer.from(m.save(Object.fromEntries(NUMPY.map((dtype) => [dtype, m.ones([4], dtype)]))));
  const header = JSON.parse(file.subarray(8, 8 + file.readUint32LE(0)));
  assert.equal(NUMPY.map((dtype) => header[dtype].dtype).join(" "), "BOOL U8 U16 U32 U64 I8 I16 I32 I64 F16 F32 F64");
  assert.equal(header.__metadata__, undefined);
});

test("npy and npz keep NumPy's dtypes", () => {
  const [at, tensors] = [scratch(), { ...samples(NUMPY), large: m.arange(700_000) }];
  for (const compress of [false, true]) {
    m.save(tensors, at(`${compress}.npz`), { compress });
    assert.deepEqual(describe(m.load(at(`${compress}.npz`))), describe(tensors));
  }
  assert.ok(statSync(at("true.npz")).size < statSync(at("false.npz")).size / 2);
  for (const tensor of Object.values(samples(NUMPY))) {
    assert.deepEqual(describe(m.load(m.save(tensor, { format: "npy" }))), describe({ arr_0: tensor }));
  }
  assert.deepEqual(Object.keys(m.load(m.save([m.ones([1]), m.ones([2])], { format: "npz" }))), ["arr_0", "arr_1"]);
  assert.deepEqual(m.load(m.save({}, { format: "npz" })), {});
});

test("shards load through their index, and saving again leaves only the new ones", () => {
  const at = scratch();
  const path = at("model.safetensors.index.json");
  const tensors = { a: m.ones([10]), b: m.arange(5), c: m.ones([100]), d: m.ones([3], "int4") };
  m.save({ ...tensors, step: 4 }, path, { maxShardBytes: 80, metadata: { format: "pt" } });
  const index = JSON.parse(readFileSync(path));
  const [prefix] = /^model~[a-f\d]{12}/.exec(index.weight_map.a);
  const names = [1, 2, 3].map((number) => `${prefix}-0000${number}-of-00003.safetensors`);
  assert.deepEqual(index.weight_map, { a: names[0], b: names[0], c: names[1], d: names[2] });
  const { step, ...loaded } = m.load(path);
  assert.deepEqual([step, describe(loaded)], [4, describe(tensors)]);
  const { metadata, tensors: listed } = m.inspectFile(path);
  assert.deepEqual([metadata, Object.keys(listed).sort()], [{ format: "pt", total_size: 482 }, ["a", "b", "c", "d"]]);

  writeFileSync(at("other-00001-of-00001.safetensors"), "");
  m.save({ e: m.ones([2]) }, path);
  assert.deepEqual(m.load(path).e.val(), [1, 1]);
  const { e: shard } = JSON.parse(readFileSync(path)).weight_map;
  assert.deepEqual(readdirSync(at()).sort(), [
    "model.safetensors.index.json",
    shard,
    "other-00001-of-00001.safetensors",
  ]);
  rmSync(at(shard));
  assertRefuses(() => m.load(path), m.FileError, /-00001-of-00001.safetensors.*ENOENT/);
});

test("an index may name only shards under its folder, which hold what it says", () => {
  const at = scratch();
  mkdirSync(at("model"));
  for (const name of ["outside.safetensors", "model/a.safetensors"]) m.save({ x: m.ones([1]) }, at(name));
  const load = (map) => {
    writeFileSync(at("model/index.json"), JSON.stringify({ weight_map: map }));
    return m.load(at("model/index.json"));
  };
  assert.equal(load({ x: "a.safetensors" }).x.item(), 1);
  for (const x of ["../outside.safetensors", "..\\outside.safetensors", at("outside.safetensors"), "", 3]) {
    assertRefuses(() => load({ x }), m.FileError, /not a file in the index's folder/);
  }
  assertRefuses(() => load({ y: "a.safetensors" }), m.FileError, /tensor "y" here, but it is missing/);
  assertRefuses(() => load({ x: "index.json" }), m.FileError, /a shard must be safetensors/);
});

test("a save that fails midway leaves the old file, and nothing else", () => {
  const [at, gone] = [scratch(), m.ones([2])];
  gone.dispose();
  for (const [name, options] of [["a.safetensors"], ["a.npz"], ["b.index.json", { maxShardBytes: 4 }]]) {
    m.save({ x: m.ones([1]) }, at(name), options);
    const before = readdirSync(at());
    assertRefuses(() => m.save({ x: m.zeros([9]), gone }, at(name), options), m.DisposedError, /^save: /);
    assert.deepEqual([m.load(at(name)).x.val(), readdirSync(at())], [[1], before]);
  }
});

test("saving over a file keeps its permissions, and a link to it", () => {
  const at = scratch();
  m.save(m.ones([1]), at("run.npy"));
  chmodSync(at("run.npy"), 0o600);
  symlinkSync("run.npy", at("latest.npy"));
  m.save(m.zeros([1]), at("latest.npy"));
  assert.equal(m.load(at("run.npy")).arr_0.item(), 0);
  assert.deepEqual([statSync(at("run.npy")).mode & 0o777, lstatSync(at("latest.npy")).isSymbolicLink()], [0o600, true]);
});

test("the option format overrules a path's ending", () => {
  const at = scratch();
  m.save(m.ones([1]), at("run.ckpt"), { format: "safetensors" });
  assert.equal(m.inspectFile(at("run.ckpt")).format, "safetensors");
});

test("what cannot be saved is refused", () => {
  const [at, x, cyclic] = [scratch(), m.ones([1]), {}];
  cyclic.self = cyclic;
  const cases = [
    [[3, at("a")], /expected a tensor, or an array or object/],
    [[{ x }, 3], /expected a path/],
    [[{ x }, { format: "gguf" }], /not "gguf"/],
    ...["a.gguf", "a.pt", "A.PTH", "a.onnx", "a.ckpt", "a.h5", "a.json", "a.npz.gz"].map((name) => [
      [{ x }, at(name)],
      /stands for a format that margay does not write/,
    ]),
    [[{ x }, at("pytorch_model.bin")], /"pytorch_model.bin"/],
    [[{ x }, at("pytorch_model.bin.index.json")], /"pytorch_model.bin"/],
    [[{ x: { stateDict: async () => ({}) } }], /must be synchronous.*await stateDict/],
    [[{ x, y: x }, at("a.npy")], /one tensor, not 2/],
    [[{ x, step: 1 }, at("a.npz")], /only tensors by name/],
    [[{ x }, at("a.npz"), { metadata: {} }], /only safetensors has metadata/],
    [[{ x }, { metadata: { step: 1 } }], /object of strings/],
    [[{ x }, { metadata: { margay: "" } }], /reserved/],
    [[{ x }, { compress: true }], /only npz/],
    [[{ x }, at("a"), { maxShardBytes: 1 }], /path of an index/],
    [[{ __metadata__: x }], /__metadata__/],
    [[{ "a.b": x, a: { b: x } }], /both be named "a.b"/],
    [[{ a: [new Map()] }], /"a.0" is an object \(Map\)/],
    [[cyclic], /holds itself/],
  ];
  for (const [args, pattern] of cases) assertRefuses(() => m.save(...args), m.ValueError, pattern);
  assertRefuses(() => m.save(x.cast("bfloat16"), at("a.npy")), m.DTypeError, /NumPy has no bfloat16/);
  assertRefuses(() => m.save(x, at("absent/a.npy")), m.FileError, /cannot be written.*ENOENT/);
  assertRefuses(() => m.save(x, at()), m.FileError, /not a regular file/);
  assert.deepEqual(readdirSync(at()), []);
});
