import * as m from "margay";
import { notDifferentiable, sample } from "../../../support/records.mjs";

const F = m.nn.functional;

export default {
  intMm: [],
  quantize: notDifferentiable,
  // A cast to float32, which is too coarse for a numerical gradient; `quantized/products.test.mjs` covers it.
  dequantize: notDifferentiable,
  rotaryEmbedding: [false, true].map((interleaved) =>
    sample([[2, 2, 4], [2, 2], [2]], (x, cos, sin) => F.rotaryEmbedding(x, cos, sin, { interleaved })),
  ),
};
