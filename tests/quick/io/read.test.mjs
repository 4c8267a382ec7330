import assert from "node:assert/strict";
import { closeSync, openSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";
import {
  assertHolds,
  f32Entry,
  ggufFile,
  ggufText,
  joined,
  npyFile,
  STORED,
  safetensorsFile,
  scratch,
  stored,
  streamOf,
  u32,
  u64,
} from "./support.mjs";

const at = scratch();
const pair = Float32Array.of(1.5, -2);

for (const [name, expected] of Object.entries(JSON.parse(stored("expected.json")))) {
  test(`${name}, which Python wrote, loads`, () => assertHolds(join(STORED, name), expected));
}

test("the content tells the format, whatever the name", () => {
  writeFileSync(at("weights.npz"), stored("v2.gguf"));
  assert.equal(m.inspectFile(pathToFileURL(at("weights.npz"))).format, "gguf");
  // The low byte of these headers' lengths is "{", "<" and the first of a pickle.
  for (const length of [0x7b, 0x613c, 0x480]) {
    const file = safetensorsFile(JSON.stringify({ x: f32Entry([2], 0, 8) }).padEnd(length), pair);
    assert.deepEqual(m.load(file).x.val(), [1.5, -2]);
  }
});

test("a .npy header loads in any spelling", () => {
  const headers = [
    "{'descr':'<f4','fortran_order':False,'shape':(2,)}",
    '{"shape": (2L,), "fortran_order": True, "descr": "=f4",}\n',
    "{u'descr': u'|f4', u'fortran_order': False, u'shape': (2L, ),\r\n}",
    "{ 'descr' : 'float32' ,\t'fortran_order' : False , 'shape' : ( 2 , ) , }",
    `{'descr': '<f', 'fortran_order': False, 'shape': (2,), }${" ".repeat(5000)}\n`,
  ];
  for (const header of headers) {
    for (const version of [1, 2, 3]) assert.deepEqual(m.load(npyFile(header, pair, version)).arr_0.val(), [1.5, -2]);
  }
});

test("safetensors loads unaligned, in any order, with escapes and fields that it does not know", () => {
  const header = ` {"__metadata__": null, "\\u00e9\\ud83d\\ude00\\/": {"data_offsets": [1, 9], "x": {"y": [1.5e3, null]},
    "shape": [2], "dtype": "F32"}, "flag": {"dtype": "BOOL", "shape": [], "data_offsets": [0, 1]}}  `;
  const { "é😀/": x, flag } = m.load(safetensorsFile(header, [Uint8Array.of(7), pair]));
  assert.deepEqual(x.mul(2).val(), [3, -4]);
  assert.equal(flag.cast("int32").item(), 1);
  assert.deepEqual(m.load(safetensorsFile({})), {});
});

test("names such as __proto__ are only names", () => {
  const header = `{"__proto__": ${JSON.stringify(f32Entry([2], 0, 8))}, "__metadata__": {"__proto__": "a"}}`;
  const file = safetensorsFile(header, pair);
  for (const result of [m.load(file), m.load(m.save(m.load(file)))]) {
    assert.deepEqual(Object.keys(result), ["__proto__"]);
    assert.equal(Object.getPrototypeOf(result), Object.prototype);
  }
  assert.deepEqual(Object.entries(m.inspectFile(file).metadata), [["__proto__", "a"]]);
});

test("GGUF takes any valid alignment, a large vocabulary, wide integers and tokens that are not UTF-8", () => {
  const tokens = Array.from({ length: 20_000 }, (_, id) => `token ${id}`);
  for (const alignment of [1, 24, 4096]) {
    const keys = [
      ["general.alignment", 4, u32(alignment)],
      ["tokens", 9, [u32(8), u64(tokens.length), tokens.map(ggufText)]],
      ["wide", 9, [u32(11), u64(2), u64(2n ** 63n), u64(2n ** 53n + 1n)]],
      ["half", 8, [u64(2), Uint8Array.of(0x61, 0xc3)]],
    ];
    const file = ggufFile({
      keys,
      tensors: [["x", [1, 2], 0, alignment]],
      data: [Buffer.alloc(alignment), pair],
      alignment,
    });
    const { metadata } = m.inspectFile(file);
    assert.deepEqual(
      [metadata.tokens, metadata.wide, metadata.half],
      [tokens, [-(2n ** 63n), 2n ** 53n + 1n], "a\ufffd"],
    );
    assert.deepEqual(m.load(file).x.val(), [[1.5], [-2]]);
  }
});

test("a tensor past 4 GiB into a file loads, and one that is left out is not read", () => {
  const far = 5 * 2 ** 30;
  const heads = {
    "far.safetensors": safetensorsFile({ hole: f32Entry([far / 4], 0, far), x: f32Entry([2], far, far + 8) }),
    "far.gguf": ggufFile({
      tensors: [
        ["hole", [far / 4], 0, 0],
        ["x", [2], 0, far],
      ],
    }),
  };
  for (const [name, head] of Object.entries(heads)) {
    // The file is sparse.
    const descriptor = openSync(at(name), "w");
    writeSync(descriptor, head);
    writeSync(descriptor, joined(pair), 0, 8, head.length + far);
    closeSync(descriptor);
    assert.equal(m.inspectFile(at(name)).tensors.hole.bytes, far);
    assert.deepEqual(m.load(at(name), { filter: (key) => key === "x" }).x.val(), [1.5, -2]);
    assertRefuses(() => m.load(at(name)), m.OutOfMemoryError, /"hole" takes 5368709120 bytes/);
  }
});

test("the hooks see the header first, and only what transform returns stays in memory", () => {
  const file = m.save({ a: m.ones([100, 100]), b: m.ones([100, 100]), c: m.ones([3]) }, { metadata: { k: "v" } });
  const [calls, before] = [[], m.memory().live];
  const result = m.load(file, {
    device: "cpu",
    onHeader: ({ metadata, tensors }) => calls.push([metadata, tensors.c]),
    filter: (_, { shape }) => shape.length === 2,
    transform(tensor, name) {
      calls.push(name);
      return name === "a" ? tensor.mul(2).cast("float16") : tensor.t();
    },
  });
  assert.deepEqual(calls, [[{ k: "v" }, { dtype: "float32", shape: [3], bytes: 12 }], "a", "b"]);
  assert.equal(m.memory({ collect: false }).live - before, 60_000);
  assert.deepEqual(
    Object.values(result).map((tensor) => tensor.sum().item()),
    [20_000, 10_000],
  );
});

test("a hook that throws stops the load with its own error, and frees what was read", () => {
  const file = m.save({ a: m.ones([5000]), b: m.ones([5000]) });
  const [before, error] = [m.memory().live, new RangeError("mine")];
  const transform = (tensor, name) => (name === "a" ? tensor : assert.fail(error));
  assert.throws(
    () => m.load(file, { transform }),
    (thrown) => thrown === error,
  );
  assert.equal(m.memory({ collect: false }).live, before);
});

test("wrong arguments are refused", () => {
  const file = stored("v1.npy");
  assertRefuses(() => m.load(7), m.ValueError, /^load: expected a path or bytes, not 7/);
  const gone = new DataView(new ArrayBuffer(8));
  structuredClone(gone.buffer, { transfer: [gone.buffer] });
  assertRefuses(() => m.load(gone), m.ValueError, /detached/);
  assertRefuses(() => m.load("http://127.0.0.1/x"), m.ValueError, /loadFrom/);
  assertRefuses(() => m.load(file, { onProgress() {} }), m.ValueError, /no option "onProgress"/);
  assertRefuses(() => m.load(file, { filter: 1 }), m.ValueError, /filter must be a function/);
  assertRefuses(() => m.load(file, { maxBytes: NaN }), m.ValueError, /maxBytes/);
  assertRefuses(() => m.load(file, { device: "tpu" }), m.ValueError, /tpu/);
  assertRefuses(() => m.load(file, { transform() {} }), m.ValueError, /must return a tensor, not undefined/);
});

test("safetensors' 6-bit floats lie four in three bytes, low bits first", async () => {
  const fileOf = (dtype, shape, data) =>
    safetensorsFile({ x: { dtype, shape, data_offsets: [0, data.length] } }, [data]);
  // The codes 1, 8, 31 and 44.
  const four = Buffer.of(0b00_000001, 0b1111_0010, 0b101100_01);
  assert.deepEqual(m.load(fileOf("F6_E2M3", [4], four)).x.val(), [0.125, 1, 7.5, -1.5]);
  assert.deepEqual(
    m
      .load(fileOf("F6_E3M2", [2, 2], four))
      .x.flatten()
      .val(),
    [0.0625, 0.5, 28, -1],
  );
  assert.throws(() => m.load(fileOf("F6_E2M3", [3], four)), m.FileError);

  const codes = Uint8Array.from({ length: 200_004 }, (_, at) => (at * at + (at >> 9)) % 61);
  const packed = Buffer.alloc(0.75 * codes.length);
  for (let at = 0; at < codes.length; at += 4)
    packed.writeUintLE(
      codes.subarray(at, at + 4).reduceRight((word, code) => 64 * word + code),
      0.75 * at,
      3,
    );
  const file = fileOf("F6_E2M3", [codes.length], packed);
  for (const { x } of [m.load(file), await m.loadFrom(streamOf(file, 10_007))]) assert.deepEqual(x.toBytes(), codes);
  assert.deepEqual(m.load(m.save(m.load(file))).x.toBytes(), codes);
});

test("a load's callbacks must not be async", async () => {
  const file = m.save({ x: m.ones([1]) });
  for (const option of ["filter", "transform", "onHeader"]) {
    const [options, message] = [{ [option]: async () => false }, new RegExp(`synchronous.*await what ${option} needs`)];
    assert.throws(() => m.load(file, options), message);
    await assert.rejects(m.loadFrom(file, options), message);
  }
});
