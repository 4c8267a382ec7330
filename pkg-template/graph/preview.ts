// The call of a function under `traceGraph`: its ops wait as they do inside `jit`, and are then dropped.

import { flatten } from "../api/tree.js";
import { Saved } from "../autograd/graph.js";
import { withSaver } from "../autograd/mode.js";
import { ValueError } from "../errors.js";
import { clock } from "../runtime/block.js";
import { undeferred } from "../runtime/deferral.js";
import type { Inputs } from "../runtime/frame.js";
import type { Primitive } from "../runtime/primitive.js";
import { closeScope, openScope, scoped } from "../runtime/scope.js";
import type { Storage } from "../runtime/storage.js";
import { synchronous } from "../runtime/synchronous.js";
import { storageOf, Tensor } from "../tensor/tensor.js";
import { Excerpt, numbered } from "./excerpt.js";
import { nodesBehind, Slot, type Use } from "./nodes.js";
import { type Bindings, Plan } from "./plan.js";
import { isSymbolic } from "./record.js";
import { Stretch } from "./stretch.js";
import { TraceTree } from "./tree.js";

const UNKNOWN =
  "the elements are not known while a function is traced, and nor is anything that depends on them, such as a shape. " +
  "Return the tensor, or choose with where";

/** A function's ops, with its tensor arguments and results. */
export interface Previewed {
  readonly plan: Plan;
  readonly inputs: readonly Use[];
  readonly outputs: readonly Use[];
}

export class Preview extends Stretch {
  private readonly start = ++clock.now;
  /** The first tensor on each storage from outside, and the storage's version then. */
  private readonly met = new Map<Storage, [tensor: Tensor, version: number]>();
  /** For each constant that has been read, how many ops there were at the time. */
  private readonly computed = new Map<Storage, number>();

  constructor() {
    super(new TraceTree(1));
  }

  protected override meet(input: Tensor): void {
    if (isSymbolic(input)) throw new ValueError("a traced function cannot use a lazy tensor; see graphOf");
    super.meet(input);
    this.met.set(storageOf(input), [input, storageOf(input).version]);
  }

  override canWait(_op: Primitive, _inputs: Inputs): boolean {
    return true;
  }

  override get mayUndo(): boolean {
    return true;
  }

  protected override makeRoom(): void {}

  override flush(): never {
    throw new ValueError(UNKNOWN);
  }

  override canSettle(storage: Storage): boolean {
    return storage.born >= this.start && !this.has(storage);
  }

  /** Only what the function has made from constants can be read. */
  override settle(storage: Storage): boolean {
    if (this.canSettle(storage) || this.computed.get(storage) === this.count) return false;
    const isConstant = ({ kind, storage }: Slot): boolean => kind === "value" || (storage?.born ?? 0) >= this.start;
    if (storage.born < this.start || !this.compute([storage.number], isConstant)) this.flush();
    this.computed.set(storage, this.count);
    return true;
  }

  private excerpt(): Excerpt {
    const excerpt = new Excerpt(numbered(this.step.path(), this), 0, this.count, this);
    for (const [number, slot] of excerpt.slots) if (slot.kind !== "value") slot.storage = this.storages[number];
    return excerpt;
  }

  /** Gives storages their elements, unless that would change a tensor or needs a slot that is not allowed. */
  private compute(numbers: readonly number[], isAllowed: (slot: Slot) => boolean): boolean {
    const excerpt = this.excerpt();
    const wanted = numbers.map((number) => excerpt.slots.get(number) as Slot);
    const plan = new Plan(nodesBehind(wanted), new Set(wanted));
    if (plan.written.length > 0 || !plan.slots.every(isAllowed)) return false;
    const bindings: Bindings = { storages: [], shifts: [] };
    undeferred(() => plan.run(bindings, false));
    for (const [id, number] of numbers.entries()) {
      if (!this.isMade[number]) continue;
      bindings.storages[id].moveInto(this.storages[number]);
      delete bindings.storages[id];
    }
    plan.release(bindings);
    return true;
  }

  private describe(args: readonly Tensor[], results: readonly Tensor[]): Previewed {
    const { nodes, slots } = this.excerpt();
    for (const slot of slots.values()) slot.storage = null;
    const useOf = (tensor: Tensor): Use => {
      const storage = storageOf(tensor);
      if (!this.has(storage)) this.meet(tensor);
      if (!slots.has(storage.number)) slots.set(storage.number, new Slot("captured", storage));
      return { slot: slots.get(storage.number) as Slot, layout: tensor._layout, offset: tensor._offset };
    };
    const [inputs, outputs] = [args.map(useOf), results.map(useOf)];
    for (const [storage, [tensor]] of this.met) slots.get(storage.number)?.label(tensor);
    const kept = [...slots].filter(([number]) => !this.isMade[number] || this.storages[number].holders > 0);
    return { plan: new Plan(nodes, new Set(kept.map(([, slot]) => slot))), inputs, outputs };
  }

  /** Calls `fn`, and leaves every tensor as it was. A cache that `fn` filled gets its elements, as later calls need it. */
  run(fn: (...args: unknown[]) => unknown, args: unknown[]): Previewed {
    const tensorsIn = (value: unknown): Tensor[] => flatten(value)[0].filter((leaf) => leaf instanceof Tensor);
    const saved: Saved[] = [];
    const save = (tensor: Tensor): Saved => saved[saved.push(new Saved(tensor)) - 1];
    const mark = openScope();
    try {
      const results = this.collect(() => scoped(() => tensorsIn(synchronous(withSaver(save, () => fn(...args))))));
      return this.describe(tensorsIn(args), results);
    } finally {
      closeScope(mark);
      for (const tensor of saved) tensor.release();
      this.undo();
      for (const [storage, [, version]] of this.met) storage.version = version;
      const caches = [...this.storages.keys()].filter(
        (number) => this.isMade[number] && this.storages[number].holders > 0,
      );
      if (caches.length > 0) this.compute(caches, () => true);
      this.reset();
    }
  }
}
