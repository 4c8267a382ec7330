// For each family of variants: which conformance cases may reach it, and checks against the CPU on seeded odd shapes.
import * as m from "margay";
import { agree, onCpu } from "../../full/webgpu/support.mjs";

const F = m.nn.functional;
const normal = (...shape) => m.randn(shape, onCpu);
const whole = (high, ...shape) => m.randint(0, high, shape, onCpu);
/** Few values, so that there are ties, and some NaNs. */
const spotted = (...shape) =>
  whole(50, ...shape)
    .float()
    .sub(20)
    .maskedFill(m.rand(shape, onCpu).lt(0.002), NaN);
const CLOSE = { rtol: 2e-4, atol: 2e-4 };
const HALF = { rtol: 2e-3, atol: 2e-3 };

const withGrads = (result, inputs) => [
  result,
  ...m.autograd.grad([result], inputs, { gradOutputs: [m.randnLike(result)] }),
];

/** A view of a matrix that has NaNs on all sides, and is aligned for vectors. */
function amidNaNs(matrix) {
  const [rows, columns] = matrix.shape.slice(-2);
  const shape = [...matrix.shape.slice(0, -2), rows + 8, 4 * Math.ceil(columns / 4) + 8];
  return m.full(shape, NaN, { dtype: matrix.dtype }).narrow(-2, 4, rows).narrow(-1, 4, columns).copy_(matrix);
}

const convolution = (options) => (x, w, b) => withGrads(F.conv2d(x, w, b, options), [x, w]);

/**
 * Each check takes `size(low, high)`, which draws a whole number, and `variant`, which is the name of the one that is
 * forced. `tests/full` gives each variant some of its family's checks, and `tests/soak` all, many times.
 */
export const FAMILIES = {
  product: {
    ops: /matmul|mm$|mv$|dot$|linear|conv|einsum|inner|tensordot/,
    checks: [
      // Both orientations of both factors, in loads of vectors and of single elements.
      ...[
        (a, b, c) => F.linear(amidNaNs(a), amidNaNs(b.t()), c),
        (a, b) => amidNaNs(a.t()).t().matmul(amidNaNs(b)),
        (a, b) => a.narrow(1, 1, a.shape[1] - 1).matmul(b.narrow(0, 1, b.shape[0] - 1)),
      ].map((body) => (size, variant) => {
        const [rows, depth, columns] = [size(1, 150), size(2, 70), size(1, 150)];
        const dtype = /halves|matrices/.test(variant) ? "float16" : "float32";
        const inputs = [normal(rows, depth), normal(depth, columns), normal(columns)].map((x) => x.cast(dtype));
        return agree(`${rows} × ${depth} × ${columns}`, inputs, body, dtype === "float16" ? HALF : CLOSE);
      }),
      (size, variant) => {
        const [rows, depth, columns] = [size(9, 150), size(2, 70), size(1, 4) * size(1, 40)];
        const dtype = /halves|matrices/.test(variant) ? "float16" : "float32";
        const inputs = [normal(rows, depth), normal(depth, columns), normal(rows, columns)].map((x) => x.cast(dtype));
        const body = (...all) => m.jit((a, b, c) => a.matmul(b).maximum(c))(...all);
        return agree(`${rows} × ${depth} × ${columns}, with a chain`, inputs, body, dtype === "float16" ? HALF : CLOSE);
      },
      (size) => {
        const inputs = [normal(2, size(9, 20), 600), normal(2, 600, 4 * size(4, 8))].map((x) => x.half());
        return agree(`a long sum of halves, ${inputs[0].shape}`, inputs, m.matmul, { rtol: 2e-3, atol: 1e-2 });
      },
      (size, variant) => {
        const dtype = /halves|matrices/.test(variant) ? "float16" : "float32";
        const [channels, results] = [size(2, 4), 2 * size(5, 9)];
        const inputs = [
          normal(3, 2 * channels, size(5, 9), size(5, 9)),
          normal(results, channels, 3, 2),
          normal(results),
        ];
        const options = { padding: 1, stride: [size(1, 2), 1], groups: 2 };
        const leaves = inputs.map((x) => x.cast(dtype).requiresGrad_());
        const within = dtype === "float16" ? { rtol: 4e-3, atol: 4e-2 } : CLOSE;
        return agree(`conv2d ${inputs[0].shape}`, leaves, convolution(options), within);
      },
    ],
  },
  attention: {
    ops: /attention/,
    checks: [
      (size) => {
        const [queries, keys, depth, width] = [size(2, 90), size(1, 150), size(1, 40), size(1, 70)];
        const inputs = [normal(4, queries, depth), normal(2, keys, depth), normal(2, keys, width)];
        const options = { enableGqa: true, isCausal: true, causalOffset: size(-9, 70), dropoutP: 0.25 };
        const body = (q, k, v) => withGrads(F.scaledDotProductAttention(q, k, v, options), [q, k, v]);
        const leaves = inputs.map((x) => x.requiresGrad_());
        return agree(`${queries} on ${keys}, ${depth} and ${width} deep`, leaves, body, CLOSE);
      },
      (size) => {
        // One query sees no key at all, and the values are wider than a workgroup's sums.
        const [queries, keys, depth] = [size(2, 70), size(1, 70), 4 * size(1, 6)];
        const mask = normal(queries, keys).gt(-0.5);
        mask.select(0, 1).fill_(false);
        const inputs = [normal(queries, depth), normal(depth, keys), normal(keys, size(129, 140))];
        function body(q, k, v, mask) {
          const views = [amidNaNs(q), k.t(), amidNaNs(v)].map((x) => x.detach().requiresGrad_());
          return withGrads(F.scaledDotProductAttention(...views, mask), views);
        }
        return agree(`${queries} on ${keys}, masked`, [...inputs, mask], body, CLOSE);
      },
    ],
  },
  reduce: {
    ops: /^(sum|mean|prod|amax|amin|nansum|var|std|logsumexp|norm)$/,
    checks: [
      (size) => {
        const x = normal(size(1, 5), size(2, 900), 4 * size(1, 9));
        const body = (x) => [x.sum(1), x.mean([0, 2]), x.amax(1), x.half().sum().float().div(1e3)];
        return agree(`${x.shape}`, [x], body, { rtol: 2e-4, atol: 1e-3 });
      },
      (size) => {
        const x = normal(size(1, 3), size(1, 30_000));
        const body = (x) => [x, x.t()].map(amidNaNs).flatMap((x) => [x.amin(1), x.div(1e3).add(1).prod(1), x.mean(1)]);
        return agree(`a view of ${x.shape}`, [x], body, { rtol: 2e-3, atol: 2e-4 });
      },
    ],
  },
  rows: {
    ops: /softmax|layer_norm|rms_norm|group_norm|cross_entropy/,
    checks: [
      (size) => {
        const [rows, length] = [size(1, 70), size(1, 4) * size(1, 300)];
        const inputs = [normal(rows, length), normal(length), normal(length)].map((x) => x.requiresGrad_());
        const body = (x, w, b) => [x.softmax(1), ...withGrads(F.layerNorm(x, [length], w, b), [x, w, b])];
        return agree(`${rows} × ${length}`, inputs, body, { rtol: 1e-3, atol: 1e-3 });
      },
      (size) => {
        const [rows, length] = [size(1, 9), size(2, 2000)];
        const body = (x, labels) => [
          amidNaNs(x.detach().half()).softmax(1),
          ...withGrads(x.logSoftmax(1), [x]),
          ...withGrads(F.crossEntropy(x, labels), [x]),
        ];
        return agree(`${rows} × ${length}`, [normal(rows, length).requiresGrad_(), whole(length, rows)], body, HALF);
      },
      (size) => {
        // The first parts of these long rows are masked out whole.
        const x = normal(size(1, 3), size(9000, 40_000)).add(3);
        const body = (x) => [
          x.maskedFill(m.arange(x.shape[1]).lt(8500), -Infinity).softmax(1).mul(1e4),
          F.layerNorm(x, [x.shape[1]]),
        ];
        return agree(`${x.shape}`, [x], body, CLOSE);
      },
    ],
  },
  scan: {
    ops: /^(cum|logcumsumexp)/,
    checks: [
      (size) => {
        const shape = [size(1, 3), size(1, 4) * size(1, 9000)];
        const body = (x, n) => [x.cumsum(1), n.cumsum(1), n.cummax(1).indices];
        return agree(`${shape}`, [m.rand(shape, onCpu), whole(2 ** 40, ...shape)], body, CLOSE);
      },
      (size) => {
        const factors = m
          .rand([size(1, 300), size(1, 70)], onCpu)
          .div(100)
          .add(0.995)
          .requiresGrad_();
        return agree(`${factors.shape}`, [factors], (x) => [...withGrads(x.cumprod(0), [x]), x.logcumsumexp(1)], CLOSE);
      },
    ],
  },
  sort: {
    ops: /sort|topk|kthvalue|median/,
    checks: [
      (size) => {
        const body = (x) => [
          x.argsort({ dim: 1, stable: true }),
          x.argsort({ dim: 0, stable: true, descending: true }),
        ];
        const x = spotted(size(2, 5), size(4100, 9000));
        return agree(`${x.shape}`, [x], body);
      },
      (size) => {
        const n = whole(2 ** 50, size(1, 40), size(3, 700));
        return agree(`${n.shape}`, [n], (n) => [...n.topk(3, 1), n.remainder(9).int().argsort({ stable: true })]);
      },
    ],
  },
  transpose: {
    ops: /^(transpose|permute|movedim|swapaxes|t|contiguous|clone|flatten|reshape)$/,
    checks: [
      (size) => {
        const x = normal(size(1, 3), size(1, 4) * size(2, 40), size(2, 150));
        const turned = (x) => [x.transpose(1, 2).contiguous(), x.permute([2, 0, 1]).contiguous()];
        return agree(`${x.shape}`, [x], (x) => [x, x.half(), x.gt(0)].flatMap(turned), { rtol: 0 });
      },
    ],
  },
};
