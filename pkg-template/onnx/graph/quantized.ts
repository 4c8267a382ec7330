// Rewrites quantised layers. These look at stored elements, so they read from the file.
import * as m from "../../index.js";
import { show } from "../../models/options.js";
import type { StoredTensor } from "../file/tensors.js";
import { BlockProduct, pack, packedAs } from "../operators/blocks.js";
import { QuantizedAffine, QuantizedInput, QuantizedWeight } from "../operators/fused.js";
import { product, Small } from "../values.js";
import { constant, type Graph, type Node, nodesIn, Value } from "./graph.js";
import { become, eitherWay, madeBy, type Pattern, rewrite } from "./rewriter.js";

/** Reads stored tensors for the length of a call. */
async function withStored<T>(values: (Value | undefined)[], use: (...tensors: m.Tensor[]) => T): Promise<T> {
  const tensors: (m.Tensor | undefined)[] = [];
  try {
    for (const value of values) tensors.push(await value?.stored?.read());
    return m.tidy(() => use(...(tensors as m.Tensor[])));
  } finally {
    for (const tensor of tensors) tensor?.dispose();
  }
}

/** Symmetric weights come with zero points that are all 0, which would cost a pass over each product. */
async function dropZeroPoint({ inputs }: Node): Promise<void> {
  if (inputs[3]?.stored?.dtype === "int8" && (await withStored([inputs[3]], (zeros) => !zeros.any().item())))
    inputs.length = 3;
}

/** Gives a `MatMulNBits` node a weight of blocks, which has the name of the file's bytes. Nodes with the same inputs share one. */
function useBlocks(
  node: Node,
  made: Map<Value, { from: Node["inputs"]; values: Value[] }>,
  refuse: (cause: string) => never,
): void {
  const [x, bytes, scales, zeros, , bias] = node.inputs as [Value, Value, Value, Value?, Value?, Value?];
  const [layout, from] = [node.attributes as Parameters<typeof packedAs>[0], [bytes, scales, zeros]];
  const where = `the MatMulNBits node ${show(node.name)}`;
  if (from.some((value) => value && !value.stored))
    refuse(`${where} has weights that are not initialisers, which is not supported`);
  const [{ K, N, bits, block_size }, sizeOf] = [layout, (value: Value) => product(value.stored?.shape ?? [])];
  const blocks = Math.ceil(K / block_size);
  const zerosSize = N * (zeros?.stored?.dtype === "uint8" ? Math.ceil((blocks * bits) / 8) : blocks);
  const fits =
    K > 0 && N > 0 && bytes.stored?.dtype === "uint8" && sizeOf(bytes) === (N * blocks * block_size * bits) / 8;
  if (!fits || sizeOf(scales) !== N * blocks || (zeros && sizeOf(zeros) !== zerosSize))
    refuse(`${where} has weights that do not fit K, N, bits and block_size`);
  let found = made.get(bytes);
  if (!found?.from.every((value, at) => value === from[at])) {
    const factor = constant(Small.scalar("float64", 1));
    const stored: StoredTensor = {
      ...packedAs(layout, zeros !== undefined),
      async read() {
        const [weight, by] = await withStored(from, (bytes, scales, zeros) => pack(bytes, scales, zeros, layout));
        factor.known = Small.scalar("float64", by);
        return weight;
      },
    };
    found = {
      from,
      values: [Object.assign(new Value(bytes.name), { stored, isWeight: true, isBuffer: true }), factor],
    };
    made.set(bytes, found);
  }
  become(node, "MatMulNBits", BlockProduct, [x, ...found.values, bias], layout);
}

/** The nodes that ONNX Runtime's dynamic quantiser writes for a linear layer. */
function dynamicLayers(): Pattern[] {
  const inputs = new Map<Node, Value[]>();
  const layer: Pattern = (node, rewriter) => {
    if (node.type !== "Mul") return;
    eitherWay(node, (floats, scales) => {
      const cast = rewriter.sole(floats, "Cast");
      const [steps, weight, zero, weightZero] = rewriter.sole(cast?.inputs[0], "MatMulInteger")?.inputs ?? [];
      const quantizer = rewriter.local(steps, "DynamicQuantizeLinear");
      const weightScale = eitherWay(madeBy(scales, "Mul"), (own, other) => own === quantizer?.outputs[1] && other);
      const isLayer =
        cast?.attributes.to === "float32" &&
        weight?.stored?.shape.length === 2 &&
        zero !== undefined &&
        zero === quantizer?.outputs[2];
      if (!quantizer || !weightScale || !isLayer || steps !== quantizer.outputs[0]) return false;
      if (!inputs.has(quantizer))
        inputs.set(quantizer, rewriter.add("QuantizedInput", QuantizedInput, quantizer.inputs));

      const prepared = rewriter.add("QuantizedWeight", QuantizedWeight, [weight, weightZero]);
      become(node, "QuantizedAffine", QuantizedAffine, [
        ...(inputs.get(quantizer) as Value[]),
        ...prepared,
        weightScale,
      ]);
      return true;
    });
  };
  const columnsOf = (product: Value) => product.producer?.inputs[3]?.producer?.inputs[0]?.stored?.shape[1];
  const bias: Pattern = (node, rewriter) => {
    const found =
      node.type === "Add" &&
      eitherWay(
        node,
        (product, bias) =>
          bias.stored?.shape.length === 1 &&
          bias.stored.shape[0] === columnsOf(product) &&
          rewriter.sole(product, "QuantizedAffine")?.inputs.concat(bias),
      );
    if (found && found.length === QuantizedAffine.inputs.length)
      become(node, "QuantizedAffine", QuantizedAffine, found);
  };
  return [layer, bias];
}

export async function rewriteQuantized(graph: Graph, refuse: (cause: string) => never): Promise<void> {
  const nodes = nodesIn(graph).filter(({ type }) => type === "MatMulInteger" || type === "com.microsoft.MatMulNBits");
  const made = new Map();
  for (const node of nodes) {
    if (node.type === "MatMulInteger") await dropZeroPoint(node);
    else useBlocks(node, made, refuse);
  }
  if (nodes.length > 0) rewrite(graph, dynamicLayers());
}
