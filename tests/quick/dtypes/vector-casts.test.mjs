// The casts that have SIMD loops of their own, against arithmetic on plain numbers.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";

const LENGTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 1023, 1024, 1025, 1041];
const FORMATS = { float16: { fraction: 10, bias: 15 }, bfloat16: { fraction: 7, bias: 127 } };

function assertSame(got, wanted, label) {
  assert.equal(got.length, wanted.length, label);
  const at = wanted.findIndex((value, at) => !Object.is(got[at], value));
  assert.equal(at, -1, `${label}, element ${at}: ${got[at]}, expected ${wanted[at]}`);
}

/** The value of a 16-bit float. With `unbounded`, the top exponent is like any other. */
function decode(bits, { fraction, bias }, unbounded = false) {
  const [exponent, rest] = [(bits & 0x7fff) >> fraction, (bits % 2 ** fraction) / 2 ** fraction];
  const sign = bits >> 15 ? -1 : 1;
  if (exponent === 2 * bias + 1 && !unbounded) return rest === 0 ? sign * Infinity : Number.NaN;
  return sign * (exponent === 0 ? 2 * rest : 1 + rest) * 2 ** (exponent - bias);
}

for (const [dtype, format] of Object.entries(FORMATS)) {
  test(`every ${dtype} widens, among its like and among others`, () => {
    for (const step of [1, 40_503]) {
      const bits = Uint16Array.from({ length: 65_536 }, (_, at) => at * step);
      const wanted = Array.from(bits, (value) => decode(value, format));
      assertSame(m.frombuffer(bits, dtype).float().toFlatArray(), wanted, dtype);
    }
  });

  test(`every tie between two ${dtype}s goes to the even one, and its neighbours to the nearer`, () => {
    const [inputs, wanted, infinity] = [[], [], (2 * format.bias + 1) << format.fraction];
    const [float, word] = ((buffer) => [new Float32Array(buffer), new Uint32Array(buffer)])(new ArrayBuffer(4));
    for (let bits = 0; bits < infinity; bits++) {
      for (const nudge of [-1, 0, 1]) {
        float[0] = (decode(bits, format) + decode(bits + 1, format, true)) / 2;
        word[0] += nudge;
        const nearest = bits + (nudge === 0 ? bits & 1 : Number(nudge > 0));
        inputs.push(float[0], -float[0]);
        wanted.push(nearest, nearest | 0x8000);
      }
    }
    const bytes = m.tensor(Float32Array.from(inputs)).cast(dtype).toBytes();
    assertSame(m.frombuffer(bytes, "uint16").toFlatArray(), wanted, dtype);
  });

  test(`NaNs of any bits and numbers out of range narrow to ${dtype}`, () => {
    const words = Uint32Array.of(0x7f800001, 0xff800001, 0x7fffffff, 0xffffffff, 0x7fc08000, 0x7f7fffff, 0xff800000, 1);
    const got = m.tensor(new Float32Array(words.buffer)).cast(dtype).float().toFlatArray();
    assertSame(got, [...Array(5).fill(Number.NaN), Infinity, -Infinity, 0], dtype);
  });
}

const FLOATS = [
  0,
  -0,
  0.5,
  -1.75,
  2.5,
  255,
  256,
  -257,
  1e-40,
  2 ** 31,
  -(2 ** 31) - 512,
  Infinity,
  -Infinity,
  Number.NaN,
];
const DOUBLES = [...FLOATS, 5e-324, 1e300, 2 ** 31 - 0.5, -(2 ** 31) + 0.5, 1 + 2 ** -24];
const INTS = [0, 1, -1, 127, 128, 255, 256, -256, 65_536, 2 ** 31 - 1, -(2 ** 31)];
const LONGS = [...INTS.map(BigInt), 2n ** 32n, -(2n ** 63n)];
const BYTES = [0, 1, 2, 127, 128, 255, 0];
const isSet = (x) => Number(Number(x) !== 0);
const saturated = (x) => Math.min(Math.max(x, -(2 ** 31)), 2 ** 31 - 1) | 0;

test("casts agree with plain arithmetic at every length and offset", () => {
  const cases = [
    [Float32Array, FLOATS, { bool: isSet, int32: saturated }],
    [Float64Array, DOUBLES, { bool: isSet, int32: saturated, float32: Math.fround }],
    [Int32Array, INTS, { bool: isSet, uint8: (x) => x & 255, int8: (x) => (x << 24) >> 24, int64: (x) => x }],
    [BigInt64Array, LONGS, { bool: isSet, int32: (x) => Number(BigInt.asIntN(32, x)) }],
    [Uint8Array, BYTES, { bool: isSet, int32: (x) => x, float16: (x) => x, bfloat16: (x) => x }],
  ];
  for (const [Type, values, casts] of cases) {
    for (const length of LENGTHS) {
      const data = Type.from({ length: length + 1 }, (_, at) => values[(at + length) % values.length]);
      for (const [dtype, cast] of Object.entries(casts)) {
        // The elements on either side show a store that runs over.
        const target = m.ones([length + 2], dtype);
        target.narrow(0, 1, length).copy_(m.tensor(data).narrow(0, 1, length));
        const wanted = [1, ...Array.from(data.subarray(1), cast), 1];
        assertSame(Array.from(target.double().toFlatArray()), wanted, `${length} of ${Type.name} to ${dtype}`);
      }
    }
  }
});
