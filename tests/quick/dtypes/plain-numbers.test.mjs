// Plain numbers and lists keep their values, or are refused.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";

const of = (dtype, ...values) => m.tensor(values, { dtype });

test("a whole number that the default dtype would change is refused, and magnitudes pass", () => {
  for (const make of [
    () => m.tensor(16777217),
    () => m.tensor([[0.5, -1700000000123]]),
    () => m.tensor([1, 123456789n]),
    () => m.tensor([true, 123456790]),
    () => m.full([2], 987654321),
    () => m.tensor([true]).mul([123456789]),
  ])
    assertRefuses(make, m.ValueError, /would become .* dtype/);
  const fine = [0.1, 1e12, 2 ** 40, 16777216, 1234567000, 6.02214076e23, Infinity, Number.NaN];
  assert.deepEqual(m.tensor(fine).val(), fine.map(Math.fround));
  assert.equal(of("float32", 123456789).item(), 123456792);
  assertRefuses(() => m.tensor([1n, 0.5]), m.ValueError, /int64 cannot hold 0.5/);
});

test("a list has the precision of the tensor beside it, wherever each stands", () => {
  const [ids, reals] = [of("int64", 16777216, 16777217), of("float64", 0, 1)];
  for (const same of [ids.eq([16777217, 16777217]), m.eq([16777217, 16777217], ids), m.isin(ids, [16777217])])
    assert.deepEqual(same.val(), [0, 1]);
  assert.deepEqual(m.add([0.1, 0.1], reals).val(), [0.1, 1.1]);
  assert.deepEqual(m.where(reals.gt(0), reals, [0.1, 0.1]).val(), [0.1, 1]);
  assert.deepEqual(of("uint8", 44, 255).eq([300, -1]).val(), [0, 0]);
  assert.deepEqual(of("uint8", 2).mul([1000]).val(), [2000]);
});

test("integers are compared with any number exactly", () => {
  const tests = { lt: (a, b) => a < b, le: (a, b) => a <= b, gt: (a, b) => a > b, ge: (a, b) => a >= b };
  Object.assign(tests, { eq: (a, b) => a <= b && a >= b, ne: (a, b) => !(a <= b && a >= b) });
  const columns = {
    uint8: [0, 255],
    int32: [-16777217, 16777217],
    int64: [-1, 1700000000001],
    uint64: [1, 2n ** 63n + 1n],
  };
  const numbers = [-1, -0.5, -1.5, 300, 16777216.5, -16777216.5, 1700000000000.5, 2n ** 63n, 1e30, Number.NaN];
  for (const [dtype, values] of Object.entries(columns)) {
    for (const [name, holds] of Object.entries(tests)) {
      for (const number of numbers) {
        const label = `${dtype} ${name} ${number}`;
        assert.deepEqual(
          m[name](of(dtype, ...values), number).val(),
          values.map((value) => +holds(value, number)),
          label,
        );
        assert.deepEqual(
          m[name](number, of(dtype, ...values)).val(),
          values.map((value) => +holds(number, value)),
          label,
        );
      }
    }
  }
});

test("a number far outside an integer dtype is refused, and nothing is written", () => {
  const bytes = of("uint8", 0, 200);
  for (const use of [
    () => bytes.mul(-1e9),
    () => bytes.add_(256),
    () => bytes.add(1, { alpha: 1000 }),
    () => bytes.maximum(300),
    () => bytes.clamp(-9, -1),
    () => bytes.fill_(Number.NaN),
    () => bytes.set(0, 256),
    () => bytes.set([[0]], 256),
    () => m.where(bytes.gt(0), bytes, 300),
    () => m.jit((x) => x.mul(1000))(bytes),
    () => m.vmap((x) => x.mul(1000))(bytes),
    () => m.nn.functional.pad(bytes, [1, 0], "constant", 300),
    () => m.full([1], 128, "int8"),
    () => m.arange(250, 257, 1, "uint8"),
    () => m.randint(0, 257, [3], "uint8"),
    () => m.linspace(0, 1000, 3, "uint8"),
    () => of("int32", 3e9),
    () => of("int64", 2n ** 63n),
    () => of("uint64", 1).minimum(-1),
  ])
    assertRefuses(use, m.ValueError, /cannot hold .* dtype/);
  assert.deepEqual(bytes.val(), [0, 200]);
  const exact = [bytes.clamp(-5, 300), bytes.remainder(256), bytes.bitwiseAnd(0xffff), bytes.div(1000).mul(1000)];
  for (const result of exact) assert.deepEqual(result.val(), [0, 200]);
  assert.deepEqual(bytes.add(-1).val(), [255, 199]);
  assert.equal(of("int32", 3).mul(2654435761).item(), Math.imul(3, 2654435761));
});
