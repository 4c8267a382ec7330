// The interceptor that records ops instead of running them: all of them during a trace, and else those on lazy tensors.

import { ValueError } from "../errors.js";
import { table } from "../generated/primitives.js";
import { belongsToGpu } from "../gpu/execute.js";
import { openGuards } from "../gpu/guards.js";
import { CHECK } from "../ops/require.js";
import { type Executor, intercept } from "../runtime/dispatch.js";
import { type Inputs, planLayouts } from "../runtime/frame.js";
import { onDevice, placement } from "../runtime/placement.js";
import { encodeAttributes, type Primitive } from "../runtime/primitive.js";
import { track } from "../runtime/scope.js";
import { Storage } from "../runtime/storage.js";
import { contiguousLayout, type Layout } from "../tensor/layout.js";
import { handle, storageOf, Tensor } from "../tensor/tensor.js";
import type { Device } from "../types.js";
import { canEvaluate, type Evaluation, evaluated } from "./evaluate.js";
import { type Node, Slot, type Use, writesOf } from "./nodes.js";
import { held } from "./plan.js";
import { noteChange, tracing, untraced } from "./state.js";
import type { Trace } from "./trace.js";

/** Storage whose elements are a slot of a graph. Reading it runs the graph, if that has all its data. */
export class Symbolic extends Storage {
  declare slot: Slot;
  declare evaluation: Evaluation | undefined;

  constructor(slot: Slot) {
    super(slot.length, slot.bytes);
    this.slot = slot;
  }

  override get device(): Device {
    return this.slot.device;
  }

  override hasData(): boolean {
    return canEvaluate(this.slot);
  }

  protected override allocate(): void {}

  protected override free(): void {
    this.evaluation?.dispose();
    this.evaluation = undefined;
  }

  override address(): never {
    return this.expose();
  }

  override view(): Uint8Array {
    return evaluated(this).view();
  }

  override read(start: number, length: number): Uint8Array {
    return evaluated(this).read(start, length);
  }

  override readLater(start: number, length: number): Promise<Uint8Array<ArrayBuffer>> {
    return evaluated(this).readLater(start, length);
  }

  override expose(): never {
    evaluated(this);
    throw new ValueError("a recorded tensor has no memory of its own; use that of the tensor that eval() gives");
  }
}

export const isSymbolic = (value: unknown): value is Tensor & { _storage: Symbolic } =>
  value instanceof Tensor && value._storage instanceof Symbolic;

export function symbolicTensor(slot: Slot, layout: Layout, offset = 0): Tensor {
  return track(handle(new Symbolic(slot), layout, offset));
}

const currentTrace = (): Trace | null => tracing.current as Trace | null;

/** The slots of the ordinary storages that lazy graphs read. */
const leaves = new WeakMap<Storage, Slot>();

function leafOf(tensor: Tensor): Slot {
  const storage = storageOf(tensor);
  let slot = leaves.get(storage);
  if (slot === undefined) {
    slot = new Slot("captured", null, storage);
    slot.storage = storage;
    // The graph cannot be disposed, so the storage is left to the garbage collector.
    storage.holders++;
    leaves.set(storage, slot);
  }
  return slot.label(tensor);
}

/** A tensor as the graph that is being recorded sees it. */
export function useOf(tensor: Tensor, trace: Trace | null): Use {
  const storage = storageOf(tensor);
  const slot = storage instanceof Symbolic ? storage.slot : (trace?.capture(tensor) ?? leafOf(tensor));
  // A placeholder is given its name after it is made.
  if (slot.kind === "input") slot.name ??= (tensor._base ?? tensor).name;
  if (slot.trace === trace) return { slot, layout: tensor._layout, offset: tensor._offset };
  throw new ValueError(
    slot.trace === null
      ? "a traced function cannot use a lazy tensor that is no argument; pass it, or use what its eval() gives"
      : "this tensor was made while a function was traced, and has no elements; return it from that function",
  );
}

const numbers = new Float64Array(256);
let recorded = 0;
/** A check in a lazy graph, which no op reads, so the next op takes it along. */
let looseCheck: Node | null = null;

/** The nodes that the open guards stand for. A lazy graph gets a copy of a guard that was computed eagerly. */
function guardNodes(trace: Trace | null): Node[] {
  return openGuards().flatMap((guard) => {
    if (isSymbolic(guard)) return (guard._storage.slot.trace === trace && guard._storage.slot.last) || [];
    if (trace !== null) return [];
    const [inputs, results] = [[useOf(guard, null)], [newValue(guard._layout, guard.device, null)]];
    const encoded = [guard._layout.info.id];
    return { order: recorded++, op: table.cast, attributes: [guard.dtype], encoded, inputs, results, needs: [] };
  });
}

function addNode(
  op: Primitive,
  inputs: Node["inputs"],
  attributes: readonly unknown[],
  results: Use[],
  trace = currentTrace(),
): void {
  const needs = inputs.flatMap((use) => (typeof use === "object" && use.slot.last) || []);
  needs.push(...guardNodes(trace));
  const encoded = [...numbers.subarray(0, encodeAttributes(op.kinds, attributes, numbers))];
  const node: Node = { order: recorded++, op, attributes, encoded, inputs, results, needs };
  for (const { slot } of writesOf(node)) slot.last = node;
  if (trace !== null) {
    trace.nodes.push(node);
  } else {
    if (looseCheck !== null) needs.push(looseCheck);
    looseCheck = op === CHECK ? node : null;
  }
}

const whole = (slot: Slot, layout: Layout): Use => ({ slot, layout, offset: 0 });

function newValue(layout: Layout, device: Device, trace = currentTrace()): Use {
  const slot = new Slot("value", trace, { length: layout.numel, bytes: layout.bytes, device });
  slot.layout = layout;
  return whole(slot, layout);
}

/** As `useOf`, for a tensor that is written or handed out, so that a constant first gets a copy in each run. */
export function ownUseOf(tensor: Tensor, trace: Trace | null): Use {
  const { slot } = useOf(tensor, trace);
  if (slot.kind === "constant") {
    const layout = slot.layout as Layout;
    const copy = newValue(layout, slot.device, trace);
    addNode(table.cast, [whole(slot, layout)], [layout.info.name], [copy], trace);
    (tensor._storage as Symbolic).slot = copy.slot;
  }
  return useOf(tensor, trace);
}

/** The slot of a new tensor that nothing else will reach. */
function constantOf(data: Tensor, trace: Trace): Slot {
  const slot = new Slot("constant", trace, storageOf(data)).label(data);
  slot.storage = held(data);
  data.dispose();
  return slot;
}

/** Checks a call, and gives its results. The rules see a variable as the number that it is now. */
function check(op: Primitive, inputs: Inputs, attributes: readonly unknown[], writes: number): Use[] {
  const plain = inputs.map((input) =>
    isSymbolic(input) && input._storage.slot.kind === "variable" ? input._storage.slot.number : input,
  );
  const device = placement.varies && belongsToGpu(op, plain, writes) ? "webgpu" : "cpu";
  return planLayouts(op, plain, attributes, writes > 0).map((layout) => newValue(layout, device));
}

const usesOf = (inputs: Inputs): Node["inputs"] =>
  inputs.map((input) => (input instanceof Tensor ? useOf(input, currentTrace()) : input));

/** Makes an ordinary storage lazy, for every tensor that shares it, as a lazy value is about to be written into it. */
function makeLazy(tensor: Tensor, next: Executor): void {
  const storage = storageOf(tensor);
  if (storage.isExposed()) throw new ValueError("cannot write a lazy tensor into one whose value is held; eval() it");
  const layout = contiguousLayout(tensor._layout.info, [storage.length]);
  const flat = handle(storage, layout, 0);
  const leaf = leafOf(tensor);
  const copy = next.execute(table.cast, [flat], [tensor.dtype]);
  leaf.storage = held(copy);
  const value = newValue(layout, storage.device);
  copy.dispose();
  flat.dispose();
  noteChange(storage);
  (storage as unknown as { free(): void }).free();
  Object.setPrototypeOf(storage, Symbolic.prototype).slot = value.slot;
  addNode(table.cast, [whole(leaf, layout)], [tensor.dtype], [value]);
}

/** Does at once an assignment that moves a constant into a new tensor on another device, and tells whether it is one. */
function moveConstant([target, source]: Inputs, trace: Trace, next: Executor): boolean {
  if (!isSymbolic(target) || !isSymbolic(source)) return false;
  const [{ slot, layout }, from] = [useOf(target, trace), useOf(source, trace)];
  const isNew = slot.kind === "value" && slot.last === null && layout === slot.layout;
  if (!isNew || from.slot.kind !== "constant" || from.slot.device === slot.device) return false;
  const copy = onDevice(slot.device, () => next.create(layout));
  const data = track(handle(from.slot.storage as Storage, from.layout, from.offset));
  untraced(() => next.executeInPlace(table.assign, [copy, data], []));
  target._storage.slot = constantOf(copy, trace);
  return true;
}

function recorder(next: Executor): Executor {
  return {
    execute(op, inputs, attributes, rest) {
      if (tracing.current === null && !inputs.some(isSymbolic)) return next.execute(op, inputs, attributes, rest);
      const results = check(op, inputs, attributes, 0);
      addNode(op, usesOf(inputs), attributes, results);
      const [first, ...others] = results.map(({ slot, layout }) => symbolicTensor(slot, layout));
      rest?.push(...others);
      return first;
    },

    executeInPlace(op, inputs, attributes) {
      const trace = currentTrace();
      if (trace === null && !inputs.some(isSymbolic)) return next.executeInPlace(op, inputs, attributes);
      const targets = inputs.slice(0, op.written || 1) as Tensor[];
      check(op, inputs, attributes, targets.length);
      if (trace !== null && op === table.assign && moveConstant(inputs, trace, next)) return;
      if (trace === null) {
        if (usesOf(inputs).some((use, at) => at < targets.length && (use as Use).slot.kind === "input"))
          throw new ValueError("cannot write into a placeholder; clone it first");
        for (const target of targets) if (!isSymbolic(target)) makeLazy(target, next);
      }
      for (const target of targets) ownUseOf(target, trace);
      addNode(op, usesOf(inputs), attributes, []);
      for (const target of targets) storageOf(target).version++;
    },

    create(layout, bytes) {
      const trace = currentTrace();
      if (trace === null) return next.create(layout, bytes);
      const slot =
        bytes === undefined ? newValue(layout, placement.device).slot : constantOf(next.create(layout, bytes), trace);
      return symbolicTensor(slot, layout);
    },
  };
}

let users = 0;

/** Puts the recorder in the dispatcher until each call of this has had its `stopRecording`. */
export function startRecording(): void {
  if (users++ === 0) intercept("trace", recorder);
}

export function stopRecording(): void {
  if (--users === 0) intercept("trace", undefined);
}
