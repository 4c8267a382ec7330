import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";

const x = m.ones([2, 3]);
const cyclic = [];
cyclic.push(cyclic);

const REFUSALS = {
  ShapeError: [
    [() => m.tensor([[1, 2], [3]]), /^tensor: .*ragged at dim 1.*\[1\] has 1 items/],
    [() => new m.Tensor([1, [2]]), /ragged at dim 1/],
    [() => m.tensor([[1], 2]), /ragged at dim 1/],
    [() => m.tensor(cyclic), /cyclic/],
    [() => m.tensor([1, 2, 3], { shape: [2, 2] }), /\[2, 2\] needs 4 elements.* has 3/],
    [() => m.zeros([2, -1]), /^zeros: .*dim 1/],
    [() => x.add(m.ones([4])), /^add: cannot broadcast \[2, 3\] with \[4\]/],
    [() => x.matmul(x), /^matmul: cannot multiply \[2, 3\] by \[2, 3\].*weight\.t\(\)/],
    [() => x.view(4), /^view: .*6 elements of \[2, 3\] as \[4\]/],
    [() => x.t().view(6), /use reshape/],
    [() => m.ones([3]).add_(x), /^add_: .*\[2, 3\] into \[3\]/],
    [() => x.item(), /6 elements/],
    [() => m.zeros([0]).max(), /^max: .*no element/],
    [() => m.zeros(Array(65).fill(1)), /limit of 64/],
  ],
  IndexError: [
    [() => x.sum(2), /^sum: dim 2 is out of range \[-2, 1\]/],
    [() => x.softmax(-3), /dim -3/],
    [() => x.select(1, 3), /^select: index 3 .*dim 1 of \[2, 3\]/],
    [() => x.gather(1, [[5]]), /^gather: index 5/],
    [() => x.indexSelect(0, [-1]), /index -1/],
    [() => x.asStrided([7], [1]), /storage that has 6/],
    [() => m.nn.functional.crossEntropy(x, [0, 3]), /^crossEntropy: target 3 .*3 classes/],
  ],
  DTypeError: [
    [() => x.cast("float31"), /no dtype "float31"/],
    [() => x.matmul(x.t().cast("float64")), /float32 and float64/],
    [() => m.arange(3).mul_(0.5), /float32 result .*int64/],
    [() => m.tensor([1], { dtype: "int32", requiresGrad: true }), /floating-point/],
  ],
  ValueError: [
    [() => m.tensor(["1"]), /"1", not a number/],
    [() => m.tensor([1], { dType: "int32" }), /no option "dType"/],
    [() => x.add("1"), /^add: other must be a tensor or a number/],
    [() => x.add(), /other must be/],
    [() => x.sum(0.5), /dim must be a whole number/],
    [() => x.sum({ dimension: 0 }), /no option "dimension"; there are .*dim, keepdim/],
    [() => x.sum(0, { dim: 1 }), /both by position and by name/],
    [() => x.exp(1), /too many arguments/],
    [() => m.ones([1]).expand(3).add_(1), /share memory/],
    [() => m.arange(3).floorDivide(0), /division by zero/],
    [() => m.zeros([1], { device: "cuda" }), /no device "cuda"/],
  ],
  OutOfMemoryError: [
    [() => m.zeros([100_000, 100_000]), /^zeros: shape \[100000, 100000\] is past the limit/],
    [() => m.zeros([2 ** 30]), /cannot allocate 4294967296 bytes/],
    [() => m.ones([40_000, 1]).mul(m.ones([40_000])), /^mul: cannot allocate 6400000000 bytes/],
    [() => m.allocate("float64", 2 ** 30), /8589934592 bytes/],
  ],
};

for (const [name, refusals] of Object.entries(REFUSALS)) {
  test(`each ${name} names its cause, and the library works afterwards`, () => {
    for (const [action, pattern] of refusals) assertRefuses(action, m[name], pattern);
    assert.deepEqual(x.val(), [
      [1, 1, 1],
      [1, 1, 1],
    ]);
  });
}

test("a refused scatter writes nothing", () => {
  const target = m.zeros([3]);
  assertRefuses(() => target.scatter_(0, [0, 3], m.ones([2])), m.IndexError, /index 3/);
  assert.deepEqual(target.val(), [0, 0, 0]);
});

test("thousands of errors leak nothing", () => {
  const [big, before] = [m.ones([100, 100]), m.memory().live];
  const targets = m.full([100], 100, "int64");
  for (let at = 0; at < 2000; at++) assert.throws(() => m.nn.functional.crossEntropy(big, targets), m.IndexError);
  assert.ok(m.memory({ collect: false }).live < before + 2000);
});

test("an error shows the names of the operands that have one", () => {
  const weight = m.ones([4, 4], { name: "encoder.weight" });
  assertRefuses(() => x.matmul(weight), m.ShapeError, /\(operands: "encoder.weight"\)$/);
});
