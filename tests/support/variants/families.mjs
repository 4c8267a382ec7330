// For each family of variants: which conformance cases may reach it, and checks against the CPU on seeded odd shapes.
import * as m from "margay";
import { agree, onCpu } from "../../full/webgpu/support.mjs";

const F = m.nn.functional;
const normal = (...shape) => m.randn(shape, onCpu);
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
};
