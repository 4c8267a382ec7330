// The interceptor that records the ops on lazy tensors instead of running them.

import { withRecording } from "../autograd/mode.js";
import { DTypeError, ShapeError, showShape, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { table } from "../generated/table.js";
import { upload } from "../ops/from-data.js";
import { evaluate } from "../ops/lazy.js";
import { CHECK } from "../ops/require.js";
import { backend } from "../runtime/backend.js";
import { type Executor, intercept } from "../runtime/dispatch.js";
import { type Inputs, planLayouts } from "../runtime/frame.js";
import type { Primitive } from "../runtime/primitive.js";
import { track } from "../runtime/scope.js";
import { Storage } from "../runtime/storage.js";
import { copyTo } from "../tensor/input.js";
import { contiguousLayout, type Layout, sameShape } from "../tensor/layout.js";
import { handle, storageOf, Tensor } from "../tensor/tensor.js";
import type { Device, TensorData } from "../types.js";
import { canEvaluate, type Evaluation, evaluated, evaluationOf } from "./evaluate.js";
import { type Node, newNode, Slot, type Use } from "./nodes.js";
import { held } from "./plan.js";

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

  override bind(input: Tensor, data: TensorData): boolean {
    const { slot } = this;
    if (slot.kind !== "input" || !input._layout.contiguous || input._layout.bytes !== slot.bytes) return false;
    if (data instanceof Tensor && data.dtype !== input.dtype)
      throw new DTypeError(`cannot bind ${data.dtype} data to a placeholder of ${input.dtype}; cast it`);
    const copy =
      data instanceof Tensor
        ? withRecording(false, () => P.cast(evaluate(data), data.dtype))
        : upload(data, { dtype: input.dtype });
    const isFlat = !(data instanceof Tensor) && copy.ndim === 1 && copy.numel === input.numel;
    if (!isFlat && !sameShape(copy.shape, input.shape))
      throw new ShapeError(`cannot bind ${showShape(copy.shape)} to a placeholder of shape ${showShape(input.shape)}`);
    slot.storage?.release();
    slot.storage = held(copy.device === slot.device ? copy : copyTo(copy, slot.device));
    return true;
  }

  override evaluate(input: Tensor): Tensor {
    const storage = evaluationOf(this).run();
    const result = track(handle(storage, input._layout, input._offset));
    storage.release();
    return this.slot.kind === "input" ? P.cast(result, result.dtype) : result;
  }

  override canWait(): boolean {
    return false;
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

/** The slots of the ordinary storages that lazy graphs read. */
const leaves = new WeakMap<Storage, Slot>();

function leafOf(tensor: Tensor): Slot {
  const storage = storageOf(tensor);
  let slot = leaves.get(storage);
  if (slot === undefined) {
    slot = new Slot("captured", storage);
    slot.storage = storage;
    // The graph cannot be disposed, so the storage is left to the garbage collector.
    storage.holders++;
    leaves.set(storage, slot);
  }
  return slot.label(tensor);
}

/** A tensor as a lazy graph sees it. */
export function useOf(tensor: Tensor): Use {
  const storage = storageOf(tensor);
  const slot = storage instanceof Symbolic ? storage.slot : leafOf(tensor);
  // A placeholder is given its name after it is made.
  if (slot.kind === "input") slot.name ??= (tensor._base ?? tensor).name;
  return { slot, layout: tensor._layout, offset: tensor._offset };
}

let recorded = 0;
/** A check, which no op reads, so the next op takes it along. */
let looseCheck: Node | null = null;

function addNode(op: Primitive, inputs: Node["inputs"], attributes: readonly unknown[], results: Use[]): void {
  const node = newNode(recorded++, op, attributes, inputs, backend.current?.openGuards().map(useOf) ?? [], results);
  if (looseCheck !== null) node.needs.push(looseCheck);
  looseCheck = op === CHECK ? node : null;
}

const whole = (slot: Slot, layout: Layout): Use => ({ slot, layout, offset: 0 });

function newValue(layout: Layout, device: Device): Use {
  const slot = new Slot("value", { length: layout.numel, bytes: layout.bytes, device });
  slot.layout = layout;
  return whole(slot, layout);
}

/** Checks a call, and gives its results. */
function check(op: Primitive, inputs: Inputs, attributes: readonly unknown[], writes: number): Use[] {
  const device = backend.current?.deviceOf(op, inputs, writes) ?? "cpu";
  return planLayouts(op, inputs, attributes, writes > 0).map((layout) => newValue(layout, device));
}

const usesOf = (inputs: Inputs): Node["inputs"] =>
  inputs.map((input) => (input instanceof Tensor ? useOf(input) : input));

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
  (storage as unknown as { free(): void }).free();
  Object.setPrototypeOf(storage, Symbolic.prototype).slot = value.slot;
  addNode(table.cast, [whole(leaf, layout)], [tensor.dtype], [value]);
}

function recorder(next: Executor): Executor {
  return {
    execute(op, inputs, attributes, rest) {
      if (!inputs.some(isSymbolic)) return next.execute(op, inputs, attributes, rest);
      const results = check(op, inputs, attributes, 0);
      addNode(op, usesOf(inputs), attributes, results);
      const [first, ...others] = results.map(({ slot, layout }) => symbolicTensor(slot, layout));
      rest?.push(...others);
      return first;
    },

    executeInPlace(op, inputs, attributes) {
      if (!inputs.some(isSymbolic)) return next.executeInPlace(op, inputs, attributes);
      const targets = inputs.slice(0, op.written || 1) as Tensor[];
      check(op, inputs, attributes, targets.length);
      if (targets.some((target) => useOf(target).slot.kind === "input"))
        throw new ValueError("cannot write into a placeholder; clone it first");
      for (const target of targets) if (!isSymbolic(target)) makeLazy(target, next);
      addNode(op, usesOf(inputs), attributes, []);
      for (const target of targets) storageOf(target).version++;
    },

    create: (layout, bytes) => next.create(layout, bytes),
  };
}

/** Puts the recorder in the dispatcher, for good. */
export function startRecording(): void {
  intercept("lazy", recorder);
}
