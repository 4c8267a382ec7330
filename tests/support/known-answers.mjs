// Results that are easy to get wrong on one path alone, for every device and for compiled code to give exactly.
import * as m from "margay";

const F = m.nn.functional;
const filled = (length, item) => Array.from({ length }, (_, at) => item(at));
const int32 = (values) => m.tensor(Int32Array.from(values));

/** A NaN at each end and in the middle. The arithmetic around each op gives a compiler something to fuse it with. */
const withNaN = (length) =>
  [...new Set([0, length >> 1, length - 1])].map((place) => {
    const each = (item) => filled(length, (at) => (at === place ? Number.NaN : item((at % 7) - 3)));
    return {
      name: `a NaN at ${place} of ${length}`,
      inputs: () => [m.tensor(each((x) => x / 2)), m.zeros([length])],
      body: (half, zeros) => {
        const x = half.mul(2);
        const results = [x.relu(), x.clamp(-1, 1), x.maximum(zeros), zeros.maximum(x), x.max(), x.max(0).values];
        return results.map((result) => result.add(1));
      },
      expected: [
        each((x) => Math.max(x, 0) + 1),
        each((x) => Math.min(Math.max(x, -1), 1) + 1),
        each((x) => Math.max(x, 0) + 1),
        each((x) => Math.max(x, 0) + 1),
        Number.NaN,
        Number.NaN,
      ],
    };
  });

/** `lengths` are those at which a NaN is tried. */
export const knownAnswers = (lengths) => [
  ...lengths.flatMap(withNaN),
  {
    name: "pow of 1, and to the power 0",
    inputs: () => [m.tensor([1, Number.NaN, -1]), m.tensor([Number.NaN, 0, Infinity])],
    body: (x, y) => [x.pow(y).mul(2)],
    expected: [[2, 2, 2]],
  },
  {
    name: "integers that no float holds",
    inputs: () => [int32([1, 17378479, 17378481, 2 ** 31 - 1]), m.tensor(BigInt64Array.of(2n ** 63n - 1n, 2n ** 53n))],
    body: (x, wide) => [x.slice([[1, 3]]), x.sum(), x.add(1).mul(1), x.mul(x), wide.add(1)],
    expected: [
      [17378479, 17378481],
      2 ** 31 + 34756960,
      [2, 17378480, 17378482, -(2 ** 31)],
      [1, Math.imul(17378479, 17378479), Math.imul(17378481, 17378481), 1],
      [-(2n ** 63n), 2n ** 53n + 1n],
    ],
  },
  {
    name: "empty tensors",
    inputs: () => [m.zeros([2, 0]), m.ones([2, 1])],
    body: (none, ones) => [
      m.cat([none, ones], 1),
      ones.slice([[1, 1]]),
      none.pad([1, 0], "constant", 7),
      none.matmul(none.t()),
      none.sum(),
      m.grad((x) =>
        m
          .cat([x, ones], 1)
          .matmul(ones.narrow(0, 0, 1))
          .sum(),
      )(none),
    ],
    expected: [[[1], [1]], [], [[7], [7]], filled(2, () => [0, 0]), 0, [[], []]],
  },
  {
    name: "intermediates that would overflow",
    inputs: () => [m.tensor([1000, -1000]), m.tensor([20]), m.tensor([800, -800], { dtype: "float16" })],
    body: (x, y, half) => [x.tanh().mul(2), y.gelu(), y.gelu("tanh"), F.layerNorm(half, [2]), half.softmax(0)],
    expected: [[2, -2], [20], [20], [1, -1], [1, 0]],
  },
  {
    name: "a dot product of halves, whose running total would stall at 2048",
    inputs: () => [m.ones([4096], "float16")],
    body: (ones) => [ones.dot(ones)],
    expected: [4096],
  },
  {
    name: "the gradients of pow at 0",
    inputs: () => [m.tensor([0]), m.tensor([2])],
    body: m.grad((x, y) => x.pow(y).sum(), [0, 1]),
    expected: [[0], [0]],
  },
  {
    name: "float64 and int64 are real",
    inputs: () => [m.tensor(Float64Array.of(2 ** -52, 1e300)), m.tensor(BigInt64Array.of(2n ** 53n + 1n))],
    body: (x, n) => [x.add(1).sub(1), n.mul(3).floorDivide(3)],
    expected: [[2 ** -52, 1e300], [2n ** 53n + 1n]],
  },
];
