// The "shard" stage of the dispatcher. It turns an op on sharded tensors into one on this rank's parts, with the
// collectives that it needs before and after. It decides from shapes alone, so every rank decides alike.
import { ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { type Executor, intercept, isIntercepted } from "../runtime/dispatch.js";
import { type Inputs, planLayouts } from "../runtime/frame.js";
import { placement } from "../runtime/placement.js";
import type { Primitive } from "../runtime/primitive.js";
import type { Layout } from "../tensor/layout.js";
import { Tensor } from "../tensor/tensor.js";
import { levelsOf } from "../transforms/batched.js";
import { combineAcross, described } from "./collectives.js";
import type { Axes, Mesh } from "./mesh.js";
import { noteReplicas } from "./replicas.js";
import { type Labels, type Rule, ruleFor, WHOLE } from "./rules.js";
import {
  arranged,
  assemble,
  axesIn,
  isDivisible,
  isSharded,
  locally,
  localView,
  moved,
  type Placed,
  placed,
  ranksAlong,
  type ShardedStorage,
  shardsOf,
  unsplit,
  viewOver,
} from "./storage.js";
import { SUMMED } from "./transport.js";

type Attributes = readonly unknown[];
/** The axis that splits each label that is split. */
type Splits = Map<number, number>;

function meshOf(inputs: Inputs): Mesh {
  const [mesh, ...others] = inputs.flatMap((input) => shardsOf(input)?.mesh ?? []);
  const other = others.find(({ _key }) => _key !== mesh._key);
  if (other !== undefined)
    throw new ValueError(`the tensors are on different meshes, ${mesh} and ${other}; shard one onto the other's`);
  return mesh;
}

const shapeOf = (input: unknown): readonly number[] => (input instanceof Tensor ? input.shape : []);
const axesFor = (labels: Labels, splits: Splits): Axes => labels.map((label) => splits.get(label) ?? -1);

/** Keeps as many of the inputs' splits as it can: first those that leave no partial result, and larger inputs' first. */
function chooseSplits(mesh: Mesh, rule: Rule, inputs: Inputs, parts: (Placed | undefined)[], mayBePartial: boolean) {
  const offers = parts.flatMap((part, at) =>
    (part?.axes ?? []).map((axis, dim) => {
      const label = rule.inputs[at][dim];
      const isPartial = rule.results.some((labels) => !labels.includes(label));
      return { axis, label, isPartial, numel: (inputs[at] as Tensor).numel };
    }),
  );
  offers.sort((a, b) => Number(a.isPartial) - Number(b.isPartial) || b.numel - a.numel);
  const splits: Splits = new Map();
  for (const { axis, label, isPartial } of offers) {
    if (axis < 0 || label === WHOLE || (isPartial && !mayBePartial)) continue;
    const divides = rule.inputs.every((labels, at) =>
      labels.every((other, dim) => other !== label || shapeOf(inputs[at])[dim] % ranksAlong(mesh, axis) === 0),
    );
    if (divides && !splits.has(label) && ![...splits.values()].includes(axis)) splits.set(label, axis);
  }
  return splits;
}

/** Each tensor's part. A tensor that is passed twice is gathered once at most. */
function partsOf(inputs: Inputs): (Placed | undefined)[] {
  const parts: (Placed | undefined)[] = [];
  for (const input of inputs)
    parts.push(input instanceof Tensor ? (parts[inputs.indexOf(input)] ?? placed(input)) : undefined);
  return parts;
}

const localInputs = (mesh: Mesh, rule: Rule, inputs: Inputs, parts: (Placed | undefined)[], splits: Splits): Inputs =>
  parts.map((part, at) => (part === undefined ? inputs[at] : moved(mesh, part, axesFor(rule.inputs[at], splits))));

function all(next: Executor, op: Primitive, inputs: Inputs, attributes: Attributes): Tensor[] {
  const rest: Tensor[] = [];
  return [next.execute(op, inputs, attributes, rest), ...rest];
}

/** The inputs over ordinary storage. Views of one storage stay so, and `wholes` gets what was gathered. */
function gathered(inputs: Inputs, wholes = new Map<ShardedStorage, Tensor>()): Inputs {
  return inputs.map((input) => {
    const shards = shardsOf(input);
    if (shards === undefined) return input;
    if (!wholes.has(shards)) wholes.set(shards, shards.gather());
    return viewOver(wholes.get(shards) as Tensor, input as Tensor);
  });
}

function combined(op: Primitive, { combine = "sum" }: Rule, mesh: Mesh, partial: Tensor, axis: number): Tensor {
  const text = described(`${op.name} (axis ${mesh.axisNames[axis]}) with a partial result`, partial);
  const total = combineAcross(combine === "mean" ? "sum" : combine, partial, mesh._teams[axis], text);
  return combine === "mean" ? P.div(total, ranksAlong(mesh, axis)) : total;
}

/** A narrow dtype would round, or overflow, in each rank's partial sum. */
const isSafeWhenPartial = ({ combine }: Rule, layouts: readonly Layout[]): boolean =>
  combine === "amax" || combine === "amin" || layouts.every(({ info }) => SUMMED.includes(info.name));

/** An ordinary operand counts as one value that every rank has. */
const noteOrdinary = (inputs: Inputs): void => noteReplicas(inputs.filter((input) => !isSharded(input)));

function compute(next: Executor, op: Primitive, inputs: Inputs, attributes: Attributes): Tensor[] {
  const [mesh, layouts] = [meshOf(inputs), planLayouts(op, inputs, attributes, false)];
  noteOrdinary(inputs);
  const rule = ruleFor(op)?.({ inputs: inputs.map(shapeOf), results: layouts.map(({ shape }) => shape), attributes });
  if (rule === undefined || !layouts.every(({ info, numel }) => numel > 0 && isDivisible(info)))
    return all(next, op, gathered(inputs), attributes);

  const parts = partsOf(inputs);
  const splits = chooseSplits(mesh, rule, inputs, parts, isSafeWhenPartial(rule, layouts));
  const locals = localInputs(mesh, rule, inputs, parts, splits);
  const partialAxes = rule.results.map((labels) =>
    [...splits].flatMap(([label, axis]) => (labels.includes(label) ? [] : [axis])),
  );
  const axes = rule.results.map((labels) => axesFor(labels, splits));
  const localShape = layouts[0].shape.map((size, dim) => size / ranksAlong(mesh, axes[0][dim]));
  // A bias is added once, and not by every rank that has a term of the product.
  const bias = op === P.table.matmul && partialAxes[0].length > 0 ? locals[2] : undefined;
  const results = all(
    next,
    op,
    bias === undefined ? locals : locals.with(2, undefined),
    rule.takesShape ? attributes.with(-1, localShape) : attributes,
  );
  return results.map((result, at) => {
    const part = partialAxes[at].reduce((partial, axis) => combined(op, rule, mesh, partial, axis), result);
    if (bias !== undefined) next.executeInPlace(P.table.add, [part, bias], []);
    return assemble(mesh, { part, axes: axes[at] });
  });
}

/** Writes into this rank's parts of the targets, if they are split alike, and tells whether it did. */
function writeParts(next: Executor, mesh: Mesh, op: Primitive, inputs: Inputs, attributes: Attributes): boolean {
  const targets = inputs.slice(0, op.written || 1) as Tensor[];
  const rule = ruleFor(op)?.({ inputs: inputs.map(shapeOf), results: [targets[0].shape], attributes });
  if (rule === undefined || !targets.every(isSharded)) return false;
  const views = targets.map((target) => localView(target, shardsOf(target) as ShardedStorage));
  const axes = views[0]?.axes;
  if (axes === undefined || views.some((view) => view?.axes.join() !== axes.join())) return false;
  const splits: Splits = new Map(rule.inputs[0].map((label, dim) => [label, axes[dim]]));
  next.executeInPlace(op, localInputs(mesh, rule, inputs, partsOf(inputs), splits), attributes);
  return true;
}

function write(next: Executor, op: Primitive, inputs: Inputs, attributes: Attributes): void {
  const mesh = meshOf(inputs);
  planLayouts(op, inputs, attributes, true);
  // The old elements of an assignment's target count for nothing, and may be arbitrary.
  noteOrdinary(op === P.table.assign ? inputs.slice(1) : inputs);
  if (writeParts(next, mesh, op, inputs, attributes)) return;
  // Every rank does the whole write, and keeps its own part.
  const wholes = new Map<ShardedStorage, Tensor>();
  next.executeInPlace(op, gathered(inputs, wholes), attributes);
  for (const shards of new Set(inputs.slice(0, op.written || 1).flatMap((target) => shardsOf(target) ?? []))) {
    const whole = { part: wholes.get(shards) as Tensor, axes: unsplit(shards.axes) };
    next.executeInPlace(P.table.assign, [shards.part, moved(mesh, whole, shards.axes)], []);
  }
}

const sharding = (next: Executor): Executor => ({
  execute(op, inputs, attributes, rest) {
    if (!inputs.some(isSharded)) return next.execute(op, inputs, attributes, rest);
    const [first, ...others] = locally(() => compute(next, op, inputs, attributes));
    rest?.push(...others);
    return first;
  },
  executeInPlace(op, inputs, attributes) {
    if (inputs.some(isSharded)) locally(() => write(next, op, inputs, attributes));
    else next.executeInPlace(op, inputs, attributes);
  },
  create: (layout, ...rest) => next.create(layout, ...rest),
});

/** `tensor`, or a copy of it outside the graph, split as `model` is. */
function alike(tensor: Tensor, model: Tensor): Tensor {
  const [own, wanted] = [shardsOf(tensor), shardsOf(model)];
  const mesh = (wanted ?? own)?.mesh;
  if (mesh === undefined || !isDivisible(tensor._layout.info) || levelsOf(tensor).length > 0) return tensor;
  const axes = axesIn(model);
  const isSame = own?.mesh._key === mesh._key && wanted !== undefined && axesIn(tensor).join() === axes.join();
  return isSame ? tensor : arranged(tensor, mesh, axes);
}

/** Puts the stage in the dispatcher. Until there is a mesh of several ranks, ops pay nothing for it. */
export function interceptSharded(): void {
  if (isIntercepted("shard")) return;
  intercept("shard", sharding);
  placement.alike = alike;
}
