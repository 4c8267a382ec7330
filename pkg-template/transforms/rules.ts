// The table of batching rules. Views need none, as they only make layouts.
import { ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { promoteAll, shapeAlong, spliced, wrapDim } from "../ops/dims.js";
import { movedim } from "../ops/views.js";
import type { Primitive } from "../runtime/primitive.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { Tensor } from "../tensor/tensor.js";
import { aligned, allBatched, type BatchedCall, type BatchingRule, leading, merged, padded, run } from "./call.js";
import * as layers from "./layer-rules.js";

const broadcasting: BatchingRule = (call) => run(call, aligned(call, Math.max(...call.ranks)));

/** A 0-d sample has less say in promotion than its batch would, so 0-d operands take the common dtype first. */
function pointwise(call: BatchedCall): Tensor | Tensor[] {
  const { inputs, ranks, batched, op, layouts } = call;
  if (!ranks.some((rank, at) => rank === 0 && batched[at])) return broadcasting(call);
  const promotes = inputs.map((x, at) => x instanceof Tensor && !(op === P.table.where && at === 0));
  const groups = [true, false].map((hasDims) => inputs.filter((_, at) => promotes[at] && ranks[at] > 0 === hasDims));
  const dtypes = groups.filter(({ length }) => length > 0).map((group) => promoteAll(group.map(({ dtype }) => dtype)));
  const common =
    dtypes.length > 1 && dtypeInfo(dtypes[1]).category > dtypeInfo(dtypes[0]).category ? dtypes[1] : dtypes[0];
  const changes = (at: number): boolean => promotes[at] && ranks[at] === 0 && (at > 0 || layouts.length > 0);
  const converted = inputs.map((x, at) => (changes(at) && x.dtype !== common ? P.cast(x, common) : x));
  return broadcasting({ ...call, inputs: converted });
}

/** The inputs as batches of samples with at least one dim, as ops along a dim treat a 0-d tensor. */
const rows = (call: BatchedCall): Tensor[] => allBatched(call).map((x) => (x instanceof Tensor ? padded(x, 1) : x));
const shifted = (dim: number): number => (dim < 0 ? dim : dim + 1);

/** For an op whose first attribute is a dim, or a list of them. */
function alongDims(call: BatchedCall): Tensor[] {
  const [dims, ...others] = call.attributes as [number | number[], ...unknown[]];
  return run(call, rows(call), [typeof dims === "number" ? shifted(dims) : dims.map(shifted), ...others]);
}

/** For an op on the slices at a 1-D index. With an index for each sample, it is `byElement` instead. */
function slicing(byElement: "gather" | "scatter", ...settings: unknown[]): BatchingRule {
  return (call) => {
    const [input, index, ...source] = rows(call);
    const dim = wrapDim(call.attributes[0] as number, call.ranks[0]) + 1;
    if (!call.batched[1]) return run(call, [input, call.inputs[1], ...source], [dim]);
    const [size, count] = index.shape;
    if (!call.batched[0]) {
      const picked = P.indexSelect(P.select(input, 0, 0), merged(index), dim - 1);
      return movedim(P.view(picked, spliced(picked.shape, dim - 1, dim, [size, count])), dim - 1, 0);
    }
    const placed = P.reshape(index, [size, ...shapeAlong(input.ndim - 1, dim - 1, count)]);
    const spread = P.expand(placed, spliced(input.shape, dim, dim + 1, [count]));
    return run({ ...call, op: P.table[byElement] }, [input, spread, ...source], [dim, ...settings]);
  };
}

function stridedSum({ inputs: [input], attributes, level }: BatchedCall): Tensor {
  const [length, stride, offset] = attributes as [number, number[], number];
  return P.stridedSum(input, level.size * length, [length, ...stride], offset);
}

function arange(call: BatchedCall): Tensor {
  const [start, step] = aligned(call, 1);
  const { shape, info } = call.layouts[0];
  return P.add(P.mul(P.arange(0, 1, shape[0], info.isFloat ? "float64" : "int64"), step), start);
}

function searchSorted(call: BatchedCall): Tensor[] {
  const [sorted, values] = allBatched(call);
  if (call.ranks[0] > 1) return run(call, [sorted, values]);
  return run(call, call.batched[0] ? [sorted, P.reshape(values, [call.level.size, -1])] : call.inputs);
}

/** For an op whose first `count` inputs take leading dims, and whose others broadcast against them. */
const leadingUpTo =
  (count: number): BatchingRule =>
  (call) =>
    run(call, [...allBatched(call).slice(0, count), ...aligned(call, call.ranks[0]).slice(count)]);

function nonzero(): never {
  throw new ValueError("vmap cannot run an op whose result's shape depends on the values; use where");
}

/** Every primitive of the "compute" family, but for `random`, which has no batched input and follows `randomness`. */
export const RULES: { readonly [name in keyof typeof P.table]?: BatchingRule } = {
  cast: leading,
  assign: broadcasting,
  quantize: leading,
  pixels: leading,
  stridedSum,
  arange,
  gather: alongDims,
  scatter: alongDims,
  indexSelect: slicing("gather"),
  pickBlocks: slicing("gather"),
  indexAdd: slicing("scatter", "sum"),
  indexCopy: slicing("scatter", "replace"),
  wrapIndex: leading,
  argsort: alongDims,
  searchSorted,
  nonzero,
  sum: alongDims,
  mean: alongDims,
  prod: alongDims,
  amax: alongDims,
  amin: alongDims,
  argmax: alongDims,
  argmin: alongDims,
  cumsum: alongDims,
  cumprod: alongDims,
  logcumsumexp: alongDims,
  runningIndex: alongDims,
  recurrence: alongDims,
  softmax: alongDims,
  softmaxGrad: alongDims,
  attention: leadingUpTo(3),
  attentionGrad: leadingUpTo(6),
  gates: leading,
  gatesGrad: leading,
  rotary: leadingUpTo(1),
  adamStep: leadingUpTo(4),
  matmul: layers.matmul,
  conv: layers.conv,
  convInputGrad: layers.conv,
  convWeightGrad: layers.convWeightGrad,
  layerNorm: layers.layerNorm,
  layerNormGrad: layers.layerNormGrad,
  crossEntropy: layers.crossEntropy,
  crossEntropyGrad: layers.folded,
  maxPool: layers.folded,
  avgPool: layers.folded,
  avgPoolGrad: layers.avgPoolGrad,
};

export function ruleFor(op: Primitive): BatchingRule {
  if (op.script !== null) return op.script.batch ?? leading;
  const rule = op.family === "pointwise" ? pointwise : RULES[op.name as "sum"];
  if (rule === undefined) throw new ValueError(`vmap has no rule for ${op.name}`);
  return rule;
}
