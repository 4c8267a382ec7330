// The real models that the tests and the benchmark run: each one's file, and inputs as plain data.
import { existsSync, renameSync, writeFileSync } from "node:fs";
import * as m from "margay";
import { node, onnxModel } from "../../support/onnx-writer.mjs";
import { hubFile } from "../models/files.mjs";

/** timm's ResNet-18, with the nodes that PyTorch exports for it when it leaves the batch norms unfolded. */
async function resnetFile() {
  const source = await hubFile("timm/resnet18.a1_in1k", "model.safetensors");
  const path = source.replace(/safetensors$/, "onnx");
  if (existsSync(path)) return path;
  const [initializers, nodes] = [m.load(source, { filter: (name) => !name.endsWith("tracked") }), []];
  function add(type, inputs, attributes) {
    nodes.push(node(`v${nodes.length} = ${type}(${inputs})`, attributes));
    return `v${nodes.length - 1}`;
  }
  const window = (size, stride) => ({
    kernel_shape: [size, size],
    strides: [stride, stride],
    pads: Array(4).fill(size >> 1),
  });
  function layer(x, conv, norm, stride) {
    const y = add("Conv", [x, `${conv}.weight`], window(initializers[`${conv}.weight`].shape[2], stride));
    return add("BatchNormalization", [
      y,
      ...["weight", "bias", "running_mean", "running_var"].map((key) => `${norm}.${key}`),
    ]);
  }
  let x = add("MaxPool", [add("Relu", [layer("image", "conv1", "bn1", 2)])], window(3, 2));
  for (const block of [1, 2, 3, 4].flatMap((stage) => [`layer${stage}.0`, `layer${stage}.1`])) {
    const shrinks = `${block}.downsample.0.weight` in initializers;
    const y = add("Relu", [layer(x, `${block}.conv1`, `${block}.bn1`, shrinks ? 2 : 1)]);
    const skip = shrinks ? layer(x, `${block}.downsample.0`, `${block}.downsample.1`, 2) : x;
    x = add("Relu", [add("Add", [layer(y, `${block}.conv2`, `${block}.bn2`, 1), skip])]);
  }
  const logits = add("Gemm", [add("Flatten", [add("GlobalAveragePool", [x])]), "fc.weight", "fc.bias"], { transB: 1 });
  const inputs = [["image", "float32", ["batch", 3, 224, 224]]];
  writeFileSync(`${path}.part`, onnxModel({ nodes, initializers, inputs, outputs: [[logits, "float32"]] }));
  renameSync(`${path}.part`, path);
  return path;
}

const filled = (dtype, shape, element) => ({
  dtype,
  shape,
  data: Array.from({ length: shape.reduce((a, b) => a * b) }, (_, at) => element(at)),
});

/** "The quick brown fox jumps over the lazy dog." */
const SENTENCE = [1996, 4248, 2829, 4419, 14523, 2058, 1996, 13971, 3899, 1012];

const tokens = (length) => ({
  input_ids: filled("int64", [1, length], (at) =>
    at === 0 ? 101 : at === length - 1 ? 102 : SENTENCE[(at - 1) % SENTENCE.length],
  ),
  attention_mask: filled("int64", [1, length], () => 1),
  token_type_ids: filled("int64", [1, length], () => 0),
});

const minilm = (file, length, tolerance) => ({
  file: () => hubFile("Xenova/all-MiniLM-L6-v2", `onnx/${file}.onnx`),
  inputs: tokens(length),
  tolerance,
});

/**
 * `tolerance` is for the length of the difference over that of the result. In the quantised model, a last bit decides
 * which way some activation is rounded, and the flips spread: ONNX Runtime's own result moves by a tenth when a norm's
 * weights change in their last bit. `runtime_cases.py` holds a single such layer to 1e-5.
 */
export const REAL_MODELS = {
  minilm16: minilm("model", 16, 1e-4),
  minilm128: minilm("model", 128, 1e-4),
  minilmInt16: minilm("model_quantized", 16, 0.15),
  minilmInt128: minilm("model_quantized", 128, 0.15),
  piper: {
    file: () => hubFile("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    inputs: {
      input: filled("int64", [1, 41], (at) => (at === 0 ? 1 : at === 40 ? 2 : at % 2 ? 0 : 14 + ((at * 7) % 24))),
      input_lengths: filled("int64", [1], () => 41),
      // With both scales of noise at 0, the voice draws nothing that matters.
      scales: filled("float32", [3], (at) => [0, 1, 0][at]),
    },
    tolerance: 1e-3,
  },
  resnet18: {
    file: resnetFile,
    inputs: { image: filled("float32", [1, 3, 224, 224], (at) => Math.sin(at / 97) + Math.cos(at / 3001)) },
    tolerance: 1e-4,
  },
};

/** The length of the difference of two lists, over that of the second. */
export function distance(actual, expected) {
  if (actual.length !== expected.length) return Infinity;
  const squares = (of) => expected.reduce((sum, value, at) => sum + of(value, at) ** 2, 0);
  return Math.sqrt(squares((value, at) => actual[at] - value) / squares((value) => value));
}
