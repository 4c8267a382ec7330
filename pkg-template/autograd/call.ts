// Runs primitives and records them. Every op ends up here.
import { AutogradError, DTypeError, ShapeError, showShape } from "../errors.js";
import { table } from "../generated/table.js";
import { execute, executeInPlace } from "../runtime/dispatch.js";
import { executeView, type Inputs, plan } from "../runtime/frame.js";
import { comparedExactly } from "../runtime/integer-scalars.js";
import type { Primitive } from "../runtime/primitive.js";
import { updating } from "../runtime/updating.js";
import { sameShape } from "../tensor/layout.js";
import { Tensor } from "../tensor/tensor.js";
import type { Operand } from "../types.js";
import { joint, record, shouldRecord } from "./derivative.js";
import { attach, baseOf, edgesOf, gradFnOf, requiresGrad } from "./graph.js";
import { mode } from "./mode.js";
import { StridedViewNode, WriteNode } from "./views.js";

const NONE: readonly never[] = [];

const MISSING = joint<never>("", () => {
  throw new AutogradError("an op in the graph has no derivative");
});

type Recorded<A extends readonly unknown[]> = Pick<Primitive<A>, "name" | "derivative">;

function recordOp<A extends readonly unknown[]>(
  op: Recorded<A>,
  inputs: Inputs,
  attributes: A,
  result: Tensor,
  second?: Tensor,
): Tensor {
  return op.derivative === null
    ? result
    : record(op.name, op.derivative ?? MISSING, inputs, attributes, result, second);
}

/** An op's one result. An op that writes its first input writes a copy of it. */
export function call<A extends readonly unknown[]>(
  op: Primitive<A>,
  inputs: Inputs,
  attributes = NONE as unknown as A,
): Tensor {
  if (op.compares) return execute(op, comparedExactly(op.name, inputs), attributes);
  if (op.written === 0) return recordOp(op, inputs, attributes, execute(op, inputs, attributes));
  const result = execute(table.cast, [inputs[0]], [(inputs[0] as Tensor).dtype]);
  executeInPlace(op, [result, ...inputs.slice(1)], attributes);
  return recordOp(op, inputs, attributes, result);
}

/** An op's several results, of which the first is differentiable. */
export function callMany<A extends readonly unknown[]>(op: Primitive<A>, inputs: Inputs, attributes: A): Tensor[] {
  const rest: Tensor[] = [];
  const first = execute(op, inputs, attributes, rest);
  return [recordOp(op, inputs, attributes, first, rest[0]), ...rest];
}

/** A view, which remembers its base so that a write through it can be recorded. `reshape` copies where it has to. */
export function callView<A extends readonly unknown[]>(op: Primitive<A>, input: Tensor, attributes: A): Tensor {
  const view = executeView(op, input, attributes);
  if (view === undefined) return callView(op, call(table.cast, [input], [input.dtype]), attributes);
  return recordView(op, input, attributes, view);
}

/** Ties a new view to the tensor that it was taken from. */
export function recordView<A extends readonly unknown[]>(
  op: Recorded<A>,
  input: Tensor,
  attributes: A,
  view: Tensor,
): Tensor {
  // A view that is taken from the graph with recording off stays outside it, as `detach` does.
  if (!mode.recording && requiresGrad(input)) {
    mode.observer?.derive([input], view);
    return view;
  }
  if (op === (table.asStrided as Primitive) && requiresGrad(input))
    attach(view, new StridedViewNode(edgesOf([input]), view, input));
  else recordOp(op, [input], attributes, view);
  view._base = baseOf(input) ?? input;
  view._baseNode = view._base._node;
  return view;
}

/** Whether a write to `target` from `inputs`, which include it, has to be recorded. Refuses one to a leaf. */
export function recordsWrite(target: Tensor, inputs: readonly unknown[]): boolean {
  if (!target._layout.info.isInexact || !shouldRecord(inputs)) return false;
  const base = baseOf(target) ?? target;
  if (requiresGrad(base) && gradFnOf(base) === undefined) {
    const what = base === target ? "a leaf" : "a view of a leaf";
    throw new AutogradError(`cannot change ${what} that requires a gradient in place; do it inside noGrad(() => ...)`);
  }
  return true;
}

/** Does a write, and moves the history of the target's base past it. Its views follow when they are next used. */
export function recordWrite(target: Tensor, source: Operand, write: () => void): void {
  const node = new WriteNode(edgesOf([target._base ?? target, source]), target);
  write();
  attach(target._base ?? target, node);
}

/** Writes `source`, broadcast and cast, into `target`. Every recorded in-place op comes down to this. */
export function assign(target: Tensor, source: Operand): Tensor {
  const inputs = [target, source];
  if (recordsWrite(target, inputs)) recordWrite(target, source, () => executeInPlace(table.assign, inputs, NONE));
  else executeInPlace(table.assign, inputs, NONE);
  mode.observer?.derive(inputs, target);
  return target;
}

/** The arguments with `target` replaced by a copy, which a derivative can save although `target` is about to change. */
function withCopyOf<T>(target: Tensor, inputs: readonly T[]): T[] {
  const copy = call(table.cast, [target], [target.dtype]) as T;
  return inputs.map((input) => (input === target ? copy : input));
}

/** Runs a pointwise op into its first input, or an op that writes that input. */
export function callInPlace<A extends readonly unknown[]>(
  op: Primitive<A>,
  inputs: Inputs,
  attributes = NONE as unknown as A,
): Tensor {
  const target = inputs[0] as Tensor;
  if (!recordsWrite(target, inputs)) {
    executeInPlace(op, op.compares ? comparedExactly(op.name, inputs) : inputs, attributes);
    mode.observer?.derive(inputs, target);
    return target;
  }
  plan(op, inputs, attributes, true);
  const saves = op.derivative?.saves(inputs.map((input) => input instanceof Tensor && requiresGrad(input))) ?? 0;
  const savesTarget = inputs.some((input, at) => input === target && (saves & (1 << at)) !== 0);
  // An op that writes a few elements of a large tensor has no need of a copy, if its derivative reads none of them.
  const isApart = (input: unknown): boolean => !(input instanceof Tensor) || input._storage !== target._storage;
  if (op.written === 1 && !savesTarget && target._base === null && inputs.slice(1).every(isApart)) {
    executeInPlace(op, inputs, attributes);
    return recordOp(op, inputs, attributes, target);
  }
  return updating(target, () =>
    assign(target, call(op, savesTarget ? withCopyOf(target, inputs) : inputs, attributes)),
  );
}

/** Writes an op's result into a tensor that must have its shape, and at least its category of dtype. */
export function writeResult(target: Tensor, result: Tensor): Tensor {
  if (!sameShape(result.shape, target.shape)) {
    throw new ShapeError(`cannot write a result of shape ${showShape(result.shape)} into ${showShape(target.shape)}`);
  }
  if (result._layout.info.category > target._layout.info.category) {
    throw new DTypeError(`cannot write a ${result.dtype} result into a tensor of ${target.dtype}`);
  }
  return result === target ? target : assign(target, result);
}

/** The in-place form of any op whose first argument and result have one shape. */
export function applyInPlace(op: (...values: unknown[]) => Tensor, values: unknown[]): Tensor {
  const target = values[0] as Tensor;
  return updating(target, () =>
    writeResult(target, op(...(recordsWrite(target, values) ? withCopyOf(target, values) : values))),
  );
}
