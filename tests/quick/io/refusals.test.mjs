import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";
import {
  f32Entry,
  ggufFile,
  joined,
  npyFile,
  safetensorsFile,
  scratch,
  stored,
  streamOf,
  u32,
  u64,
} from "./support.mjs";

const at = scratch();
const zeros = (count) => Buffer.alloc(count);
const npy = (descr, shape, data) => npyFile(`{'descr': ${descr}, 'fortran_order': False, 'shape': ${shape}}`, data);
const noted = (notes, x = { dtype: "U8", shape: [4], data_offsets: [0, 4] }) =>
  safetensorsFile({ __metadata__: { margay: JSON.stringify(notes) }, x }, zeros(4));
const ggufTensors = (...tensors) => ggufFile({ tensors, data: zeros(128) });
const ggufKey = (...key) => ggufFile({ keys: [key] });

/** A copy of an archive with bytes replaced, at a distance from the last record of a kind. */
function patched(file, signature, distance, bytes) {
  const copy = Buffer.from(file);
  copy.set(bytes, copy.lastIndexOf(signature, undefined, "latin1") + distance);
  return copy;
}
const renamed = (file, from, to) => Buffer.from(Buffer.from(file).toString("latin1").replaceAll(from, to), "latin1");
const [DIRECTORY, END] = ["PK\x01\x02", "PK\x05\x06"];
const archive = m.save({ "data.x": m.ones([4]), "data.y": m.ones([4]) }, { format: "npz" });
const entry = JSON.stringify(f32Entry([0], 0, 0));

// biome-ignore format: a table
const CORRUPT = [
  [zeros(0), /is empty/],
  [joined("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 269060552\n"), /Git LFS pointer/],
  [joined("\ufeff\n<!DOCTYPE html><title>404</title>"), /HTML/],
  [joined('{"error": "Invalid credentials"}'), /JSON with no weight_map.*Invalid credentials/],
  [joined('{"weight_map": {"x": "a.saf'), /JSON is corrupt/],
  [joined('{"weight_map": {"x": "a.safetensors"}}'), /by its path or URL/],
  [gzipSync(stored("v1.npy")), /gzip/],
  [joined(Uint8Array.of(0x80, 2), "}q.ctorch"), /pickle/],
  [joined("Entry not found"), /not safetensors, GGUF, npy or npz/],

  [joined(u64(2n ** 64n - 1n), '{"x":'), /header of \d+ bytes is past the limit/],
  [joined(u64(2 ** 40), "{}"), /header of \d+ bytes is past the limit/],
  [joined(u64(5000), "{}"), /truncated: its header needs 5008 bytes, but it has 10/],
  [safetensorsFile('{"x": }'), /JSON is corrupt: expected { at its byte 6/],
  [safetensorsFile("{} x"), /expected the end/],
  [safetensorsFile('{"\\ud800": 1}'), /an escape/],
  [safetensorsFile(`{"x": {"y": ${"[".repeat(100_000)}`), /nested past the limit/],
  [safetensorsFile(`{"x": ${entry}, "x": ${entry}}`), /two tensors named "x"/],
  [safetensorsFile({ __metadata__: { k: 1 } }), /expected a string/],
  [safetensorsFile({ x: { dtype: "F32", shape: [] } }), /"x" must have one dtype, one shape and two data_offsets/],
  [safetensorsFile({ x: f32Entry([-1], 0, 4) }), /expected a size/],
  [safetensorsFile({ x: f32Entry([2], 0, 4) }, zeros(4)), /"x" has 2 elements of float32, but its offsets span 4/],
  [safetensorsFile({ x: f32Entry([2 ** 32, 2 ** 32], 0, 0) }), /shape of tensor "x" overflows/],
  [safetensorsFile({ x: f32Entry([0, 2 ** 40], 0, 0) }), /"x".*past the limit/],
  [safetensorsFile({ x: f32Entry(Array(65).fill(1), 0, 4) }, zeros(4)), /"x" has over 64 dims/],
  [safetensorsFile({ x: f32Entry([1], 4, 0) }, zeros(4)), /"x" run backwards/],
  [safetensorsFile({ x: f32Entry([2], 0, 8), y: f32Entry([2], 4, 12) }, zeros(12)), /"x" and "y" overlap/],
  [safetensorsFile({ x: f32Entry([2 ** 28], 0, 2 ** 30) }), /truncated, or an offset is out of range: tensor "x"/],
  [safetensorsFile({ x: f32Entry([1], 4, 8) }, zeros(8)), /gap before tensor "x"/],
  [safetensorsFile({ x: f32Entry([1], 0, 4) }, zeros(6)), /2 bytes follow the last tensor/],
  [safetensorsFile('{"x": {"dtype": "U8", "shape": [1], "data_offsets": [0], "data_offsets": [1]}}', zeros(1)), /two data_offsets/],
  [safetensorsFile('{"__metadata__": {"a": ""}, "__metadata__": {"b": ""}}'), /one __metadata__/],
  ...["01", "1.", "1e", "-", "+1", "nul", "NaN", "\f1"].map((word) => [safetensorsFile(`{"x": {"y": ${word}, ${entry.slice(1)}}`), /JSON is corrupt/]),
  [safetensorsFile(`{"x": ${entry.replace("[0]", "[00]")}}`), /JSON is corrupt/],
  ...["1", [], null, { version: 1, dtypes: "x" }].map((notes) => [noted(notes), /"margay" metadata is corrupt/]),
  [noted({ version: 1, dtypes: { x: { dtype: "int32", shape: [1] } } }, f32Entry([1], 0, 4)), /noted dtype/],
  [noted({ version: 3 }), /version is 3, but this release reads up to 2/],
  [noted({ version: 1, state: { y: ["tensor", "y"] } }), /needs tensor "y"/],
  [noted({ version: 1, state: { y: ["code", "1"] } }), /state is corrupt/],
  [noted({ version: 1, dtypes: { x: { dtype: "int4", shape: [9] } } }), /needs 5 bytes, not 4/],

  [ggufFile({ version: 1 }), /version 1 is not supported/],
  [ggufFile({ version: 3 << 24 }), /big-endian/],
  [ggufFile({ counts: [2n ** 63n, 0] }), /tensors, past the limit/],
  [ggufFile({ counts: [0, 2 ** 32] }), /metadata keys, past the limit/],
  [ggufFile({ counts: [400_000, 0] }), /truncated/],
  [ggufKey("k", 8, u64(2n ** 64n - 1n)), /past the limit/],
  [ggufKey("k", 9, [u32(0), u64(2 ** 40)]), /"k".*array items, past the limit/],
  [ggufKey("k", 9, Array(100).fill([u32(9), u64(1)])), /"k".*nested/],
  [ggufKey("k", 13, []), /"k".*no metadata type 13/],
  [ggufKey("k", 9, [u32(13), u64(0)]), /"k".*no metadata type 13/],
  [ggufKey("k", 7, Uint8Array.of(2)), /"k".*a bool is 2/],
  [ggufKey("general.alignment", 4, u32(0)), /general.alignment/],
  [ggufKey("general.alignment", 4, u32(12)), /general.alignment/],
  [ggufFile({ keys: [["k", 4, u32(1)], ["k", 4, u32(2)]] }), /two metadata keys named "k"/],
  [ggufTensors(["x", [1], 0, 4]), /"x" is not aligned to 32/],
  [ggufTensors(["x", [9], 0, 0], ["y", [1], 0, 32]), /"x" and "y" overlap/],
  [ggufTensors(["x", [1], 0, 2n ** 64n - 32n]), /offset of tensor "x" is out of range/],
  [ggufTensors(["x", [2 ** 40, 2 ** 40], 0, 0]), /"x" overflows/],
  [ggufTensors(["x", [16, 2], 2, 0]), /"x" has rows of 16, but q4_0 has blocks of 32/],

  [npyFile("{}".padEnd(1_000_001), [], 2), /past the limit of 1000000/],
  [npyFile("{}", [], 4), /version 4.0/],
  [npyFile("{'descr': '<f4', 'shape': ()}"), /one fortran_order/],
  [npy("__import__('os')", "()"), /expected a string/],
  [npy("'<f4'", "(010,)", zeros(40)), /dictionary is corrupt/],
  [npyFile("{'descr': '<f4', 'fortran\\_order': False, 'shape': (0,)}"), /no other key/],
  [npy("'<f4'", "(3,)", zeros(8)), /truncated/],

  [patched(archive, "\x93NUMPY", 130, [9]), /"data.y.npy".*checksum/],
  [patched(archive, DIRECTORY, 54, joined("q")), /"data.y.nqy" has another name/],
  [patched(archive, DIRECTORY, 8, [1]), /encrypted/],
  [patched(archive, DIRECTORY, 10, [12]), /method 12/],
  [patched(archive, DIRECTORY, 60, zeros(8)), /overlaps/],
  [patched(archive, DIRECTORY, 60, u64(2 ** 40)), /out of range/],
  [patched(stored("deflated.npz"), DIRECTORY, 24, u32(2 ** 31)), /cannot hold 2147483648 bytes/],
  [patched(stored("piped.npz"), "PK\x03\x04", 38, [7]), /compressed data is corrupt/],
  [patched(stored("stored.npz"), END, 10, [3]), /more members than it counts/],
  [renamed(archive, "(4,)", "(3,)"), /checksum|needs 12 bytes, but 16/],
  [renamed(archive, "data.y", "data.x"), /two tensors named "data.x"/],
  [renamed(archive, "data.y.npy", "a/data.pkl"), /the pickle is corrupt/],
  [renamed(archive, ".npy", ".txt"), /no .npy file/],
];

test("a file that is corrupt, or of another kind, gets an error that names the cause and allocates nothing", () => {
  const { live, cached } = m.memory();
  for (const [file, pattern] of CORRUPT) assertRefuses(() => m.load(file), m.FileError, pattern);
  const after = m.memory();
  assert.ok(after.live + after.cached - live - cached < 2 ** 22);
});

test("safetensors that gained bytes on the way are refused, also as a stream of unknown length", async () => {
  const file = m.save({ x: m.ones([8]) });
  const longer = Buffer.concat([file.subarray(0, -9), Buffer.of(13), file.subarray(-9)]);
  for (const chunk of [1, 7, 1000]) await assert.rejects(m.loadFrom(streamOf(longer, chunk)), /follow the last tensor/);
});

test("a file that is cut anywhere is refused, also as a stream of unknown length", async () => {
  for (const name of ["v1.npy", "deflated.npz", "plain.safetensors", "v2.gguf"]) {
    const file = stored(name);
    // GGUF pads its last tensor.
    for (let length = 1; length < file.length - (name.endsWith("gguf") ? 32 : 0); length += length < 40 ? 1 : 13) {
      const cut = file.subarray(0, length);
      assertRefuses(() => m.load(cut), m.FileError, /^load: the bytes: .*truncated/);
      await assert.rejects(m.loadFrom(streamOf(cut, 100)), { name: "FileError", message: /truncated/ });
    }
  }
});

test("a dtype that margay lacks is listed, refused by name, and can be left out", () => {
  const files = [
    [npy("'|O'", "(1,)", zeros(8)), "object (|O)"],
    [npy("'<U5'", "(1,)", zeros(20)), "string (<U5)"],
    [npy("'<M8[ns]'", "(1,)", zeros(8)), "time (<M8[ns])"],
    [npy("[('a', '<f4', (2,)), ('b', '<i4')]", "(1,)", zeros(12)), "record (V)"],
    [ggufTensors(["x", [256], 16, 0]), "iq2_xxs"],
    [npy("[(u'a', u'<f4', (2L,))]", "(1L,)", zeros(8)), "record (V)"],
    [npy("'<\\i4'", "(1,)", zeros(4)), "other (<#4)"],
    [npyFile(Buffer.from("{'descr': 'é', 'fortran_order': False, 'shape': ()}", "latin1"), zeros(1)), "other (#)"],
    [ggufTensors(["x", [64], 40, 0]), "nvfp4"],
    [ggufTensors(["x", [32], 999, 0]), "GGML type 999"],
    [safetensorsFile({ x: { dtype: "U3", shape: [8], data_offsets: [0, 3] } }, zeros(3)), "U3"],
    [safetensorsFile({ x: { dtype: "float32", shape: [4], data_offsets: [0, 3] } }, zeros(3)), "other (float32)"],
  ];
  for (const [file, dtype] of files) {
    assert.equal(Object.values(m.inspectFile(file).tensors)[0].dtype, dtype);
    assert.throws(
      () => m.load(file),
      (error) => error instanceof m.DTypeError && error.message.includes(dtype),
    );
    assert.deepEqual(m.load(file, { filter: () => false }), {});
  }
});

test("maxBytes refuses an archive before it is decompressed", async () => {
  const file = m.save(m.zeros([1_000_000]), { format: "npz", compress: true });
  assert.ok(file.length < 10_000);
  const transform = () => assert.fail("it was read");
  assertRefuses(() => m.load(file, { maxBytes: 3_999_999, transform }), m.FileError, /4000000 bytes.*maxBytes/);
  assert.equal(m.load(file, { maxBytes: 4_000_000 }).arr_0.numel, 1_000_000);
  const endless = new ReadableStream({ pull: (controller) => controller.enqueue(file) });
  await assert.rejects(m.loadFrom(endless, { maxBytes: 100_000 }), /larger than maxBytes/);
  // A stated length is refused before the rest arrives, and a file that can be read in any order is not held at all.
  const stalled = new ReadableStream({ start: (controller) => controller.enqueue(file) });
  const response = new Response(stalled, { headers: { "content-length": 2 ** 40 } });
  await assert.rejects(m.loadFrom(response), /larger than maxBytes, which is 4294967296/);
  assert.deepEqual(await m.loadFrom(new Blob([file]), { maxBytes: 0, filter: () => false }), {});
});

test("a path that is missing, or a folder, is named", () => {
  assertRefuses(() => m.load(at("absent.npy")), m.FileError, /absent.npy.*ENOENT/);
  assertRefuses(() => m.inspectFile(at()), m.FileError, /^inspectFile: .*a folder/);
});
