// The first rewriting of a graph: it tells weights from constants, reads the constants, and folds shape arithmetic on them.

import type { StoredTensor } from "../file/tensors.js";
import { isRead, kindOf } from "../operators/define.js";
import { evaluateOnHost } from "../run/shape-arithmetic.js";
import { isFloat, product, Small } from "../values.js";
import { type Graph, graphsIn, nodesIn, present, tidyUp, Value, valuesIn } from "./graph.js";

/** The names that exporters give to the numbers in a model's code, as opposed to its parameters. */
const MADE_UP_NAME = /^(\d+$|\/|onnx::|const|val_\d|scalar_tensor|convert_element_type|ortshared|_val)|_output_\d+$/i;

/**
 * Some exporters store every constant as an initialiser, such as an epsilon or the √2 of a GELU. Those must not be
 * trained, and the host must have the ones that are settings of an operator.
 */
function isConstant(name: string, { dtype, shape }: StoredTensor): boolean {
  if (!isFloat(dtype)) return Small.fits(dtype, shape);
  return shape.length === 0 ? MADE_UP_NAME.test(name) : product(shape) === 1 && /^val_\d+$/.test(name);
}

/** Makes every user of an `Identity` node's result use its input. */
function skipCopies(graph: Graph): void {
  const origins = new Map<Value | undefined, Value>();
  const origin = <T extends Value | undefined>(value: T): Value | T => origins.get(value) ?? value;
  for (const node of nodesIn(graph)) {
    node.inputs = node.inputs.map(origin);
    if (node.type === "Identity" && node.outputs[0]) origins.set(node.outputs[0], node.inputs[0] as Value);
  }
  for (const each of graphsIn(graph)) each.outputs = each.outputs.map((output) => origin(output));
}

export async function simplify(graph: Graph): Promise<void> {
  skipCopies(graph);
  const nodes = nodesIn(graph);
  for (const { type, operator, inputs } of nodes) {
    for (const [at, input] of inputs.entries()) {
      if (input?.stored === undefined) continue;
      const isSetting =
        isRead(kindOf(operator, at)) || (type === "Pow" && at === 1 && product(input.stored.shape) === 1);
      if (isSetting || isConstant(input.name, input.stored)) input.isWeight = false;
      if (type === "BatchNormalization" && at >= 3) input.isBuffer = true;
    }
  }
  const inAttributes = nodes.flatMap(({ attributes }) =>
    Object.values(attributes).filter((item) => item instanceof Value),
  );
  for (const value of [...valuesIn(graph), ...inAttributes]) {
    const { stored } = value;
    const isSmall = stored !== undefined && Small.fits(stored.dtype, stored.shape);
    // Patterns look at the weights that have one element, in case they are constants under other names.
    if (stored === undefined || value.known || (value.isWeight && !(isSmall && product(stored.shape) === 1))) continue;
    const tensor = await stored.read();
    value.known = isSmall ? Small.of(tensor) : tensor;
    if (isSmall) tensor.dispose();
  }
  for (const value of inAttributes) value.stored = undefined;
  for (const node of nodes) {
    const [output] = present(node.outputs);
    const known = evaluateOnHost(
      node,
      node.inputs.map((input) => input && ((!input.isWeight && input.known) || null)),
    );
    if (output && known) Object.assign(output, { known, producer: undefined });
  }
  tidyUp(graph);
}
