// Work that is large enough to fill a GPU, in the form of `cases.mjs`. Only `--device webgpu` runs it.
import { rand, transformerStep, weight } from "./cases.mjs";

/** float16 rounds its inputs and its results. */
const IN_HALVES = { tolerance: 0.02 };

/** The rows, with their long dims divided by `shrink`. */
export function largeCases(shrink) {
  const less = (size) => Math.ceil(size / shrink);
  const side = less(4096);
  const square = (op, scale) => ({ op, inputs: [rand([side, side], scale)] });
  function matmul(rows, inner, columns) {
    return { op: "matmul", inputs: [rand([rows, inner]), rand([inner, columns])], flops: 2 * rows * inner * columns };
  }
  function conv(channels, pixels) {
    const inputs = [rand([less(32), channels, pixels, pixels]), weight([channels, channels, 3, 3], 9 * channels)];
    return { op: "conv2d", inputs, flops: 2 * less(32) * 9 * (channels * pixels) ** 2 };
  }
  const heads = [less(4), 12, less(1024), 64];
  const step = { ...transformerStep(less(768), { batch: less(8), length: less(512), heads: 12 }), lr: 1e-4 };
  const cases = {
    matmulLarge: matmul(side, side, side),
    matmulLargeHalf: { ...matmul(side, side, side), dtype: "float16", ...IN_HALVES },
    matmulOdd: matmul(less(2001), less(3003), less(1501)),
    matmulSkinny: matmul(32, side, side),
    addLarge: { op: "add", inputs: [rand([side ** 2]), rand([side ** 2])] },
    geluChainLarge: { op: "geluChain", inputs: [rand([side ** 2], 3)] },
    sumAllLarge: square("sumAll"),
    sumDim0Large: square("sumDim0"),
    softmaxLarge: square("softmax", 3),
    transposeLarge: square("transpose"),
    layerNormLarge: { op: "layerNorm", inputs: [rand([less(16384), 768], 3), rand([768]), rand([768])] },
    batchNormLarge: { op: "batchNorm", inputs: [rand([less(64), 64, 56, 56], 3), rand([64]), rand([64])] },
    sortLarge: { op: "sort", inputs: [rand([less(1024), side])] },
    conv64x56: conv(64, 56),
    conv256x14: conv(256, 14),
    attentionLong: {
      op: "attention",
      inputs: Array(3).fill(rand(heads)),
      flops: 4 * heads[2] * heads.reduce((a, b) => a * b),
    },
    // One small op, whose time is that of reading its result. TensorFlow.js keeps a smaller one on the CPU.
    latency: { op: "add", inputs: [rand([1024]), rand([1024])] },
    transformerLarge: step,
    transformerLargeAutocast: { ...step, autocast: "float16", ...IN_HALVES },
  };
  return Object.fromEntries(Object.entries(cases).map(([name, spec]) => [name, { ...spec, isLarge: true }]));
}
