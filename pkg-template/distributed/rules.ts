// Which dims of each primitive may be split. As in `einsum`, a label ties dims of the inputs and the results together: an
// axis that splits one splits them all. A result that lacks a split label is partial, and is combined across the axis.

import type { table } from "../generated/table.js";
import { wrapDim } from "../ops/dims.js";
import type { Primitive } from "../runtime/primitive.js";
import type { Combination } from "./collectives.js";

/** A number for each dim, or `WHOLE` for one that every rank needs all of. */
export type Labels = readonly number[];
export const WHOLE = -1;

type Shape = readonly number[];

export interface Call {
  /** Empty for a number or an absent input. */
  readonly inputs: readonly Shape[];
  /** For an op in place, the shape of its first input. */
  readonly results: readonly Shape[];
  readonly attributes: readonly unknown[];
}

export interface Rule {
  readonly inputs: readonly Labels[];
  readonly results: readonly Labels[];
  /** How partial results are combined; `"sum"` unless given. */
  readonly combine?: Combination | "mean";
  /** Whether the last attribute is the result's shape. */
  readonly takesShape?: boolean;
}

const counted = (shape: Shape): number[] => [...shape.keys()];

/** The labels of a shape that broadcasts to `target`, whose own are `labels`. */
const against = (shape: Shape, target: Shape, labels: Labels): Labels =>
  shape.map((size, dim) => {
    const at = dim + target.length - shape.length;
    return size === target[at] ? labels[at] : WHOLE;
  });

function broadcasting({ inputs, results: [result] }: Call): Rule {
  return { inputs: inputs.map((shape) => against(shape, result, counted(result))), results: [counted(result)] };
}

const reduction =
  (combine: Rule["combine"]) =>
  ({ inputs: [input], attributes: [dims, keepdim] }: Call): Rule => {
    const reduced = (dims as number[]).map((dim) => wrapDim(dim, input.length));
    const kept = counted(input).flatMap((dim) => (!reduced.includes(dim) ? [dim] : keepdim ? [WHOLE] : []));
    return { inputs: [counted(input)], results: [kept], combine };
  };

/** For an op that needs all of one dim, which its results may lack. Dims whose sizes differ among the inputs stay whole. */
function needing(along: number, { inputs, results }: Call): Rule {
  const [first] = inputs;
  const dim = wrapDim(along, first.length);
  const agree = (at: number): boolean =>
    inputs.every((shape) => shape.length !== first.length || shape[at] === first[at]);
  const labels = counted(first).map((at) => (at !== dim && agree(at) ? at : WHOLE));
  const labelsOf = (shape: Shape): Labels =>
    shape.length === first.length ? labels : labels.filter((_, at) => at !== dim);
  return {
    inputs: inputs.map((shape) => (shape.length === first.length ? labels : shape.map(() => WHOLE))),
    results: results.map(labelsOf),
  };
}

const alongDim = (call: Call): Rule => needing(call.attributes[0] as number, call);

function layerNormGrad(call: Call): Rule {
  const rule = needing(-1, call);
  return { ...rule, results: [rule.results[0], [WHOLE], [WHOLE]] };
}

function indexSelect({ inputs: [input, index], attributes }: Call): Rule {
  const [dim, picked] = [wrapDim(attributes[0] as number, input.length), index.length === 1 ? input.length : WHOLE];
  const labelled = (label: number): Labels => counted(input).map((at) => (at === dim ? label : at));
  return input.length === 0
    ? { inputs: [[], index.map(() => WHOLE)], results: [[]] }
    : { inputs: [labelled(WHOLE), index.map(() => picked)], results: [labelled(picked)] };
}

/** The bias is left to the caller where the product is partial. */
function matmul({ inputs: [a, b, bias = []], results: [result] }: Call): Rule {
  const batch = result.slice(0, Math.max(a.length, b.length, 2) - 2);
  const [row, inner, column] = [batch.length, batch.length + 1, batch.length + 2];
  const [rows, columns] = [a.length > 1 ? [row] : [], b.length > 1 ? [column] : []];
  const leading = (shape: Shape): Labels => against(shape.slice(0, -2), batch, counted(batch));
  const labels = [...counted(batch), ...rows, ...columns];
  return {
    inputs: [[...leading(a), ...rows, inner], [...leading(b), inner, ...columns], against(bias, result, labels)],
    results: [labels],
  };
}

const firstDim = (shape: Shape, isBatch: boolean): Labels => shape.map((_, dim) => (isBatch && dim === 0 ? 0 : WHOLE));

/** For an op whose first `inputs` inputs and first `results` results have a batch as dim 0. */
const batched =
  (inputs: number, results: number, takesShape = false) =>
  (call: Call): Rule => ({
    inputs: call.inputs.map((shape, at) => firstDim(shape, at < inputs)),
    results: call.results.map((shape, at) => firstDim(shape, at < results)),
    takesShape,
  });

/** For an op that maps over all but its last two dims. Fewer heads of keys than of queries are divided alike. */
function attention({ inputs, results }: Call): Rule {
  const [first] = inputs;
  const labels = counted(first).map((dim) => (dim < first.length - 2 ? dim : WHOLE));
  const labelsOf = (shape: Shape): Labels =>
    shape.map((size, dim) => (size === 1 ? WHOLE : labels[dim + first.length - shape.length]));
  return { inputs: inputs.map(labelsOf), results: results.map(labelsOf) };
}

function rotary(call: Call): Rule {
  const [first] = call.inputs;
  const labels = counted(first).with(-1, WHOLE);
  return { inputs: call.inputs.map((shape) => against(shape, first, labels)), results: [labels] };
}

const RULES: { readonly [name in keyof typeof table]?: (call: Call) => Rule } = {
  cast: broadcasting,
  assign: broadcasting,
  adamStep: broadcasting,
  sum: reduction("sum"),
  mean: reduction("mean"),
  prod: reduction("prod"),
  amax: reduction("amax"),
  amin: reduction("amin"),
  matmul,
  argmax: alongDim,
  argmin: alongDim,
  argsort: alongDim,
  cumsum: alongDim,
  cumprod: alongDim,
  logcumsumexp: alongDim,
  runningIndex: alongDim,
  softmax: alongDim,
  softmaxGrad: alongDim,
  gather: alongDim,
  indexSelect,
  layerNorm: (call) => needing(-1, call),
  layerNormGrad,
  crossEntropy: batched(2, 1),
  crossEntropyGrad: batched(3, 1),
  conv: batched(1, 1),
  convInputGrad: batched(1, 1, true),
  convWeightGrad: batched(2, 0),
  maxPool: batched(1, 2),
  avgPool: batched(1, 1),
  avgPoolGrad: batched(1, 1, true),
  attention,
  attentionGrad: attention,
  rotary,
};

/** An op without a rule gets whole inputs. */
export function ruleFor(op: Primitive): ((call: Call) => Rule) | undefined {
  if (op.script !== null) return undefined;
  return op.family === "pointwise" ? broadcasting : RULES[op.name as "sum"];
}
