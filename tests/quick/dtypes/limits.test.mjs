import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";

const NARROW = `float16 bfloat16 float8_e3m4 float8_e4m3 float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2
float8_e5m2fnuz float8_e8m0fnu float6_e2m3fn float6_e3m2fn float4_e2m1fn`.split(/\s/);

test("finfo agrees with the values of every bit pattern", () => {
  for (const dtype of NARROW) {
    const { bits, eps, min, max, tiny } = m.finfo(dtype);
    const patterns = (bits > 8 ? Uint16Array : Uint8Array).from({ length: Math.max(2 ** bits, 256) }, (_, at) =>
      bits === 6 ? at % 64 : at,
    );
    const finite = m.frombuffer(patterns, { dtype }).toFlatArray().filter(Number.isFinite);
    const values = [...new Set(finite)].sort((a, b) => a - b);
    const after = (value) => values[values.indexOf(value) + 1];
    assert.deepEqual([min, max, eps], [values[0], values.at(-1), after(1) - 1], dtype);
    assert.equal(dtype.endsWith("fnu") ? min : after(0) / eps, tiny, dtype);
  }
});

test("finfo has the wide floats, and float32 by default", () => {
  const { bits, eps, max, smallestNormal } = m.finfo();
  assert.deepEqual([bits, eps, max, smallestNormal], [32, 1.1920928955078125e-7, 3.4028234663852886e38, 2 ** -126]);
  assert.deepEqual([m.finfo("float64").eps, m.finfo("float64").min], [Number.EPSILON, -Number.MAX_VALUE]);
  assertRefuses(() => m.finfo("int8"), m.DTypeError, /int8 is not a floating/);
});

test("iinfo is exact", () => {
  const range = (dtype) => [m.iinfo(dtype).min, m.iinfo(dtype).max];
  assert.deepEqual(["int1", "uint4", "int32", "int64", "uint64"].map(range), [
    [-1, 0],
    [0, 15],
    [-(2 ** 31), 2 ** 31 - 1],
    [-(2n ** 63n), 2n ** 63n - 1n],
    [0, 2n ** 64n - 1n],
  ]);
  assertRefuses(() => m.iinfo("bool"), m.DTypeError, /bool is not an integer/);
});
