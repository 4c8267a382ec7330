import * as m from "margay";
import { input, notDifferentiable, positive, sample } from "../../../support/records.mjs";

const each = (names, samples) => Object.fromEntries(names.split(" ").map((name) => [name, samples(name)]));
const unary = (spec) => (name) => [sample([spec], (x) => x[name]())];
const binary = (a, b) => (name) => [
  sample([a, b], (x, y) => x[name](y)),
  sample([a], (x) => x[name](0.7)),
  sample([b], (y) => m[name](0.7, y)),
];

export default {
  ...each(
    "neg abs sign floor ceil trunc round frac exp exp2 expm1 erf erfc sin cos atan sinh cosh tanh asinh square",
    unary([2, 3]),
  ),
  ...each("relu sigmoid logsigmoid silu mish hardsigmoid hardswish", unary(input([2, 4], -4, 4))),
  ...each("reciprocal sqrt rsqrt cbrt log log2 log10 log1p lgamma", unary(positive([2, 3]))),
  ...each("asin acos atanh erfinv tan", unary(input([2, 3], -0.9, 0.9))),
  ...each("acosh", unary(input([2, 3], 1.2, 3))),
  ...each("mul maximum minimum copysign hypot atan2 logaddexp", binary([2, 1, 3], [2, 1])),
  ...each("remainder fmod floorDivide xlogy", binary([2, 3], positive([3]))),
  ...each("add sub", (name) => [
    ...binary([2, 1, 3], [2, 1])(name),
    sample([[2], []], (x, y) => x[name](y, { alpha: 2.5 })),
  ]),
  ...each("eq ne lt le gt ge logicalAnd logicalOr logicalXor logicalNot", () => notDifferentiable),
  ...each("bitwiseAnd bitwiseOr bitwiseXor bitwiseLeftShift bitwiseRightShift", () => notDifferentiable),
  div: [
    ...binary([2, 3], positive([3]))("div"),
    sample([[3], positive([3])], (x, y) => x.div(y, { roundingMode: "trunc" })),
  ],
  pow: [
    ...binary(positive([2, 3]), [3])("pow"),
    ...[0, 1, 2, 3, 4, 0.5, -0.5, -1, -2].map((exponent) => sample([positive([3])], (x) => x.pow(exponent))),
  ],
  lerp: [sample([[2, 3], [3], input([2, 1], 0, 1)], (x, y, weight) => x.lerp(y, weight))],
  clamp: [
    sample([[2, 3]], (x) => x.clamp(-1, 1)),
    sample([[5]], (x) => x.clamp(0)),
    sample([[2, 3], [3], [2, 1]], (x, low, high) => x.clamp(low, high)),
  ],
  where: [sample([[2, 3], [3]], (x, y) => x.gt(0).where(x, y))],
};
