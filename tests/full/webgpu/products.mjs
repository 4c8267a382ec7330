// Products, convolutions, attention and quantised tensors against the CPU. The sizes choose each form of each kernel.
import * as m from "margay";
import { FORMATS, randomBlocks } from "../../quick/quantized/support.mjs";
import { agree, each, ok, onCpu, same } from "./support.mjs";

const F = m.nn.functional;
const random = (...shape) => m.randn(shape, onCpu);
const learnt = (...shape) => random(...shape).requiresGrad_(true);
/** For sums of `depth` products of normal values. */
const within = (depth) => ({ rtol: 1e-5, atol: 1e-5 * Math.sqrt(depth + 1) + 2e-8 * depth });

/** A result, and the gradients of its sum under uneven weights. */
function withGrads(result, ...inputs) {
  result.backward(m.arange(result.numel).remainder(7).sub(3).div(3).view(result.shape).cast(result.dtype));
  return [result.detach(), ...inputs.map((input) => input.grad)];
}

/** A view of a matrix with NaNs on all sides, `margin` columns in. */
function amidNaNs(matrix, margin) {
  const [rows, columns] = matrix.shape.slice(-2);
  const frame = m.full([...matrix.shape.slice(0, -2), rows + 8, 4 * Math.ceil(columns / 4) + 8], NaN);
  return frame.narrow(-2, 4, rows).narrow(-1, margin, columns).copy_(matrix);
}

async function blocksOnCpu(dtype, shape, seed) {
  await m.init({ device: "cpu" });
  return randomBlocks(dtype, shape, seed);
}
/** The CPU rounds activations to 8 bits beside blocks, so it gets the weight's elements. */
const exact = (weight) => (weight.device === "cpu" ? weight.dequantize() : weight);

const SIZES = [
  [1, 37, 1],
  [1, 260, 133],
  [3, 1031, 9],
  [7, 64, 36],
  [133, 260, 1],
  [70, 257, 10],
  [33, 70, 45],
  [64, 64, 64],
  [20, 5000, 16],
  [5, 0, 6],
];

export default {
  "matmul of any size, in each orientation": () =>
    each(SIZES, ([rows, depth, columns]) => {
      const inputs = [random(rows, depth), random(depth, columns), random(depth, rows), random(columns, depth)];
      const body = (a, b, at, bt, bias) => [a.matmul(b), F.linear(a, bt, bias), at.t().matmul(b)];
      return agree(`${rows} × ${depth} × ${columns}`, [...inputs, random(columns)], body, within(depth));
    }),

  "matmul in the largest tiles": () =>
    agree("wide", [random(2, 515, 22), random(2, 22, 520)], (a, b) => a.matmul(b), within(22)),

  "matmul reads nothing beside a view": () =>
    each([1, 13], (rows) => {
      const body = (a, b) => [
        ...[4, 1].map((margin) => amidNaNs(a, margin).matmul(amidNaNs(b, margin))),
        amidNaNs(a.t(), 4).t().matmul(amidNaNs(b.t(), 4).t()),
        a.at(":, ::2").matmul(b.at("::2, ::3")),
      ];
      return agree(`${rows} rows`, [random(rows, 22), random(22, 18)], body, within(22));
    }),

  "batches broadcast": () =>
    agree(
      "batches",
      [random(2, 1, 9, 12), random(3, 12, 5), random(12), random(3, 9, 1)],
      (a, b, v, c) => [
        a.matmul(b),
        a.matmul(b.select(0, 1)),
        v.matmul(b),
        a.matmul(v),
        c.baddbmm(a.select(0, 0).expand([3, 9, 12]), b),
      ],
      within(12),
    ),

  "dims over 65,535": () =>
    each(
      [
        [random(70000, 3, 3), random(70000, 3, 3)],
        [random(70001, 4), random(4, 13)],
        [random(2, 3), random(3, 300000)],
        [random(9, 70000), random(70000, 2)],
        [random(1000003), random(1000003)],
      ],
      ([a, b]) => agree(`${a.shape} by ${b.shape}`, [a, b], m.matmul, within(a.shape.at(-1))),
    ),

  "narrow floats are summed in float32, and integers exactly": async () => {
    await each(["float16", "bfloat16"], (dtype) => {
      const inputs = [random(20, 300).cast(dtype), random(40, 300).cast(dtype), random(20, 300)];
      return agree(dtype, inputs, (a, b) => F.linear(a, b), {
        rtol: dtype === "float16" ? 1e-3 : 8e-3,
        atol: 1e-4,
      }).then(() =>
        agree(
          `${dtype} weight`,
          inputs,
          (_, b, x) => [F.linear(x, b), b.mv(x.select(0, 0)), x.narrow(1, 0, 40).matmul(b)],
          within(300),
        ),
      );
    });
    const [a, b] = [random(2, 5, 7), random(7, 3)].map((x) => x.mul(1e6).cast("int64"));
    await agree("integers", [a, b], (a, b) => [a.matmul(b), a.cast("int32").matmul(b.select(1, 0).cast("int32"))]);
  },

  "convolutions and their gradients": () =>
    each(
      [
        ["conv2d", [3, 5, 13, 11], [18, 5, 3, 3], { padding: 1 }],
        ["conv2d", [2, 8, 17, 16], [12, 4, 3, 2], { stride: [2, 3], padding: [2, 0], dilation: [2, 1], groups: 2 }],
        ["conv2d", [2, 6, 30, 28], [6, 1, 3, 3], { padding: 1, groups: 6 }],
        ["conv2d", [2, 12, 6, 6], [16, 12, 1, 1], {}],
        ["conv2d", [9, 10, 3, 1], [20, 10, 3, 3], { padding: 1 }],
        ["conv1d", [2, 3, 4000], [5, 3, 7], { stride: 2 }],
        ["conv3d", [2, 2, 5, 4, 6], [4, 2, 2, 3, 2], { padding: 1, stride: [2, 1, 1] }],
        ["convTranspose2d", [2, 4, 5, 6], [4, 4, 4, 4], { stride: 2, padding: 1 }],
      ],
      ([name, input, weight, options]) => {
        const body = (x, w, b) => withGrads(F[name](x, w, b, options), x, w, b);
        return agree(`${name} ${input}`, [learnt(...input), learnt(...weight), learnt(weight[0])], body, within(4000));
      },
    ),

  "a convolution reads channels-last images where they lie": () =>
    agree(
      "strided",
      [random(2, 9, 8, 5), random(6, 5, 3, 3)],
      (x, w) => F.conv2d(x.permute([0, 3, 1, 2]), w),
      within(45),
    ),

  "attention and its gradients": () =>
    each(
      [
        [[2, 4, 37, 16], [2, 2, 70, 16], 24, { enableGqa: true, isCausal: true, causalOffset: 33 }],
        [[9, 6], [11, 6], 5, { isCausal: true, causalOffset: -3 }],
        [[6, 1, 16], [2, 700, 16], 16, { enableGqa: true, isCausal: true, causalOffset: 699 }],
        [[1, 5, 8], [1, 6, 8], 300, { scale: 0.2 }],
      ],
      ([query, key, width, options]) => {
        const body = (q, k, v) => withGrads(F.scaledDotProductAttention(q, k, v, options), q, k, v);
        return agree(
          `${query} on ${key}`,
          [learnt(...query), learnt(...key), learnt(...key.with(-1, width))],
          body,
          within(30),
        );
      },
    ),

  "attention under a mask, on views of a cache": () => {
    const mask = random(2, 1, 7, 10).gt(0);
    mask.select(2, 3).fill_(false);
    const body = (q, k, v, mask) =>
      F.scaledDotProductAttention(q.transpose(1, 2), amidNaNs(k, 4), amidNaNs(v, 4), mask);
    return agree("masked", [random(2, 7, 3, 6), random(2, 3, 10, 6), random(2, 3, 10, 6), mask], body, within(10));
  },

  "attention with dropout and two masks": () => {
    const layer = (x, attnMask, keyPaddingMask) => {
      m.manualSeed(3);
      const attention = new m.nn.MultiheadAttention(8, 2, { dropout: 0.3, batchFirst: true, device: x.device });
      return withGrads(attention.forward(x, x, x, { attnMask, keyPaddingMask, needWeights: false })[0], x);
    };
    return agree("dropout", [learnt(3, 21, 8), random(21, 21), random(3, 21).gt(1)], layer, within(30));
  },

  "rotary positions": () =>
    each([false, true], (interleaved) => {
      const body = (x, cos, sin) => withGrads(F.rotaryEmbedding(x.transpose(0, 1), cos, sin, interleaved), x);
      return agree(`interleaved: ${interleaved}`, [learnt(5, 3, 12), random(5, 6), random(5, 6)], body, within(2));
    }),

  "quantised tensors expand to the CPU's bits": () =>
    each(Object.keys(FORMATS), async (dtype) => {
      const inputs = [await blocksOnCpu(dtype, [5, 512]), m.tensor([4, 0, 4], { dtype: "int64" })];
      await agree(dtype, inputs, (w, ids) => [w.t().dequantize(), F.embedding(ids, w)], { rtol: 0 });
    }),

  "rows of blocks are copied": () =>
    each(["q8_0", "q6_k"], async (dtype) => {
      const rearranged = (w) => {
        const joined = m.cat([w.narrow(0, 1, 3), w]);
        joined.narrow(0, 0, 6).copy_(joined.narrow(0, 1, 6));
        return joined.narrow(1, 256, 256).clone();
      };
      const weight = await blocksOnCpu(dtype, [5, 512]);
      same(await rearranged(weight.to("webgpu")).data(), await rearranged(weight).data());
    }),

  "products read each kind of blocks": () =>
    each(Object.keys(FORMATS), async (dtype) => {
      const weight = await blocksOnCpu(dtype, [19, 512]);
      const atol = 2e-4 * weight.dequantize().abs().max().item();
      await agree(dtype, [weight, random(512)], (w, x) => exact(w).mv(x), { atol });
    }),

  "blocks multiply on either side, along either dim, and as any view": async () => {
    const inputs = [await blocksOnCpu("q4_0", [70, 96]), await blocksOnCpu("q5_1", [3, 96]), learnt(18, 96)];
    const body = (blocks, other, x) => {
      const [w, plain] = [exact(blocks), x.detach()];
      return [
        ...withGrads(F.linear(x, w), x),
        F.linear(plain.narrow(0, 0, 3), w),
        w.matmul(plain.t()),
        F.linear(exact(other), w),
        F.linear(plain.narrow(0, 0, 1).narrow(1, 0, 50), w.narrow(1, 3, 50)),
      ];
    };
    await agree("q4_0", inputs, body, { rtol: 1e-5, atol: 1e-4 });
  },

  async "quantize runs on the CPU, and leaves its blocks on the GPU"() {
    const weight = random(3, 64);
    const blocks = m.quantize(weight.to("webgpu"), "q4_0");
    ok(blocks.device === "webgpu", `the blocks are on the ${blocks.device}`);
    same(await blocks.data(), await m.quantize(weight, "q4_0").data());
  },
};
