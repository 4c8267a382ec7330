// Pointwise ops, casts and random numbers against the CPU, on values that shaders tend to get wrong.
import * as m from "margay";
import { agree, each, onCpu, same } from "./support.mjs";

const SPECIAL = [
  NaN,
  Infinity,
  -Infinity,
  0,
  -0,
  1,
  -1,
  2,
  -2,
  0.5,
  -0.5,
  3,
  1e-30,
  1e-7,
  20,
  -20,
  88,
  -90,
  1000,
  -1e10,
  3e38,
];
const spread = (count, low, high) => m.linspace(low, high, count, onCpu);
const values = () => m.cat([m.tensor(SPECIAL, onCpu), spread(301, -1.05, 1.05), spread(200, -9.3, 30.1)]);
/** Each pair of some values. */
const pairs = (list) => m.meshgrid([list, list], { indexing: "ij" }).map((grid) => grid.contiguous());
/** A GPU may flush subnormals. */
const TINY = 2e-38;

const UNARY =
  `abs neg sign reciprocal sqrt rsqrt cbrt floor ceil trunc round frac exp exp2 expm1 log log2 log10 log1p erf erfc
  erfinv sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh relu sigmoid logicalNot isnan`.split(/\s+/);
const BINARY =
  `add sub mul div floorDivide remainder fmod pow copysign hypot atan2 maximum minimum eq ne lt le gt ge logicalAnd
  logicalOr logicalXor xlogy`.split(/\s+/);
const INTEGER =
  `add sub mul floorDivide remainder fmod pow maximum minimum eq lt ge bitwiseAnd bitwiseXor bitwiseLeftShift
  bitwiseRightShift`.split(/\s+/);
const DTYPES =
  `bool int1 int2 int4 int8 int16 int32 int64 uint1 uint2 uint4 uint8 uint16 uint32 uint64 float16 bfloat16 float8_e3m4
  float8_e4m3 float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu float6_e2m3fn float6_e3m2fn
  float4_e2m1fn`.split(/\s+/);
const LONGS = [
  0n,
  1n,
  -1n,
  2n,
  3n,
  -7n,
  31n,
  32n,
  63n,
  64n,
  17378479n,
  2n ** 31n,
  -(2n ** 31n),
  2n ** 32n + 5n,
  2n ** 53n + 1n,
];
const longs = () => m.tensor(BigInt64Array.from([...LONGS, -(2n ** 63n), 2n ** 63n - 1n, -0x123456789abcdefn]), onCpu);

export default {
  "functions of one float, at NaN, infinities and large arguments": () =>
    each(UNARY, (name) => agree(name, [values()], (x) => x[name](), { atol: TINY })),

  "activations and the gamma functions": () =>
    each(
      [
        ...["gelu", "silu", "mish", "softplus", "elu", "logsigmoid", "hardswish"].map((name) => [
          name,
          m.nn.functional[name],
        ]),
        ["lgamma", m.lgamma],
        ["digamma", m.digamma],
        ["trigamma", (x) => m.polygamma(1, x)],
      ],
      ([name, op]) => agree(name, [values()], (x) => op(x), { rtol: 1e-5, atol: 4e-6 }),
    ),

  "functions of two floats": () => {
    const inputs = pairs(m.cat([m.tensor(SPECIAL.slice(0, -1), onCpu), spread(9, -3.3, 7.7)]));
    return each(BINARY, (name) =>
      agree(name, inputs, (a, b) => a[name](b), { rtol: name === "pow" ? 2e-5 : 2e-6, atol: TINY }),
    );
  },

  "integers wrap as on the CPU, and 64 bits are exact": () =>
    each(["int8", "int32", "uint32", "int64", "uint64"], (dtype) => {
      const inputs = pairs(longs().cast(dtype));
      const apply = (a, b) =>
        INTEGER.map((name) => a[name](/Divide|rem|mod/.test(name) ? b.maskedFill(b.eq(0), 3) : b));
      return agree(dtype, inputs, apply);
    }),

  "a number too wide for its tensor is not cut": () =>
    agree("wide", [longs().cast("int32"), longs()], (narrow, wide) => [
      narrow.lt(2 ** 40),
      wide.add(2n ** 60n + 1n),
      wide.sum(),
    ]),

  "nor is one that grows too wide between calls of a jitted function": () =>
    agree("growing", [longs()], (wide) => {
      const add = m.jit((x, number) => x.add(number));
      return [1, 2, 3, 2 ** 40, 5, -(2 ** 33)].map((number) => add(wide, number));
    }),

  "casts to and from every dtype, dense and strided": () => {
    const floats = m.cat([
      values(),
      m.randn([400], onCpu).mul(m.randn([400], onCpu).mul(4).exp()),
      m.tensor([65519, 65520], onCpu),
    ]);
    return each(DTYPES, (dtype) =>
      agree(
        dtype,
        [floats, longs().slice([[0, 10]]), floats.cast(dtype)],
        (x, n, stored) => [x.cast(dtype), n.cast(dtype), stored.cast("int64"), stored.slice([[1, 900, 3]]).clone()],
        { rtol: 0, atol: TINY },
      ),
    );
  },

  "one element of a CPU tensor reaches a kernel, in any dtype and from any offset": async () => {
    const values = m.tensor([1, 0, 3, 1, 0, 2, 1, 1], { device: "cpu" }).repeat([4]);
    for (const source of [...DTYPES.map((dtype) => values.cast(dtype)), values.quantize("q8_0")]) {
      for (const copy of [(to, from) => to.copy_(from), m.jit((to, from) => to.copy_(from))]) {
        for (const at of [1, 2, 5]) {
          const [element, target] = [source.select(0, at), m.zeros([2], { device: "webgpu" })];
          const expected = element.float().item();
          copy(target, element);
          same([source.dtype, await target.data()], [source.dtype, [expected, expected]]);
        }
      }
    }
  },

  "64-bit integers round to the nearest float": () =>
    agree(
      "cast",
      [longs(), m.randint(0, 2 ** 52, [500], onCpu)],
      (a, b) => [a.float(), a.cast("uint64").float(), b.float()],
      { rtol: 0 },
    ),

  "lengths on both sides of a vector, offsets, broadcasts and writes through views": () =>
    each(["float32", "float16", "uint8", "int64"], (dtype) =>
      agree(dtype, [m.arange(96, onCpu).cast(dtype)], (x) => {
        const results = [1, 3, 4, 5, 8, 63, 65].flatMap((n) =>
          [0, 1, 4].map((at) => x.narrow(0, at, n).add(x.narrow(0, 8, n))),
        );
        const grid = x.view(8, 12);
        results.push(grid.add(grid.select(0, 2)), grid.mul(grid.narrow(1, 3, 1)), grid.t().contiguous(), grid.flip(1));
        x.narrow(0, 4, 6).add_(1);
        grid.t().narrow(0, 1, 2).mul_(2);
        x.narrow(0, 1, 90).copy_(x.narrow(0, 0, 90));
        x.view(12, 8)
          .narrow(0, 0, 8)
          .add_(x.view(12, 8).narrow(0, 0, 8).t());
        return [...results, x.add_(x)];
      }),
    ),

  "random numbers follow the CPU's stream": async () => {
    await agree(
      "exact",
      [],
      () => [m.rand([1001]), m.rand([7], { dtype: "float16" }), m.randint(5, 2 ** 40, [99]), m.randperm(300)],
      { rtol: 0 },
    );
    const weights = m.rand([4, 50], onCpu);
    const draws = (w) => [
      m.randn([999]),
      w.dropout(0.3),
      w.multinomial(5),
      w.multinomial(9, true),
      m.empty([50]).exponential_(),
    ];
    await agree("rounded", [weights], (w) => [...draws(w), m.nn.init.truncNormal_(m.empty([50]))], {
      rtol: 1e-4,
      atol: 2e-6,
    });
  },

  "ranges have float64 ends": async () => {
    const ranges = () => [
      m.arange(0, 1, 0.1),
      m.arange(1e7, 1e7 + 3000, 0.7),
      m.arange(-5, 2 ** 40, 2 ** 33),
      m.linspace(-3, 1e-3, 1001),
    ];
    await agree("ranges", [], () => [...ranges(), m.linspace(0, 10, 31, { dtype: "int32" })], { rtol: 0, atol: 1e-15 });
    same(m.arange(0, 1, 0.25).val(), [0, 0.25, 0.5, 0.75]);
  },
};
