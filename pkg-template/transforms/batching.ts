// The "batch" stage of the dispatcher. It turns an op on batched tensors into ops on whole batches, a level at a time.
import { mode, withRecording } from "../autograd/mode.js";
import type { Node } from "../autograd/node.js";
import { ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { type Executor, intercept } from "../runtime/dispatch.js";
import { type Inputs, planLayouts } from "../runtime/frame.js";
import { onDevice } from "../runtime/placement.js";
import type { Primitive } from "../runtime/primitive.js";
import { scoped } from "../runtime/scope.js";
import type { Storage } from "../runtime/storage.js";
import { checkedLayout, uninitialised } from "../tensor/input.js";
import type { Layout } from "../tensor/layout.js";
import { storageOf, Tensor } from "../tensor/tensor.js";
import { batchStorage, hideDim, isBatched, type Level, levelsOf, type Randomness, showDim } from "./batched.js";
import { ruleFor } from "./rules.js";

let lastId = 0;
let enclosing: readonly Level[] = [];
/** For each storage that was made while batching, the newest level at the time. */
const made = new WeakMap<Storage, number>();

export const newLevel = (size: number, randomness: Randomness): Level => ({
  id: ++lastId,
  size,
  randomness,
  open: true,
  sums: null,
});

/** The levels that a random draw has to follow, outermost first. */
export const enclosingLevels = (): readonly Level[] => enclosing;

function noted(tensor: Tensor): Tensor {
  made.set(storageOf(tensor), lastId);
  return tensor;
}

function applyRule(
  level: Level,
  op: Primitive,
  inputs: Inputs,
  attributes: readonly unknown[],
  layouts: readonly Layout[],
): Tensor[] {
  const batched = inputs.map((input) => isBatched(input, level));
  const results = ruleFor(op)({
    op,
    level,
    layouts,
    attributes,
    batched,
    inputs: inputs.map((input, at) => (batched[at] ? showDim(input as Tensor, level) : input)) as Tensor[],
    ranks: inputs.map((input) => (input instanceof Tensor ? input.ndim : 0)),
  });
  return [results].flat();
}

/** A rule's result in a planned layout, but for its leading dims. */
function fitted(op: Primitive, result: Tensor, leading: readonly number[], { shape, numel, info }: Layout): Tensor {
  if (result.numel !== numel * (leading[0] ?? 1)) {
    throw new ShapeError(`${op.name} gave ${showShape(result.shape)} for samples that each give ${showShape(shape)}`);
  }
  const isDense = result._layout.contiguous && result._offset === 0 && result.dtype === info.name;
  const dense = isDense ? result : P.cast(result, info.name);
  dense._layout = checkedLayout(info, [...leading, ...shape]);
  return dense;
}

function compute(level: Level, op: Primitive, inputs: Inputs, attributes: readonly unknown[]): Tensor[] {
  const layouts = planLayouts(op, inputs, attributes, false);
  if (layouts.every(({ numel }) => numel * level.size === 0)) {
    return layouts.map(({ shape, info }) => hideDim(uninitialised([level.size, ...shape], info.name), level));
  }
  const { sums } = level;
  return applyRule(level, op, inputs, attributes, layouts).map((result, at) =>
    level.sums !== sums
      ? fitted(op, result, [], layouts[at])
      : hideDim(fitted(op, result, [level.size], layouts[at]), level),
  );
}

function write(levels: readonly Level[], op: Primitive, inputs: Inputs, attributes: readonly unknown[]): void {
  planLayouts(op, inputs, attributes, true);
  for (const target of inputs.slice(0, op.written || 1) as Tensor[]) {
    for (const level of levels.filter((other) => !isBatched(target, other))) {
      const storage = storageOf(target);
      if ((made.get(storage) ?? 0) < level.id || storage.isExposed()) {
        throw new ValueError(
          `vmap cannot write a value for each sample into one tensor of shape ${showShape(target.shape)} that they share; ` +
            "map over it too, or clone it inside the function. For BatchNorm, call eval() or turn off trackRunningStats",
        );
      }
      batchStorage(target, level);
    }
  }
  const isEmpty = levels.some(({ size }) => size === 0) || inputs.some((x) => x instanceof Tensor && x.numel === 0);
  if (!isEmpty) applyRule(levels[0], op, inputs, attributes, []);
}

function draw(next: Executor, inputs: Inputs, [shape, ...others]: readonly unknown[]): Tensor {
  if (enclosing.some(({ randomness }) => randomness === "error")) {
    throw new ValueError('a random draw inside vmap needs its option randomness, "different" or "same"');
  }
  const levels = enclosing.filter(({ randomness }) => randomness === "different");
  const whole = [...levels.map(({ size }) => size), ...(shape as number[])];
  return scoped(() => levels.reduce(hideDim, next.execute(P.table.random, inputs, [whole, ...others])));
}

function unrecorded<T>(inputs: Inputs, body: () => T): T {
  const { device } = inputs.find((input) => levelsOf(input).length > 0) as Tensor;
  return withRecording(false, () => onDevice(device, () => scoped(body)));
}

const batching = (next: Executor): Executor => ({
  execute(op, inputs, attributes, rest) {
    if (op === P.table.random) return noted(draw(next, inputs, attributes));
    const [level] = inputs.flatMap(levelsOf);
    if (level === undefined) {
      const first = next.execute(op, inputs, attributes, rest);
      rest?.forEach(noted);
      return noted(first);
    }
    const [first, ...others] = unrecorded(inputs, () => compute(level, op, inputs, attributes)).map(noted);
    rest?.push(...others);
    return first;
  },
  executeInPlace(op, inputs, attributes) {
    const levels = [...new Set(inputs.flatMap(levelsOf))];
    if (levels.length === 0) next.executeInPlace(op, inputs, attributes);
    else unrecorded(inputs, () => write(levels, op, inputs, attributes));
  },
  create: (layout, bytes) => noted(next.create(layout, bytes)),
});

/** Runs `body` with the stage in the dispatcher, inside `levels`. `mark` sees each result that gets a node. */
export function withBatching<T>(
  levels: readonly Level[],
  mark: (tensor: Tensor, node: Node) => void,
  body: () => T,
): T {
  const [outerMark, outerLevels] = [mode.batching, enclosing];
  if (outerMark === null) intercept("batch", batching);
  mode.batching = mark;
  enclosing = levels;
  try {
    return body();
  } finally {
    mode.batching = outerMark;
    enclosing = outerLevels;
    if (outerMark === null) intercept("batch", undefined);
  }
}
