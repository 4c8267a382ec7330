// Reads a model's weights one at a time, each to its device and in the layout that suits its use.
import * as m from "../index.js";
import type { StoredTensor } from "./file/tensors.js";
import { type Graph, nodesIn, type Value } from "./graph/graph.js";

/** For each operator that multiplies by a matrix, which input that is. */
const MATRIX_INPUTS = new Map([
  ["MatMul", 1],
  ["Affine", 1],
  ["MatMulInteger", 1],
  ["com.microsoft.DynamicQuantizeMatMul", 1],
  ["com.microsoft.MatMulIntegerToFloat", 1],
  ["QuantizedWeight", 0],
]);

/** A smaller matrix stays in the processor's cache, where its layout matters little. */
const LEAST_TURNED = 2 ** 16;

interface Reading {
  readonly graph: Graph;
  /** The weights that something is folded from. */
  readonly folded: ReadonlySet<Value>;
  readonly device: m.Device;
  readonly signal: AbortSignal | undefined;
}

/** If it fails or is stopped, what it had read is freed. */
export async function readWeights(
  wanted: readonly Value[],
  { graph, folded, device, signal }: Reading,
): Promise<Map<Value, m.Tensor>> {
  const matrices = new Set(nodesIn(graph).map(({ type, inputs }) => inputs[MATRIX_INPUTS.get(type) ?? inputs.length]));
  function place(weight: Value, tensor: m.Tensor): m.Tensor {
    if (device !== "cpu") return tensor.to(device);
    // ONNX stores a layer's matrix as `[in, out]`. A product with few rows is faster if each output's weights lie together.
    if (matrices.has(weight) && tensor.ndim === 2 && tensor.numel >= LEAST_TURNED)
      return m.empty(tensor.shape.toReversed(), { dtype: tensor.dtype, device }).t().copy_(tensor);
    // Reading lent the tensor's bytes, after which margay no longer vouches that it sees each write. A copy can be folded.
    return folded.has(weight) ? tensor.clone() : tensor;
  }
  const weights = new Map<Value, m.Tensor>();
  try {
    for (const weight of wanted) {
      signal?.throwIfAborted();
      const tensor = await (weight.stored as StoredTensor).read();
      weights.set(
        weight,
        m.tidy(() => place(weight, tensor)),
      );
      if (weights.get(weight) !== tensor) tensor.dispose();
      weight.known = undefined;
    }
    return weights;
  } catch (error) {
    for (const tensor of weights.values()) tensor.dispose();
    throw error;
  }
}
