// Every cast, bit for bit against numpy and ml_dtypes. `make-casts.py` makes the same inputs, and the checksums.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import * as m from "margay";

const { targets, checksums } = JSON.parse(readFileSync(new URL("casts.json", import.meta.url), "utf8"));
const bitsOf = (dtype) => Number(dtype.match(/\d+/)?.[0] ?? 8);
const isFloat = (dtype) => dtype.includes("float");
const isNarrowFloat = (dtype) => isFloat(dtype) && bitsOf(dtype) <= 16;

/** A gzip stream ends with its contents' CRC-32 and length. */
function crc32(bytes) {
  const stream = gzipSync(bytes, { level: 0 });
  return stream
    .readUInt32LE(stream.length - 8)
    .toString(16)
    .padStart(8, "0");
}

const reinterpret = (tensor, dtype) => m.frombuffer(tensor.toBytes(), dtype);
const around = (bits) => m.stack([bits.sub(1), bits, bits.add(1)], 1).flatten();
const withPlainNans = (values) => m.where(values.ne(values), m.full([], NaN, values.dtype).copysign(values), values);

function sourceOf(dtype) {
  const bits = bitsOf(dtype);
  if (dtype === "bool") return m.tensor([false, true]);
  if (isFloat(dtype) && bits >= 32) {
    const all = Uint32Array.from({ length: 2 ** 20 }, (_, at) => at << 12);
    const ties = m.tensor(all.filter((tie) => (tie & 0xc000) === 0 || (tie & 0x7000) === 0));
    const centres = bits === 32 ? ties : reinterpret(withPlainNans(reinterpret(ties, "float32")).double(), "uint64");
    return withPlainNans(reinterpret(around(centres), dtype));
  }
  if (!isFloat(dtype) && bits >= 8) {
    const steps = m.arange(-4200, 4200, 7).bitwiseLeftShift(m.arange(0, 64, 3).view(-1, 1));
    return around(steps.flatten()).cast(dtype);
  }
  const codes = m.arange(2 ** bits).cast(`uint${bits === 6 ? 8 : bits}`);
  return m.frombuffer(codes.toBytes(), dtype, 2 ** bits);
}

/** The elements whose cast is defined. */
function inputFor(values, target) {
  const source = values.dtype;
  if (!isFloat(source)) return values;
  if (isNarrowFloat(source) && isFloat(target) && !isNarrowFloat(target)) return values;
  let kept = isNarrowFloat(source) ? values.eq(values) : undefined;
  if (target.includes("int") && bitsOf(target) >= 8) {
    const [span, wide] = [2 ** bitsOf(target), values.double()];
    const least = target.startsWith("u") ? 0 : -span / 2;
    kept = wide.gt(least - 1).logicalAnd(wide.lt(least + span));
  }
  if (kept === undefined) return values;
  const [flags, places] = [kept.value, []];
  for (let at = 0; at < flags.length; at++) if (flags[at]) places.push(at);
  return values.index(Int32Array.from(places));
}

/** One code to a byte for a packed dtype, as numpy holds them. */
function codesOf(result, source) {
  const bits = bitsOf(result.dtype);
  if (bits <= 4) return m.frombuffer(result.toBytes(), `uint${bits}`, result.numel).byte().toBytes();
  const signIsLost = isNarrowFloat(source) && isFloat(result.dtype) && bits >= 32;
  return (signIsLost ? m.where(result.ne(result), NaN, result) : result).toBytes();
}

test("all 30 dtypes are sources and targets", () => {
  assert.equal(new Set(targets.split(" ")).size, 30);
  assert.deepEqual(Object.keys(checksums).sort(), targets.split(" ").sort());
});

for (const [source, expected] of Object.entries(checksums)) {
  test(`casts from ${source}`, () => {
    const values = sourceOf(source);
    const differs = (target, at) =>
      m.tidy(() => crc32(codesOf(inputFor(values, target).cast(target), source))) !== expected.split(" ")[at];
    assert.deepEqual(targets.split(" ").filter(differs), []);
  });
}
