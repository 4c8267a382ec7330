import { notDifferentiable } from "../../../support/records.mjs";

export default {
  quantize: notDifferentiable,
  // A cast to float32, which is too coarse for a numerical gradient; `quantized/products.test.mjs` covers it.
  dequantize: notDifferentiable,
};
