// The ops of one call of a jitted function that are waiting to run: those since the call began, or since its last read.

import { CHECK } from "../ops/require.js";
import { backend } from "../runtime/backend.js";
import { type Deferral, deferral, eagerly, undeferred } from "../runtime/deferral.js";
import { type Executor, intercept, isIntercepted } from "../runtime/dispatch.js";
import type { Inputs } from "../runtime/frame.js";
import type { Primitive } from "../runtime/primitive.js";
import { track } from "../runtime/scope.js";
import { Storage } from "../runtime/storage.js";
import type { Layout } from "../tensor/layout.js";
import { storageOf, Tensor } from "../tensor/tensor.js";
import { type Call, canShift, type Step } from "./steps.js";
import type { TraceTree } from "./tree.js";

/** A longer stretch is run as it stands, which bounds the memory and the compile time of a long loop. */
const MAX_STEPS = 2 ** 14;
const NONE: readonly never[] = [];

interface Undo {
  /** How many ops were waiting when the state changed. */
  readonly position: number;
  readonly undo: () => void;
  readonly commit: (() => void) | undefined;
}

export class Stretch implements Deferral {
  /** The storages that the ops use, each at its `number`, which goes by first use. */
  readonly storages: Storage[] = [];
  readonly origins: number[] = [];
  /** For each, whether one of the ops makes it, and whether this object is one of its holders. */
  readonly isMade: boolean[] = [];
  readonly isHeld: boolean[] = [];
  /** The step of the latest op, and how many ops there are. */
  step: Step;
  count = 0;
  private readonly undos: Undo[] = [];
  private readonly tree: TraceTree;

  constructor(tree: TraceTree) {
    this.tree = tree;
    this.step = tree.root;
    // The stage stays, since putting it in and taking it out would cost each call more than it costs the ops outside.
    if (!isIntercepted("defer")) intercept("defer", (next) => new Deferring(next));
  }

  /** Runs `body` with its ops going to this stretch. */
  collect<T>(body: () => T): T {
    deferral.current = this;
    this.step = this.tree.root;
    try {
      return body();
    } finally {
      deferral.current = null;
    }
  }

  has(storage: Storage): boolean {
    return storage.number < this.storages.length && this.storages[storage.number] === storage;
  }

  isPending(storage: Storage): boolean {
    return this.has(storage) && this.isMade[storage.number];
  }

  private enrol(storage: Storage, origin: number, isMade: boolean): void {
    const number = this.storages.push(storage) - 1;
    storage.number = number;
    this.origins[number] = origin;
    this.isMade[number] = isMade;
    this.isHeld[number] = !isMade;
    if (!isMade) storage.holders++;
  }

  /** Takes in a tensor whose storage exists already. */
  protected meet(input: Tensor): void {
    this.enrol(storageOf(input), canShift(input) ? input._offset : 0, false);
  }

  /** A kernel outside the core may be a user's JavaScript, or throw an error that the function means to catch. */
  canWait(op: Primitive, inputs: Inputs): boolean {
    if (op.script !== null && op !== CHECK) return false;
    for (let at = 0; at < inputs.length; at++) {
      const input = inputs[at];
      if (typeof input !== "object") continue;
      const storage = storageOf(input);
      if (!this.has(storage) && !storage.canWait()) return false;
    }
    return true;
  }

  /** Adds an op to those that wait. If it is refused, nothing has changed. */
  add(op: Primitive | null, given: Inputs, attributes: readonly unknown[], writes: number): Step {
    if (this.count >= MAX_STEPS) this.makeRoom();
    const guards = backend.current !== null && op !== null ? backend.current.openGuards() : NONE;
    const inputs = guards.length === 0 ? given : [...given, ...guards];
    const known = this.storages.length;
    const call: Call = { op, inputs, guards: guards.length, attributes, writes };
    try {
      for (let at = 0; at < inputs.length; at++) {
        const input = inputs[at];
        if (typeof input === "object" && !this.has(storageOf(input))) this.meet(input);
      }
      this.step = this.step.next(call, this.origins, this.tree);
    } catch (error) {
      for (const storage of this.storages.splice(known)) storage.release();
      throw error;
    }
    this.count++;
    return this.step;
  }

  protected makeRoom(): void {
    this.flush();
  }

  /** A result of the latest op. */
  result(layout: Layout): Tensor {
    const storage = new Storage(layout.numel, layout.bytes, null, true);
    storage.home = this.step.device;
    this.enrol(storage, 0, true);
    return track(new Tensor(storage, layout));
  }

  get mayUndo(): boolean {
    return this.count > 0;
  }

  onFailure(undo: () => void, commit?: () => void): void {
    this.undos.push({ position: this.count, undo, commit });
  }

  /** Comes once the first `count` ops have run: what changed before the next was called is final. */
  commit(count: number): void {
    const { undos } = this;
    let done = 0;
    for (; done < undos.length && undos[done].position <= count; done++) undos[done].commit?.();
    if (done < undos.length) undos.copyWithin(0, done);
    while (done-- > 0) undos.pop();
  }

  /** Takes back each change that is not final. */
  protected undo(): void {
    while (this.undos.length > 0) this.undos.pop()?.undo();
  }

  /** Starts again with no ops. */
  protected reset(): void {
    const { storages, isHeld } = this;
    this.undo();
    // Popping keeps the array's room for the next call.
    while (storages.length > 0) {
      const storage = storages.pop() as Storage;
      if (isHeld[storages.length]) storage.release();
    }
    this.step = this.tree.root;
    this.count = 0;
  }

  flush(): void {
    if (this.count === 0) return;
    deferral.current = null;
    try {
      this.tree.run(this);
    } finally {
      this.reset();
      deferral.current = this;
    }
  }

  settle(storage: Storage): boolean {
    if (!this.has(storage)) return false;
    this.flush();
    return true;
  }

  giveUp(storage: Storage): void {
    if (!this.isPending(storage)) {
      this.settle(storage);
      return;
    }
    const standIn = new Storage(storage.length, storage.bytes, null, true);
    this.storages[storage.number] = Object.assign(standIn, { home: storage.home, number: storage.number });
  }

  canSettle(_storage: Storage): boolean {
    return true;
  }
}

/** Runs an op that cannot wait. It may pass the waiting ones if it has no effects, and they do not use its inputs. */
function atOnce<T>(stretch: Stretch, op: Primitive, inputs: Inputs, run: () => T): T {
  const isApart =
    op.script === null && !inputs.some((input) => input instanceof Tensor && stretch.has(storageOf(input)));
  return isApart ? undeferred(run) : eagerly(run);
}

class Deferring implements Executor {
  private readonly next: Executor;

  constructor(next: Executor) {
    this.next = next;
  }

  execute(op: Primitive, inputs: Inputs, attributes: readonly unknown[], rest?: Tensor[]): Tensor {
    const stretch = deferral.current as Stretch | null;
    if (stretch === null) return this.next.execute(op, inputs, attributes, rest);
    if (!stretch.canWait(op, inputs)) return this.executeAtOnce(stretch, op, inputs, attributes, rest);
    const { results } = stretch.add(op, inputs, attributes, 0);
    const first = stretch.result(results[0]);
    for (let at = 1; at < results.length; at++) {
      const other = stretch.result(results[at]);
      rest?.push(other);
    }
    return first;
  }

  /** Apart, so that `execute` needs no closure. */
  private executeAtOnce(stretch: Stretch, ...call: Parameters<Executor["execute"]>): Tensor {
    return atOnce(stretch, call[0], call[1], () => this.next.execute(...call));
  }

  executeInPlace(op: Primitive, inputs: Inputs, attributes: readonly unknown[]): void {
    const stretch = deferral.current as Stretch | null;
    if (stretch === null) {
      this.next.executeInPlace(op, inputs, attributes);
    } else if (stretch.canWait(op, inputs)) {
      const { writes } = stretch.add(op, inputs, attributes, op.written || 1);
      for (let at = 0; at < writes; at++) storageOf(inputs[at] as Tensor).version++;
    } else {
      eagerly(this.next.executeInPlace.bind(this.next, op, inputs, attributes));
    }
  }

  /** Data is copied at once, since its array may change. To the ops, it is a tensor from outside. */
  create(layout: Layout, bytes?: Uint8Array): Tensor {
    const stretch = deferral.current as Stretch | null;
    if (stretch === null) return this.next.create(layout, bytes);
    if (bytes !== undefined) return undeferred(this.next.create.bind(this.next, layout, bytes));
    stretch.add(null, NONE, [layout], 0);
    return stretch.result(layout);
  }
}
