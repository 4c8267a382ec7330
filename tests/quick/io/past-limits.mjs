// Gives each parser input that is just within a limit, and input that is past it. `limits.test.mjs` runs this with
// little memory, so a parser that builds what it should have refused ends the process.
import assert from "node:assert/strict";
import { truncateSync, writeFileSync } from "node:fs";
import { deflateRawSync, gzipSync } from "node:zlib";
import * as m from "margay";
import { languageModel } from "margay/models";
import { assertRefuses } from "../../support/assert.mjs";
import { assertRejects, ggufBytes } from "../models/support.mjs";
import { asGguf, llamaFiles } from "../models/tiny.mjs";
import { ggufFile, joined, npyFile, safetensorsFile, scratch, u32, u64 } from "./support.mjs";

const at = scratch();
const refuses = (file, pattern, options) => assertRefuses(() => m.load(file, options), m.FileError, pattern);
const noted = (text) => safetensorsFile({ __metadata__: { margay: text } });
const stateOf = (json) => noted(`{"version": 1, "state": {"x": ${json}}}`);
const one = m.ones([1]);

/** A sparse file of 8 GB with some first bytes. */
function vast(start) {
  writeFileSync(at("vast"), start);
  truncateSync(at("vast"), 8e9);
  return at("vast");
}

/** An archive of `count` members that each inflate to `bytes`, and claim `size`. */
function deflatedCopies(bytes, count, size = bytes.length) {
  const [data, u16] = [deflateRawSync(bytes), (value) => u32(value).subarray(0, 2)];
  const shared = joined(u32(20), u16(8), u32(0), gzipSync(bytes).subarray(-8, -4), u32(data.length), u32(size), u32(8));
  const names = Array.from({ length: count }, (_, id) => `${1000 + id}.npy`);
  const members = names.map((name) => joined("PK\x03\x04", shared, name, data));
  const offsets = members.map(({ length }, id) => u32(id * length));
  const listing = joined(names.map((name, id) => ["PK\x01\x02", u16(20), shared, Buffer.alloc(10), offsets[id], name]));
  const end = [0, count * 0x10001, listing.length, count * members[0].length].map(u32);
  return joined(members, listing, "PK\x05\x06", end, u16(0));
}

// Headers.
refuses(vast(joined(u64(2e9), "{")), /header of 2000000008 bytes is past the limit/);
refuses(vast(ggufFile({ keys: [["k", 8, u64(2e9)]] })), /header of \d+ bytes is past the limit/);
refuses(vast(joined(Buffer.from("\x93NUMPY\x02\0", "latin1"), u32(2e9))), /past the limit of 1000000/);
refuses(vast('{"weight_map": '.padEnd(600)), /past the limit of 100000000 bytes for an index/);
const dictionary = (shape) => `{'descr': '|u1', 'fortran_order': False, 'shape': (${shape},)}`;
refuses(deflatedCopies(npyFile(dictionary(0).padEnd(1e6), [], 2), 5000), /headers are past the limit/);
assertRefuses(() => m.deserialize(joined("MGYT", u32(1), u32(5000), "[".repeat(5000))), m.ValueError, /limit of 4096/);

// Counts.
refuses(vast(ggufFile({ counts: [500_001, 0] })), /500001 tensors, past the limit/);
refuses(vast(ggufFile({ counts: [0, 500_001] })), /500001 metadata keys, past the limit/);
refuses(vast(ggufFile({ keys: [["k", 9, [u32(9), u64(8_000_001)]]] })), /array items, past the limit/);
refuses(safetensorsFile(`{"__metadata__": {${'"":"",'.repeat(500_001)}`), /metadata keys, past the limit/);
refuses(safetensorsFile(`{${'"":{"dtype":"U8","shape":[0],"data_offsets":[0,0]},'.repeat(500_001)}`), /tensors, past/);
refuses(stateOf(`["array", [${"{},".repeat(4_000_000)}1]]`), /more values than the limit/);
refuses(joined(`{"weight_map": {}, "metadata": ${"[".repeat(10_000_000)}`), /more values than the limit/);
refuses(noted(JSON.stringify("x".repeat(10_000_000))), /metadata is corrupt/);
assert.equal(m.load(m.save({ losses: Array(100_000).fill(0.5) })).losses[99_999], 0.5);

// Nesting.
const nested = (levels) => ggufFile({ keys: [["k", 9, [Array(levels - 1).fill([u32(9), u64(1)]), u32(0), u64(0)]]] });
assert.equal(JSON.stringify(m.inspectFile(nested(8)).metadata.k), "[[[[[[[[]]]]]]]]");
refuses(nested(9), /nested past the limit of 8/);
const deep = (levels) => JSON.parse(`${'{"a":'.repeat(levels)}1${"}".repeat(levels)}`);
assert.deepEqual(m.load(m.save(deep(64))), deep(64));
assertRefuses(() => m.save(deep(65)), m.ValueError, /nested over 64/);
refuses(stateOf(`${'{"a":'.repeat(100_000)}1${"}".repeat(100_000)}`), /state is corrupt/);

// Names and strings. What is saved can be loaded.
const [longest, tooLong] = [4096, 4097].map((length) => "x".repeat(length));
for (const format of ["safetensors", "npz"]) {
  assert.deepEqual(Object.keys(m.load(m.save({ [longest]: one }, { format }))), [longest]);
  assertRefuses(() => m.save({ [tooLong]: one }, { format }), m.ValueError, /4097 bytes in a name/);
}
assertRefuses(() => m.save({}, { metadata: { [tooLong]: "" } }), m.ValueError, /4097 bytes in a name/);
assertRefuses(() => m.save({ [tooLong]: 1 }), m.ValueError, /a key past the limit/);
refuses(safetensorsFile({ [tooLong]: {} }), /4097 bytes in a name/);
refuses(ggufFile({ tensors: [[tooLong, [0], 0, 0]] }), /4097 bytes in a name/);
refuses(stateOf(`{"${tooLong}": 1}`), /a key past the limit/);
assert.deepEqual(m.load(m.save({ text: '{,"'.repeat(100_000), big: 10n ** 4095n })).big, 10n ** 4095n);
assertRefuses(() => m.save({ big: 10n ** 4096n }), m.ValueError, /4097 digits/);
refuses(stateOf(`["bigint", "${"9".repeat(5_000_000)}"]`), /state is corrupt/);

// Decompressed size: 8 GB in 8 MB.
const noise = Buffer.from(m.randint(0, 256, [1_000_000], { dtype: "uint8" }).toBytes());
const member = npyFile(dictionary(1e9), noise);
refuses(deflatedCopies(member, 8, member.length - 1e6 + 1e9), /8000000000 bytes, which is more than maxBytes/);

// Vocabularies.
const [metadata, tensors] = asGguf(llamaFiles());
const withTokens = (model, tokens) => {
  const fields = {
    "tokenizer.ggml.model": model,
    "tokenizer.ggml.tokens": tokens,
    "tokenizer.ggml.token_type": undefined,
  };
  return languageModel(new Blob([ggufBytes({ ...metadata, ...fields }, tensors)]));
};
await assertRejects(withTokens("llama", ["a".repeat(129)]), m.FileError, /limit of 128 characters/);
await assertRejects(withTokens("gpt2", ["a".repeat(1_000_000)]), m.FileError, /tokens are past the limit/);

// Equations and index strings.
const einsumOf = (count) => m.einsum(Array(count).fill("i").join(), Array(count).fill(one));
assert.equal(einsumOf(128).item(), 1);
assertRefuses(() => einsumOf(10_000), m.ValueError, /128 operands/);
assertRefuses(() => m.einsum(`${"a".repeat(10_000_000)}1`, one), m.ValueError, /10000 characters/);
assertRefuses(() => one.at("None,".repeat(2_000_000)), m.IndexError, /limit of 129/);
assertRefuses(() => one.at(":".repeat(10_000_000)), m.ValueError, /cannot read/);
assert.equal(one.at(`${"None,".repeat(63)}...`).ndim, 64);

console.log(Math.round(process.resourceUsage().maxRSS / 1024));
