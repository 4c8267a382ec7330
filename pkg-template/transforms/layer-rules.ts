// The batching rules of products, convolutions, norms, losses and pooling.
import * as P from "../generated/primitives.js";
import { workingDType } from "../ops/dims.js";
import { movedim } from "../ops/views.js";
import type { Tensor } from "../tensor/tensor.js";
import { aligned, allBatched, type BatchedCall, merged, padded, run, takesSum } from "./call.js";

export function matmul(call: BatchedCall): Tensor {
  const { inputs, batched, ranks, level } = call;
  const [a, b, bias] = inputs;
  if (!batched[1] && !batched[2] && ranks[1] <= 2) return P.matmul(a, b, bias);
  const matrices = [ranks[0] === 1 ? P.unsqueeze(a, -2) : a, ranks[1] === 1 ? P.unsqueeze(b, -1) : b];
  const rank = Math.max(2, ranks[0], ranks[1]);
  const [left, right] = aligned({ ...call, inputs: matrices }, rank);
  if (bias === undefined && takesSum(call)) {
    return P.matmul(merged(movedim(left, 0, -2), rank - 1), merged(movedim(right, 0, -3), rank - 2), undefined);
  }
  // Vectors that meet one matrix are the rows of one product.
  const areRows = !batched[0] && batched[1] && ranks[0] <= 2 && ranks[1] === 1;
  const product = areRows ? P.matmul(b, P.transpose(left, 0, 1), undefined) : P.matmul(left, right, undefined);
  if (bias === undefined) return product;
  const { shape } = call.layouts[0];
  const shaped = P.reshape(product, [batched[0] || batched[1] ? level.size : 1, ...shape]);
  return P.add(shaped, batched[2] ? padded(bias, shape.length) : bias);
}

/** The attributes, of which the last is a shape, with one of its sizes multiplied. */
function scaled(attributes: readonly unknown[], dim: number, factor: number): unknown[] {
  const shape = attributes.at(-1) as number[];
  return attributes.with(-1, shape.with(dim, shape[dim] * factor));
}

/** For an op whose tensors all have a batch dim of their own, which the samples join. */
export function folded(call: BatchedCall): Tensor[] {
  return run(
    call,
    allBatched(call).map((x) => merged(x)),
  );
}

export function avgPoolGrad(call: BatchedCall): Tensor[] {
  return folded({ ...call, attributes: scaled(call.attributes, 0, call.level.size) });
}

/** The samples side by side among the channels, where each is a group of its own. */
const asGroups = (x: Tensor): Tensor => merged(P.transpose(x, 0, 1), 1);
const withGroups = ({ attributes, level }: BatchedCall): unknown[] =>
  attributes.with(3, (attributes[3] as number) * level.size);

/** `conv`, and the gradient of its input. */
export function conv(call: BatchedCall): Tensor | Tensor[] {
  const { inputs, batched, attributes, level, op } = call;
  const sized = (settings: readonly unknown[], dim: number): readonly unknown[] =>
    op === P.table.conv ? settings : scaled(settings, dim, level.size);
  if (!batched[1] && !batched[2]) return run(call, [merged(inputs[0]), ...inputs.slice(1)], sized(attributes, 0));
  const [input, ...parameters] = allBatched(call);
  const [result] = run(call, [asGroups(input), ...parameters.map((x) => x && merged(x))], sized(withGroups(call), 1));
  return P.transpose(P.view(result, [result.shape[0], level.size, -1]), 0, 1);
}

export function convWeightGrad(call: BatchedCall): Tensor[] {
  if (takesSum(call)) return folded(call);
  return run(call, allBatched(call).map(asGroups), scaled(withGroups(call), 0, call.level.size));
}

const widened = (x: Tensor): Tensor => (x.dtype === workingDType(x) ? x : P.cast(x, workingDType(x)));

export function layerNorm(call: BatchedCall): Tensor | Tensor[] {
  if (!call.batched[1] && !call.batched[2]) return run(call, call.inputs);
  const [input, weight, bias] = aligned(call, call.ranks[0]);
  const [normal] = run(call, [widened(input), undefined, undefined]);
  const weighted = weight === undefined ? normal : P.mul(normal, weight);
  return bias === undefined ? weighted : P.add(weighted, bias);
}

/** The kernel sums the parameters' gradients over all rows, so each sample's are made here. */
export function layerNormGrad(call: BatchedCall): Tensor[] {
  const [grad, input] = allBatched(call).slice(0, 2).map(widened);
  const weight = aligned(call, call.ranks[0])[2];
  const [inputGrad] = run(call, [weight === undefined ? grad : P.mul(grad, weight), input, undefined]);
  const normal = P.layerNorm(input, undefined, undefined, ...(call.attributes as [number, boolean]));
  const rows = [...input.shape.keys()].slice(1, -1);
  return [inputGrad, ...[P.mul(grad, normal), grad].map((x) => P.sum(x, rows, false, undefined))];
}

export function crossEntropy(call: BatchedCall): Tensor[] {
  const counted = P.ne(allBatched(call)[1], call.attributes[0] as number);
  return [folded(call)[0], P.sum(counted, [1], false, undefined)];
}
